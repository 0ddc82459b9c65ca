from tests.support.runai_tenants import central, role, spec  # noqa: F401

from tests.support.nodewright import installed, site  # noqa: F401
from tests.support.runai_tenants import central, role, spec  # noqa: F401

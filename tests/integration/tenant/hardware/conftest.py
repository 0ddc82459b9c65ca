from tests.support.nodewright import installed, site  # noqa: F401

"""The option `inventory` of the modules that see the whole fleet."""

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.upgrade.settings import read_upgrade_settings


def declared(tenants, hosts, settings, **shared):
    """As the lookup declared_tenants gives it. Tenants' variables go without their prefix."""

    def entry(variables):
        own = {f"tenant_{key}": value for key, value in {**shared, **variables}.items()}
        return {"variables": {**tenants.options("unused", started=True)["variables"], **own}}

    return {
        "tenants": {name: entry(variables) for name, variables in hosts.items()},
        "others": entry({}),
        "settings": {"variables": settings},
    }


def upgrade_settings(run=None, **given):
    variables = {f"upgrade_{name}": value for name, value in given.items()}
    return read_upgrade_settings({"inventory": {"settings": {"variables": variables}}}, run or Run())

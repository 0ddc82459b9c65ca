"""The option `inventory` of the modules that see the whole fleet."""


def declared(tenants, hosts, settings, **shared):
    """As the lookup declared_tenants gives it. Tenants' variables go without their prefix."""

    def entry(variables):
        own = {f"tenant_{key}": value for key, value in {**shared, **variables}.items()}
        return {"variables": {**tenants.options("unused", started=True)["variables"], **own}, "error": ""}

    return {
        "tenants": {name: entry(variables) for name, variables in hosts.items()},
        "others": entry({}),
        "settings": {"variables": settings, "error": ""},
    }

"""Internal: Auto Nodes, which vCluster Platform provisions for a private tenant."""

from __future__ import annotations

from ..._core.data import Object
from ..._core.errors import Failure

_POOL: Object = {
    "name": {"type": "str", "required": True},
    "nodeTypeSelector": {"type": "list", "elements": "dict"},
    "taints": {"type": "list", "elements": "dict"},
    "nodeLabels": {"type": "dict"},
}
_STATIC = {**_POOL, "quantity": {"type": "int", "required": True}}
_DYNAMIC = {
    **_POOL,
    # Required, although vCluster needs none: without limits the tenant could request machines without end.
    "limits": {"type": "dict", "required": True},
    "disruption": {"type": "dict"},
    "expireAfter": {"type": "str"},
    "weight": {"type": "int"},
}
AUTO_NODES_OPTIONS: Object = {
    "provider": {"type": "str", "required": True},
    "properties": {"type": "dict"},
    "static": {"type": "list", "elements": "dict", "options": _STATIC},
    "dynamic": {"type": "list", "elements": "dict", "options": _DYNAMIC},
}


def auto_nodes_values(providers: list[Object]) -> list[Object]:
    """Check the node pools, and return the Helm value privateNodes.autoNodes."""
    pools = [pool for provider in providers for kind in ("static", "dynamic") for pool in provider[kind] or []]
    names = [pool["name"] for pool in pools]
    for pool in pools:
        if names.count(pool["name"]) > 1:
            raise Failure(f"tenant_auto_nodes has two pools named {pool['name']}", "rename one.")
        if pool.get("quantity", 0) < 0 or pool.get("limits") == {}:
            raise Failure(
                f"pool {pool['name']} of tenant_auto_nodes needs a quantity of 0 or more, or limits", "set it."
            )
    for provider in providers:
        if not provider["static"] and not provider["dynamic"]:
            raise Failure(f"provider {provider['provider']} of tenant_auto_nodes has no pool", "add static or dynamic.")
    return [_as_helm_values(provider) for provider in providers]


def _as_helm_values(options: Object) -> Object:
    values = {key: value for key, value in options.items() if value is not None}
    for key in values.keys() & {"static", "dynamic"}:
        values[key] = [_as_helm_values(pool) for pool in values[key]]
    # The chart's schema takes only text in these.
    for key in values.keys() & {"limits", "nodeLabels", "properties"}:
        values[key] = {
            name: str(item).lower() if isinstance(item, bool) else str(item) for name, item in values[key].items()
        }
    return values

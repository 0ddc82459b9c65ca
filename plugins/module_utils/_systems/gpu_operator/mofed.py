"""Internal: whether NVIDIA's device plugin gives the node's RDMA devices to every GPU pod, without any request."""

from __future__ import annotations

from ..._core.data import Object, dig

SWITCH = "MOFED_ENABLED"
OFF = {"name": SWITCH, "value": "false"}
"""The entry of devicePlugin.env that wins over all that would turn it on."""

_ON_BY_DEFAULT = ("v0.19.0", "v0.19.1", "v0.19.2")


def gives_rdma(spec: Object) -> bool | None:
    """Judge a ClusterPolicy's spec. None means that it does so on each node that has the module nvidia_fs loaded."""
    given = {each.get("name"): each.get("value") for each in dig(spec, "devicePlugin.env", [])}
    if given.get(SWITCH):
        return str(given[SWITCH]).lower() not in ("false", "f", "0")
    is_on = dig(spec, "gds.enabled") or str(dig(spec, "devicePlugin.version")).partition("-")[0] in _ON_BY_DEFAULT
    return True if is_on else None

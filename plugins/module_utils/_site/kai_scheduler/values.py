"""Internal: the variables of role kai_scheduler, and the Helm values that they give."""

from __future__ import annotations

import re

from ..._core import input as read
from ..._core.data import Object, dig, nest
from ..._core.errors import Failure
from ..._core.input import dns_name, labels, optional
from ..._core.names import CONTROL_PLANES, DOMAIN, check_dns_label, check_dns_name, check_label_key, checked_labels
from ..._systems.gpu_operator.model import PRODUCT
from ..._systems.kai.capacity import POOL_LABEL
from ..._systems.kai.shares import amount
from ..._systems.kai.topology import HOST_NAME
from ..installer.variables import RoleVariables, tolerating
from .levels import read_nodes

DEFAULT_QUEUE = "default-queue"

_STALE_GANGS = "default-staleness-grace-period"
# To pack nodes and to reclaim, KAI would delete any pod whose successor fits elsewhere, inside its guarantee too.
_NO_CONSOLIDATION = {"max-consolidation-preemptees": "0", "allow-consolidating-reclaim": "false"}
_MOST_LEVELS = 16
_PLACEMENT = read.one_of("binpack", "spread")
_ENTRY = {
    "name": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


def _topology(what: str, value: object) -> Object:
    given = read.options({**_ENTRY, "levels": {"type": "raw", "default": []}, "nodes": {"type": "raw"}})(what, value)
    levels = read.names(check_label_key)(f"{what}.levels", given["levels"])
    if given["state"] == "present" and not 1 <= len(levels) <= _MOST_LEVELS:
        raise Failure(f"{what}.levels has {len(levels)} node labels", f"list from 1 to {_MOST_LEVELS}, widest first.")
    if HOST_NAME in levels[:-1]:
        raise Failure(f"{what}.levels has {HOST_NAME} before another label", "list them widest first.")
    name, state = check_dns_name(f"{what}.name", given["name"]), given["state"]
    node_labels = read_nodes(f"{what}.nodes", given["nodes"], levels) if state == "present" else {}
    return {"name": name, "state": state, "levels": levels, "node_labels": node_labels}


def _pool(what: str, value: object) -> Object:
    own = {"nodes": {"type": "raw", "default": []}, "node_selector": {"type": "raw"}, "placement": {"type": "str"}}
    given = read.options({**_ENTRY, **own})(what, value)
    # Its scheduler is a Deployment and a Service named kai-scheduler-NAME.
    if check_dns_label(f"{what}.name", given["name"], longest=49) == "default":
        raise Failure(f"{what}.name is default, which is the pool of all other nodes", "choose another name.")
    return {
        **given,
        "nodes": read.names(check_dns_name)(f"{what}.nodes", given["nodes"]),
        "node_selector": _selector(f"{what}.node_selector", given["node_selector"]),
        "placement": optional(_PLACEMENT)(f"{what}.placement", given["placement"]),
    }


def _selector(what: str, value: object) -> dict[str, list[str]]:
    """Read a node pool's selector, in which each label has one value or a list of them."""
    selector = {}
    for key, given in optional(read.mapping, {})(what, value).items():
        if key == POOL_LABEL or str(key).startswith(f"{DOMAIN}/"):
            raise Failure(
                f"{what} has {key}, a label that runs set and remove", f"select by another, such as {PRODUCT}."
            )
        values = given if isinstance(given, list) else [given]
        if not values or None in values:
            raise Failure(f"{what}.{key} has no value", "give it one, or remove it.")
        selector[str(key)] = sorted({checked_labels(what, {str(key): each})[str(key)] for each in values})
    return selector


def _entries(reader: read.Reader) -> read.Reader:
    def read_all(what: str, value: object) -> list[Object]:
        entries: list[Object] = optional(read.list_of(reader), [])(what, value)
        seen = set()
        for entry in entries:
            for item in [f"the name {entry['name']}", *(f"node {node}" for node in entry.get("nodes", []))]:
                if item in seen:
                    raise Failure(f"{what} has {item} twice", "keep one.")
                seen.add(item)
        return entries

    return read_all


def _cdi(what: str, value: object) -> bool | None:
    return None if read.is_blank(value) or str(value).strip().lower() == "auto" else read.switch(what, value)


READERS: dict[str, read.Reader] = {
    "gpu_fractions": read.switch,
    "block_visible_devices": read.switch,
    "cdi": _cdi,
    "runtime_class": optional(dns_name),
    "placement": _PLACEMENT,
    "node_selector": labels,
    "default_queue_gpus": lambda what, value: amount(what, "gpu", value),
    "topologies": _entries(_topology),
    "node_pools": _entries(_pool),
    "selects_nodes": read.switch,
    "confirm_shortfall": optional(read.names(check_dns_label), []),
}


def node_pools_of(settings: RoleVariables) -> list[Object]:
    """Return the node pools that are meant for this cluster."""
    return [pool for pool in settings["node_pools"] if settings["selects_nodes"] or not pool["node_selector"]]


def scheduler_args(settings: RoleVariables) -> dict[str, str]:
    """Return the flags of every shard's scheduler, which say when it may delete pods that have not borrowed."""
    version = tuple(map(int, re.findall(r"\d+", settings["version"])[:3]))
    # These releases take a gang's member that has succeeded for a lost one. A negative period turns their eviction off.
    period = "-1s" if (0, 16, 1) <= version <= (0, 17, 0) else "60s"
    ours = {_STALE_GANGS: period, **_NO_CONSOLIDATION}
    given = {flag: dig(settings["values"], f"scheduler.args.{flag}", value) for flag, value in ours.items()}
    return {flag: str(value).lower() for flag, value in given.items()}


def helm_values(settings: RoleVariables) -> Object:
    flat: Object = {
        "global.gpuSharing": settings["gpu_fractions"],
        # The pinned chart ignores this key. Later ones let it override the one above, and share by default.
        "global.gpuSharingMode": "NonMemoryEnforced" if settings["gpu_fractions"] else "Disabled",
        "global.blockNvidiaVisibleDevices": settings["block_visible_devices"],
        "global.nodeSelector": settings["node_selector"],
        "global.tolerations": tolerating(CONTROL_PLANES) + settings["tolerations"],
        "global.imagePullSecrets": [{"name": name} for name in settings["image_pull_secrets"]],
        # Empty turns it off, whereas null would bring the chart's default back.
        "admission.gpuFractionRuntimeClassName": settings["runtime_class"],
        "scheduler.placementStrategy": settings["placement"],
        "scheduler.args": scheduler_args(settings),
        # Cap it in the chart too, so that it is never uncapped, not even between the install and the next step.
        "defaultQueue.childResources.gpu.limit": settings["default_queue_gpus"],
    }
    if settings["image_registry"]:
        flat["global.registry"] = f"{settings['image_registry']}/kai-scheduler/kai-scheduler"
    if settings["runtime_class"]:
        flat["binder.runtimeClassName"] = settings["runtime_class"]
    if settings["cdi"] is not None:
        flat["binder.cdiEnabled"] = settings["cdi"]
    return nest(flat)

"""What the GPU Operator's daemons do to a node: the devices that it offers, MIG layouts and driver upgrades."""

import re

from ..host import GPU
from ..objects import STEERING, Json, dig, labels, steering

PRESENT = "nvidia.com/gpu.present"
PLUGIN_LABEL = "nvidia.com/gpu.deploy.device-plugin"
PAUSED = "paused-for-mig-change"
UPGRADE_STATE = "nvidia.com/gpu-driver-upgrade-state"
MIG_STATE = "nvidia.com/mig.config.state"
PRODUCT = "nvidia.com/gpu.product"
_BALANCED = {"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}


def cards(node: Json) -> int:
    """The GPUs that the machine has, whatever it offers at present."""
    return int(steering(node, "gpus") or dig(node, "status.capacity", {}).get(GPU, 0))


def offer(node: Json, policy: Json | None, replicas: int) -> tuple[Json, Json]:
    """The labels and the resources that a node should have. Without a policy it goes back to whole GPUs."""
    marks: Json = dict.fromkeys((MIG_STATE, PLUGIN_LABEL, PRODUCT))
    resources = {GPU: cards(node)}
    if not policy:
        return marks | {UPGRADE_STATE: None}, _with_stale(node, resources, None)
    marks[PRESENT] = "true"
    if layout := labels(node).get("nvidia.com/mig.config"):
        fault = steering(node, "mig")
        slices = _slices(layout)
        marks[MIG_STATE] = fault if fault in ("pending", "failed") else "failed" if slices is None else "success"
        if fault == "pending":
            marks[PLUGIN_LABEL], resources = PAUSED, {}
        elif slices and not fault and dig(policy, "spec.mig.strategy") == "mixed":
            resources = {f"nvidia.com/mig-{profile}": count * cards(node) for profile, count in slices.items()}
        elif slices and not fault:
            profile, count = next(iter(slices.items()))
            marks[PRODUCT], resources = f"NVIDIA-H100-80GB-HBM3-MIG-{profile}", {GPU: count * cards(node)}
    if not dig(policy, "spec.devicePlugin.enabled"):
        resources = {}
    elif GPU in resources:
        resources[GPU] *= replicas
    return marks, _with_stale(node, resources, "0")


def memory_of_cards(node: Json, resources: Json) -> Json:
    """The annotation that keeps the true count while the node offers another."""
    return {STEERING + "gpus": None if resources[GPU] == str(cards(node)) else str(cards(node))}


def resources_patch(node: Json, resources: Json) -> Json:
    allocatable = dig(node, "status.allocatable", {})
    is_same = all(allocatable.get(name) == count for name, count in resources.items())
    return {} if is_same else {"capacity": resources, "allocatable": resources}


def _slices(layout: str) -> dict[str, int] | None:
    """The instances on each card, or None for a layout that is not known."""
    if found := re.fullmatch(r"all-(([1-7])g\.\d+gb)", layout):
        return {found[1]: 7 // int(found[2])}
    return {"all-disabled": {}, "all-balanced": _BALANCED}.get(layout)


def _with_stale(node: Json, resources: dict[str, int], stale: str | None) -> Json:
    """A kubelet keeps a resource that is no longer offered, at zero."""
    old = [name for name in dig(node, "status.allocatable", {}) if name.startswith("nvidia.com/mig-")]
    return {GPU: "0", **dict.fromkeys(old, stale), **{name: str(count) for name, count in resources.items()}}

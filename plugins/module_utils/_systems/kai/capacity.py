"""Internal: the one place that counts GPUs, as KAI does, for the ledger and the audit alike."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping

from ..._core.data import Object, dig
from ..._core.quantity import as_quantity
from ..._kube.objects import labels_of, name_of

POOL_LABEL = "kai.scheduler/node-pool"
DEFAULT_POOL = "default"
"""The node pool of all that lacks the label."""

Capacity = Mapping[str, Mapping[str, int]]
"""For each node pool, its nodes and their GPUs."""


def count_gpus(resources: Object) -> float:
    """Count the GPUs in a list of resources. A MIG device counts as its number of compute slices."""
    found = (re.fullmatch(r"nvidia\.com/(gpu|mig-([0-9]+)g\..*)", resource) for resource in resources)
    return sum(float(as_quantity(resources[each[0]]) or 0) * int(each[2] or 1) for each in found if each)


def gpus_of(node: Object) -> int:
    """Count the GPUs that a node offers."""
    return int(count_gpus(dig(node, "status.allocatable", {})))


def node_pool_of(item: Object | None) -> str:
    """Return the node pool that a node, a queue, a PodGroup or a pod is labelled for."""
    return str(labels_of(item).get(POOL_LABEL, DEFAULT_POOL))


def capacity_of(nodes: Iterable[Object], held: Collection[str]) -> Capacity:
    """Count the GPUs that can back a guarantee. A held node has none."""
    capacity: dict[str, dict[str, int]] = {}
    for node in nodes:
        capacity.setdefault(node_pool_of(node), {})[name_of(node)] = 0 if name_of(node) in held else gpus_of(node)
    return capacity


def whole_gpus(pod: Object) -> float:
    """Count the most whole GPUs that a pod holds at once. A native sidecar keeps its own from its start on."""
    sidecars = peak = 0.0
    for container in dig(pod, "spec.initContainers", []):
        if container.get("restartPolicy") == "Always":
            sidecars += _limit(container)
        else:
            peak = max(peak, sidecars + _limit(container))
    return max(peak, sidecars + sum(map(_limit, dig(pod, "spec.containers", []))))


def _limit(container: Object) -> float:
    return count_gpus(dig(container, "resources.limits", {}))

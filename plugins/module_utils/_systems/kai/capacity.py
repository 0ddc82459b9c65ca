"""Internal: the one place that counts GPUs, as KAI does, for the ledger and the audit alike."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from ..._core.data import Object, dig
from ..._core.quantity import as_quantity
from ..._kube.objects import labels_of, name_of

POOL_LABEL = "kai.scheduler/node-pool"


def count_gpus(resources: Object) -> float:
    """Count the GPUs in a list of resources. A MIG device counts as its number of compute slices."""
    found = (re.fullmatch(r"nvidia\.com/(gpu|mig-([0-9]+)g\..*)", resource) for resource in resources)
    return sum(float(as_quantity(resources[each[0]]) or 0) * int(each[2] or 1) for each in found if each)


def gpus_of(node: Object) -> int:
    """Count the GPUs that a node offers."""
    return int(count_gpus(dig(node, "status.allocatable", {})))


def backing_gpus(nodes: Iterable[Object], held: Collection[str]) -> dict[str, int]:
    """Count, for each node, the GPUs that can back a guarantee.

    A held node has none. Nor has one in a node pool, since tenants' queues are in no pool and KAI places no pod there.
    """
    return {
        name_of(node): 0 if name_of(node) in held or POOL_LABEL in labels_of(node) else gpus_of(node) for node in nodes
    }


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

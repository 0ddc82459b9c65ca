"""KAI's names, and how it measures pods and queues."""

import re
from collections import defaultdict
from collections.abc import Iterable

from ..control import Cache
from ..host import GPU, GPU_MEBIBYTES
from ..kube import Resource
from ..objects import Json, annotations, containers, dig, labels, name_of, quantity

NAMESPACE = SCHEDULER = "kai-scheduler"
GROUP_ANNOTATION = "pod-group-name"
POOL_LABEL = "kai.scheduler/node-pool"
SHARDS = Resource("kai.scheduler/v1", "schedulingshards")
CONFIGS = Resource("kai.scheduler/v1", "configs")
QUEUES = Resource("scheduling.run.ai/v2", "queues")
POD_GROUPS = Resource("scheduling.run.ai/v2alpha2", "podgroups")

Amounts = dict[str, float]
"""In a queue's units: `gpu` in devices, `cpu` in millicores and `memory` in megabytes."""


def is_kai(pod: Json) -> bool:
    return bool(pod["spec"]["schedulerName"] == SCHEDULER)


def pool_of(obj: Json) -> str | None:
    """The node pool whose scheduler sees a node, a queue or a group. The default one sees those without the label."""
    return labels(obj).get(POOL_LABEL)


def is_fraction(pod: Json) -> bool:
    return not annotations(pod).keys().isdisjoint(("gpu-fraction", "gpu-memory"))


def demand(pod: Json) -> Amounts:
    def requested(name: str) -> float:
        def of(container: Json) -> float:
            return quantity(dig(container, "resources.requests", {}).get(name, "0"))

        first, main = pod["spec"].get("initContainers", []), pod["spec"]["containers"]
        sidecars = [container for container in first if "restartPolicy" in container]
        steady = sum(map(of, main))
        # Zero GPUs pass for a fraction, to which a sidecar's whole ones are not added.
        if name != GPU or steady or not any(GPU in dig(container, "resources.requests", {}) for container in main):
            steady += sum(map(of, sidecars))
        return max([steady, *(of(container) for container in first if container not in sidecars)])

    names = {name for container in containers(pod) for name in dig(container, "resources.requests", {})}
    slices = (re.match(r"nvidia\.com/mig-(\d+)g\..*", name) for name in names)
    gpus = requested(GPU) + sum(int(match[1]) * requested(match[0]) for match in slices if match)
    if is_kai(pod) and is_fraction(pod):
        marks = annotations(pod)
        portion = float(marks.get("gpu-fraction") or int(marks["gpu-memory"]) / GPU_MEBIBYTES)
        gpus += portion * int(marks.get("gpu-fraction-num-devices", 1))
    return {"gpu": gpus, "cpu": requested("cpu") * 1000, "memory": requested("memory") / 1e6}


def total(amounts: Iterable[Amounts]) -> Amounts:
    sums: Amounts = defaultdict(float)
    for entry in amounts:
        for resource, amount in entry.items():
            sums[resource] = round(sums[resource] + amount, 6)
    return sums


def quantities(demands: Iterable[Amounts]) -> dict[str, str]:
    amounts = total(demands)
    thousandths = {
        GPU: round(amounts["gpu"] * 1000),
        "cpu": round(amounts["cpu"]),
        "memory": round(amounts["memory"] * 1e6) * 1000,
    }
    return {name: f"{value}m" if value % 1000 else str(value // 1000) for name, value in thousandths.items() if value}


def lineage(queues: Cache, name: str) -> list[Json]:
    """A queue and its ancestors; empty if one of them is missing or they form a cycle."""
    chain: list[Json] = []
    while name:
        queue = queues.get(("", name))
        if not queue or name in map(name_of, chain):
            return []
        chain.append(queue)
        name = dig(queue, "spec.parentQueue", "")
    return chain

"""KAI's scheduler, binder and queue controller, reduced to first come, first served. Nothing is ever preempted."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

from ..control import EVERYTHING, Cache, Cluster
from ..host import GPU
from ..kube import NODES, PODS, ApiError, Resource
from ..objects import (
    Json,
    Key,
    annotations,
    changes,
    deleting,
    dig,
    finished,
    has_labels,
    key_of,
    labels,
    name_of,
    now,
    quantity,
    selects,
    tolerates,
)
from .model import (
    GROUP_ANNOTATION,
    NAMESPACE,
    POD_GROUPS,
    QUEUES,
    Amounts,
    demand,
    is_fraction,
    is_kai,
    lineage,
    quantities,
    total,
)

log = logging.getLogger(__name__)

PRIORITY_CLASSES = Resource("scheduling.k8s.io/v1", "priorityclasses")
NON_PREEMPTIBLE_FROM = 100


class Unschedulable(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(f"{reason}: {message}")
        self.reason = reason


@dataclass
class Workload:
    pod: Json
    group: Json
    queues: list[str]
    """Its queue and that queue's ancestors."""
    demand: Amounts
    preemptible: bool
    node: str | None


class Scheduler:
    _pods: Cache
    _nodes: Cache
    _queues: Cache
    _groups: Cache
    _priorities: Cache

    def __init__(self, host: Cluster) -> None:
        self._host = host
        self._scheduler = host.kube.as_service_account(NAMESPACE, "scheduler")
        self._binder = host.kube.as_service_account(NAMESPACE, "binder")
        self._queue_controller = host.kube.as_service_account(NAMESPACE, "queue-controller")

    async def start(self) -> None:
        caches = [await self._host.watch(kind) for kind in (PODS, NODES, QUEUES, POD_GROUPS, PRIORITY_CLASSES)]
        self._pods, self._nodes, self._queues, self._groups, self._priorities = caches
        self._host.controller(self._schedule).follow(*caches, key=lambda _: EVERYTHING)
        self._host.controller(self._report_queues).follow(*caches, key=lambda _: EVERYTHING)

    def _workloads(self) -> list[Workload]:
        workloads = []
        for pod in sorted(filter(is_kai, self._pods), key=lambda pod: pod["metadata"]["creationTimestamp"]):
            group = self._groups.get((key_of(pod)[0], annotations(pod).get(GROUP_ANNOTATION, "")))
            if group and not finished(pod):
                priority = dig(self._priorities.get(("", dig(group, "spec.priorityClassName", ""))), "value", 50)
                default = "preemptible" if priority < NON_PREEMPTIBLE_FROM else "non-preemptible"
                preemptible = dig(group, "spec.preemptibility", default) == "preemptible"
                queues = [name_of(queue) for queue in lineage(self._queues, dig(group, "spec.queue", ""))]
                workloads.append(Workload(pod, group, queues, demand(pod), preemptible, pod["spec"].get("nodeName")))
        return workloads

    async def _schedule(self, _: Key) -> float | None:
        retry = None
        workloads = self._workloads()
        for workload in workloads:
            if workload.node or deleting(workload.pod) or dig(workload.pod, "spec.schedulingGates"):
                continue
            try:
                await self._place(workload, workloads)
            except ApiError as error:  # The host may refuse one pod; the others still get their turn.
                log.info("cannot place %s: %s", key_of(workload.pod), error)
                retry = 2
        return retry

    async def _place(self, workload: Workload, workloads: list[Workload]) -> None:
        try:
            # A terminating pod counts against no queue, though it still holds its node's GPUs.
            self._check_queues(workload, [other for other in workloads if other.node and not deleting(other.pod)])
            node = self._choose_node(workload)
        except Unschedulable as why:
            await self._explain(workload, why)
            return
        pod = workload.pod
        if workload.demand["gpu"]:
            fraction = is_fraction(pod)
            marks = {"annotations": {"received-resource-type": "Fraction" if fraction else "Regular"}}
            await self._binder.patch(
                PODS, pod, {"metadata": marks | ({"labels": {"runai-gpu-group": node}} if fraction else {})}
            )
        await self._binder.bind(pod, node)
        workload.node = node
        await self._pods.catch_up(await self._binder.call("GET", PODS.path(*key_of(pod))))
        if dig(workload.group, "status.schedulingConditions"):
            await self._scheduler.patch(
                POD_GROUPS, workload.group, {"status": {"schedulingConditions": None}}, "status"
            )

    def _check_queues(self, workload: Workload, placed: list[Workload]) -> None:
        name = dig(workload.group, "spec.queue", "")
        if not workload.queues or self._children(name):
            raise Unschedulable("QueueDoesNotExist", f"Queue '{name}' does not exist, or is not a leaf")
        bounds = [("limit", "OverLimit", placed)]
        if not workload.preemptible:
            bounds.append(("quota", "NonPreemptibleOverQuota", [other for other in placed if not other.preemptible]))
        for bound, reason, rivals in bounds:
            for queue in workload.queues:
                used = total([workload.demand, *(other.demand for other in rivals if queue in other.queues)])
                for resource, amount in workload.demand.items():
                    # An omitted number is zero, which allows nothing.
                    allowed = dig(self._queues.get(("", queue)), f"spec.resources.{resource}.{bound}", 0)
                    if amount and allowed != -1 and used[resource] > allowed:
                        raise Unschedulable(reason, f"{queue} has a {resource} {bound} of {allowed:g}")

    def _choose_node(self, workload: Workload) -> str:
        """The fullest node that has room, which is KAI's default strategy."""
        free = {
            name_of(node): quantity(dig(node, "status.allocatable", {}).get(GPU, "0"))
            for node in self._nodes
            if _admits(node, workload.pod)
        }
        for pod in self._pods:
            if pod["spec"].get("nodeName") in free and not finished(pod):
                free[pod["spec"]["nodeName"]] -= demand(pod)["gpu"]
        fitting = [(gpus, name) for name, gpus in free.items() if round(gpus, 6) >= workload.demand["gpu"]]
        if not fitting:
            raise Unschedulable("PodSchedulingErrors", "no nodes with enough resources were found")
        return min(fitting)[1]

    async def _explain(self, workload: Workload, why: Unschedulable) -> None:
        reasons = [{"reason": why.reason, "message": str(why)}]
        if [entry.get("reasons") for entry in dig(workload.group, "status.schedulingConditions", [])] != [reasons]:
            condition = {"type": "UnschedulableOnNodePool", "status": "True", "nodePool": "default", "reasons": reasons}
            status = {"schedulingConditions": [condition | {"message": str(why), "lastTransitionTime": now()}]}
            # Pods of one group can wait for different reasons; the first pod speaks for the group.
            if self._speaks_for_group(workload):
                await self._groups.catch_up(
                    await self._scheduler.patch(POD_GROUPS, workload.group, {"status": status}, "status")
                )
        if str(why) not in (entry.get("message") for entry in dig(workload.pod, "status.conditions", [])):
            unscheduled = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": str(why)}
            await self._scheduler.patch(
                PODS, workload.pod, {"status": {"conditions": [unscheduled]}}, "status", strategic=True
            )
            await self._scheduler.warn(workload.pod, "kai-scheduler", "Unschedulable", str(why))

    def _speaks_for_group(self, workload: Workload) -> bool:
        waiting = (
            other for other in self._workloads() if not other.node and key_of(other.group) == key_of(workload.group)
        )
        return key_of(next(waiting, workload).pod) == key_of(workload.pod)

    async def _report_queues(self, _: Key) -> None:
        workloads = self._workloads()
        for queue in self._queues:
            own = [workload for workload in workloads if name_of(queue) in workload.queues]
            status = {
                "childQueues": self._children(name_of(queue)),
                "requested": _quantities(own),
                "allocated": _quantities(workload for workload in own if workload.node),
                "allocatedNonPreemptible": _quantities(w for w in own if w.node and not w.preemptible),
            }
            if patch := changes(queue.get("status", {}), {field: value for field, value in status.items() if value}):
                await self._queues.catch_up(
                    await self._queue_controller.patch(QUEUES, queue, {"status": patch}, "status")
                )

    def _children(self, name: str) -> list[str]:
        return sorted(name_of(queue) for queue in self._queues if dig(queue, "spec.parentQueue") == name)


def _admits(node: Json, pod: Json) -> bool:
    spec = pod["spec"]
    taints = [taint for taint in dig(node, "spec.taints", []) if taint["effect"] != "PreferNoSchedule"]
    terms = dig(spec, "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms", [{}])
    return (
        not dig(node, "spec.unschedulable")
        and has_labels(node, spec.get("nodeSelector", {}))
        and any(selects(term, labels(node)) for term in terms)
        and all(tolerates(spec.get("tolerations", []), taint) for taint in taints)
    )


def _quantities(workloads: Iterable[Workload]) -> dict[str, str]:
    return quantities(workload.demand for workload in workloads)

"""KAI's scheduler, binder and queue controller, reduced to first come, first served.

A gang is placed and evicted as a whole. GPUs are reclaimed only for a queue's own guarantee, never for a fair share.
A node pool's groups are placed only while it has a shard, and only with the queues and nodes that have its label.
"""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..control import EVERYTHING, Cache, Cluster
from ..kube import NODES, PODS, ApiError, Resource
from ..objects import (
    Json,
    Key,
    annotations,
    changes,
    deleting,
    dig,
    finished,
    key_of,
    name_of,
    now,
    uid_of,
)
from .model import (
    GROUP_ANNOTATION,
    NAMESPACE,
    POD_GROUPS,
    QUEUES,
    SHARDS,
    Amounts,
    demand,
    is_fraction,
    is_kai,
    lineage,
    pool_of,
    quantities,
    total,
)
from .placing import Unschedulable, fit, node_sets

log = logging.getLogger(__name__)

PRIORITY_CLASSES = Resource("scheduling.k8s.io/v1", "priorityclasses")
TOPOLOGIES = Resource("kai.scheduler/v1alpha1", "topologies")
NON_PREEMPTIBLE_FROM = 100
# A pod's condition has no reason code, so these begin with the words by which KAI's two refusals are known.
REFUSALS = {
    "limit": "{} quota has reached the allowable limit of {}: {:g}",
    "quota": "Non-preemptible workload is over quota. {} has a {} quota of {:g}",
}


@dataclass(eq=False)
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
                line = lineage(self._queues, dig(group, "spec.queue", ""))
                queues = list(map(name_of, line)) if all(pool_of(each) == pool_of(group) for each in line) else []
                workloads.append(Workload(pod, group, queues, demand(pod), preemptible, pod["spec"].get("nodeName")))
        return workloads

    async def _schedule(self, _: Key) -> float | None:
        retry = None
        workloads = self._workloads()
        served = await self._served_pools(workloads)
        for members in _by_group(workloads):
            if pool_of(members[0].group) not in served:
                retry = 2  # Shards are not watched, since their CRD comes with the chart.
                continue
            waiting = [each for each in members if not each.node and not dig(each.pod, "spec.schedulingGates")]
            # Members that have ended are not seen, so they count as missing.
            missing = _min_member(members) - sum(bool(each.node) for each in members)
            if len(waiting) < missing:
                continue
            for batch in _batches(waiting, missing):
                try:
                    await self._place(batch, members, workloads)
                except Unschedulable as why:
                    for workload in batch:
                        await self._explain(workload, why)
                    if dig(batch[0].group, "spec.topologyConstraint.topology"):
                        retry = 2  # Topologies are not watched, since their CRD comes with the chart.
                    if batch[1:]:
                        break
                except ApiError as error:  # The host may refuse one pod; the others still get their turn.
                    log.info("cannot place %s: %s", key_of(batch[0].pod), error)
                    retry = 2
        return retry

    async def _served_pools(self, workloads: list[Workload]) -> set[str | None]:
        shards: list[Json] = []
        if any(pool_of(each.group) is not None for each in workloads):
            with contextlib.suppress(ApiError):
                shards = (await self._host.kube.call("GET", SHARDS.path()))["items"]
        return {None, *(dig(shard, "spec.partitionLabelValue") or None for shard in shards)}

    async def _place(self, batch: list[Workload], members: list[Workload], workloads: list[Workload]) -> None:
        """Bind all the pods of a batch, or none."""
        # A terminating pod counts against no queue, though it still holds its node's GPUs.
        pool = pool_of(batch[0].group)
        placed = [each for each in workloads if each.node and not deleting(each.pod) and pool_of(each.group) == pool]
        self._check_queues(batch, placed)
        constraint = dig(batch[0].group, "spec.topologyConstraint", {})
        topology = (
            await self._host.kube.get(TOPOLOGIES, ("", constraint["topology"])) if "topology" in constraint else None
        )
        seen = [node for node in self._nodes if pool_of(node) == pool]
        domains = node_sets(seen, constraint, topology, {each.node for each in members if each.node})

        def fit_without(gone: list[Json]) -> list[str] | None:
            uids = set(map(uid_of, gone))
            return fit([each.pod for each in batch], domains, [pod for pod in self._pods if uid_of(pod) not in uids])

        if nodes := fit_without([]):
            for workload, node in zip(batch, nodes, strict=True):
                await self._bind(workload, node)
            return
        leaving = list(filter(deleting, self._pods))
        for victims in self._victims(batch, placed):
            if fit_without(leaving + victims):
                for pod in victims:
                    await self._scheduler.delete(PODS, pod)
                    if ending := await self._scheduler.get(PODS, key_of(pod)):
                        await self._pods.catch_up(ending)
                break
        raise Unschedulable("PodSchedulingErrors", "no nodes with enough resources were found")

    def _victims(self, batch: list[Workload], placed: list[Workload]) -> Iterator[list[Json]]:
        """Yield ever more borrowers' pods, the newest first, if the batch is within its queue's guarantee."""

        def borrowed(queue: str, among: list[Workload]) -> float:
            quota = dig(self._queues.get(("", queue)), "spec.resources.gpu.quota", 0)
            return 0 if quota == -1 else total(each.demand for each in among if queue in each.queues)["gpu"] - quota

        if borrowed(batch[0].queues[0], placed + batch) > 0:
            return
        staying, victims = list(placed), list[Json]()
        yield []
        for members in reversed(_by_group(placed)):
            for unit in reversed(_batches(members, _min_member(members))):
                first, has_gpus = unit[0], any(each.demand["gpu"] for each in unit)
                if has_gpus and first.preemptible and first.queues and borrowed(first.queues[0], staying) > 0:
                    staying = [each for each in staying if each not in unit]
                    victims = victims + [each.pod for each in unit]
                    yield victims

    async def _bind(self, workload: Workload, node: str) -> None:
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

    def _check_queues(self, batch: list[Workload], placed: list[Workload]) -> None:
        workload, wanted = batch[0], total(each.demand for each in batch)
        name = dig(workload.group, "spec.queue", "")
        if not workload.queues or self._children(name):
            raise Unschedulable("QueueDoesNotExist", f"Queue '{name}' does not exist, or is not a leaf")
        bounds = [("limit", "OverLimit", placed)]
        if not workload.preemptible:
            bounds.append(("quota", "NonPreemptibleOverQuota", [other for other in placed if not other.preemptible]))
        for bound, reason, rivals in bounds:
            for queue in workload.queues:
                used = total([wanted, *(other.demand for other in rivals if queue in other.queues)])
                for resource, amount in wanted.items():
                    # An omitted number is zero, which allows nothing.
                    allowed = dig(self._queues.get(("", queue)), f"spec.resources.{resource}.{bound}", 0)
                    if amount and allowed != -1 and used[resource] > allowed:
                        raise Unschedulable(reason, REFUSALS[bound].format(queue, resource, allowed))

    async def _explain(self, workload: Workload, why: Unschedulable) -> None:
        reasons = [{"reason": why.reason, "message": str(why)}]
        if [entry.get("reasons") for entry in dig(workload.group, "status.schedulingConditions", [])] != [reasons]:
            pool = pool_of(workload.group) or "default"
            condition = {"type": "UnschedulableOnNodePool", "status": "True", "nodePool": pool, "reasons": reasons}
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


def _by_group(workloads: list[Workload]) -> list[list[Workload]]:
    groups: dict[Key, list[Workload]] = {}
    for workload in workloads:
        if not deleting(workload.pod):
            groups.setdefault(key_of(workload.group), []).append(workload)
    return list(groups.values())


def _min_member(members: list[Workload]) -> int:
    return int(dig(members[0].group, "spec.minMember", 1))


def _batches(members: list[Workload], together: int) -> list[list[Workload]]:
    """Split a group's pods into those that come and go together, and then each of the others."""
    gang = members[: max(together, 0)]
    return ([gang] if gang else []) + [[each] for each in members[len(gang) :]]


def _quantities(workloads: Iterable[Workload]) -> dict[str, str]:
    return quantities(workload.demand for workload in workloads)

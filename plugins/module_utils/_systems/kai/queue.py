"""Internal: KAI Scheduler's queues, with the checks that its webhook leaves out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..._core.data import Object, dig, without_nulls
from ..._core.errors import Failure, listed
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.conflicts import retry_conflicts
from ..._kube.kinds import Kind
from ..._kube.objects import full_name, labels_of, name_of
from .capacity import DEFAULT_POOL, POOL_LABEL
from .shares import RESOURCES, complete_shares

QUEUE = Kind("scheduling.run.ai/v2", "Queue", "queues", namespaced=False)
POD_GROUP = Kind("scheduling.run.ai/v2alpha2", "PodGroup", "podgroups")
QUEUE_LABEL = "kai.scheduler/queue"


@dataclass(frozen=True)
class QueueRequest:
    """The requested settings of a queue. What is left out keeps its value, and None removes a field or label."""

    name: str
    fields: Mapping[str, object] = field(default_factory=dict)
    shares: Object = field(default_factory=dict)
    labels: Mapping[str, str | None] = field(default_factory=dict)


def queue_name(owner: str, pool: str) -> str:
    """Name a tenant's or a department's queue in a node pool. None of the three has a dot, so no two names collide."""
    return owner if pool == DEFAULT_POOL else f"{owner}.{pool}"


def owner_of_queue(name: str) -> str:
    """Return the tenant or department that `queue_name` was given. A name that it cannot make comes back whole."""
    return name.partition(".")[0] if name.count(".") == 1 else name


def pool_labels(pool: str) -> dict[str, str]:
    """Return the labels by which a node pool's scheduler sees a node, a queue or a pod."""
    return {} if pool == DEFAULT_POOL else {POOL_LABEL: pool}


def pod_labels(tenant: str, pool: str) -> dict[str, str]:
    """Return the labels that put a pod into a tenant's queue in a node pool."""
    return {QUEUE_LABEL: queue_name(tenant, pool), **pool_labels(pool)}


def require_kai(kube: Kube) -> None:
    if not kube.kind(QUEUE.api_version, QUEUE.name):
        raise Failure(
            f"KAI Scheduler is not installed on {kube.configuration.host} (it serves no {QUEUE.api_version} Queue)",
            "install it, or point the kubeconfig at the host cluster.",
        )


def ensure_queue(kube: Kube, run: Run, request: QueueRequest) -> Object:
    def attempt() -> Object:
        live = kube.get(QUEUE, request.name)
        if live is None:
            require_kai(kube)
        parent = request.fields.get("parentQueue")
        if parent:
            _check_parent(kube, request.name, str(parent), is_moving=parent != dig(live, "spec.parentQueue"))
        return write_queue(kube, run, request, live)

    return retry_conflicts(attempt)


def write_queue(kube: Kube, run: Run, request: QueueRequest, live: Object | None) -> Object:
    """Write the queue if it differs from the live one, with a conflict if that has changed since it was read."""
    before = live and {"labels": labels_of(live), **dig(live, "spec", {})}
    resources = complete_shares(request.shares, dig(live, "spec.resources", {}) if live else None)
    spec = without_nulls({**dig(live, "spec", {}), **request.fields, "resources": resources})
    labels = without_nulls({**labels_of(live), **request.labels})
    after = {"labels": labels, **spec}
    if before == after and live:
        return live
    queue = QUEUE.new(request.name, metadata={"labels": labels}, spec=spec)
    if live and not run.check_mode:
        changes = {"metadata": {"labels": request.labels}, "spec": {**request.fields, "resources": resources}}
        queue = kube.patch(QUEUE, live, changes)
    elif not run.check_mode:
        queue = kube.create(QUEUE, queue)
    run.change(QUEUE.subject(request.name), before, after)
    return queue


def remove_queue(kube: Kube, run: Run, name: str, *, leaving: str = "") -> None:
    """Delete a queue that has no children or workloads. Those in namespace `leaving` go first, so do not count."""
    live = kube.get(QUEUE, name)
    if live is None:
        return
    if children := children_of(kube, name):
        raise Failure(f"queue {name} still has children ({listed(children)})", "delete or move them first.")
    if workloads := [each for each in workloads_of(kube, name) if not each.startswith(f"{leaving}/")]:
        raise Failure(f"queue {name} still has workloads ({listed(workloads)})", "delete them first.")
    if run.change(QUEUE.subject(name), live.get("spec", {}), None):
        kube.delete(QUEUE, live)


def children_of(kube: Kube, name: str) -> list[str]:
    """Return the names of a queue's children, read from the children themselves, since its status lags."""
    return [name_of(queue) for queue in kube.find(QUEUE) if dig(queue, "spec.parentQueue") == name]


def workloads_of(kube: Kube, name: str) -> list[str]:
    return [full_name(group) for group in kube.find(POD_GROUP) if dig(group, "spec.queue") == name]


def check_can_have_children(kube: Kube, name: str) -> None:
    workloads = [] if children_of(kube, name) else workloads_of(kube, name)
    if workloads:
        raise Failure(
            f"parent queue {name} has workloads ({listed(workloads)}), and KAI runs none from a queue with children",
            "move them to another queue or choose another parent.",
        )


def describe_queue(queue: Object) -> Object:
    """Describe a queue as the modules return it, in KAI's units."""
    shares = {
        resource: {
            "quota": dig(queue, f"spec.resources.{resource}.quota", 0),
            "limit": dig(queue, f"spec.resources.{resource}.limit", 0),
            "weight": dig(queue, f"spec.resources.{resource}.overQuotaWeight", 0),
        }
        for resource in RESOURCES
    }
    return {
        "name": name_of(queue),
        "parent": dig(queue, "spec.parentQueue", ""),
        "priority": dig(queue, "spec.priority", 100),
        "display_name": dig(queue, "spec.displayName", ""),
        "preempt_min_runtime": dig(queue, "spec.preemptMinRuntime", ""),
        "reclaim_min_runtime": dig(queue, "spec.reclaimMinRuntime", ""),
        "labels": labels_of(queue),
        **shares,
        "children": dig(queue, "status.childQueues", []),
        "allocated": dig(queue, "status.allocated", {}),
        "allocated_non_preemptible": dig(queue, "status.allocatedNonPreemptible", {}),
        "requested": dig(queue, "status.requested", {}),
    }


def _check_parent(kube: Kube, name: str, parent: str, *, is_moving: bool) -> None:
    line = [name]
    ancestor: str | None = parent
    while ancestor:
        if ancestor in line:
            raise Failure(f"parent {parent} makes a cycle ({' > '.join([*line, ancestor])})", "choose another parent.")
        queue = kube.get(QUEUE, ancestor)
        if queue is None:
            raise Failure(f"parent queue {ancestor} does not exist, so KAI would ignore {line[-1]}", "create it first.")
        line.append(ancestor)
        ancestor = dig(queue, "spec.parentQueue")
    if is_moving:
        check_can_have_children(kube, parent)

"""Internal: who has which GPUs now, and which pods wait for what."""

from __future__ import annotations

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from ..._core.data import Object, dig
from ..._kube.client import Kube
from ..._kube.kinds import EVENT, NODE, POD
from ..._kube.objects import annotations_of, condition, full_name, is_terminating, labels_of, name_of, namespace_of
from ..._kube.view import View
from ..._systems.gpu_operator.model import model_of
from ..._systems.kai.capacity import POOL_LABEL, capacity_of, count_gpus, gpus_of, node_pool_of, whole_gpus
from ..._systems.kai.queue import POD_GROUP, QUEUE
from ..._systems.kai.shares import UNLIMITED
from ..._systems.network_operator.devices import rdma_devices

HOST = "(host)"
"""The tenant name under which the host's own pods are listed."""

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"

_ORIGINAL = "vcluster.loft.sh/object-"
# KAI's pods there hold a whole GPU on behalf of the fractions that share it.
_RESERVATIONS = "kai-resource-reservation"
_MOST_REFUSALS = 200


def _tallies() -> dict[str, dict[str, float]]:
    return defaultdict(lambda: defaultdict(float))


@dataclass
class Usage:
    nodes: list[Object] = field(default_factory=list)
    allocated: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    requested: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """The GPUs that each tenant's pods hold or wait for."""
    pending: list[Object] = field(default_factory=list)
    allocated_in: dict[str, dict[str, float]] = field(default_factory=_tallies)
    requested_in: dict[str, dict[str, float]] = field(default_factory=_tallies)
    """The same for each tenant, by node pool."""


def read_usage(
    kube: View,
    tenant_of: Callable[[Object], str],
    owner_of: Callable[[str], str],
    held: Collection[str] = (),
    namespaces: Collection[str | None] = (None,),
) -> Usage:
    """Count GPU usage from the pods, which also works for a tenant without a queue."""
    usage, nodes = Usage(), {name_of(node): node for node in kube.find(NODE)}
    used = _tallies()
    for pod in (pod for namespace in namespaces for pod in kube.each(POD, namespace, fields=UNFINISHED)):
        if namespace_of(pod) == _RESERVATIONS:
            continue
        tenant, node = tenant_of(pod), dig(pod, "spec.nodeName")
        gpus = pod_gpus(pod, nodes.get(node))
        pool = node_pool_of(nodes.get(node, pod))
        usage.requested[tenant] += gpus
        usage.requested_in[tenant][pool] += gpus
        if node and gpus:
            usage.allocated[tenant] += gpus
            usage.allocated_in[tenant][pool] += gpus
            used[node][tenant] += gpus
        if dig(pod, "status.phase") == "Pending" and not is_terminating(pod) and (gpus or tenant != HOST):
            name = annotations_of(pod).get("pod-group-name")
            group = kube.once(_groups_in, namespace_of(pod)).get(name) if name else None
            usage.pending.append(_pending(tenant, pod, gpus, *_why_pending(pod, group)))
    capacity = capacity_of(nodes.values(), held)
    usage.nodes = [
        {
            "name": name,
            "owner": owner_of(name),
            "gpus": gpus_of(node),
            "model": model_of(node),
            "backing": capacity[node_pool_of(node)][name],
            "node_pool": labels_of(node).get(POOL_LABEL, ""),
            "state": "held" if name in held else node_state(node),
            "rdma": sorted(rdma_devices(node)),
            "used": {tenant: tidy(gpus) for tenant, gpus in sorted(used[name].items())},
        }
        for name, node in sorted(nodes.items())
        if gpus_of(node) or owner_of(name) or used[name] or name in held
    ]
    return usage


def _groups_in(kube: Kube, namespace: str) -> dict[str, Object]:
    return {name_of(group): group for group in kube.find(POD_GROUP, namespace)}


def refused_pods(host: Kube, inside: Kube, tenant: str, namespace: str) -> Iterator[Object]:
    """Yield the pods that are pending in the tenant's cluster and have not reached the host."""

    def some(kind_path: str, fields: str) -> list[Object]:
        return inside.request("GET", kind_path, query={"fieldSelector": fields, "limit": _MOST_REFUSALS})["items"] or []

    on_host = set(map(_own_name, host.find(POD, namespace)))
    pods = [pod for pod in some(POD.path(), "status.phase=Pending") if full_name(pod) not in on_host]
    events = some(EVENT.path(), "reason=SyncError") if pods else []
    messages = refusals_in(events)
    for pod in pods:
        yield _pending(tenant, pod, pod_gpus(pod, None), *why_not_on_host(pod, messages.get(pod["metadata"]["uid"])))


def refusals_in(events: list[Object]) -> dict[str, str]:
    """Return the host's refusal of each pod, by its UID. The syncer also reports write conflicts, which it retries."""
    messages = [(dig(event, "involvedObject.uid"), event.get("message", "")) for event in events]
    return {uid: message for uid, message in messages if "Operation cannot be fulfilled" not in message}


def why_not_on_host(pod: Object, refusal: str | None) -> tuple[str, str]:
    if refusal is not None:
        return "RefusedByHost", refusal.rpartition("denied request: ")[2]
    # A tenant's own scheduler, such as Run:ai's, keeps a pod until it has a node for it.
    if condition(pod, "PodScheduled").get("status") == "False":
        return _why_pending(pod, None)
    return "NotSynced", "It has not reached the host."


def read_queues(kube: Kube) -> list[Object]:
    """Return each queue's guarantee and cap, with KAI's own count of its usage."""

    def bound(queue: Object, which: str) -> float | None:
        number: float = dig(queue, f"spec.resources.gpu.{which}", 0)
        return None if number == UNLIMITED else number

    return [
        {
            "name": name_of(queue),
            "parent": dig(queue, "spec.parentQueue", ""),
            "guaranteed": bound(queue, "quota"),
            "capped": bound(queue, "limit"),
            **{key: tidy(count_gpus(dig(queue, f"status.{key}", {}))) for key in ("allocated", "requested")},
        }
        for queue in kube.find(QUEUE)
    ]


def pod_gpus(pod: Object, node: Object | None) -> float:
    """Return the GPUs that a pod takes. A gpu-memory request counts only once a node gives it a GPU size."""
    notes = annotations_of(pod)
    memory = _number(labels_of(node).get("nvidia.com/gpu.memory"))
    share = _number(notes.get("gpu-fraction")) or (_number(notes.get("gpu-memory")) / memory if memory else 0)
    return whole_gpus(pod) or min(share, 1) * (_number(notes.get("gpu-fraction-num-devices")) or 1)


def node_state(node: Object) -> str:
    if condition(node, "Ready").get("status") != "True":
        return "not ready"
    return "cordoned" if dig(node, "spec.unschedulable") else "ready"


def tidy(number: float) -> float:
    rounded = round(number, 3)
    return int(rounded) if rounded == int(rounded) else rounded


def _number(text: str | None) -> float:
    """Parse a number that a tenant may have written, and return 0 if it is invalid or out of range."""
    with contextlib.suppress(ValueError):
        number = float(text or 0)
        return number if math.isfinite(number) and 0 < number < 10**9 else 0
    return 0


def _own_name(pod: Object) -> str:
    """Return the pod's namespace and name as its tenant sees them."""
    original = [annotations_of(pod).get(_ORIGINAL + key) for key in ("namespace", "name")]
    return "/".join(filter(None, original)) or full_name(pod)


def _pending(tenant: str, pod: Object, gpus: float, reason: str, message: str) -> Object:
    return {
        "tenant": tenant,
        "pod": _own_name(pod),
        "gpus": tidy(gpus),
        "reason": reason,
        "message": message,
    }


def _why_pending(pod: Object, group: Object | None) -> tuple[str, str]:
    if dig(pod, "spec.nodeName"):
        statuses = [*dig(pod, "status.initContainerStatuses", []), *dig(pod, "status.containerStatuses", [])]
        waiting: Object = next(filter(None, (dig(status, "state.waiting") for status in statuses)), {})
        return waiting.get("reason", "Starting"), waiting.get("message", "It has a node, and has not started yet.")
    reasons = [reason for each in dig(group, "status.schedulingConditions", []) for reason in each.get("reasons") or []]
    said = reasons[-1] if reasons else condition(pod, "PodScheduled")
    return said.get("reason", "NotScheduled"), said.get("message", "No scheduler has answered yet.")

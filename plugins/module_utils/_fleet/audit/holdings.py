"""Internal: find what a tenant's pods hold on the host beyond what its queue counts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from ..._core.data import Object, dig
from ..._core.errors import counted, listed
from ..._core.names import SYNCED_LABEL
from ..._core.quantity import as_quantity
from ..._kube.client import METADATA, Kube
from ..._kube.kinds import NODE, POD
from ..._kube.objects import annotations_of, is_terminating, labels_of, name_of
from ..._systems.kai.capacity import gpus_of, node_pool_of
from ..._systems.kai.queue import POD_GROUP, owner_of_queue
from ..._tenant.fences.control_plane_nodes import control_plane_nodes
from ..._tenant.input.tenant import Tenant
from .checks import Result, failed, passed
from .usage import UNFINISHED, pod_gpus, tidy

# A kubelet needs a moment to report a container that it has killed.
_SLACK = timedelta(minutes=1)


def check_counted(kube: Kube, tenant: Tenant, pools: Collection[str], now: datetime) -> Iterator[Result]:
    """Report GPU pods that have no group or terminate too slowly, since KAI neither counts nor reclaims them."""
    name, namespace = tenant.name, tenant.namespace
    nodes = kube.once(_nodes_by_name)

    def gpus(pods: list[Object]) -> float:
        return tidy(sum(pod_gpus(pod, nodes.get(pod["spec"]["nodeName"])) for pod in pods))

    def spelt(pods: list[Object]) -> str:
        return f"{counted(gpus(pods), 'GPU')}: {listed(list(map(name_of, pods)))}"

    holders = [pod for pod in _bound_pods(kube, tenant) if gpus([pod])]
    terminating = list(filter(is_terminating, holders))
    late = [pod for pod in terminating if _is_late(pod, tenant, now)]
    loose = _without_a_group(kube, tenant, [pod for pod in holders if not is_terminating(pod)])
    astray = [pod for pod in holders if not is_terminating(pod) and pod not in loose and _is_astray(pod, nodes, pools)]
    if astray:
        evidence = (
            f"In a node pool that it was not given, or that their node has since left, its pods hold {spelt(astray)}."
        )
        fix = f"Let them end, or delete them: kubectl delete pod -n {namespace} NAME."
        yield failed("counted", name, evidence, fix, "medium")
    if loose:
        evidence = f"Running pods without a PodGroup in its queue hold {spelt(loose)}."
        yield failed("counted", name, evidence, f"Delete them: kubectl delete pod -n {namespace} NAME.")
    if late:
        evidence = f"Pods that terminate for too long hold {spelt(late)}."
        fix = f"End them: kubectl delete pod -n {namespace} NAME --grace-period=1. If one stays, see to its node."
        yield failed("counted", name, evidence, fix, "medium")
    if not (loose or late or astray):
        held = spelt(terminating) if terminating else "no GPU"
        yield passed("counted", name, f"Each running GPU pod is in its queue. Terminating pods hold {held}.")


def check_placement(kube: Kube, tenant: Tenant) -> Iterator[Result]:
    """Report shared pods on control-plane nodes, or GPU-less ones (capped singly, never evicted) that fill a node."""
    pods, closed = _bound_pods(kube, tenant), set(map(name_of, control_plane_nodes(kube, tenant)))
    gpuless = [pod for pod in pods if not pod_gpus(pod, None) and "gpu-memory" not in annotations_of(pod)]
    used = filter(None, map(kube.once(_nodes_by_name).get, sorted({pod["spec"]["nodeName"] for pod in gpuless})))
    crowded = [name_of(node) for node in used if gpus_of(node) and _take_most_of(node, gpuless)]
    misplaced = [name_of(pod) for pod in pods if pod["spec"]["nodeName"] in closed]
    if crowded:
        evidence = f"Its pods without a GPU request over half of the CPU or memory of {listed(crowded)}."
        fix = "Have it move them, or cap requests.cpu and requests.memory in tenant_quota."
        yield failed("placement", tenant.name, evidence, fix)
    if misplaced:
        evidence = f"From before the taint, a control-plane node still runs {listed(misplaced)}."
        fix = f"Delete them, and their controllers start them elsewhere: kubectl delete pod -n {tenant.namespace} NAME."
        yield failed("placement", tenant.name, evidence, fix, "low")
    if not crowded and not misplaced:
        yield passed("placement", tenant.name, "Its pods keep off control-plane nodes, and leave room on GPU nodes.")


def _nodes_by_name(kube: Kube) -> dict[str, Object]:
    return {name_of(node): node for node in kube.find(NODE)}


def _shared_group_names(kube: Kube) -> set[str]:
    """Return the names that several PodGroups have. KAI knows a group by its name alone, so one may hide another."""
    counts = kube.collect(lambda groups: Counter(map(name_of, groups)), POD_GROUP, form=METADATA)
    return {name for name, count in counts.items() if count > 1}


def _bound_pods(kube: Kube, tenant: Tenant) -> list[Object]:
    pods = kube.find(POD, tenant.namespace, fields=UNFINISHED)
    return [pod for pod in pods if dig(pod, "spec.nodeName") and SYNCED_LABEL in labels_of(pod)]


def _is_astray(pod: Object, nodes: dict[str, Object], pools: Collection[str]) -> bool:
    return node_pool_of(pod) not in pools or node_pool_of(pod) != node_pool_of(nodes.get(pod["spec"]["nodeName"], pod))


def _is_late(pod: Object, tenant: Tenant, now: datetime) -> bool:
    metadata = pod["metadata"]
    # The timestamp is when the grace period ends.
    due = datetime.fromisoformat(metadata["deletionTimestamp"].replace("Z", "+00:00"))
    is_too_long = metadata.get("deletionGracePeriodSeconds", 0) > tenant.spec.max_grace_seconds
    return now - due > _SLACK or (is_too_long and tenant.spec.isolation == "shared")


def _without_a_group(kube: Kube, tenant: Tenant, pods: list[Object]) -> list[Object]:
    def loose(groups: list[Object], shared: set[str]) -> list[Object]:
        own = {name_of(each) for each in groups if owner_of_queue(dig(each, "spec.queue", "")) == tenant.name} - shared
        return [pod for pod in pods if annotations_of(pod).get("pod-group-name") not in own]

    if not pods or not loose(kube.find(POD_GROUP, tenant.namespace), kube.once(_shared_group_names)):
        return []
    # The audit read groups and pods at different times, so look again: at the groups, and then at the pods.
    suspects = loose(kube.collect(list, POD_GROUP, tenant.namespace), _shared_group_names(kube))
    live = kube.request("GET", POD.path(tenant.namespace), query={"fieldSelector": UNFINISHED})["items"] or []
    running = {pod["metadata"]["uid"] for pod in live if not is_terminating(pod)}
    return [pod for pod in suspects if pod["metadata"]["uid"] in running]


def _take_most_of(node: Object, pods: list[Object]) -> bool:
    containers = [
        container
        for pod in pods
        if pod["spec"]["nodeName"] == name_of(node)
        for container in (*pod["spec"]["containers"], *dig(pod, "spec.initContainers", []))
        if container in pod["spec"]["containers"] or container.get("restartPolicy")
    ]
    return any(
        2 * sum(as_quantity(dig(each, f"resources.requests.{resource}", 0)) or 0 for each in containers)
        > (as_quantity(dig(node, f"status.allocatable.{resource}", 0)) or 0)
        for resource in ("cpu", "memory")
    )

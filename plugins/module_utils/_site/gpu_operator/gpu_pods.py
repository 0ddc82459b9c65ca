"""Internal: the pods that a driver's restart would interrupt, and whose they are."""

from __future__ import annotations

from collections.abc import Collection

from ..._core.data import Object
from ..._core.errors import listed
from ..._core.names import TENANT_LABEL
from ..._kube.client import Kube
from ..._kube.drain import belongs_to_node
from ..._kube.kinds import NAMESPACE, POD
from ..._kube.objects import full_name, labels_of, name_of, namespace_of
from ..._systems.gpu_operator import health
from ..._systems.gpu_operator.gpu_use import uses_gpus

_MOST_TENANTS = 50


def is_gpu_workload(kube: Kube, pod: Object) -> bool:
    return namespace_of(pod) != health.NAMESPACE and uses_gpus(kube, pod)


def can_be_evicted(kube: Kube, pod: Object) -> bool:
    return is_gpu_workload(kube, pod) and not belongs_to_node(pod)


def gpu_pods(kube: Kube, nodes: Collection[str]) -> list[Object]:
    pods = kube.find(POD, fields="status.phase!=Succeeded,status.phase!=Failed") if nodes else []
    return [pod for pod in pods if pod["spec"].get("nodeName") in nodes and is_gpu_workload(kube, pod)]


def whose(kube: Kube, pods: list[Object]) -> str:
    """Describe GPU pods by their tenants, and those of no tenant by their names."""
    owners = {name_of(each): labels_of(each)[TENANT_LABEL] for each in kube.find(NAMESPACE, labels=TENANT_LABEL)}
    tenants = sorted({owners[namespace] for pod in pods if (namespace := namespace_of(pod)) in owners})
    others = [full_name(pod) for pod in pods if namespace_of(pod) not in owners]
    plural = "s" if len(tenants) > 1 else ""
    parts = [f"the GPU pods of tenant{plural} {listed(tenants, _MOST_TENANTS)}"] if tenants else []
    return " and ".join([*parts, *([f"the GPU pods {listed(others)}"] if others else [])])

"""Internal: count pods and a control plane's objects as a ResourceQuota does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

from ..._core.data import Object, dig
from ..._core.names import SYNCED_LABEL
from ..._core.quantity import as_quantity
from ..._kube.client import Kube
from ..._kube.kinds import DEPLOYMENT, LIMIT_RANGE, NODE, SERVICE, STATEFUL_SET, STORAGE_CLASS, VOLUME_CLAIM
from ..._kube.objects import annotations_of, name_of, namespace_of, selector
from .caps import CORE_OBJECTS

Usage = dict[str, Decimal]
"""Amounts, by the keys of a ResourceQuota."""

HELM_HISTORY = 5
# Helm's revisions, the certificates, three kubeconfigs, the licence and a snapshot request.
_SECRETS_BESIDE_THE_CHART = HELM_HISTORY + 6
# The host's CA, the login settings and a snapshot request.
_CONFIG_MAPS_BESIDE_THE_CHART = 3

_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"


def total(usages: Iterable[Mapping[str, Decimal | int]]) -> Usage:
    summed: Usage = defaultdict(Decimal)
    for usage in usages:
        for key, amount in usage.items():
            summed[key] += amount
    return {key: amount for key, amount in summed.items() if amount}


def amounts(quantities: Object) -> Usage:
    """Read a mapping of quantities. As for the API server, a null is zero."""
    return {key: as_quantity(value) or Decimal() for key, value in quantities.items()}


def workloads_in(manifests: list[Object]) -> list[Object]:
    return [each for each in manifests if each["kind"] in (STATEFUL_SET.name, DEPLOYMENT.name)]


def container_limits_in(manifests: list[Object]) -> Object:
    """Return what the chart's LimitRange says of containers."""
    ranges = [item for each in manifests if each["kind"] == LIMIT_RANGE.name for item in dig(each, "spec.limits", [])]
    return next(iter(ranges), {})


def container_usage(container: Object, limit_range: Object) -> Usage:
    """Return a container's requests and limits, once the API server has filled in those that are missing."""
    own = dig(container, "resources.limits", {})
    limits = {**dig(limit_range, "max", {}), **dig(limit_range, "default", {}), **own}
    requests = {**limits, **dig(limit_range, "defaultRequest", {}), **own, **dig(container, "resources.requests", {})}
    sides = (("", requests), ("requests.", requests), ("limits.", limits))
    return {prefix + name: amount for prefix, side in sides for name, amount in amounts(side).items()}


def pod_usage(spec: Object, limit_range: Object) -> Usage:
    """Count the containers and sidecars of a pod, or its init containers wherever one of them needs more."""
    running: list[Usage] = []
    peaks = []
    for container in dig(spec, "initContainers", []):
        usage = container_usage(container, limit_range)
        peaks.append(total([*running, usage]))
        if container.get("restartPolicy") == "Always":
            running.append(usage)
    peaks.append(total([*running, *(container_usage(container, limit_range) for container in spec["containers"])]))
    largest = {key: max(peak.get(key, Decimal()) for peak in peaks) for key in total(peaks)}
    return total([largest, _objects("pods", 1)])


def pods_of_control_plane(manifests: list[Object], *, in_a_rollout: bool = False) -> Usage:
    """Count the pods of the chart's workloads. A Deployment starts one more before it stops an old one."""
    limit_range = container_limits_in(manifests)
    return total(
        pod_usage(workload["spec"]["template"]["spec"], limit_range)
        for workload in workloads_in(manifests)
        for __ in range(_replicas(workload) + (in_a_rollout and workload["kind"] == DEPLOYMENT.name))
    )


def objects_of_control_plane(
    kube: Kube, namespace: str, manifests: list[Object], values: Object, default_class: str
) -> Usage:
    """Count all but pods: what the chart installs, and what Helm, vCluster and this collection put beside it."""
    exported = len(dig(values, "exportKubeConfig.additionalSecrets", []))
    usages = [
        _objects("secrets", _SECRETS_BESIDE_THE_CHART + exported),
        _objects("configmaps", _CONFIG_MAPS_BESIDE_THE_CHART),
    ]
    for manifest in manifests:
        kind = kube.kind(manifest["apiVersion"], manifest["kind"])
        if kind and kind.namespaced and namespace_of(manifest) in (None, namespace):
            group = kind.api_version.rpartition("/")[0]
            usages.append(_objects(f"{kind.plural}.{group}".rstrip("."), 1))
            usages += _service(manifest["spec"]) if kind == SERVICE else _claims(manifest, default_class)
    return total(usages)


def storage_class_in_use(kube: Kube, name: str, namespace: str) -> str:
    """Return the class that the control plane's claims got by naming none, or else the one that they will get."""
    own = f"app in (vcluster,vcluster-etcd),release={name},!{SYNCED_LABEL}"
    for claim in kube.find(VOLUME_CLAIM, namespace, labels=own):
        return str(dig(claim, "spec.storageClassName", ""))
    return default_storage_class(kube)


def default_storage_class(kube: Kube) -> str:
    defaults = [each for each in kube.find(STORAGE_CLASS) if annotations_of(each).get(_IS_DEFAULT) == "true"]
    return name_of(max(defaults, key=lambda each: each["metadata"]["creationTimestamp"])) if defaults else ""


def services_of_syncer(kube: Kube, values: Object) -> Usage:
    """Count the Services that vCluster makes as it runs: one for its DNS, and one to proxy each node's kubelet.

    No pod reaches the host until the DNS has its Service. At the first start that slot serves to probe the network.
    """
    count = 1
    if dig(values, "networking.advanced.proxyKubelets.byIP") is not False:
        count += len(kube.find(NODE, labels=selector(dig(values, "sync.fromHost.nodes.selector.labels", {}))))
    return total([_objects("services", count), _objects("endpoints", count)])


def _objects(resource: str, count: int) -> Usage:
    keys = [f"count/{resource}", *([resource] if resource in (*CORE_OBJECTS, "services") else [])]
    return dict.fromkeys(keys, Decimal(count))


def _replicas(workload: Object) -> int:
    return int(dig(workload, "spec.replicas", 1))


def _service(spec: Object) -> Iterator[Usage]:
    yield _objects("endpoints", 1)
    ports, is_balancer = dig(spec, "ports", []), spec.get("type") == "LoadBalancer"
    if is_balancer:
        yield {"services.loadbalancers": Decimal(1)}
    if is_balancer and spec.get("allocateLoadBalancerNodePorts") is False:
        ports = [port for port in ports if port.get("nodePort")]
    if is_balancer or spec.get("type") == "NodePort":
        yield {"services.nodeports": Decimal(len(ports))}


def _claims(workload: Object, default_class: str) -> Iterator[Usage]:
    for claim in dig(workload, "spec.volumeClaimTemplates", []):
        count = _replicas(workload)
        size = amounts(dig(claim, "spec.resources.requests", {})).get("storage", Decimal()) * count
        yield {**_objects("persistentvolumeclaims", count), "requests.storage": size}
        if storage_class := dig(claim, "spec.storageClassName", default_class):
            prefix = f"{storage_class}.storageclass.storage.k8s.io"
            yield {f"{prefix}/persistentvolumeclaims": Decimal(count), f"{prefix}/requests.storage": size}

"""Internal: which nodes offer an RDMA device, and which pods have one. One unit gives a container every adapter."""

from __future__ import annotations

import json

from ..._core.data import Object, dig
from ..._core.quantity import as_quantity
from ..._kube.client import Kube
from ..._kube.kinds import NODE, POD, Kind
from ..._kube.objects import labels_of

NIC_POLICY = Kind("mellanox.com/v1alpha1", "NicClusterPolicy", "nicclusterpolicies", namespaced=False)
POLICY_NAME = "nic-cluster-policy"
"""The operator ignores a policy of any other name."""
PREFIX = "rdma/"
ADAPTER_LABEL = "feature.node.kubernetes.io/pci-15b3.present"
MOFED = "NVIDIA_MOFED"
"""The variable for which NVIDIA's container runtime adds the adapters, without any request."""
MOFED_OFF = ["", "disabled"]


def has_adapter(node: Object) -> bool:
    """Say whether the node has an NVIDIA network adapter, which may be one for Ethernet alone."""
    return labels_of(node).get(ADAPTER_LABEL) == "true"


def has_adapters(kube: Kube) -> bool:
    """Say whether any node of the cluster has an adapter."""
    return any(has_adapter(node) or rdma_devices(node) for node in kube.find(NODE))


def rdma_devices(node: Object) -> dict[str, int]:
    """Return the RDMA resources that a node offers, each with its number of slots."""
    return _rdma_in(dig(node, "status.allocatable", {}))


def site_resources(kube: Kube) -> list[str]:
    """Return the RDMA resources that the cluster's NicClusterPolicy declares."""
    return declared_resources(kube.get(NIC_POLICY, POLICY_NAME))


def declared_resources(policy: Object | None) -> list[str]:
    """Return the resources of a policy's shared device plugin, which offers none with a malformed configuration."""
    try:
        entries = json.loads(dig(policy, "spec.rdmaSharedDevicePlugin.config"))["configList"]
        return sorted(f"{each.get('resourcePrefix') or 'rdma'}/{each['resourceName']}" for each in entries)
    except (AttributeError, KeyError, TypeError, ValueError):
        return []


def requested_resources(pod: Object) -> set[str]:
    return {name for each in _containers(pod) for name in _rdma_in(dig(each, "resources.limits", {}))}


def uses_rdma(pod: Object) -> bool:
    """Say whether a pod asks for the adapters, by a resource or by the runtime's variable."""
    switches = [entry for each in _containers(pod) for entry in each.get("env", []) if entry["name"] == MOFED]
    is_switched_on = any("valueFrom" in each or each.get("value", "") not in MOFED_OFF for each in switches)
    return is_switched_on or bool(requested_resources(pod))


def leaves_mofed_to_image(pod: Object) -> bool:
    """Say whether NVIDIA's runtime runs a container whose image or envFrom could set the variable unseen."""
    # The host holds vCluster's helper to one image.
    own = (each for each in _containers(pod) if each["name"] != "vcluster-rewrite-hosts")
    is_unset = any(MOFED not in (entry["name"] for entry in each.get("env", [])) for each in own)
    return is_unset and "nvidia" in dig(pod, "spec.runtimeClassName", "")


def unfinished_pods(kube: Kube, namespace: str | None) -> list[Object]:
    return kube.find(POD, namespace, fields="status.phase!=Succeeded,status.phase!=Failed")


def rdma_pods(kube: Kube, namespace: str | None) -> list[Object]:
    return list(filter(uses_rdma, unfinished_pods(kube, namespace)))


def _containers(pod: Object) -> list[Object]:
    kinds = ("containers", "initContainers", "ephemeralContainers")
    return [container for kind in kinds for container in dig(pod, f"spec.{kind}", [])]


def _rdma_in(resources: Object) -> dict[str, int]:
    counts = {name: int(as_quantity(count) or 0) for name, count in resources.items() if name.startswith(PREFIX)}
    return {name: count for name, count in counts.items() if count}

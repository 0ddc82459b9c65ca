"""Internal: whether a pod holds GPUs: through its limits, as one of KAI's fractions, or through a DRA claim."""

from __future__ import annotations

from ..._core.data import Object, dig
from ..._kube.client import Kube
from ..._kube.kinds import Kind
from ..._kube.objects import annotations_of, namespace_of

GPU = "nvidia.com/gpu"
SLICE = "nvidia.com/mig-"

_CLAIM = Kind("resource.k8s.io/v1", "ResourceClaim", "resourceclaims")
_DRA_DRIVER = "gpu.nvidia.com"


def uses_gpus(kube: Kube, pod: Object) -> bool:
    containers = [*dig(pod, "spec.initContainers", []), *pod["spec"]["containers"]]
    limits = [name for container in containers for name in dig(container, "resources.limits", {})]
    return (
        bool(annotations_of(pod).keys() & {"gpu-fraction", "gpu-memory"})
        or any(name.startswith((GPU, SLICE)) for name in limits)
        or any(_holds_gpus(kube.get(_CLAIM, name, namespace_of(pod))) for name in _claim_names(pod))
    )


def _claim_names(pod: Object) -> list[str]:
    """Name a pod's claims. Those that were made for it, from a template or for a limit, are only in its status."""
    made = [*dig(pod, "status.resourceClaimStatuses", []), dig(pod, "status.extendedResourceClaimStatus", {})]
    return [name for each in (*dig(pod, "spec.resourceClaims", []), *made) if (name := each.get("resourceClaimName"))]


def _holds_gpus(claim: Object | None) -> bool:
    """Judge a claim as the operator does. One that is not found counts, and a monitor's admin access does not."""
    devices = dig(claim, "status.allocation.devices.results", [])
    return claim is None or any(each["driver"] == _DRA_DRIVER and not each.get("adminAccess") for each in devices)

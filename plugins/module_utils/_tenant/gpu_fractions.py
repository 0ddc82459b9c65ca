"""Internal: whether a tenant's pods may ask for a fraction of a GPU. Such a pod can see the node's other GPUs."""

from __future__ import annotations

from .._data import Object
from .._errors import Failure
from .._kube.client import Kube
from .._kube.kinds import POD
from .._kube.objects import annotations_of, is_terminating, name_of
from .._kube.wait import listed
from .spec import Tenant


def allows_fractions(spec: Object) -> bool:
    """Without a setting, shared nodes allow them only to a tenant whose guarantee or cap is itself fractional."""
    if spec["gpu_fractions"] is not None:
        return bool(spec["gpu_fractions"])
    amounts = [spec[name] for name in ("gpus", "gpu_limit") if spec[name] not in (None, "unlimited")]
    return spec["isolation"] != "shared" or any(amount % 1 for amount in amounts)


def check_fractions_are_chosen(kube: Kube, tenant: Tenant) -> None:
    """Refuse to turn fractions off by default under a tenant that uses them, whose pods could not be replaced."""
    if tenant.spec["gpu_fractions"] is not None or allows_fractions(tenant.spec):
        return
    live = kube.find(POD, tenant.namespace, fields="status.phase!=Succeeded,status.phase!=Failed")
    if names := [name_of(pod) for pod in live if _is_fraction(pod) and not is_terminating(pod)]:
        raise Failure(
            f"tenant_gpu_fractions is not set, which turns fractions off on shared nodes, but {listed(names)} asks "
            "for one; set it to true, which lets such pods see a node's other GPUs, or to false to refuse new ones."
        )


def _is_fraction(pod: Object) -> bool:
    return any(
        key in ("gpu-fraction", "gpu-memory") or (key.startswith("nvidia.com/container.") and ".gpu-memory." in key)
        for key in annotations_of(pod)
    )

"""Internal: whether a tenant's pods may ask for a fraction of a GPU. Such a pod can see the node's other GPUs."""

from __future__ import annotations

from dataclasses import replace

from ..._core.data import Object
from ..._core.errors import Failure, listed
from ..._core.names import SETTING
from ..._kube.client import Kube
from ..._kube.kinds import NAMESPACE, POD
from ..._kube.objects import annotations_of, is_terminating, name_of
from ..._state.gpu_quota import named_caps, named_gpus
from ..._state.spec import TenantSpec
from ..input.tenant import Tenant


def allows_fractions(spec: TenantSpec) -> bool:
    """Say whether fractions are on. On shared nodes they default to off, unless the guarantee or cap is fractional."""
    if spec.gpu_fractions is not None:
        return spec.gpu_fractions
    given = (spec.gpus, spec.gpu_limit, *named_gpus(spec).values(), *named_caps(spec).values())
    amounts = [amount for amount in given if isinstance(amount, (int, float))]
    return spec.isolation != "shared" or any(amount % 1 for amount in amounts)


def with_fractions_decided(kube: Kube, tenant: Tenant, *, may_refuse: bool) -> Tenant:
    """Refuse to default fractions to off under pods that use them. For a pause or a revocation, leave them on."""
    namespace = annotations_of(kube.get(NAMESPACE, tenant.namespace))
    is_going_off = namespace.get(f"{SETTING}gpu-fractions") == "true" and not allows_fractions(tenant.spec)
    if tenant.spec.gpu_fractions is not None or not is_going_off:
        return tenant
    live = kube.find(POD, tenant.namespace, fields="status.phase!=Succeeded,status.phase!=Failed")
    names = [name_of(pod) for pod in live if _is_fraction(pod) and not is_terminating(pod)]
    if names and may_refuse:
        raise Failure(
            f"tenant_gpu_fractions is not set, which turns fractions off on shared nodes, but {listed(names)} asks for "
            "one",
            "set it to true, which lets such pods see a node's other GPUs, or to false to refuse new ones.",
        )
    return replace(tenant, spec=replace(tenant.spec, gpu_fractions=True)) if names else tenant


def _is_fraction(pod: Object) -> bool:
    return any(
        key in ("gpu-fraction", "gpu-memory") or (key.startswith("nvidia.com/container.") and ".gpu-memory." in key)
        for key in annotations_of(pod)
    )

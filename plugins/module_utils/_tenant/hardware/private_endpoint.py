"""Internal: keep a private tenant's API at the address through which its machines have joined."""

from __future__ import annotations

from collections.abc import Iterable

from ..._core.data import Object
from ..._core.errors import Failure, listed
from ..._kube.client import Kube
from ..._state.claim import Claim
from ..._state.tenant_record import Record
from ..._systems.vcluster.access import published_kubeconfig
from ..._systems.vcluster.endpoint import planned_endpoint
from ..input.request import TenantRequest
from ..input.tenant import Tenant


def auto_node_pools(providers: Iterable[Object]) -> set[str]:
    return {pool["name"] for each in providers for kind in ("static", "dynamic") for pool in each.get(kind) or []}


def check_endpoint_stays(
    kube: Kube, request: TenantRequest, tenant: Tenant, stored: Record | None, claim: Claim | None
) -> None:
    """Refuse a new address while kubelets know only the old one."""
    published = published_kubeconfig(kube, tenant.name, tenant.namespace) if tenant.is_private else None
    if not published or not stored or not claim:
        return
    pools = auto_node_pools(stored.spec.auto_nodes if tenant.spec.auto_nodes else [])
    joined = {*pools, *(set(claim.nodes) & set(tenant.spec.nodes))} - set(request.settings["abandon_nodes"])
    current = published["clusters"][0]["cluster"]["server"]
    if joined and (planned := planned_endpoint(kube, tenant.cluster, current)) != current:
        raise Failure(
            f"its API would move from {current} to {planned or 'a new address'}, which would cut "
            f"{listed(sorted(joined))} off",
            "keep the host and port in tenant_expose, or name those machines and pools in tenant_abandon_nodes and "
            "join them anew afterwards.",
        )

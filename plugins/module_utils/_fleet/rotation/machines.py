"""Internal: a private tenant's machines, whose kubelets trust only the authority that they joined with."""

from __future__ import annotations

from ..._core.errors import Failure, listed
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import name_of
from ..._state.claim import Claim
from ..._systems.vcluster.eviction import tenant_api
from ..._tenant.hardware.private_endpoint import auto_node_pools
from ..._tenant.input.request import TenantRequest
from ..._tenant.input.tenant import Tenant


def check_none_is_cut_off(kube: Kube, request: TenantRequest, tenant: Tenant, claim: Claim) -> None:
    """Refuse new keys while a machine is joined. One that was reset stays claimed, so onboarding joins it again."""
    abandoned = set(request.settings["abandon_nodes"])
    machines = set(claim.nodes) - abandoned
    joined = machines and machines & _node_names(kube, tenant)
    if cut_off := joined | (auto_node_pools(tenant.spec.auto_nodes) - abandoned):
        raise Failure(
            f"its machines trust the old authority, so new keys would cut {listed(sorted(cut_off))} off",
            "reset them with role private_node and private_node_state: absent, then rotate, and onboard the tenant to "
            "join them again. Name Auto Nodes pools, and machines that you will reinstall, in tenant_abandon_nodes.",
        )


def _node_names(kube: Kube, tenant: Tenant) -> set[str]:
    try:
        with tenant_api(kube, tenant.name, tenant.namespace) as inside:
            return set(map(name_of, inside.find_metadata(NODE)))
    except Failure as failure:
        raise Failure(
            f"its cluster cannot say which machines are joined: {str(failure).rstrip('.')}",
            "bring it up, or name all its machines in tenant_abandon_nodes.",
        ) from None

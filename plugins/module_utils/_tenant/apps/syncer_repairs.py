"""Internal: make up, through a tenant's own API, for how vCluster's syncer takes the host's refusals."""

from __future__ import annotations

from functools import partial

from ..._core.run import Run
from ..._kube.client import ApiError, Kube
from ..._systems.vcluster.access import may_reach
from ..fences.gpu_fractions import allows_fractions
from ..input.request import TenantRequest
from ..input.tenant import Tenant
from .debug_containers import ensure_debug_policy, note_debug_policy
from .leftovers import free_returning_pods, remove_unused_tokens


def ensure_syncer_repairs(host: Kube, inside: Kube | None, run: Run, request: TenantRequest, tenant: Tenant) -> None:
    """Without a client, plan for a new cluster. A refusal only warns, since a tenant must not block the operator."""
    if tenant.is_private:
        return
    has_queue = not tenant.spec["runai"]
    needs_policy = has_queue and not allows_fractions(tenant.spec)
    if inside is None:
        if needs_policy and request.settings["wait"] and may_reach(tenant.cluster):
            note_debug_policy(run)
        return
    steps = [partial(remove_unused_tokens, host, inside, run, tenant)]
    steps += [partial(free_returning_pods, host, inside, run, tenant)] if has_queue else []
    steps += [partial(ensure_debug_policy, inside, run)] if needs_policy else []
    for step in steps:
        try:
            step()
        except ApiError as error:
            if error.status not in (400, 403, 422):
                raise
            run.warn(f"Some pods of tenant {tenant.name} may not run or end as they should: {error}")

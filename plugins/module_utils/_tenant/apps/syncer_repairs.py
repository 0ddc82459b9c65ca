"""Internal: repair, through a tenant's own API, what vCluster's syncer leaves broken when the host refuses a pod."""

from __future__ import annotations

from functools import partial

from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..job import Onboarding
from ..layer import Layer
from .leftovers import free_returning_pods, remove_unused_tokens


class SyncerRepairs(Layer):
    """The layer of these repairs. The audit skips them: they affect only the tenant, and come and go with its pods."""

    def ensure_inside(self, job: Onboarding, inside: Kube | None) -> None:
        """Run the repairs. If the tenant's API refuses one, only warn, since a tenant must not block the operator."""
        host, run, tenant = job.kube, job.run, job.tenant
        if tenant.is_private or inside is None:
            return
        steps = [partial(remove_unused_tokens, host, inside, run, tenant)]
        steps += [partial(free_returning_pods, host, inside, run, tenant)] if tenant.has_host_queue else []
        for step in steps:
            try:
                step()
            except ApiError as error:
                if error.status not in (400, 403, 422):
                    raise
                run.warn(f"Some pods of tenant {tenant.name} may not run or end as they should: {error}")

"""Internal: rehearse a private tenant's node packages, which run under the NodeWright in its own cluster."""

from __future__ import annotations

from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._state.tenant_record import Record
from ..input.request import TenantRequest
from ..input.tenant import Tenant
from ..running_cluster import running_cluster
from . import packages as node_packages


def check_own_packages(host: Kube, run: Run, request: TenantRequest, tenant: Tenant, stored: Record | None) -> None:
    """Refuse a risky edit of the packages before anything is written on the host."""
    former, entries = stored.spec.get("node_packages") if stored else None, tenant.spec["node_packages"]
    if not tenant.is_private or not former or former == entries:
        return
    with running_cluster(host, run, request) as inside:
        if inside:
            deadline = Deadline(request.settings["timeout"])
            node_packages.ensure(inside, run.rehearsal(), tenant.name, entries, node_packages.ALL_NODES, deadline)

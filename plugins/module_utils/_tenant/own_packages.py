"""Internal: rehearse a private tenant's node packages, which run under the NodeWright in its own cluster."""

from __future__ import annotations

from .._kube.client import Kube
from .._nodewright import tenant as node_packages
from .._run import Deadline, Run
from .order import Order
from .record import Record
from .running_cluster import running_cluster
from .spec import Tenant


def check_own_packages(host: Kube, run: Run, order: Order, tenant: Tenant, stored: Record | None) -> None:
    """Refuse a risky edit of the packages before anything is written on the host."""
    former, entries = stored.spec.get("node_packages") if stored else None, tenant.spec["node_packages"]
    if not tenant.is_private or not former or former == entries:
        return
    with running_cluster(host, run, order) as inside:
        if inside:
            deadline = Deadline(order.settings["timeout"])
            node_packages.ensure(inside, run.rehearsal(), tenant.name, entries, node_packages.ALL_NODES, deadline)

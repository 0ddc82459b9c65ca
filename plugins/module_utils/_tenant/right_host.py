"""Internal: refuse a cluster that cannot be the host that was meant."""

from __future__ import annotations

from .._errors import Failure
from .._kube.client import Kube
from .._kube.identity import cluster_id
from .kubeconfig_owner import tenant_file_for
from .ledger import Ledger
from .order import Order

_FIX = "point KUBECONFIG or site_kubeconfig at the host cluster"


def check_has_tenants(kube: Kube, ledger: Ledger) -> None:
    """For a run about existing tenants, which would otherwise report that there is nothing to do."""
    if not ledger.exists():
        raise Failure(
            f"{kube.configuration.host} (cluster ID {cluster_id(kube)}) is no host of ours, since it has no ledger "
            f"and no tenant; {_FIX}."
        )


def check_is_no_tenant(kube: Kube, ledger: Ledger, order: Order) -> None:
    """Keep a first tenant from being onboarded inside another, whose kubeconfig is still exported."""
    if order.settings["cluster_id"] or ledger.exists():
        return
    if path := tenant_file_for(order.kubeconfig_path.parent, kube.configuration.host):
        raise Failure(
            f"{kube.configuration.host} is a tenant's cluster, by {path}; {_FIX}. "
            f"If it is to be a host itself, set site_cluster_id: {cluster_id(kube)}."
        )

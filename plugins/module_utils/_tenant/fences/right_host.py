"""Internal: refuse a cluster that cannot be the host that was meant. One that site_cluster_id pins is that host."""

from __future__ import annotations

from ..._core.errors import Failure
from ..._kube.client import Kube
from ..._kube.identity import POINT_AT_THE_HOST, check_is_no_tenant, cluster_id
from ..._state.ledger import Ledger


def check_has_tenants(kube: Kube, ledger: Ledger, *, is_pinned: bool) -> None:
    """Stop a run about existing tenants, which would otherwise report that there is nothing to do."""
    if not is_pinned and not ledger.exists():
        raise Failure(
            f"{kube.configuration.host} is no host of ours, since it has no ledger and no tenant",
            f"{POINT_AT_THE_HOST}. If it is the host, set site_cluster_id: {cluster_id(kube)}.",
        )


def check_can_be_a_host(kube: Kube, ledger: Ledger, *, is_pinned: bool) -> None:
    """Keep a first tenant from being onboarded inside another."""
    if not is_pinned and not ledger.exists():
        check_is_no_tenant(kube)

"""Internal: refuse a cluster that cannot be the intended host. A cluster pinned by site_cluster_id is accepted."""

from __future__ import annotations

from ..._core.errors import Failure
from ..._kube.client import Kube
from ..._kube.identity import POINT_AT_THE_HOST, check_is_no_tenant, cluster_id
from ..._state.ledger import Ledger


def check_has_tenants(kube: Kube, ledger: Ledger, *, is_pinned: bool) -> None:
    """Refuse a cluster without a ledger, where a run on existing tenants would report nothing to do."""
    if not is_pinned and not ledger.exists():
        raise Failure(
            f"{kube.configuration.host} is no host of ours, since it has no ledger and no tenant",
            f"{POINT_AT_THE_HOST}. If it is the host, set site_cluster_id: {cluster_id(kube)}.",
        )


def check_can_be_a_host(kube: Kube, ledger: Ledger, *, is_pinned: bool) -> None:
    """Keep a first tenant from being onboarded inside another."""
    if not is_pinned and not ledger.exists():
        check_is_no_tenant(kube)

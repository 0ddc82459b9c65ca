"""Internal: which cluster a connection leads to. An address can change hands; the UID of kube-system cannot."""

from __future__ import annotations

from functools import lru_cache

from .._core.data import Object, dig
from .._core.errors import Failure
from .._core.input import is_blank
from .._core.names import DOMAIN
from .client import Kube
from .kinds import NAMESPACE

# The name of a kubeconfig extension: kubectl keeps those when it edits the file, and drops comments.
HOST_NOTE = f"{DOMAIN}/host"
POINT_AT_THE_HOST = "point KUBECONFIG or site_kubeconfig at the host cluster"


@lru_cache(maxsize=8)
def cluster_id(kube: Kube) -> str:
    found: str = dig(kube.get(NAMESPACE, "kube-system"), "metadata.uid", "")
    if not found:
        raise Failure(f"{kube.configuration.host} has no namespace kube-system", "check that it is a cluster's API.")
    return found


def check_pin(kube: Kube, pinned: object) -> None:
    """Refuse any cluster but the one that site_cluster_id names, if it is set."""
    if not is_blank(pinned) and str(pinned).strip().lower() != cluster_id(kube):
        raise Failure(
            f"site_cluster_id is {str(pinned).strip()[:80]}, but {kube.configuration.host} is cluster "
            f"{cluster_id(kube)}",
            "check KUBECONFIG, site_kubeconfig and the context. If the host was rebuilt on purpose, change "
            "site_cluster_id.",
        )


def noted_host(cluster: Object) -> str | None:
    """Return the host's ID from a cluster's entry in a kubeconfig that we wrote for a tenant."""
    notes = (each for each in dig(cluster, "extensions", []) if dig(each, "name") == HOST_NOTE)
    return next((dig(each, "extension.clusterID") for each in notes), None)


def check_is_no_tenant(kube: Kube) -> None:
    """Refuse a tenant's own cluster, whose kubeconfig is probably still exported."""
    if noted_host(kube.configuration.cluster):
        raise Failure(
            f"{kube.configuration.host} is a tenant's cluster",
            f"{POINT_AT_THE_HOST}. If it is to be a host itself, set site_cluster_id: {cluster_id(kube)}.",
        )


def host_line(kube: Kube) -> str:
    """Name the host, for a plan or a summary."""
    return f"Host: {kube.configuration.host}, cluster ID {cluster_id(kube)}"

"""Internal: which cluster a connection leads to. An address can change hands; the UID of kube-system cannot."""

from __future__ import annotations

from functools import lru_cache

from .._data import dig
from .._errors import Failure
from .._input import is_blank
from .client import Kube
from .kinds import NAMESPACE


@lru_cache(maxsize=8)
def cluster_id(kube: Kube) -> str:
    found: str = dig(kube.get(NAMESPACE, "kube-system"), "metadata.uid", "")
    if not found:
        raise Failure(f"{kube.configuration.host} has no namespace kube-system; check that it is a cluster's API.")
    return found


def check_pin(kube: Kube, pinned: object) -> None:
    """Refuse any cluster but the one that site_cluster_id names, if it is set."""
    if not is_blank(pinned) and str(pinned).strip().lower() != cluster_id(kube):
        raise Failure(
            f"site_cluster_id is {str(pinned).strip()[:80]}, but {kube.configuration.host} is cluster "
            f"{cluster_id(kube)}; check KUBECONFIG, site_kubeconfig and the context. If the host was rebuilt on "
            "purpose, change site_cluster_id."
        )


def host_line(kube: Kube) -> str:
    """Name the host, for a plan or a summary."""
    return f"Host: {kube.configuration.host}, cluster ID {cluster_id(kube)}"

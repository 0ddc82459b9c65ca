"""Internal: the names that vCluster gives a tenant's objects on the host."""

from __future__ import annotations

import hashlib


def host_name(name: str, namespace: str, cluster: str) -> str:
    return _shortened(f"{name}-x-{namespace}-x-{cluster}")


def namespace_label(key: str, cluster: str) -> str:
    """Return the label under which a pod on the host carries this label of its namespace in the tenant."""
    return _shortened(f"vcluster.loft.sh/ns-label-{cluster}-x-{hashlib.sha256(key.encode()).hexdigest()[:10]}")


def _shortened(full: str) -> str:
    if len(full) <= 63:
        return full
    return f"{full[:52]}-{hashlib.sha256(full.encode()).hexdigest()[:10]}".replace(".-", "-")

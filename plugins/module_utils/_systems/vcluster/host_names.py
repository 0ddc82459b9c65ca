"""Internal: the names that vCluster gives a tenant's objects on the host."""

from __future__ import annotations

import hashlib


def host_name(name: str, namespace: str, cluster: str) -> str:
    full = f"{name}-x-{namespace}-x-{cluster}"
    if len(full) <= 63:
        return full
    return f"{full[:52]}-{hashlib.sha256(full.encode()).hexdigest()[:10]}".replace(".-", "-")

"""Internal: Run:ai in a tenant's onboarding and offboarding."""

from __future__ import annotations

from .._kube.client import Kube
from .._run import Deadline, Run
from .ledger import Claim


def deregister(host: Kube, run: Run, name: str, claim: Claim | None, deadline: Deadline) -> None:
    """A dedicated control plane has gone with the tenant's cluster."""

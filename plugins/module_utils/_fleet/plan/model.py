"""Internal: the fleet's plan as data. Known secrets are already taken out of all its text and changes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from ..._core.data import Object
from ..._core.run import Change
from ..._state.claim import Claim


class Verdict(Enum):
    UNCHANGED = "unchanged"
    CREATE = "create"
    UPDATE = "update"
    REFUSED = "refused"


@dataclass(frozen=True)
class TenantPlan:
    """Holds what a run would do for one tenant."""

    name: str
    verdict: Verdict
    changes: Sequence[Change] = ()
    """The changes to what is its own, in the order of the run. A refused tenant has none."""
    refusal: str = ""
    """The cause and the fix, without the tenant's name in front."""
    warnings: Sequence[str] = ()
    before: Claim | None = None
    """Its claim in the ledger now."""
    after: Claim | None = None
    """Its claim once the run has ended. A refused tenant keeps the one that it has."""
    waits_for: Sequence[str] = ()
    """The tenants that must first give back GPUs or nodes that it takes."""
    description: Object = field(default_factory=dict)
    """The tenant, as the module `tenant` returns it. A refused one has none."""
    summary: Sequence[str] = ()
    """The lines that the module `tenant` returns as its summary."""


@dataclass(frozen=True)
class Capacity:
    """Counts the host's GPUs that can back a guarantee, and how many are spoken for."""

    shared_gpus: float = 0
    """The GPUs of the shared pool."""
    guaranteed_gpus: float = 0
    """The sum of the shared tenants' guarantees."""
    dedicated_gpus: float = 0
    shared_nodes: int = 0
    """The pool's nodes that have GPUs."""
    dedicated_nodes: int = 0
    held_nodes: int = 0
    node_pools: Mapping[str, Capacity] = field(default_factory=dict)
    """The shared and the guaranteed GPUs of each of KAI's node pools, which the two fields above leave out."""

    @property
    def free_gpus(self) -> float:
        """Count the pool's GPUs that are guaranteed to nobody. The number is negative if the pool is overcommitted."""
        return round(self.shared_gpus - self.guaranteed_gpus, 6)


@dataclass(frozen=True)
class FleetPlan:
    """Holds what one run would do on one host cluster. A run whose tenants name several hosts has a plan for each."""

    server: str
    """The address of the host's API. It is empty, as is the ID, if the tenants were refused before they reached one."""
    cluster_id: str
    tenants: Sequence[TenantPlan] = ()
    """The chosen tenants, by name."""
    shared_changes: Sequence[Change] = ()
    """The changes to what tenants share, such as the admission policy or a department's queue. Each is here once."""
    undeclared: Sequence[str] = ()
    """The tenants that were onboarded from the inventory, and that it no longer has. The run leaves them alone."""
    before: Capacity | None = None
    after: Capacity | None = None
    """The capacity once the run has ended. Both are None where it was not counted, as in a run that only applies."""

    def having(self, verdict: Verdict) -> list[TenantPlan]:
        return [tenant for tenant in self.tenants if tenant.verdict is verdict]

    @property
    def totals(self) -> dict[str, int]:
        """Count the tenants of each verdict."""
        return {verdict.value: len(self.having(verdict)) for verdict in Verdict}

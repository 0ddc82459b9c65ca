"""Internal: the shape of a layer. Each has a file of its own, and layers.py lists them in order."""

from __future__ import annotations

from collections.abc import Mapping

from .._core.data import Object
from .._core.input import Reader
from .._core.run import Subject
from .._kube.client import Kube
from .._state.claim import Claim, Claims
from .._state.spec import TenantSpec
from .checks import LEDGER, Check
from .job import Job, Offboarding, Onboarding

Evidence = Mapping[Check, str]
"""For each of the audit's checks, what is true of the tenant if the layer found no change."""

# Many layers write these. The audit compares the record itself, the holds for the whole fleet, and no local file.
_SHARED_KINDS = {"claim": LEDGER, "record": None, "hold": None, "file": None}


class Layer:
    """Is one thing that a tenant gets. A layer overrides the steps that it needs, which are in the order of a run."""

    variables: Mapping[str, Reader] = {}
    """The readers of its fields of the spec."""
    audit: Check | None = None
    """The check under which the audit reports what this layer would change. Without one, it reports nothing."""
    audit_by_kind: Mapping[str, Check | None] = {}
    """Other checks, for changes to some kinds."""

    @property
    def name(self) -> str:
        return type(self).__name__

    def needs_api(self, spec: TenantSpec) -> bool:
        """Say whether onboarding must be refused where the tenant's own API is out of reach."""
        return False

    def check(self, job: Onboarding) -> None:
        """Refuse what cannot work."""

    def claim(self, job: Onboarding, wanted: Claim, claims: Claims) -> Claim:
        """Add this layer's part to the claim. It is called again if another run writes the ledger first."""
        return wanted

    def check_claim(self, job: Onboarding, granted: Claim, claims: Claims) -> None:
        """Refuse a claim that the ledger could grant, before it is written."""

    def ensure(self, job: Onboarding) -> None:
        """Bring the host to the wanted state."""

    def ensure_inside(self, job: Onboarding, inside: Kube | None) -> None:
        """Bring the tenant's own cluster there. Without a client, plan for a cluster that does not exist yet."""

    def publish(self, job: Onboarding) -> None:
        """Hand out what may be given only once everything else has worked."""

    def describe(self, job: Onboarding) -> Object:
        """Return this layer's fields of the module's result."""
        return {}

    def remove_inside(self, job: Offboarding, claim: Claim) -> None:
        """Take away what needs the tenant's API, while that still runs."""

    def remove(self, job: Offboarding) -> None:
        """Take this layer off the host."""

    def evidence(self, job: Onboarding) -> Evidence:
        """Tell the audit what holds on the host."""
        return {}

    def evidence_inside(self, job: Onboarding) -> Evidence:
        """Tell the audit what holds in the tenant's cluster."""
        return {}

    def audit_of(self, subject: Subject, job: Job, *, is_inside: bool) -> Check | None:
        """Choose the check that a change to this subject fails."""
        by_kind = {} if subject.release else {**_SHARED_KINDS, **self.audit_by_kind}
        return by_kind.get(subject.kind, self.audit)

"""Internal: the base class of layers. Each layer has a file of its own, and layers.py lists them in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._core.data import Object
from .._core.input import Reader
from .._core.run import Subject
from .._kube.client import Kube
from .._state.claim import Claim, Claims
from .._state.spec import TenantSpec
from .checks import LEDGER, Check
from .job import Job, Offboarding, Onboarding
from .policy import Policy

Evidence = Mapping[Check, str]
"""For each of the audit's checks, what is true of the tenant if the layer found no change."""

# Kinds that many layers write. The audit checks the record separately, holds once for the fleet, and files never.
_SHARED_KINDS = {"claim": LEDGER, "record": None, "hold": None, "file": None}


class Layer:
    """One thing that a tenant gets. A subclass overrides the steps that it needs, listed here in the order of a run."""

    variables: Mapping[str, Reader] = {}
    """The readers of the spec fields that this layer owns."""
    audit: Check | None = None
    """The check under which the audit reports what this layer would change. Without one, it reports nothing."""
    audit_by_kind: Mapping[str, Check | None] = {}
    """The checks that replace `audit` for changes to certain kinds of object."""

    @property
    def name(self) -> str:
        return type(self).__name__

    def needs_api(self, spec: TenantSpec) -> bool:
        """Say whether onboarding must be refused where the tenant's own API is out of reach."""
        return False

    def check(self, job: Onboarding) -> None:
        """Raise a Failure if this layer cannot work for the tenant. It runs before any layer's `ensure`."""

    def claim(self, job: Onboarding, wanted: Claim, claims: Claims) -> Claim:
        """Add this layer's part to the claim. It is called again if another run writes the ledger first."""
        return wanted

    def check_claim(self, job: Onboarding, granted: Claim, claims: Claims) -> None:
        """Refuse a claim that the ledger could grant, before it is written."""

    def ensure(self, job: Onboarding) -> None:
        """Bring the host to the wanted state."""

    def policies(self, job: Onboarding, *, can_mutate: bool) -> Sequence[Policy]:
        """Return the admission policies to keep inside the tenant's cluster. The Policies layer writes them."""
        return ()

    def ensure_inside(self, job: Onboarding, inside: Kube | None) -> None:
        """Bring the tenant's own cluster to the wanted state. Without a client, plan for one that is yet to exist."""

    def publish(self, job: Onboarding) -> None:
        """Hand out what may be given only once everything else has worked."""

    def describe(self, job: Onboarding) -> Object:
        """Return this layer's fields of the module's result."""
        return {}

    def remove_inside(self, job: Offboarding, claim: Claim) -> None:
        """Remove what can only be removed through the tenant's API, while that still runs."""

    def remove(self, job: Offboarding) -> None:
        """Remove what this layer put on the host for this tenant alone."""

    def release_shared(self, job: Offboarding) -> None:
        """Shrink or remove what tenants share, now that this one has left it.

        The proof that nothing remains skips this step, since another tenant's run may be half way through the same.
        """

    def evidence(self, job: Onboarding) -> Evidence:
        """Return the evidence for the audit's checks that pass on the host."""
        return {}

    def evidence_inside(self, job: Onboarding) -> Evidence:
        """Return the evidence for the audit's checks that pass in the tenant's cluster."""
        return {}

    def audit_of(self, subject: Subject, job: Job, *, is_inside: bool) -> Check | None:
        """Return the audit check that fails if this subject would change, or None to report nothing."""
        by_kind = {} if subject.release else {**_SHARED_KINDS, **self.audit_by_kind}
        return by_kind.get(subject.kind, self.audit)

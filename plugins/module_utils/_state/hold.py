"""Internal: why a node belongs to nobody, as the ledger keeps it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from .._core.data import Object
from .._core.stored import known_fields
from .claim import Claim

AWAITING_CLEANING = "awaiting-cleaning"
QUARANTINED = "quarantined"
SPARE = "spare"
AWAITING_ACCEPTANCE = "awaiting-acceptance"
REASONS = (AWAITING_CLEANING, QUARANTINED, SPARE, AWAITING_ACCEPTANCE)


@dataclass(frozen=True)
class Hold:
    """Keeps a node out of use: it takes no tenant's pods, is in no partition, and backs no guarantee."""

    reason: str = AWAITING_CLEANING
    tenant: str = ""
    """The tenant that gave the node up, if that is known."""
    needs_naming: bool = False
    """Whether only release-node.yml may end the hold, whatever the cleaning package says."""
    cleaning: str = ""
    """The ID of the cleaning that a release has begun."""
    is_ending: bool = False
    """Whether the node may return to use. The hold stays in the ledger until its other marks are gone."""
    needs_cleaning: bool = False
    """Whether a cleaning is owed although the reason is another."""
    is_draining: bool = False
    """Whether pods may still run there, so that its ports stay where they are."""
    note: str = ""
    machine: str = ""
    """The machine's system UUID, by which it is recognised under another name."""
    needs_acceptance: bool = False
    """Whether the node must pass its tests before anybody gets it, whatever the reason is."""
    attempt: str = ""
    """The ID of the acceptance that is under way. Only that one's verdict counts."""
    is_testing_fabric: bool = False
    """Whether that acceptance has the node's ports where a release would put them, since a test needs a partition."""

    @property
    def is_dirty(self) -> bool:
        return self.needs_cleaning or self.reason == AWAITING_CLEANING

    @property
    def is_off_fabric(self) -> bool:
        """Say whether the node's ports belong in no partition."""
        return not (self.is_draining or self.is_ending or self.is_testing_fabric)

    @property
    def ends_with_cleaning(self) -> bool:
        return self.reason == AWAITING_CLEANING and not self.needs_naming and not self.needs_acceptance

    def may_be_taken(self, *, decides_cleaning: bool) -> bool:
        """Say whether a dedicated tenant may take the node, given whether it runs or waives a cleaning."""
        is_available = self.reason in (AWAITING_CLEANING, SPARE) and not self.is_draining and not self.needs_acceptance
        is_releasing = self.is_ending or bool(self.cleaning)
        return is_available and not self.needs_naming and not is_releasing and (decides_cleaning or not self.is_dirty)

    def with_reason(self, reason: str, note: str = "") -> Hold:
        """Return the hold with another reason. It keeps what is owed, and stops a release or an acceptance."""
        owes = self.is_dirty and reason != AWAITING_CLEANING
        note = note or (self.note if reason == self.reason else "")
        return replace(
            self, reason=reason, note=note, needs_cleaning=owes, is_ending=False, attempt="", is_testing_fabric=False
        )

    def given_up(self, tenant: str, *, needs_cleaning: bool) -> Hold:
        """Return the hold of a node that was set aside, once its tenant has let it go. That ends an acceptance."""
        owes = self.needs_cleaning or (needs_cleaning and self.reason != AWAITING_CLEANING)
        return replace(self, tenant=tenant, needs_cleaning=owes, is_draining=False, attempt="", is_testing_fabric=False)

    def cleaned(self) -> Hold:
        """Return the hold of a node that has been cleaned for its acceptance."""
        reason = AWAITING_ACCEPTANCE if self.reason == AWAITING_CLEANING else self.reason
        return replace(self, reason=reason, needs_cleaning=False, cleaning="")

    def describe(self, node: str, verb: str = "is") -> str:
        is_untested = self.needs_acceptance and self.reason not in (AWAITING_ACCEPTANCE, QUARANTINED)
        why = self.reason.replace("-", " ") + (", awaiting acceptance" if is_untested else "")
        why += f": {self.note}" if self.note else ""
        if self.reason == AWAITING_CLEANING:
            return f"{node} {verb} held ({why})" + (f" since tenant {self.tenant} gave it up" if self.tenant else "")
        after = f" after tenant {self.tenant}" if self.tenant else ""
        return f"{node} {verb} held ({why})" + (f", and needs cleaning{after}" if self.needs_cleaning else "")

    @classmethod
    def from_stored(cls, where: str, fields: Object) -> Hold:
        """Build a hold from its ledger entry, and check its fields. Call this inside `reading`."""
        hold = cls(**known_fields(where, fields, cls.__annotations__))
        for name, default in vars(cls()).items():
            if not isinstance(getattr(hold, name), type(default)):
                raise TypeError(name)
        if hold.reason not in REASONS:
            raise ValueError(hold.reason)
        return hold

    def to_stored(self) -> Object:
        return {key: value for key, value in asdict(self).items() if value}


Holds = Mapping[str, Hold]


def rebuilt_hold(reason: str) -> Hold:
    """Return the strictest hold, for a node whose entry in the ledger is lost."""
    strictest = Hold(needs_naming=True, needs_acceptance=reason == AWAITING_ACCEPTANCE)
    return strictest.with_reason(reason if reason in REASONS else AWAITING_CLEANING)


def set_aside(claim: Claim | None, holds: Holds) -> set[str]:
    """Return the held nodes that stay a tenant's: it cannot use them, and nobody else can claim them."""
    return (holds.keys() & claim.nodes) - {*claim.arriving, *claim.leaving} if claim else set()


def off_fabric(claim: Claim, holds: Holds) -> list[str]:
    """Return the nodes that are set aside and drained, and so are no longer in the tenant's partition."""
    return sorted(node for node in set_aside(claim, holds) if holds[node].is_off_fabric)


def held_from(holds: Holds, tenant: str) -> list[str]:
    """Return the nodes that a tenant gave up and that are still held."""
    return sorted(node for node, hold in holds.items() if hold.tenant == tenant)


def how_to_accept(nodes: list[str]) -> str:
    return f"accept-nodes.yml -e accept_node_names={','.join(nodes)}"


def how_to_release(nodes: list[str]) -> str:
    return f"release-node.yml -e release_node_name={','.join(nodes)}"

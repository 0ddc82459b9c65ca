"""Internal: why a node belongs to nobody, as the ledger keeps it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from .._core.data import Object
from .._core.stored import known_fields

AWAITING_CLEANING = "awaiting-cleaning"
REASONS = (AWAITING_CLEANING, "quarantined", "spare", "awaiting-acceptance")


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

    @property
    def ends_with_cleaning(self) -> bool:
        return self.reason == AWAITING_CLEANING and not self.needs_naming

    def describe(self, node: str) -> str:
        origin = f" since tenant {self.tenant} gave it up" if self.tenant else ""
        return f"{node} is held ({self.reason.replace('-', ' ')}){origin}"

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
    return Hold(reason if reason in REASONS else AWAITING_CLEANING, needs_naming=True)


def held_from(holds: Holds, tenant: str) -> list[str]:
    """Return the nodes that a tenant gave up and that are still held."""
    return sorted(node for node, hold in holds.items() if hold.tenant == tenant)


def how_to_release(nodes: list[str]) -> str:
    return f"release-node.yml -e release_node_name={','.join(nodes)}"

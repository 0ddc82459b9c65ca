"""Internal: plan and apply the changes that give the wanted partitions. All checks run before the first write."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from ..._core.data import Object
from ..._core.errors import Failure, listed
from ..._core.run import Run, Subject
from .base.guids import format_guid, some_guids
from .base.model import Manager, Member, Partition, Partitions, Port, full_by_exception

EXCEPTION_FIX = "take it out of the Default rule, and run the subnet manager on a host that is not a node"


@dataclass(frozen=True)
class Wanted:
    pkey: int
    guids: list[int]
    append: bool = False
    """Keep the other members. Where the layout knows our nodes' ports, keep only those."""
    best_effort: bool = False
    """Leave out, with a warning, a port that is down or in another partition. Otherwise it is refused."""
    new: bool = False
    """The PKey was never ours, so a member that is not known means that it is somebody else's."""
    membership: str = "full"
    index0: bool = True
    ip_over_ib: bool | None = None
    qos: dict[str, float] = field(default_factory=dict)
    may_be_down: list[int] = field(default_factory=list)
    """Ports that are silently left out if they are not on the fabric."""
    rivals: list[int] = field(default_factory=list)
    """The ports of other tenants' nodes. A new partition that has one is theirs, whatever the ledger has lost."""


@dataclass(frozen=True)
class Layout:
    """The requested state of a fabric's partitions. It is plain data, since it may be sent to the manager's host."""

    wanted: list[Wanted]
    take_from: list[int] = field(default_factory=list)
    """Partitions that give up the wanted ports, and the released ones."""
    released: list[int] = field(default_factory=list)
    known: list[int] = field(default_factory=list)
    """The ports of all our nodes."""
    shared: list[int] = field(default_factory=list)
    """Partitions that a port may be in besides its own."""
    prune: list[int] = field(default_factory=list)
    """The first and last PKey of a range in which other partitions are removed."""
    keep: list[int] = field(default_factory=list)
    isolated: list[int] = field(default_factory=list)
    """Ports that must be limited members of the default partition."""
    needs_keys: bool = False
    """Whether management keys are required, because an untrusted user will be root behind these ports."""
    trial: bool = False
    """Run the checks only, and write nothing."""

    @classmethod
    def from_data(cls, data: Object) -> Layout:
        return cls(**{**data, "wanted": [Wanted(**each) for each in data["wanted"]]})

    def names(self, pkey: int) -> bool:
        return pkey in (*self.shared, *self.keep, *self.take_from) or any(each.pkey == pkey for each in self.wanted)


def ensure_layout(manager: Manager, run: Run, layout: Layout) -> Partitions:
    """Give the fabric this layout, and return all its partitions."""
    before = manager.partitions()
    after = plan(manager, run, layout)
    if layout.trial:
        return before
    changed = {}
    for pkey in sorted({*before, *after}):
        old, new = (side.get(pkey, Partition(pkey)) for side in (before, after))
        if (old or new) and old != new:
            run.change(Subject("partition", hex(pkey)), _shown(old), _shown(new))
            changed[pkey] = new
    manager.apply(changed)
    return after


def plan(manager: Manager, run: Run, layout: Layout) -> Partitions:
    before, ports = manager.partitions(), manager.ports()
    if layout.isolated:
        _check_isolation(manager, layout.isolated)
    after = _after_removals(before, layout)
    for wanted in layout.wanted:
        live = after.get(wanted.pkey, Partition(wanted.pkey))
        guids = _admitted(wanted, live, after, ports, layout, run)
        after[wanted.pkey] = replace(
            live,
            members={**live.members, **dict.fromkeys(guids, Member(wanted.membership, wanted.index0))},
            ip_over_ib=live.ip_over_ib if wanted.ip_over_ib is None else wanted.ip_over_ib,
            qos={**live.qos, **wanted.qos},
        )
    return {pkey: partition for pkey, partition in after.items() if partition}


def _check_isolation(manager: Manager, guids: list[int]) -> None:
    membership = manager.default_membership(guids)
    if full := full_by_exception(manager, guids):
        raise Failure(f"port {some_guids(full)} is a full member of the default partition", f"{EXCEPTION_FIX}.")
    if membership == "unknown":
        raise Failure(
            "the manager does not say whether the default partition is limited, so no partition is known to isolate",
            "wait until it has started, or upgrade UFM to 6.19 or later.",
        )
    if membership != "limited":
        raise Failure(
            "the default partition is full, so tenants would reach each other whatever their PKeys",
            "run site.yml with ib_fabric_profile: bare_metal_cloud, and let it restart the manager.",
        )


def _after_removals(before: Partitions, layout: Layout) -> dict[int, Partition]:
    after = dict(before)
    for pkey in before:
        if layout.prune and layout.prune[0] <= pkey <= layout.prune[1] and not layout.names(pkey):
            del after[pkey]
        elif pkey in layout.take_from:
            after[pkey] = after[pkey].without(set(layout.released))
    for wanted in layout.wanted:
        guids = set(wanted.guids)
        for source in set(layout.take_from) & after.keys() - {wanted.pkey}:
            after[source] = after[source].without(guids)
        live = after.get(wanted.pkey)
        if live is None:
            continue
        strangers = live.members.keys() - guids
        unknown = strangers - set(layout.known)
        if wanted.new and (unknown or live.groups):
            raise Failure(
                f"partition {wanted.pkey:#x} exists already, with ports that are not ours "
                f"({some_guids(unknown) or listed([*live.groups])})",
                "choose another PKey or range, or remove it.",
            )
        if taken := strangers.intersection(wanted.rivals):
            raise Failure(
                f"partition {wanted.pkey:#x} exists already, with another tenant's ports ({some_guids(taken)})",
                f"onboard that tenant first, with tenant_ib_pkey: {wanted.pkey:#x}, or choose another PKey.",
            )
        if not wanted.append:
            after[wanted.pkey] = replace(live.without(strangers), groups={})
        elif layout.known:
            # A port that was dropped from a node's list would join that node's tenant to the pool.
            after[wanted.pkey] = live.without(unknown)
    return after


def _admitted(
    wanted: Wanted, live: Partition, partitions: Partitions, ports: Mapping[int, Port], layout: Layout, run: Run
) -> set[int]:
    guids = set(wanted.guids)

    def leave_out(culprits: Collection[int], cause: str, fix: str) -> None:
        if culprits and not wanted.best_effort:
            raise Failure(f"port {some_guids(culprits)} {cause}", f"{fix}.")
        if culprits:
            run.warn(f"Port {some_guids(culprits)} {cause}, so it was not put in partition {wanted.pkey:#x}; {fix}.")
            guids.difference_update(culprits)

    # A member that is down stays a member.
    unknown = guids - ports.keys() - live.members.keys()
    guids -= unknown.intersection(wanted.may_be_down)
    leave_out(unknown & guids, "is not on the fabric", "give port GUIDs, not node GUIDs, and check that the host is up")
    for other in partitions.values():
        held = set() if other.pkey == wanted.pkey else other.holds(guids)
        if other.pkey not in layout.shared and wanted.pkey not in layout.shared:
            fix = "take it out of that one first or, if that one is shared on purpose, declare it so"
            leave_out(held, f"is in partition {other.pkey:#x}", fix)
        elif wanted.index0:
            first = {guid for guid in held if guid in other.members and other.members[guid].index0}
            leave_out(first, f"has partition {other.pkey:#x} at index 0", "turn index0 off for the shared partition")
    return guids


def _shown(partition: Partition) -> Object | None:
    if not partition:
        return None
    members = {
        format_guid(guid): member.membership + (", index 0" if member.index0 else "")
        for guid, member in partition.members.items()
    }
    return {**partition.describe(), "members": members}

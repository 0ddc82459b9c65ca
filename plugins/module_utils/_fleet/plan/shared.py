"""Internal: tell the changes to what tenants share from a tenant's own, and state each of the former once."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from ..._core.names import STATE_NAMESPACE
from ..._core.run import Change
from ..._kube.kinds import NAMESPACE, NODE, PRIORITY_CLASS
from ..._systems.kai.queue import QUEUE, owner_of_queue

_POLICIES = ("AdmissionPolicy", "AdmissionPolicyBinding")


def is_shared(change: Change, tenant: str, nodes: Collection[str]) -> bool:
    """Say whether a change on the host is to something that other tenants' runs would repair too.

    One that is missed here is only listed, and run, for each tenant that finds it.
    """
    subject = change.subject
    if subject.release:
        return False
    if subject.kind in (QUEUE.name, "claim"):
        return owner_of_queue(subject.name) != tenant
    if subject.kind in (NODE.name, "hold"):
        return subject.name not in nodes
    if subject.kind == NAMESPACE.name:
        return subject.name == STATE_NAMESPACE
    return subject.kind in ("pool", "gpus", PRIORITY_CLASS.name) or subject.kind.endswith(_POLICIES)


def carriers(found: Mapping[str, Sequence[Change]], running: Collection[str]) -> list[str]:
    """Return the fewest further tenants whose runs make every shared change, beside those that run anyway."""
    made, chosen = {_key(change) for name in running for change in found.get(name, ())}, []
    for name, changes in sorted(found.items()):
        if missing := set(map(_key, changes)) - made:
            made |= missing
            chosen.append(name)
    return chosen


def finders(found: Mapping[str, Sequence[Change]]) -> list[str]:
    """Return one tenant for each shared thing that changes."""
    return sorted({*{change.subject: name for name, changes in found.items() for change in changes}.values()})


def distinct(changes: Iterable[Change]) -> list[Change]:
    return list({_key(change): change for change in changes}.values())


def _key(change: Change) -> tuple[object, str]:
    return change.subject, repr([change.before, change.after])

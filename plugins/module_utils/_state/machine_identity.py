"""Internal: recognise a held machine that has joined again under another name, by its firmware's UUID."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from .._core.data import Object, dig
from .._kube.client import Kube
from .._kube.kinds import NODE
from .._kube.objects import name_of
from .hold import Holds

# Boards whose maker set no UUID report one of these.
_PLACEHOLDERS = {
    "",
    "00000000-0000-0000-0000-000000000000",
    "ffffffff-ffff-ffff-ffff-ffffffffffff",
    "03000200-0400-0500-0006-000700080009",
}


def machines_of(kube: Kube) -> dict[str, str]:
    """Map each node to its machine's UUID, unless that is a placeholder or another node has it too."""
    return {names[0]: uuid for uuid, names in _by_machine(kube.find(NODE)).items() if len(names) == 1}


def renamed_holds(kube: Kube, holds: Holds) -> Holds:
    """Return a copy of each hold for its machine's new name. No tenant has that name, so a cleaning is owed."""
    known = {hold.machine: hold for hold in holds.values() if hold.machine}
    names = kube.once(_names_of_machines) if known else {}
    return {
        name: replace(hold.given_up(hold.tenant, needs_cleaning=bool(hold.tenant)), cleaning="", is_ending=False)
        for uuid, hold in known.items()
        for name in names.get(uuid, ())
        if name not in holds
    }


def _names_of_machines(kube: Kube) -> dict[str, list[str]]:
    return _by_machine(kube.find(NODE))


def _by_machine(nodes: Iterable[Object]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for node in nodes:
        if (uuid := dig(node, "status.nodeInfo.systemUUID", "").lower()) not in _PLACEHOLDERS:
            names.setdefault(uuid, []).append(name_of(node))
    return names

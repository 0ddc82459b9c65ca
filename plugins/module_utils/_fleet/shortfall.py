"""Internal: say whose guarantee the nodes in service no longer cover."""

from __future__ import annotations

from .._kube.client import Kube
from .._kube.drain import is_down
from .._kube.kinds import NODE
from .._kube.objects import name_of
from .._state.guarantees import shortfalls
from .._state.ledger import Ledger
from .._systems.kai.capacity import capacity_of


def shortfall_lines(kube: Kube, ledger: Ledger) -> list[str]:
    """Return a sentence for each guarantee that falls short without the nodes that are held or down."""
    nodes = kube.find(NODE)
    out_of_use = {*ledger.holds(), *(name_of(node) for node in nodes if is_down(node))}
    found = shortfalls(ledger.claims(), capacity_of(nodes, out_of_use))
    return [f"A guarantee falls short: {each}." for each in found] or ["Every guarantee is still covered."]

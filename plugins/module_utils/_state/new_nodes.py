"""Internal: which nodes are new, at a site that requires an acceptance of each.

An accepted node has a label, whose value the node policy holds equal to the Node's UID. So a machine that registers
again is new, and no image or kubelet flag can bring the label along.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from .._core.names import ACCEPTED_LABEL, CONTROL_PLANES
from .._kube.client import Kube
from .._kube.kinds import NODE
from .._kube.objects import name_of
from .hold import AWAITING_ACCEPTANCE, Hold, Holds


def unaccepted_nodes(kube: Kube) -> frozenset[str]:
    """Find the nodes without the label. Those for control planes take no tenant's work, and need none."""
    return frozenset(map(name_of, kube.find(NODE, labels=f"!{ACCEPTED_LABEL},!{CONTROL_PLANES}")))


def with_new_nodes(holds: Holds, new: Collection[str]) -> Holds:
    """Return the holds with one for each new node. One that is held for another reason owes its acceptance too."""
    fresh = Hold(AWAITING_ACCEPTANCE)
    return {**holds, **{name: replace(holds.get(name, fresh), needs_acceptance=True, is_ending=False) for name in new}}

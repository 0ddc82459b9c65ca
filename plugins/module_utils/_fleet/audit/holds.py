"""Internal: which nodes are held or shared, and whether held and dedicated nodes are fenced by name."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import dig
from ..._core.errors import listed
from ..._core.names import SHARED_LABEL
from ..._core.run import Run
from ..._kube.client import Kube
from ..._state.hold import Holds, how_to_release
from ..._state.ledger import Ledger
from ..._state.node_policy import NODE_POLICY_NAME
from ..._tenant.fences.pool import label_pool
from ..._tenant.hardware.holds import fence_nodes
from .checks import FLEET, Result, failed, passed
from .drift import describe, onboarding


def check_held_nodes(holds: Holds) -> Iterator[Result]:
    for node, hold in sorted(holds.items()):
        fix = f"Wipe it, or set tenant_cleaning_package if it is a host node, and run {how_to_release([node])}."
        yield failed("held-nodes", FLEET, f"Node {hold.describe(node)}.", fix)


def check_pool(kube: Kube) -> Iterator[Result]:
    rehearsal = Run(check_mode=True)
    label_pool(kube, rehearsal, Ledger(kube, rehearsal))
    for change in rehearsal.changes:
        extra, missing = (listed(dig(side, "nodes")) or "no node" for side in (change.before, change.after))
        evidence = f"The label {SHARED_LABEL} is missing on {missing}, and wrong on {extra}."
        yield failed("pool", FLEET, evidence, f"Run {onboarding(FLEET)}.")
    if not rehearsal.changes:
        yield passed("pool", FLEET, f"No shared tenant misses a node, or sees another's, by the label {SHARED_LABEL}.")


def check_node_policy(kube: Kube) -> Iterator[Result]:
    rehearsal = Run(check_mode=True)
    ledger = Ledger(kube, rehearsal)
    if not ledger.claims() and not ledger.holds():
        return
    fence_nodes(kube, rehearsal, ledger)
    if rehearsal.changes:
        yield failed("node-policy", FLEET, " ".join(map(describe, rehearsal.changes)), f"Run {onboarding(FLEET)}.")
    else:
        yield passed("node-policy", FLEET, f"Policy {NODE_POLICY_NAME} lists every dedicated and every held node.")

"""Internal: which nodes are held, and whether held and dedicated nodes are fenced by name."""

from __future__ import annotations

from collections.abc import Iterator

from .._kube.client import Kube
from .._run import Run
from .._tenant.hold import Holds, how_to_release
from .._tenant.holding import fence_nodes
from .._tenant.ledger import Ledger
from .._tenant.node_policy import NODE_POLICY_NAME
from .checks import FLEET, Result, failed, passed
from .drift import describe, onboarding


def check_held_nodes(holds: Holds) -> Iterator[Result]:
    for node, hold in sorted(holds.items()):
        fix = f"Wipe it, or set tenant_cleaning_package if it is a host node, and run {how_to_release([node])}."
        yield failed("held-nodes", FLEET, f"Node {hold.describe(node)}.", fix)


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

"""Internal: which nodes are held or shared, and whether held and dedicated nodes are fenced by name."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import Object, dig
from ..._core.errors import listed
from ..._core.names import SHARED_LABEL
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import name_of
from ..._state.hold import (
    AWAITING_ACCEPTANCE,
    QUARANTINED,
    SPARE,
    Hold,
    Holds,
    how_to_accept,
    how_to_release,
    set_aside,
)
from ..._state.ledger import Ledger
from ..._state.node_policy import NODE_POLICY_NAME
from ..._tenant.fences.pool import label_pool
from ..._tenant.hardware.health import Conditions, faults_by_node
from ..._tenant.hardware.holds import fence_nodes
from .checks import FLEET, Result, failed, passed
from .drift import describe, onboarding
from .scope import Scope


def held_rows(kube: Kube, scope: Scope, conditions: Conditions) -> list[Object]:
    """Return the report's row for each held node, with the faults that it shows now."""
    nodes = [node for node in kube.find(NODE) if name_of(node) in scope.holds] if scope.holds else []
    faults = faults_by_node(nodes, scope.gpus_had, conditions)
    kept = {node: name for name, claim in scope.claims.items() for node in set_aside(claim, scope.holds)}
    return [
        {
            "name": node,
            "reason": hold.reason,
            "note": hold.note,
            "tenant": hold.tenant,
            "kept_for": kept.get(node, ""),
            "product": scope.gpus_had[node].product if node in scope.gpus_had else "",
            "is_draining": hold.is_draining,
            "needs_cleaning": hold.is_dirty,
            "faults": faults.get(node, ""),
        }
        for node, hold in sorted(scope.holds.items())
    ]


def check_held_nodes(holds: Holds, rows: list[Object]) -> Iterator[Result]:
    """Report each held node. A healthy spare is held on purpose, and passes."""
    for row in rows:
        node, hold = row["name"], holds[row["name"]]
        evidence, again = f"Node {hold.describe(node)}.", f"hold-node.yml -e hold_node_name={node}"
        if hold.is_draining:
            fix = f"Run {again}{' -e hold_node_reason=spare' if hold.reason == SPARE else ''}, which says what remains."
            yield failed("held-nodes", FLEET, f"{evidence} Pods may still run there.", fix, "medium")
        elif hold.reason != SPARE:
            yield failed("held-nodes", FLEET, evidence, _way_out(node, hold))
        elif row["faults"]:
            yield failed(
                "held-nodes", FLEET, f"{evidence} It is not healthy: {row['faults']}.", f"Run {again}.", "medium"
            )
        else:
            yield passed("held-nodes", FLEET, f"Node {node} is a healthy spare, held on purpose.")


def _way_out(node: str, hold: Hold) -> str:
    if hold.needs_acceptance or hold.reason == AWAITING_ACCEPTANCE:
        return f"Mend any fault, and run {how_to_accept([node])}."
    if hold.reason == QUARANTINED:
        return f"Mend it, and run {how_to_accept([node])} or {how_to_release([node])}."
    return f"Wipe it, or set tenant_cleaning_package if it is a host node, and run {how_to_release([node])}."


def check_pool(kube: Kube) -> Iterator[Result]:
    rehearsal = Run(check_mode=True)
    label_pool(kube, rehearsal, Ledger(kube, rehearsal))
    for change in rehearsal.changes:
        extra, missing = (listed(dig(side, "nodes")) or "no node" for side in (change.before, change.after))
        evidence = f"The label {SHARED_LABEL} is missing on {missing}, and wrong on {extra}."
        yield failed("pool", FLEET, evidence, f"Run {onboarding(FLEET)}.")
    if not rehearsal.changes:
        yield passed("pool", FLEET, f"The label {SHARED_LABEL} is on exactly the nodes of the pool.")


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

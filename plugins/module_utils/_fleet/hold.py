"""Internal: hold the nodes that hold-node.yml names, and say whose guarantee then falls short."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from .._core.data import Object, dig
from .._core.errors import Failure, printable
from .._core.input import one_of, text
from .._core.names import HELD_LABEL
from .._core.node_ranges import node_list
from .._core.run import Deadline, Run
from .._kube.client import Kube
from .._kube.kinds import NODE
from .._kube.lock import rehearse_then_apply
from .._kube.objects import name_of
from .._kube.placement import tolerates
from .._state.hold import QUARANTINED, SPARE, set_aside
from .._state.ledger import Ledger
from .._systems.gpu_operator.health import active_policy
from .._tenant.fences.right_host import check_has_tenants
from .._tenant.hardware.health import faults_by_node
from .._tenant.hardware.holding import Holding
from .._tenant.hardware.holds import held_taint
from .._tenant.remote_steps import RemoteSteps, StepPending
from .declared import Declared, playbook_variables
from .release import HOLDS_LOCK
from .shortfall import shortfall_lines

_LONGEST_NOTE = 300


def _note(what: str, value: object) -> str:
    note = printable(" ".join(text(what, value).split()))
    if len(note) > _LONGEST_NOTE:
        raise Failure(f"{what} has {len(note)} characters", f"shorten it to {_LONGEST_NOTE} or fewer.")
    return note


SETTINGS: Object = {"name": (node_list(), []), "reason": (one_of(QUARANTINED, SPARE), QUARANTINED), "note": (_note, "")}


@dataclass(frozen=True)
class HoldRequest:
    nodes: list[str]
    reason: str
    note: str


def read_hold(params: Object) -> HoldRequest:
    settings = playbook_variables("hold_node_", SETTINGS, params)
    if not settings["name"]:
        raise Failure("name the node, with -e hold_node_name=NODE.")
    return HoldRequest(sorted(settings["name"]), settings["reason"], settings["note"])


def hold_nodes(kube: Kube, run: Run, remote: RemoteSteps, declared: Declared, request: HoldRequest) -> Object:
    """Return the summary, and the nodes that are not yet empty. Both are empty while the fabric has a step to take."""
    check_has_tenants(kube, Ledger(kube, run), is_pinned=declared.is_pinned)
    deadline, notes = Deadline(declared.setting("", "timeout")), _notes(kube, Ledger(kube, run), declared, request)
    _warn_of_missing_toleration(kube, run)

    def steps(step_run: Run) -> tuple[Ledger, dict[str, str]]:
        remote.pending, ledger = {}, Ledger(kube, step_run)
        holding = Holding(kube, step_run, remote, ledger, deadline, declared.has_fabric)
        return ledger, holding.carry_out(request.nodes, request.reason, notes)

    with contextlib.suppress(StepPending):
        ledger, occupied = rehearse_then_apply(kube, run, HOLDS_LOCK, deadline, steps)
        if not remote.is_underway(run):
            lines = [line for node in request.nodes for line in _outcome(run, ledger, node, occupied.get(node))]
            return {"summary": [*lines, *shortfall_lines(kube, ledger)], "not_drained": sorted(occupied)}
    return {"summary": [], "not_drained": []}


def _notes(kube: Kube, ledger: Ledger, declared: Declared, request: HoldRequest) -> dict[str, str]:
    """Return each node's note. A new quarantine without one notes the faults that show now, since they may clear."""
    holds = ledger.holds()
    nodes = [node for node in kube.find(NODE) if name_of(node) in request.nodes]
    new = [node for node in nodes if (hold := holds.get(name_of(node))) is None or hold.reason != request.reason]
    faults = faults_by_node(new, ledger.gpus_had(), declared.setting("", "node_conditions"))
    for node, found in faults.items() if request.reason == SPARE else ():
        raise Failure(f"{node} cannot be a spare, since {found}", "mend it, or hold it as quarantined.")
    return {node: request.note or faults.get(node, "")[:_LONGEST_NOTE] for node in request.nodes}


def _warn_of_missing_toleration(kube: Kube, run: Run) -> None:
    """Warn at a site that release 1.0.0 installed. The toleration is not added unasked, since it restarts drivers."""
    policy = active_policy(kube)
    daemon = {"spec": {"tolerations": dig(policy, "spec.daemonsets.tolerations", [])}}
    if policy and not tolerates(daemon, held_taint(QUARANTINED)):
        run.warn(
            "The GPU Operator's pods keep running on a held node, but one that is deleted there does not come back. "
            f"To change that, add {{key: {HELD_LABEL}, operator: Exists}} to gpu_operator_tolerations and run "
            "site.yml, which restarts every driver."
        )


def _outcome(run: Run, ledger: Ledger, node: str, why_occupied: str | None) -> list[str]:
    holds, is_preview = ledger.holds(), run.check_mode and bool(run.changes)
    lines = [f"Node {holds[node].describe(node, verb='would be' if is_preview else 'is')}."]
    lines += [f"It is not drained, and stays in its partition: {why_occupied}"] if why_occupied else []
    for name, claim in ledger.claims().items():
        if node in set_aside(claim, holds):
            lines.append(f"It returns to tenant {name} when it is released, unless that tenant is given another first.")
    return lines

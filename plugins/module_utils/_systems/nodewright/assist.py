"""Internal: what a waiting task does for a rollout that NodeWright would leave stuck."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timezone

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.drain import Evictor
from ..._kube.nvsentinel import is_under_repair
from ..._kube.objects import full_name
from .describe import Report
from .fleet import Fleet, Node
from .marks import patch_node, patch_resource
from .rollout import compartments, policy_of, tolerates_failures


class Assistant:
    def __init__(self, kube: Kube, run: Run, evictor: Evictor | None) -> None:
        self._kube, self._run, self._evictor = kube, run, evictor
        self._refused: set[str] = set()

    def assist(self, report: Report) -> None:
        fleet = report.fleet
        if fleet.hold or not fleet.is_acknowledged:
            return
        self._forgive_reboots(fleet)
        self._pass_over_failed(fleet)
        if report.unsaved_batch:
            self._change(fleet, "batch", [], [node.name for node in report.unsaved_batch])
            self._pick(fleet, report.unsaved_batch)
        for node in fleet.unfinished:
            is_in_batch = node.is_picked or node.status == "in_progress"
            if node.name in report.drains and is_in_batch and not (node.has_failed or fleet.stopped):
                self._help_drain(report, node)

    def keep_repairs_going(self, fleet: Fleet) -> None:
        """Take a node out of the rollout if NVSentinel has cordoned it meanwhile, or NodeWright would lift that."""
        due = [node for node in fleet.unfinished if not node.is_ignored and any(map(fleet.interrupts, node.pending))]
        repaired = [node for node in due if is_under_repair(node.object)]
        for node in repaired:
            self._change(fleet, f"part of {node.name}", "due", "ignored")
            marks = {"labels": {fleet.api.key("ignore"): "true"}, "annotations": {node.key("cordon"): None}}
            patch_node(self._kube, node.name, {"metadata": marks})
        if names := [node.name for node in repaired]:
            self._patch_status(fleet, {"nodePriority": dict.fromkeys(names)})
            raise Failure(
                f"NVSentinel has begun to repair {listed(names)}, so NodeWright now ignores it and keeps its cordon",
                f"run again for the other nodes. After the repair, run with unignore_nodes: [{', '.join(names)}].",
            )

    def _help_drain(self, report: Report, node: Node) -> None:
        fleet, drain = report.fleet, report.drains[node.name]
        if not drain.is_refused and node.name in self._refused:
            # After a refused eviction the operator backs off for up to 17 minutes, unless its resource changes.
            self._refused.remove(node.name)
            self._pick(fleet, [node])
        self._refused |= {node.name} if drain.is_refused else set()
        if not (drain.is_refused or drain.for_evictor) or report.ahead([node]):
            return
        is_closed = dig(node.object, "spec.unschedulable")
        if not is_closed and fleet.operator.is_before(19):
            # It saves no cordon while an eviction is refused, so the node's other pods come back and are evicted again.
            self._change(fleet, f"cordon of {node.name}", False, True)
            cordon = {"metadata": {"annotations": {node.key("cordon"): "true"}}, "spec": {"unschedulable": True}}
            patch_node(self._kube, node.name, cordon)
        elif is_closed and drain.for_evictor and self._evictor:
            holds = self._evictor(self._kube, drain.for_evictor)
            if gone := [full_name(pod) for pod in drain.for_evictor if holds.get(full_name(pod)) == ""]:
                subject = Subject("drain", node.name, f"pods on node {node.name}, by eviction")
                self._run.change(subject, gone, None, disrupts=True)

    def _pass_over_failed(self, fleet: Fleet) -> None:
        """Take failed nodes out of the batch if the policy allows for them. The operator never starts the next."""
        stuck = [node.name for node in fleet.failed if node.is_picked]
        if stuck and can_go_on(self._kube, fleet):
            self._change(fleet, "batch", stuck, [])
            self._patch_status(fleet, {"nodePriority": dict.fromkeys(stuck)})

    def _forgive_reboots(self, fleet: Fleet) -> None:
        """Undo the failure that an older operator records when a reboot kills its agent, once the node is back."""
        back = [node for node in fleet.nodes if node.is_rebooting and not node.failures]
        policy = policy_of(self._kube, fleet.api, fleet.spec) if back and fleet.operator.is_before(20) else None
        if not policy:
            return
        for node in back:
            if node.status == "erroring":
                self._change(fleet, f"status of {node.name}", "erroring", "in_progress")
                status = {node.key("status"): "in_progress"}
                patch_node(self._kube, node.name, {"metadata": {"annotations": status, "labels": status}})
        for compartment, members in compartments(policy, [node.object for node in fleet.nodes]):
            state, failed = fleet.batch_state(compartment["name"]), [n for n in fleet.failed if n.name in members]
            is_wrong = state.get("failedNodes", 0) > len(failed) and any(node.name in members for node in back)
            if is_wrong and not any(node.is_picked for node in failed):
                cleared = dict.fromkeys(("shouldStop", "consecutiveFailures", "lastBatchFailed"))
                batch = {"batchState": {**cleared, "failedNodes": len(failed)}}
                self._change(fleet, "failed nodes", state["failedNodes"], len(failed))
                self._patch_status(fleet, {"compartmentStatuses": {compartment["name"]: batch}})

    def _pick(self, fleet: Fleet, nodes: Iterable[Node]) -> None:
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
        self._patch_status(fleet, {"nodePriority": {node.name: now for node in nodes}})

    def _patch_status(self, fleet: Fleet, status: Object) -> None:
        patch_resource(self._kube, fleet.api, fleet.name, {"status": status}, "/status")

    def _change(self, fleet: Fleet, what: str, before: object, after: object) -> None:
        self._run.change(Subject("rollout", fleet.name, f"the {what} in {fleet.name}"), before, after)


def can_go_on(kube: Kube, fleet: Fleet) -> bool:
    """Say whether a rollout with failed nodes has others left, and a policy that lets them run."""
    if fleet.is_stopped or all(node.has_failed or node.is_passed_over for node in fleet.unfinished):
        return False
    policy = policy_of(kube, fleet.api, fleet.spec)
    return bool(policy and tolerates_failures(policy))

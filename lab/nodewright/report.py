"""The status of a resource, with the ways in which upstream's misleads."""

from ..objects import Json, deleting, dig, now
from .model import Rollout


def report(rollout: Rollout, holds: dict[str, str]) -> None:
    """`holds` has the reason of each condition that is true."""
    status, nodes, generation = rollout.status, rollout.nodes, rollout.resource["metadata"]["generation"]
    overall = _overall(rollout)
    if overall == "complete" and status.get("status") != "complete":
        # Only on this change, so an edit that reruns nothing leaves it behind for good.
        status["observedGeneration"] = generation
        if dig(rollout.spec, "deploymentPolicyOptions.resetBatchStateOnCompletion", True):
            for compartment in status.get("compartmentStatuses", {}).values():
                compartment["batchState"] = {"currentBatch": 1}
    unfinished = {node.name for node in nodes if not node.is_complete}
    status |= {
        "status": overall,
        "completeNodes": f"{len(nodes) - len(unfinished)}/{len(nodes)}",
        "nodesInProgress": sum(node.status == "in_progress" for node in nodes),
        "nodeStatus": {node.name: node.status for node in nodes},
        "nodeState": {node.name: node.entries for node in nodes},
        "nodePriority": {name: time for name, time in status.get("nodePriority", {}).items() if name in unfinished},
    }
    if rollout.generation.is_old:
        conditions = {f"{rollout.generation.group}/Transition": (overall == "complete", overall)}
    else:
        conditions = {"Ready": (rollout.is_complete, "NodesConverged" if rollout.is_complete else "Progressing")}
        conditions |= {kind: (True, reason) for kind, reason in (_standing_holds(rollout) | holds).items()}
    status["conditions"] = [_condition(rollout, kind, *facts) for kind, facts in conditions.items()]


def _overall(rollout: Rollout) -> str:
    """No nodes at all are `complete`, and a mix of failed and waiting ones is `unknown`."""
    statuses = {node.status for node in rollout.nodes if not node.is_complete}
    if not statuses:
        return "complete"
    if rollout.flag("disable") or rollout.flag("pause"):
        return "disabled" if rollout.flag("disable") else "paused"
    if "in_progress" in statuses:
        return "in_progress"
    return statuses.pop() if len(statuses) == 1 and "complete" not in statuses else "unknown"


def _standing_holds(rollout: Rollout) -> dict[str, str]:
    holds = {
        "NodesIgnored": any(node.is_ignored for node in rollout.nodes),
        "TaintNotTolerable": any(node.is_intolerable for node in rollout.nodes),
        "DeletionBlocked": deleting(rollout.resource) and (rollout.flag("pause") or rollout.flag("disable")),
    }
    return {kind: kind for kind, is_true in holds.items() if is_true}


def _condition(rollout: Rollout, kind: str, is_true: bool, reason: str) -> Json:
    earlier = (
        each for each in rollout.status.get("conditions", []) if (each["type"], each["reason"]) == (kind, reason)
    )
    return {
        "type": kind,
        "status": str(is_true),
        "reason": reason,
        "message": "",
        "observedGeneration": rollout.resource["metadata"]["generation"],
        "lastTransitionTime": next((each["lastTransitionTime"] for each in earlier), now()),
    }

"""Internal: whether a workload has rolled out at its current generation."""

from __future__ import annotations

from .._core.data import Object, dig


def rollout_pending(workload: Object) -> str | None:
    """Describe what the rollout of a Deployment, StatefulSet or DaemonSet still lacks, or return None if it is done."""
    status = workload.get("status") or {}
    if status.get("observedGeneration", 0) < workload["metadata"]["generation"]:
        return "its controller has not seen the change yet"
    if workload["kind"] == "DaemonSet":
        keys = ("currentNumberScheduled", "updatedNumberScheduled", "numberAvailable")
        wanted = status.get("desiredNumberScheduled", 0)
    else:
        keys = ("replicas", "updatedReplicas", "availableReplicas")
        wanted = dig(workload, "spec.replicas", 1)
    total, updated, available = (status.get(key, 0) for key in keys)
    # Pods held back on purpose, by a partition or by OnDelete, are never updated.
    held_back = dig(workload, "spec.updateStrategy.rollingUpdate.partition", 0)
    if updated < wanted - held_back and dig(workload, "spec.updateStrategy.type") != "OnDelete":
        return f"{updated}/{wanted} pods updated"
    if total > wanted:
        return f"{total - wanted} old pods still running"
    return f"{available}/{wanted} pods ready" if available < wanted else None

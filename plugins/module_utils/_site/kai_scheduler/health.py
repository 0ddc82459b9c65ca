"""Internal: whether KAI schedules. Helm's wait misses the Config, which a hook creates, and misreads the shards."""

from __future__ import annotations

from ..._core.data import Object
from ..._core.names import MANAGED_BY_LABEL
from ..._kube.client import Kube
from ..._kube.diagnose import explain_workloads
from ..._kube.kinds import DEPLOYMENT, Kind
from ..._kube.objects import condition, name_of
from ..._kube.rollout import rollout_pending
from ..._systems.kai.node_pools import SHARD

NAMESPACE = "kai-scheduler"
SETTLE_SECONDS = 5
"""Most services have no readiness probe, so a pod that crashes at its start is ready for a moment."""
CONFIG = Kind("kai.scheduler/v1", "Config", "configs", namespaced=False)


def problems(kube: Kube) -> list[str]:
    operator = kube.get(DEPLOYMENT, "kai-operator", NAMESPACE)
    if pending := rollout_pending(operator) if operator else "missing":
        return [f"Deployment kai-operator: {pending}"]
    shards: dict[str, Object | None] = {"default": None, **{name_of(shard): shard for shard in kube.find(SHARD)}}
    found = {
        CONFIG.describe("kai-config"): _problem(kube.get(CONFIG, "kai-config")),
        **{SHARD.describe(name): _problem(shard) for name, shard in shards.items()},
    }
    unready = [f"{subject} {problem}" for subject, problem in found.items() if problem]
    # The operator calls a service available while only its old pod runs.
    services = kube.find(DEPLOYMENT, NAMESPACE, labels=f"{MANAGED_BY_LABEL}=kai-operator")
    return unready or [f"Deployment {name_of(each)}: {lack}" for each in services if (lack := rollout_pending(each))]


def explain(kube: Kube) -> str:
    return explain_workloads(kube, NAMESPACE, kube.find(DEPLOYMENT, NAMESPACE))


def _problem(item: Object | None) -> str | None:
    if not item:
        return "is missing"
    ready = condition(item, "Ready")
    if ready.get("observedGeneration") != item["metadata"]["generation"]:
        return "has a change that the operator has not seen"
    if ready.get("status") == "True":
        return None
    # Ready's own message never gives the cause.
    causes = (condition(item, kind) for kind in ("Deployed", "Available", "DependenciesFulfilled"))
    details = [cause["message"] for cause in causes if cause.get("status") == "False" and cause.get("message")]
    return f"is not ready ({'; '.join(details) or ready.get('reason')})"

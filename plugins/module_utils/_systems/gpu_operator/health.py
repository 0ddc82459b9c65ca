"""Internal: check that the GPUs work. A ClusterPolicy can be `ready` with no GPU, or before a change is applied."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..._core.data import Object, dig
from ..._core.errors import listed
from ..._kube.client import Kube
from ..._kube.diagnose import explain_workloads
from ..._kube.kinds import DAEMON_SET, DEPLOYMENT, NODE, Kind
from ..._kube.objects import condition, labels_of, name_of
from ..._kube.rollout import rollout_pending
from .mig import LAYOUT, layout_problem, offered

CLUSTER_POLICY = Kind("nvidia.com/v1", "ClusterPolicy", "clusterpolicies", namespaced=False)
NAMESPACE = "gpu-operator"
PRESENT = "nvidia.com/gpu.present"

_OPERANDS = {
    "driver": "nvidia-driver-daemonset",
    "toolkit": "nvidia-container-toolkit-daemonset",
    "devicePlugin": "nvidia-device-plugin-daemonset",
    "validator": "nvidia-operator-validator",
    "migManager": "nvidia-mig-manager",
}
_ESSENTIAL = ("devicePlugin", "validator")
_UPGRADE_STATE = "nvidia.com/gpu-driver-upgrade-state"
_UPGRADE_SKIP = "nvidia.com/gpu-driver-upgrade.skip"
_WITHOUT_GPUS = {
    "NFDLabelsMissing": "no node has Node Feature Discovery's labels; turn on gpu_operator_nfd, or check its pods",
    "NoGPUNodes": "the operator has found no node with an NVIDIA GPU",
}
TIME_SLICING = "time-slicing"


@dataclass(frozen=True)
class Observed:
    namespace: str
    operator: Object | None
    policy: Object | None
    daemon_sets: list[Object]
    nodes: list[Object]

    @property
    def gpu_nodes(self) -> list[Object]:
        return [node for node in self.nodes if labels_of(node).get(PRESENT) == "true"]

    @property
    def offers(self) -> dict[str, dict[str, int]]:
        ready = [node for node in self.nodes if condition(node, "Ready").get("status") == "True"]
        return {name_of(node): offered(node) for node in ready if offered(node)}

    @property
    def held_back(self) -> list[Object]:
        """The nodes that their administrator keeps out of driver upgrades."""
        return [node for node in self.gpu_nodes if labels_of(node).get(_UPGRADE_SKIP) == "true"]

    def daemon_sets_of(self, operand: str) -> list[Object]:
        """Return an operand's DaemonSets. Precompiled drivers have one for each kernel."""
        return [each for each in self.daemon_sets if name_of(each).startswith(_OPERANDS[operand])]


def active_policy(kube: Kube) -> Object | None:
    return min(kube.find(CLUSTER_POLICY), key=lambda policy: policy["metadata"]["creationTimestamp"], default=None)


def observe(kube: Kube) -> Observed:
    policy = active_policy(kube)
    namespace = dig(policy, "status.namespace", NAMESPACE)
    operator = kube.get(DEPLOYMENT, "gpu-operator", namespace)
    return Observed(namespace, operator, policy, kube.find(DAEMON_SET, namespace), kube.find(NODE))


def problems(seen: Observed, min_gpu_nodes: int) -> list[str]:
    if not seen.policy or not seen.operator:
        return ["the operator or its ClusterPolicy is missing"]
    if pending := rollout_pending(seen.operator):
        return [f"Deployment gpu-operator: {pending}"]
    state, reason = dig(seen.policy, "status.state"), condition(seen.policy, "Ready").get("reason")
    if state == "ready" and reason in _WITHOUT_GPUS:
        return [f"it says ready, but {_WITHOUT_GPUS[reason]}"] if min_gpu_nodes or seen.gpu_nodes else []
    found = []
    if (state, reason) != ("ready", "Reconciled"):
        detail = condition(seen.policy, "Error").get("message") or reason or "no status yet"
        found.append(f"ClusterPolicy is {state or 'new'} ({detail})")
    found += [problem for operand in _OPERANDS for problem in _operand_problems(seen, operand)]
    found += _node_problems(seen)
    if len(seen.offers) < min_gpu_nodes:
        found.append(f"{len(seen.offers)} nodes offer GPUs, and min_gpu_nodes is {min_gpu_nodes}")
    return found


def mig_manager_pending(kube: Kube) -> str | None:
    """Return why the MIG manager is not up to date, or None. With the old layouts it would fail on a new one."""
    return "; ".join(_operand_problems(observe(kube), "migManager")) or None


def concerns(seen: Observed) -> Iterator[str]:
    """Yield warnings about what differs from the request but does not fail the run."""
    if idle := [name_of(node) for node in seen.gpu_nodes if name_of(node) not in seen.offers]:
        yield f"GPU nodes {listed(idle)} offer no GPU; check their taints and their pods in {seen.namespace}."
    if any(map(_outdated, seen.daemon_sets_of("driver"))):
        yield "Some nodes still run the previous driver; drain each and delete its nvidia-driver-daemonset pod."


def explain(kube: Kube) -> str:
    seen = observe(kube)
    return explain_workloads(kube, seen.namespace, list(filter(None, [seen.operator, *seen.daemon_sets])))


def _operand_problems(seen: Observed, operand: str) -> Iterator[str]:
    spec, daemon_sets = dig(seen.policy, f"spec.{operand}", {}), seen.daemon_sets_of(operand)
    if operand not in _ESSENTIAL and (not spec.get("enabled", True) or spec.get("useNvidiaDriverCRD")):
        return
    if not daemon_sets and operand != "migManager":
        cause = "" if spec else f", and ClusterPolicy has no {operand}, as under an old CRD"
        yield f"DaemonSet {_OPERANDS[operand]} is missing{cause}"
    may_lag = operand == "driver" and not dig(spec, "upgradePolicy.autoUpgrade")
    held_back = len(seen.held_back) if operand == "driver" else 0
    for daemon_set in daemon_sets:
        subject = f"DaemonSet {name_of(daemon_set)}"
        if stale := _not_yet_applied(daemon_set, spec, dig(seen.policy, "spec.daemonsets.tolerations", [])):
            yield f"{subject} does not have the new {stale} yet"
        elif pending := rollout_pending(daemon_set):
            yield f"{subject}: {pending}"
        elif _outdated(daemon_set) > held_back and not may_lag:
            yield f"{subject}: {_outdated(daemon_set)} pods are not updated"
        elif operand in _ESSENTIAL and not dig(daemon_set, "status.desiredNumberScheduled"):
            yield f"{subject} wants no pod; check gpu_operator_tolerations and the nodes' nvidia.com/gpu.deploy labels"


def _not_yet_applied(daemon_set: Object, spec: Object, tolerations: list[Object]) -> str | None:
    """Return the setting that the DaemonSet still lacks, or None. The operator writes no observedGeneration."""
    pod, version = dig(daemon_set, "spec.template.spec", {}), str(spec.get("version", ""))
    if spec.get("repository") and spec.get("image") and version:
        image = f"{spec['repository']}/{spec['image']}{'@' if version.startswith('sha256:') else ':'}{version}"
        # A driver's tag ends in the operating system.
        if not any(f"{container['image']}-".startswith(f"{image}-") for container in pod["containers"]):
            return f"image {image}"
    if not {each.get("key", "") for each in tolerations} <= {
        each.get("key", "") for each in pod.get("tolerations", [])
    }:
        return "tolerations"
    config = dig(spec, "config.name")
    mounted = [dig(volume, "configMap.name") for volume in pod.get("volumes", [])]
    return f"ConfigMap {config}" if config and config not in mounted else None


def _outdated(daemon_set: Object) -> int:
    return int(
        dig(daemon_set, "status.desiredNumberScheduled", 0) - dig(daemon_set, "status.updatedNumberScheduled", 0)
    )


def _node_problems(seen: Observed) -> Iterator[str]:
    held_back = set(map(name_of, seen.held_back))
    states = {
        name_of(each): labels_of(each).get(_UPGRADE_STATE) for each in seen.nodes if name_of(each) not in held_back
    }
    upgrading = [f"{name} ({state})" for name, state in states.items() if state and state != "upgrade-done"]
    if upgrading and dig(seen.policy, "spec.driver.enabled", True):
        yield f"the driver upgrade is not done on {listed(upgrading)}"
    strategy = dig(seen.policy, "spec.mig.strategy", "single")
    layouts = [layout_problem(node, strategy) for node in seen.nodes if LAYOUT in labels_of(node)]
    if any(layouts):
        yield listed(list(filter(None, layouts)))

"""Internal: check that the GPUs work. A ClusterPolicy can be `ready` with no GPU, or before a change is applied."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..._core.data import Object, dig
from ..._core.errors import counted, listed
from ..._kube.broken_nodes import Daemons, is_broken
from ..._kube.client import Kube
from ..._kube.diagnose import explain_workloads
from ..._kube.drain import is_down
from ..._kube.kinds import DAEMON_SET, DEPLOYMENT, NODE, Kind
from ..._kube.objects import condition, labels_of, name_of
from ..._kube.rollout import rollout_pending
from . import driver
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
_WITHOUT_GPUS = {
    "NFDLabelsMissing": "no node has Node Feature Discovery's labels; turn on gpu_operator_nfd, or check its pods",
    "NoGPUNodes": "the operator has found no node with an NVIDIA GPU",
}
_UPGRADE_ADVICE = (
    "The operator stops at the first node with a GPU pod that it may not evict, such as a tenant's, and leaves that "
    "node cordoned. To go on, run role gpu_operator again with gpu_operator_confirm_evict=true."
)
TIME_SLICING = "time-slicing"


@dataclass(frozen=True)
class Observed:
    namespace: str
    operator: Object | None
    policy: Object | None
    daemon_sets: list[Object]
    nodes: list[Object]
    daemons: Daemons | None = None
    """The DaemonSets' pods. The statuses in `daemon_sets` do not count those on broken nodes."""

    @property
    def in_service(self) -> list[Object]:
        return [node for node in self.nodes if not is_broken(node)]

    @property
    def gpu_nodes(self) -> list[Object]:
        return [node for node in self.in_service if labels_of(node).get(PRESENT) == "true"]

    @property
    def offers(self) -> dict[str, dict[str, int]]:
        ready = [node for node in self.nodes if condition(node, "Ready").get("status") == "True"]
        return {name_of(node): offered(node) for node in ready if offered(node)}

    @property
    def held_back(self) -> list[Object]:
        """The nodes that their administrator keeps out of driver upgrades."""
        return [node for node in self.gpu_nodes if driver.is_skipped(node) and not driver.is_upgrading(node)]

    @property
    def upgrading(self) -> list[Object]:
        """The nodes that are in a driver upgrade, or wait for their turn."""
        settled = set(map(name_of, self.held_back))
        nodes = self.in_service if dig(self.policy, "spec.driver.enabled", True) else []
        return [node for node in nodes if driver.state_of(node) != driver.DONE and name_of(node) not in settled]

    @property
    def failed(self) -> list[Object]:
        """The nodes at which the upgrade has stopped. A broken one counts while it runs, since it keeps its turn."""
        nodes = self.nodes if dig(self.policy, "spec.driver.enabled", True) else []
        failed = [node for node in nodes if driver.state_of(node) == driver.FAILED]
        return [node for node in failed if not (is_broken(node) and is_down(node))]

    @property
    def outdated_drivers(self) -> int:
        return sum(map(_outdated, self.daemon_sets_of("driver")))

    @property
    def awaits_new_drivers(self) -> bool:
        """Whether more driver pods are outdated than the administrator holds back."""
        return driver.upgrades_by_itself(dig(self.policy, "spec")) and self.outdated_drivers > len(self.held_back)

    def daemon_sets_of(self, operand: str) -> list[Object]:
        """Return an operand's DaemonSets. Precompiled drivers have one for each kernel."""
        return [each for each in self.daemon_sets if name_of(each).startswith(_OPERANDS[operand])]


def active_policy(kube: Kube) -> Object | None:
    return min(kube.find(CLUSTER_POLICY), key=lambda policy: policy["metadata"]["creationTimestamp"], default=None)


def observe(kube: Kube) -> Observed:
    policy = active_policy(kube)
    namespace = dig(policy, "status.namespace", NAMESPACE)
    operator = kube.get(DEPLOYMENT, "gpu-operator", namespace)
    daemon_sets, nodes = kube.find(DAEMON_SET, namespace), kube.find(NODE)
    daemons = Daemons(kube, namespace, nodes)
    return Observed(namespace, operator, policy, list(map(daemons.in_service, daemon_sets)), nodes, daemons)


def problems(seen: Observed, min_gpu_nodes: int) -> list[str]:
    if not seen.policy or not seen.operator:
        return ["the operator or its ClusterPolicy is missing"]
    if pending := rollout_pending(seen.operator):
        return [f"Deployment gpu-operator: {pending}"]
    state, reason = dig(seen.policy, "status.state"), condition(seen.policy, "Ready").get("reason")
    if state == "ready" and reason in _WITHOUT_GPUS:
        return [f"it says ready, but {_WITHOUT_GPUS[reason]}"] if min_gpu_nodes or seen.gpu_nodes else []
    found = []
    is_excused = _lacks_only_held_back_drivers(seen) or _lacks_only_broken_nodes(seen)
    if (state, reason) != ("ready", "Reconciled") and not is_excused:
        detail = condition(seen.policy, "Error").get("message") or reason or "no status yet"
        found.append(f"ClusterPolicy is {state or 'new'} ({detail})")
    found += [problem for operand in _OPERANDS for problem in _operand_problems(seen, operand)]
    found += _node_problems(seen)
    if len(seen.offers) < min_gpu_nodes:
        found.append(f"{len(seen.offers)} nodes offer GPUs, and min_gpu_nodes is {min_gpu_nodes}")
    return found


def driver_is_applied(seen: Observed) -> bool:
    """Say whether the driver's DaemonSets have the ClusterPolicy's spec, as far as that shows."""
    spec, tolerations = (dig(seen.policy, f"spec.{path}", {}) for path in ("driver", "daemonsets.tolerations"))
    return bool(seen.operator and not rollout_pending(seen.operator)) and not any(
        _not_yet_applied(each, spec, list(tolerations))
        or dig(each, "status.observedGeneration") != each["metadata"]["generation"]
        for each in seen.daemon_sets_of("driver")
    )


def mig_manager_pending(seen: Observed) -> str | None:
    """Return why the MIG manager is not up to date, or None. With the old layouts it would fail on a new one."""
    return "; ".join(_operand_problems(seen, "migManager")) or None


def concerns(seen: Observed) -> Iterator[str]:
    """Yield warnings about what differs from the request but does not fail the run."""
    if _lacks_only_broken_nodes(seen):
        broken = listed([name_of(node) for node in seen.nodes if is_broken(node)])
        yield f"The GPU Operator is not ready on all of the held nodes {broken}, which were not waited for."
    if idle := [name_of(node) for node in seen.gpu_nodes if name_of(node) not in seen.offers]:
        yield f"GPU nodes {listed(idle)} offer no GPU; check their taints and their pods in {seen.namespace}."
    if seen.outdated_drivers and not seen.awaits_new_drivers:
        held_back = [name_of(node) for node in seen.held_back if driver.state_of(node) == driver.REQUIRED]
        fix = (
            f"take the label {driver.SKIP} off {listed(held_back)} and run role gpu_operator"
            if held_back
            else "drain each and delete its nvidia-driver-daemonset pod"
        )
        yield f"The previous driver still runs on {counted(seen.outdated_drivers, 'node')}; to upgrade, {fix}."


def explain(kube: Kube) -> str:
    seen = observe(kube)
    workloads = list(filter(None, [seen.operator, *seen.daemon_sets]))
    if seen.upgrading:
        return explain_workloads(kube, seen.namespace, workloads, _UPGRADE_ADVICE)
    return explain_workloads(kube, seen.namespace, workloads)


def _lacks_only_held_back_drivers(seen: Observed) -> bool:
    """Say whether the policy is notReady just for outdated driver pods that nobody is to replace. It stays so."""
    error = condition(seen.policy or {}, "Error")
    unready = re.findall(r"\[(.*?)\]", error.get("message", "")) if error.get("reason") == "OperandNotReady" else []
    return unready == ["state-driver"] and bool(seen.outdated_drivers) and not seen.awaits_new_drivers


def _lacks_only_broken_nodes(seen: Observed) -> bool:
    """Say whether the policy is notReady just for pods on broken nodes."""
    return (
        condition(seen.policy or {}, "Error").get("reason") == "OperandNotReady"
        and bool(seen.daemons and any(map(seen.daemons.lags_on_broken_nodes, seen.daemon_sets)))
        and not any(map(rollout_pending, seen.daemon_sets))
    )


def _operand_problems(seen: Observed, operand: str) -> Iterator[str]:
    spec, daemon_sets = dig(seen.policy, f"spec.{operand}", {}), seen.daemon_sets_of(operand)
    if operand not in _ESSENTIAL and (not spec.get("enabled", True) or spec.get("useNvidiaDriverCRD")):
        return
    if not daemon_sets and operand != "migManager":
        cause = "" if spec else f", and ClusterPolicy has no {operand}, as under an old CRD"
        yield f"DaemonSet {_OPERANDS[operand]} is missing{cause}"
    may_lag = operand == "driver" and not seen.awaits_new_drivers
    for daemon_set in daemon_sets:
        subject = f"DaemonSet {name_of(daemon_set)}"
        if stale := _not_yet_applied(daemon_set, spec, dig(seen.policy, "spec.daemonsets.tolerations", [])):
            yield f"{subject} does not have the new {stale} yet"
        elif pending := rollout_pending(daemon_set):
            yield f"{subject}: {pending}"
        elif _outdated(daemon_set) and not may_lag:
            yield f"{subject}: {_outdated(daemon_set)} pods are not updated"
            if operand == "driver" and (stray := dig(daemon_set, "status.numberMisscheduled")):
                yield (
                    f"it has pods on {counted(stray, 'node')} whose taints it does not tolerate, and until "
                    "gpu_operator_tolerations has those the operator upgrades no node"
                )
        elif operand in _ESSENTIAL and seen.gpu_nodes and not dig(daemon_set, "status.desiredNumberScheduled"):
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
    # The nodes that hold the others up come first, since the list is cut short.
    nodes = sorted(seen.upgrading, key=lambda node: not driver.is_upgrading(node))
    if upgrading := [f"{name_of(node)} ({driver.state_of(node)})" for node in nodes]:
        yield f"the driver upgrade is not done on {listed(upgrading)}"
    strategy = dig(seen.policy, "spec.mig.strategy", "single")
    layouts = [layout_problem(node, strategy) for node in seen.in_service if LAYOUT in labels_of(node)]
    if any(layouts):
        yield listed(list(filter(None, layouts)))

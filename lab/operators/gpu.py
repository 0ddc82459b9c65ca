"""Stands in for the GPU Operator's controller, whose ClusterPolicy says `ready` in several cases where no GPU works."""

import time
from itertools import takewhile

from ..control import Cache
from ..kube import NODES, PODS
from ..kubelet import Program, Sandbox
from ..objects import Json, dig, key_of, labels, name_of, steering_seconds
from .gpu_nodes import (
    DAEMON_SETS,
    DEPLOY,
    HAS_GPU,
    MIG_CAPABLE,
    NFD,
    OPERATOR,
    POLICIES,
    PRESENT,
    RUNTIME_CLASSES,
    active_policy,
)
from .gpu_operands import DRIVER, MANAGED_BY, OPERANDS, daemon_set, is_current
from .gpu_upgrades import DriverUpgrades
from .operator import Operator, condition


class GpuOperator(Operator):
    selector = OPERATOR

    _policies: Cache
    _daemon_sets: Cache
    _drivers: Cache
    _nodes: Cache
    _classes: Cache
    _upgrades: DriverUpgrades
    _noticed: tuple[object, float] = (None, 0)

    async def _watch(self) -> None:
        self._policies, self._nodes = await self._follow(POLICIES), await self._follow(NODES)
        self._daemon_sets = await self._follow(DAEMON_SETS, f"{MANAGED_BY}=gpu-operator")
        self._drivers = await self._follow(PODS, f"app={DRIVER}")
        self._classes = await self._cluster.watch(RUNTIME_CLASSES)
        self._upgrades = DriverUpgrades(self._kube, self._nodes, self._drivers, await self._cluster.watch(PODS))

    async def _operate(self, deployment: Json) -> float | None:
        policy = active_policy(self._policies)
        if not policy:
            return None
        if (lag := self._lag(policy)) > 0:
            return lag
        namespace = key_of(deployment)[0]
        for node in self._nodes:
            await self._label(node)
        await self._keep_runtime_class(wanted=not dig(policy, "spec.cdi.nriPluginEnabled"))
        has_gpus = any(HAS_GPU in labels(node) for node in self._nodes)
        if has_gpus:
            enabled = [each for each in OPERANDS if each.is_enabled(policy)]
            # It stops at the first operand without an image, as when an old CRD has dropped its section.
            known = list(takewhile(lambda each: each.key in policy["spec"], enabled))
            await self._keep(self._daemon_sets, DAEMON_SETS, [daemon_set(namespace, each, policy) for each in known])
            if known != enabled:
                fault = f"Failed to reconcile {enabled[len(known)].state}: it has no image"
                await self._report_state(policy, "ReconcileFailed", fault)
                return None
        has_nfd = any(key.startswith(NFD) for node in self._nodes for key in labels(node))
        await self._report_policy(policy, "Reconciled" if has_gpus else "NoGPUNodes" if has_nfd else "NFDLabelsMissing")
        return await self._upgrades.advance(policy, self._daemon_sets.get((namespace, DRIVER)))

    async def _clean_up(self) -> None:
        """Remove what the ClusterPolicy owned. The nodes keep their labels."""
        await self._keep(self._daemon_sets, DAEMON_SETS, [])
        if self._noticed[0]:
            await self._keep_runtime_class(wanted=False)
            self._noticed = (None, 0)

    def _lag(self, policy: Json) -> float:
        """No observedGeneration is written, so for this long the status of the previous spec stands."""
        version = (policy["metadata"]["uid"], policy["metadata"]["generation"])
        if self._noticed[0] != version:
            self._noticed = (version, time.monotonic())
        return self._noticed[1] + steering_seconds(policy, "observe-seconds") - time.monotonic()

    async def _label(self, node: Json) -> None:
        """Give a GPU node the labels that the operands select. One that is there keeps its value."""
        found = labels(node)
        deployed = [DEPLOY + each.label for each in OPERANDS if each.key != "migManager" or MIG_CAPABLE in found]
        takes_operands = HAS_GPU in found and found.get(DEPLOY + "operands") != "false"
        wanted = {key: found.get(key, "true") if takes_operands else None for key in deployed}
        if HAS_GPU in found or PRESENT in found:
            wanted[PRESENT] = str(HAS_GPU in found).lower()
        if marks := {key: value for key, value in wanted.items() if found.get(key) != value}:
            patch = {"metadata": {"labels": marks, "resourceVersion": node["metadata"]["resourceVersion"]}}
            await self._nodes.catch_up(await self._kube.patch(NODES, node, patch))

    async def _keep_runtime_class(self, *, wanted: bool) -> None:
        found = self._classes.get(("", "nvidia"))
        if wanted and not found:
            body = {"metadata": {"name": "nvidia"}, "handler": "nvidia"}
            await self._classes.catch_up(await self._kube.create(RUNTIME_CLASSES, body))
        elif found and not wanted:
            await self._kube.delete(RUNTIME_CLASSES, found)

    async def _report_policy(self, policy: Json, reason: str) -> None:
        lacking = {name_of(each) for each in self._daemon_sets if reason == "Reconciled" and not self._is_ready(each)}
        states = " ".join(each.state for each in OPERANDS if each.name in lacking)
        if states:
            await self._report_state(policy, "OperandNotReady", f"states not ready: [{states}]")
        else:
            await self._report_state(policy, reason)

    async def _report_state(self, policy: Json, reason: str, fault: str = "") -> None:
        conditions = [
            condition("Ready", not fault, "Error" if fault else reason),
            condition("Error", bool(fault), reason if fault else "Ready", fault),
        ]
        await self._report(self._policies, POLICIES, policy, conditions, state="notReady" if fault else "ready")

    def _is_ready(self, operand: Json) -> bool:
        """A DaemonSet that wants no pod counts as ready. An outdated driver pod does not, even one that is to stay."""
        status = operand.get("status", {})
        if not (wanted := status.get("desiredNumberScheduled")):
            return True
        if name_of(operand) == DRIVER:
            return not status.get("numberUnavailable") and all(is_current(pod, operand) for pod in self._drivers)
        return bool(status.get("updatedNumberScheduled") == status.get("numberAvailable") == wanted)


def program_for(pod: Json) -> Program | None:
    # The validator's pods have the operator's own image, which must not run for them.
    if labels(pod).get(MANAGED_BY) == "gpu-operator":
        return _play_operand
    return _add_vectors if "vectoradd" in pod["spec"]["containers"][0]["image"] else None


async def _play_operand(sandbox: Sandbox) -> None:
    await sandbox.running(ready=True)


async def _add_vectors(sandbox: Sandbox) -> None:
    sandbox.say("Test PASSED")
    await sandbox.report("Succeeded", {"terminated": {"exitCode": 0, "reason": "Completed"}})

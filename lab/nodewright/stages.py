"""One node's walk: cordon, wait, drain, apply, config, interrupt, post-interrupt. No package's script runs."""

import re
import time
from graphlib import TopologicalSorter

from ..kube import PODS, ApiError, Kube
from ..objects import (
    STEERING,
    Json,
    deleting,
    dig,
    finished,
    key_of,
    labels,
    name_of,
    reference,
    selects,
    steering,
    steering_seconds,
    tolerates,
    uid_of,
)
from .model import CORDON, Node

_NEXT = {
    "apply": "config",
    "upgrade": "config",
    "config": "interrupt",
    "interrupt": "post-interrupt",
    "uninstall": "uninstall-interrupt",
}
_LOG_SECONDS = 10
"""How long a failure waits for its pod's log, in a cluster whose pods may never start."""


class Stages:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._started: dict[tuple[str, str], tuple[str, float]] = {}

    async def step(self, node: Node, namespace: str) -> tuple[str, str] | None:
        """Advance by one step. Returns the condition and the reason if a pod holds the node."""
        rollout = node.rollout
        graph = {name: spec.get("dependsOn", {}) for name, spec in rollout.packages.items()}
        package = next(name for name in TopologicalSorter(graph).static_order() if not node.has_finished(name))
        stage, state = node.entry(package).get("stage", ""), node.entry(package).get("state")
        node.status = "in_progress"
        # As upstream, nothing is drained between two stages, so an interrupt that is added later runs undrained.
        if rollout.interrupts(package) and "interrupt" not in stage and state != "complete":
            if not node.cordon():
                return None
            if await self._is_protected(node):
                return "Blocked", "NonInterruptPodsRunning"
            if reasons := await self._drain(node):
                if 0 < _seconds(dig(rollout.spec, "drainConfig.timeout", "")) < self._elapsed(node, "drain"):
                    self._fail(node)
                reasons.discard("")
                return ("DrainBlocked", "MultipleCauses" if len(reasons) > 1 else reasons.pop()) if reasons else None
        if state in (None, "complete"):
            node.record(package, _NEXT.get(stage, "apply"), "in_progress")
        elif self._elapsed(node, f"{package} {stage}") >= steering_seconds(node.object, "package-seconds"):
            await self._finish(node, package, stage, namespace)
        return None

    async def _finish(self, node: Node, package: str, stage: str, namespace: str) -> None:
        if (text := steering(node.object, "package-fail")) is not None:
            pod = await self._kube.apply(_failing_pod(node, package, stage, namespace, text))
            if finished(pod) or self._elapsed(node, f"{package} {stage}") > _LOG_SECONDS:
                node.record(package, stage, "erroring")
                self._fail(node)
            return
        self._started.pop((uid_of(node.rollout.resource), node.name), None)
        node.record(package, stage, "complete")
        own = node.rollout.entry_key(package)
        if stage == "upgrade":
            node.erase(*(key for key, entry in node.entries.items() if entry["name"] == package and key != own))
        if stage == ("uninstall-interrupt" if node.rollout.interrupts(package) else "uninstall"):
            node.erase(own)
        if node.is_complete:
            node.status = "complete"

    def _fail(self, node: Node) -> None:
        self._started.pop((uid_of(node.rollout.resource), node.name), None)
        node.status = "erroring"

    def _elapsed(self, node: Node, activity: str) -> float:
        key = (uid_of(node.rollout.resource), node.name)
        if key not in self._started or self._started[key][0] != activity:
            self._started[key] = (activity, time.monotonic())
        return time.monotonic() - self._started[key][1]

    async def _pods(self, node: Node) -> list[Json]:
        listing = await self._kube.call("GET", PODS.path(), fieldSelector=f"spec.nodeName={node.name}")
        return [pod for pod in listing["items"] if not finished(pod)]

    async def _is_protected(self, node: Node) -> bool:
        selector = node.rollout.spec.get("podNonInterruptLabels", {})
        return any(selector.values()) and any(selects(selector, labels(pod)) for pod in await self._pods(node))

    async def _drain(self, node: Node) -> set[str]:
        """Why pods are still there; an empty reason for one that is on its way out."""
        settings = node.rollout.spec.get("drainConfig", {})
        is_old = node.rollout.generation.is_old
        reasons = set()
        for pod in await self._pods(node):
            owners = [owner["kind"] for owner in dig(pod, "metadata.ownerReferences", []) if owner.get("controller")]
            if (
                key_of(pod)[0] == "kube-system"
                or tolerates([t for t in dig(pod, "spec.tolerations", []) if t.get("key") or not is_old], CORDON)
                or ("DaemonSet" in owners and settings.get("ignoreDaemonSets", True))
            ):
                continue
            has_scratch = any("emptyDir" in volume for volume in dig(pod, "spec.volumes", []))
            if not owners and not settings.get("force", True):
                reasons.add("UnmanagedPod")
            elif has_scratch and not settings.get("deleteEmptyDirData", True):
                reasons.add("EmptyDirData")
            else:
                reasons.add("" if deleting(pod) else await self._evict(pod, settings))
        return reasons

    async def _evict(self, pod: Json, settings: Json) -> str:
        if settings.get("disableEviction"):
            await self._kube.delete(PODS, pod)
            return ""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
        try:
            await self._kube.call("POST", PODS.path(*key_of(pod), "eviction"), eviction)
        except ApiError as error:
            if error.status not in (404, 429):
                raise
            return "PodDisruptionBudget" if error.status == 429 else ""
        return ""


def _failing_pod(node: Node, package: str, stage: str, namespace: str, text: str) -> Json:
    rollout, spec = node.rollout, node.rollout.packages[package]
    group = rollout.generation.group
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": namespace,
            "name": f"{rollout.name}-{package}-{stage}-{node.name}",
            "labels": {f"{group}/name": rollout.name, f"{group}/package": f"{package}-{spec['version']}"},
            "annotations": {f"{STEERING}fail": text},
            "ownerReferences": [reference(rollout.resource)],
        },
        "spec": {
            "nodeName": node.name,
            "restartPolicy": "Never",
            "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": stage, "image": "agent"}],
        },
    }


def _seconds(duration: str) -> float:
    units = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
    return sum(float(number) * units[unit] for number, unit in re.findall(r"([\d.]+)(ms|h|m|s)", duration))

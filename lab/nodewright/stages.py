"""One node's walk: cordon, wait, drain, apply, config, interrupt, post-interrupt. No package's script runs."""

import re
import time

from ..kube import PODS, ApiError, Kube
from ..kubelet import can_be_pulled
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
_KILLED = ("interrupt", "erroring", 0)
_REBOOT_SECONDS = 0.5
_LOG_SECONDS = 10
"""How long a failure waits for its pod's log, in a cluster whose pods may never start."""


class Unsaved(Exception):
    """The pass ends early, and nothing that it did to the nodes or to the batch is saved."""


class Stages:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._started: dict[tuple[str, str], dict[str, float]] = {}

    async def step(self, node: Node, namespace: str) -> tuple[str, str] | None:
        """Advance each package that can run. Returns the condition and the reason if a pod holds the node."""
        rollout, packages = node.rollout, _runnable(node)
        if not rollout.generation.is_old:
            node.status = "in_progress"
        hold, is_ready = None, True
        if held := [package for package in packages if _drains_first(node, package)]:
            is_ready, hold = await self._prepare(node)
        if rollout.generation.is_old and rollout.spec.get("serial"):
            raise Unsaved
        going = [package for package in packages if is_ready or package not in held]
        due = [package for package in going if _next_stage(node, package) == "interrupt"]
        for package in going:
            entry = node.entry(package)
            if package not in due and entry.get("state") in (None, "complete"):
                node.record(package, _next_stage(node, package), "in_progress")
                node.status = "in_progress"
            elif entry["state"] in ("in_progress", "erroring"):
                node.status = "erroring" if node.status == "erroring" else "in_progress"
                await self._run(node, package, entry["stage"], namespace)
        # One interrupt serves all packages, once none of them is running.
        if due and due == packages:
            for package in due:
                node.record(package, "interrupt", "in_progress" if package == rollout.strongest(due) else "skipped")
            node.status = "in_progress"
        return hold

    def come_back(self, node: Node) -> bool:
        """Finish a reboot that was taken for a failure, which leaves the node's status. Say whether one is going on."""
        killed = [e["name"] for e in node.entries.values() if (e["stage"], e["state"], e.get("restarts")) == _KILLED]
        if killed and killed[0] in node.rollout.packages and self._elapsed(node, "reboot") > _REBOOT_SECONDS:
            self._complete(node, killed[0], "interrupt")
        return bool(killed)

    async def _prepare(self, node: Node) -> tuple[bool, tuple[str, str] | None]:
        """Cordon and drain. Say whether that is done, and what holds it up."""
        is_old = node.rollout.generation.is_old
        if not node.cordon() and not is_old:
            return False, None
        if await self._is_protected(node):
            return False, ("Blocked", "NonInterruptPodsRunning")
        reasons = await self._drain(node)
        if is_old and reasons - {""}:
            raise Unsaved
        # The old group does not wait for evicted pods to stop.
        if is_old or not reasons:
            return True, None
        if 0 < _seconds(dig(node.rollout.spec, "drainConfig.timeout", "")) < self._elapsed(node, "drain"):
            self._fail(node)
        reasons.discard("")
        return False, ("DrainBlocked", "MultipleCauses" if len(reasons) > 1 else reasons.pop()) if reasons else None

    async def _run(self, node: Node, package: str, stage: str, namespace: str) -> None:
        rollout, elapsed = node.rollout, self._elapsed(node, f"{package} {stage}")
        pod = _package_pod(node, package, stage, namespace)
        if not can_be_pulled(pod):
            await self._kube.apply(pod)
        elif elapsed < steering_seconds(node.object, "package-seconds"):
            return
        elif (text := steering(node.object, "package-fail")) is not None:
            pod["metadata"]["annotations"] = {f"{STEERING}fail": text}
            if finished(await self._kube.apply(pod)) or elapsed > _LOG_SECONDS:
                node.record(package, stage, "erroring", restarts=3)
                self._fail(node)
        elif rollout.generation.is_old and stage == "interrupt" and "reboot" in rollout.interrupts(package):
            node.record(package, *_KILLED)
            self._fail(node)
        else:
            self._complete(node, package, stage)

    def _complete(self, node: Node, package: str, stage: str) -> None:
        timers = self._started.get((uid_of(node.rollout.resource), node.name), {})
        for activity in ("drain", "reboot", f"{package} {stage}"):
            timers.pop(activity, None)
        for each in node.rollout.packages:
            if each == package or (stage == "interrupt" and node.entry(each).get("state") == "skipped"):
                node.record(each, stage, "complete")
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
        timers = self._started.setdefault((uid_of(node.rollout.resource), node.name), {})
        return time.monotonic() - timers.setdefault(activity, time.monotonic())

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
            # A pod with two budgets gives 500.
            if error.status not in (404, 429, 500):
                raise
            return "" if error.status == 404 else "PodDisruptionBudget"
        return ""


def image_of(package: Json) -> str:
    return f"{package['image']}:{package['version']}"


def _runnable(node: Node) -> list[str]:
    """Packages run side by side, unless one depends on another."""
    packages = node.rollout.packages
    left = [name for name in sorted(packages) if not node.has_finished(name)]
    free = [name for name in left if not packages[name].get("dependsOn", {}).keys() & set(left)]
    return free[:1] if node.rollout.spec.get("serial") else free


def _next_stage(node: Node, package: str) -> str:
    """The stage that the package starts next; empty while it is at one."""
    entry = node.entry(package)
    return _NEXT.get(entry.get("stage", ""), "apply") if entry.get("state") in (None, "complete") else ""


def _drains_first(node: Node, package: str) -> bool:
    """As upstream, nothing is drained between two stages, so an interrupt that is added later runs undrained."""
    entry = node.entry(package)
    is_early = "interrupt" not in entry.get("stage", "") and entry.get("state") != "complete"
    return bool(node.rollout.interrupts(package)) and is_early


def _package_pod(node: Node, package: str, stage: str, namespace: str) -> Json:
    """The stand-in makes a stage's pod only if it is to fail."""
    rollout, spec = node.rollout, node.rollout.packages[package]
    group = rollout.generation.group
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": namespace,
            "name": f"{rollout.name}-{package}-{stage}-{node.name}",
            "labels": {f"{group}/name": rollout.name, f"{group}/package": f"{package}-{spec['version']}"},
            "ownerReferences": [reference(rollout.resource)],
        },
        "spec": {
            "nodeName": node.name,
            "restartPolicy": "Never",
            "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": stage, "image": image_of(spec)}],
        },
    }


def _seconds(duration: str) -> float:
    units = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
    return sum(float(number) * units[unit] for number, unit in re.findall(r"([\d.]+)(ms|h|m|s)", duration))

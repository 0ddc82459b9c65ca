"""The GPU Operator's driver upgrade: a state machine in a label of each node that has a driver pod."""

import math
import time
from contextlib import suppress

from ..control import Cache
from ..kube import NODES, PODS, ApiError, Kube
from ..objects import Json, annotations, deleting, dig, finished, key_of, labels, name_of
from .gpu_operands import VALIDATOR, installs_the_same, is_current

STATE = "nvidia.com/gpu-driver-upgrade-state"
SKIP = "nvidia.com/gpu-driver-upgrade.skip"
WAS_CORDONED = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
REQUIRED, DONE, FAILED = "upgrade-required", "upgrade-done", "upgrade-failed"
EVICTING, RESTARTING, VALIDATING = "pod-deletion-required", "pod-restart-required", "validation-required"
_MOST_RESTARTS = 10


class DriverUpgrades:
    def __init__(self, kube: Kube, nodes: Cache, drivers: Cache, pods: Cache) -> None:
        self._kube, self._nodes, self._drivers, self._pods = kube, nodes, drivers, pods
        self._evicting_since: dict[str, float] = {}

    async def advance(self, policy: Json, daemon_set: Json | None) -> float | None:
        """Take each node one step further, and return the seconds after which to look again unasked."""
        rules = dig(policy, "spec.driver.upgradePolicy", {})
        if not rules.get("autoUpgrade"):
            for node in self._nodes:
                if STATE in labels(node):
                    await self._patch(node, None)
            return None
        # One pod too many, as on a node with a taint that is not tolerated, stops the upgrade everywhere.
        if not daemon_set or dig(daemon_set, "status.desiredNumberScheduled") != len(list(self._drivers)):
            return None
        for pod in self._drivers:
            if found := self._nodes.get(("", pod["spec"].get("nodeName", ""))):
                await self._step(found, pod, daemon_set, rules)
        return 0.3 if any(labels(node).get(STATE) in (EVICTING, VALIDATING) for node in self._nodes) else None

    async def _step(self, node: Json, pod: Json, daemon_set: Json, rules: Json) -> None:
        state, is_new = labels(node).get(STATE), is_current(pod, daemon_set)
        if state in (None, DONE) and not is_new:
            await self._patch(node, REQUIRED, notes={WAS_CORDONED: "true"} if _is_cordoned(node) else {})
        elif state is None:
            await self._patch(node, DONE)
        elif state == REQUIRED and labels(node).get(SKIP) != "true" and (_is_cordoned(node) or self._has_room(rules)):
            await self._patch(node, RESTARTING if installs_the_same(pod, daemon_set) else EVICTING, cordon=True)
        elif state == "cordon-required":
            await self._patch(node, EVICTING, cordon=True)
        elif state == EVICTING and (outcome := await self._evict(name_of(node), rules.get("podDeletion", {}))):
            self._evicting_since.pop(name_of(node), None)
            await self._patch(node, outcome)
        elif state == RESTARTING:
            await self._restart(node, pod, is_new=is_new)
        elif (
            (state == FAILED and is_new and _is_ready(pod))
            or (state == VALIDATING and self._is_validated(name_of(node)))
            or state == "uncordon-required"
        ):
            await self._patch(node, DONE, cordon=WAS_CORDONED in annotations(node), notes={WAS_CORDONED: None})

    async def _restart(self, node: Json, pod: Json, *, is_new: bool) -> None:
        if not is_new:
            if not deleting(pod):
                await self._kube.delete(PODS, pod)
        elif _is_ready(pod):
            await self._patch(node, VALIDATING)
        elif any(each["restartCount"] > _MOST_RESTARTS for each in dig(pod, "status.containerStatuses", [])):
            await self._patch(node, FAILED)

    def _has_room(self, rules: Json) -> bool:
        """A failed node keeps its turn, and a node that anybody has cordoned counts as unavailable."""
        names = {pod["spec"].get("nodeName") for pod in self._drivers}
        nodes = [node for node in self._nodes if name_of(node) in names]
        busy = sum(labels(node).get(STATE, DONE) not in (REQUIRED, DONE) for node in nodes)
        limit = str(rules["maxUnavailable"])
        most = math.ceil(int(limit[:-1]) * len(nodes) / 100) if limit.endswith("%") else int(limit)
        return busy < (rules["maxParallelUpgrades"] or math.inf) and sum(map(_is_cordoned, nodes)) < most

    async def _evict(self, node: str, rules: Json) -> str | None:
        """Evict all of a node's GPU pods or none, and return its next state once that is decided."""
        pods = [pod for pod in self._on(node) if _asks_for_gpus(pod) and not finished(pod)]
        if not pods:
            return RESTARTING
        waited = time.monotonic() - self._evicting_since.setdefault(node, time.monotonic())
        if not all(_may_evict(pod, rules) for pod in pods) or waited > (rules.get("timeoutSeconds") or math.inf):
            return FAILED
        for pod in pods:
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
            with suppress(ApiError):  # A budget may allow it later.
                if not deleting(pod):
                    await self._kube.call("POST", PODS.path(*key_of(pod), "eviction"), eviction)
        return None

    def _is_validated(self, node: str) -> bool:
        return any(labels(pod).get("app") == VALIDATOR and _is_ready(pod) for pod in self._on(node))

    def _on(self, node: str) -> list[Json]:
        return [pod for pod in self._pods if pod["spec"].get("nodeName") == node]

    async def _patch(
        self, node: Json, state: str | None, *, cordon: bool | None = None, notes: Json | None = None
    ) -> None:
        version = node["metadata"]["resourceVersion"]
        metadata = {"labels": {STATE: state}, "annotations": notes or {}, "resourceVersion": version}
        spec = {} if cordon is None else {"unschedulable": cordon}
        await self._nodes.catch_up(await self._kube.patch(NODES, node, {"metadata": metadata, "spec": spec}))


def _is_cordoned(node: Json) -> bool:
    return bool(dig(node, "spec.unschedulable"))


def _is_ready(pod: Json) -> bool:
    statuses = dig(pod, "status.containerStatuses", [])
    return bool(statuses) and all(each["ready"] for each in statuses)


def _asks_for_gpus(pod: Json) -> bool:
    """A pod with a fraction asks for none, so only its reservation pod is seen."""
    limits = [name for container in pod["spec"]["containers"] for name in dig(container, "resources.limits", {})]
    return any(name.startswith(("nvidia.com/gpu", "nvidia.com/mig-")) for name in limits)


def _may_evict(pod: Json, rules: Json) -> bool:
    controllers = [owner["kind"] for owner in dig(pod, "metadata.ownerReferences", []) if owner.get("controller")]
    has_scratch = any("emptyDir" in volume for volume in pod["spec"].get("volumes", []))
    is_replaced = bool(controllers or rules.get("force"))
    return is_replaced and "DaemonSet" not in controllers and bool(not has_scratch or rules.get("deleteEmptyDir"))

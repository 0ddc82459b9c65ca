"""The operator's loop. It works only while its Deployment exists, and reads afresh on every pass."""

import copy
import time
from contextlib import suppress

from ..control import EVERYTHING, Cache, Cluster
from ..kube import CONFIG_MAPS, NODES, PODS, ApiError, Resource
from ..objects import Json, Key, changes, deleting, dig, key_of, labels, name_of, steering, steering_seconds, uid_of
from .batches import compartments
from .edits import start_config_edits, start_upgrades_and_uninstalls
from .model import Generation, Node, Rollout
from .report import report
from .stages import Stages, Unsaved, image_of

DEPLOYMENTS = Resource("apps/v1", "deployments")
OPERATOR_LABELS = "control-plane=controller-manager,app.kubernetes.io/part-of in (nodewright,skyhook-operator)"
LAG_SECONDS = 0.15
"""How long the previous status stays after an edit. For as long again, it has the new generation and nothing else."""
_TICK_SECONDS = 0.25


class Operator:
    _deployments: Cache
    _resources: Cache

    def __init__(self, cluster: Cluster, generation: Generation) -> None:
        self._cluster, self._kube, self._generation = cluster, cluster.kube, generation
        self._finalizer = f"{generation.group}/{generation.singular}"
        self._stages = Stages(cluster.kube)
        self._edited: dict[str, tuple[int, float]] = {}
        self._deployment: Json | None = None

    async def start(self) -> None:
        watch = self._cluster.watch
        self._deployments = await watch(DEPLOYMENTS, selector=OPERATOR_LABELS)
        self._resources = await watch(self._generation.kind)
        caches = self._deployments, self._resources, await watch(self._generation.policies), await watch(NODES)
        self._cluster.controller(self._reconcile).follow(*caches, key=lambda _: EVERYTHING)

    async def _reconcile(self, _: Key) -> float | None:
        deployment = next(iter(self._deployments), None)
        if self._deployment and not deployment and steering(self._deployment, "cleanup") == "true":
            await self._clean_up()
        self._deployment = deployment
        if not deployment or not deployment["spec"]["replicas"] or not list(self._resources):
            return None
        try:
            return _TICK_SECONDS if await self._pass(key_of(deployment)[0]) else None
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return _TICK_SECONDS

    async def _pass(self, namespace: str) -> bool:
        """Say whether time alone could bring more to do."""
        resources, nodes = await self._list(self._generation.kind), await self._list(NODES)
        policies = {name_of(policy): policy for policy in await self._list(self._generation.policies)}
        resources.sort(key=lambda resource: (resource["spec"].get("priority", 200), name_of(resource)))
        stored = {name_of(node): copy.deepcopy(node) for node in nodes}
        rollouts = [Rollout(self._generation, resource, nodes) for resource in resources]
        is_busy = False
        for position, rollout in enumerate(rollouts):
            finalizers = dig(rollout.resource, "metadata.finalizers", [])
            leaving = [package for package in rollout.packages if rollout.is_leaving(package)]
            if deleting(rollout.resource) and not any(n.entry(p) for n in rollout.nodes for p in leaving):
                await self._release(rollout, stored, namespace)
            elif self._finalizer not in finalizers:
                await self._patch(rollout.resource, {"metadata": {"finalizers": [*finalizers, self._finalizer]}})
            else:
                policy = policies.get(rollout.spec.get("deploymentPolicy", ""))
                is_busy |= await self._advance(rollout, policy, rollouts[:position], stored, namespace)
        _lift_runtime_taints(rollouts)
        await self._save_nodes([node for rollout in rollouts for node in rollout.nodes], stored)
        return is_busy

    async def _advance(
        self, rollout: Rollout, policy: Json | None, earlier: list[Rollout], stored: dict[str, Json], namespace: str
    ) -> bool:
        age = self._age(rollout.resource)
        if age < LAG_SECONDS:
            return True
        is_lagging = age < 2 * LAG_SECONDS + steering_seconds(rollout.resource, "observe-seconds")
        for node in rollout.nodes:  # Even while the resource is paused.
            _taint_if_new(node)
        holds: dict[str, str] = {}
        is_working = False
        config_maps: list[Json] = []
        if "deploymentPolicy" in rollout.spec and not policy:
            holds["DeploymentPolicyNotFound"] = "DeploymentPolicyNotFound"
        elif not (is_lagging or rollout.flag("pause") or rollout.flag("disable")):
            existing = {name_of(each): each["data"] for each in await self._owned(CONFIG_MAPS, rollout, namespace)}
            before = [node.entries for node in rollout.nodes]
            config_maps = start_config_edits(rollout, existing, namespace)
            start_upgrades_and_uninstalls(rollout)
            # A stage that an edit has just started must be seen before it ends.
            if before == [node.entries for node in rollout.nodes]:
                await self._remove_outdated_pods(rollout, namespace)
                holds, is_working = await self._work(rollout, policy, earlier, namespace)
        report(rollout, holds)
        if patch := changes(rollout.resource.get("status", {}), rollout.status):
            await self._patch(rollout.resource, {"status": patch}, "status")
        await self._save_nodes(rollout.nodes, stored)
        await self._save_conditions(rollout.nodes, stored)
        for config_map in config_maps:
            await self._kube.apply(config_map)
        return is_lagging or is_working or rollout.status["status"] == "in_progress"

    async def _work(
        self, rollout: Rollout, policy: Json | None, earlier: list[Rollout], namespace: str
    ) -> tuple[Json, bool]:
        """Return the conditions that hold, and whether any node is at work."""
        ready = []
        rebooting = [node for node in rollout.nodes if self._stages.come_back(node)]
        for node in rollout.nodes:
            if node.is_complete:
                node.status = "complete"
            elif node.is_ignored or node.is_intolerable:
                node.status = "blocked"
            elif node.status != "erroring":
                node.status = "in_progress" if node.status == "in_progress" else "waiting"
                ready += [] if _must_wait(node, earlier) else [node]
        picked = dict(rollout.status.get("nodePriority", {}))
        parts = compartments(rollout, policy)
        batch = [] if rollout.is_complete else [node for part in parts for node in part.batch(ready)]
        before = [copy.deepcopy(node.object) for node in batch]
        try:
            holds = [await self._stages.step(node, namespace) for node in batch]
        except Unsaved:
            holds, rollout.status["nodePriority"] = [], picked
            for node, saved in zip(batch, before, strict=True):
                node.restore(saved)
        for part in parts:
            part.report()
        return dict(filter(None, holds)), bool(batch or rebooting)

    async def _remove_outdated_pods(self, rollout: Rollout, namespace: str) -> None:
        images = set(map(image_of, rollout.packages.values()))
        for pod in await self._cluster.watch(PODS, namespace, f"{self._generation.group}/name"):
            is_own = labels(pod)[f"{self._generation.group}/name"] == rollout.name
            if is_own and pod["spec"]["containers"][0]["image"] not in images:
                await self._kube.delete(PODS, pod)

    async def _save_conditions(self, nodes: list[Node], stored: dict[str, Json]) -> None:
        for node in nodes:
            present = {each["type"]: each["status"] for each in dig(node.object, "status.conditions", [])}
            if wanted := [each for each in node.conditions() if present.get(each["type"]) != each["status"]]:
                version = {"resourceVersion": stored[node.name]["metadata"]["resourceVersion"]}
                patch = {"metadata": version, "status": {"conditions": wanted}}
                saved = await self._kube.patch(NODES, node.object, patch, "status", strategic=True)
                for known in (node.object, stored[node.name]):
                    known["status"] = saved["status"]
                    known["metadata"]["resourceVersion"] = saved["metadata"]["resourceVersion"]

    def _age(self, resource: Json) -> float:
        generation = resource["metadata"]["generation"]
        if self._edited.get(uid_of(resource), (0, 0))[0] != generation:
            self._edited[uid_of(resource)] = (generation, time.monotonic())
        return time.monotonic() - self._edited[uid_of(resource)][1]

    async def _release(self, rollout: Rollout, stored: dict[str, Json], namespace: str) -> None:
        for node in rollout.nodes:
            node.release()
        await self._save_nodes(rollout.nodes, stored)
        # The garbage collector may take half a minute to learn of a new kind of owner.
        for kind in (CONFIG_MAPS, PODS):
            for owned in await self._owned(kind, rollout, namespace):
                await self._kube.delete(kind, owned)
        others = [each for each in dig(rollout.resource, "metadata.finalizers", []) if each != self._finalizer]
        await self._patch(rollout.resource, {"metadata": {"finalizers": others}})

    async def _clean_up(self) -> None:
        """What the chart's pre-delete job does."""
        nodes = await self._list(NODES)
        stored = {name_of(node): copy.deepcopy(node) for node in nodes}
        for resource in await self._list(self._generation.kind):
            await self._release(Rollout(self._generation, resource, nodes), stored, key_of(self._deployment or {})[0])
        for kind in (self._generation.kind, self._generation.policies):
            with suppress(ApiError):
                await self._kube.delete_path(kind.path())

    async def _save_nodes(self, nodes: list[Node], stored: dict[str, Json]) -> None:
        for node in nodes:
            before = stored[node.name]
            before["metadata"].setdefault("annotations", {})
            if patch := changes(before, node.object):
                patch.setdefault("metadata", {})["resourceVersion"] = before["metadata"]["resourceVersion"]
                saved = await self._kube.patch(NODES, before, patch)
                node.object["metadata"]["resourceVersion"] = saved["metadata"]["resourceVersion"]
                stored[node.name] = copy.deepcopy(node.object)

    async def _patch(self, resource: Json, patch: Json, subresource: str = "") -> None:
        metadata = {**patch.get("metadata", {}), "resourceVersion": resource["metadata"]["resourceVersion"]}
        await self._kube.patch(self._generation.kind, resource, patch | {"metadata": metadata}, subresource)

    async def _owned(self, kind: Resource, rollout: Rollout, namespace: str) -> list[Json]:
        return await self._list(kind, namespace, labelSelector=f"{self._generation.group}/name={rollout.name}")

    async def _list(self, kind: Resource, namespace: str = "", **query: str) -> list[Json]:
        return list((await self._kube.call("GET", kind.path(namespace), None, "json", **query))["items"])


def _must_wait(node: Node, earlier: list[Rollout]) -> bool:
    return any(
        not other.is_complete and (other.name == node.name or rollout.spec.get("sequencing") == "all")
        for rollout in earlier
        if not rollout.flag("disable")
        for other in rollout.nodes
    )


def _runtime_taint(rollout: Rollout) -> Json:
    return {"key": rollout.generation.group, "value": "runtime-required", "effect": "NoSchedule"}


def _taint_if_new(node: Node) -> None:
    rollout = node.rollout
    is_new = not any(key.startswith(f"{rollout.generation.group}/") for key in node.annotations)
    taints = dig(node.object, "spec.taints", [])
    wanted = rollout.spec.get("runtimeRequired") and rollout.spec.get("autoTaintNewNodes")
    if wanted and is_new and _runtime_taint(rollout) not in taints:
        node.object["spec"]["taints"] = [*taints, _runtime_taint(rollout)]


def _lift_runtime_taints(rollouts: list[Rollout]) -> None:
    nodes = [node for rollout in rollouts if rollout.spec.get("runtimeRequired") for node in rollout.nodes]
    unfinished = {node.name for node in nodes if not node.is_complete}
    for node in nodes:
        taints, taint = dig(node.object, "spec.taints", []), _runtime_taint(node.rollout)
        if node.name not in unfinished and taint in taints:
            node.object["spec"]["taints"] = [each for each in taints if each != taint]

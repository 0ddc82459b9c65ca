"""What the GPU Operator's daemons do to a node: discovery's labels, MIG layouts and the devices that it offers.

They need hardware, so the lab plays them for the real controller too.
"""

import re

import yaml

from ..control import EVERYTHING, Cache, Cluster
from ..host import GPU
from ..kube import CONFIG_MAPS, NAMESPACES, NODES, Resource
from ..objects import STEERING, Json, Key, annotations, deleting, dig, labels, steering
from .operator import DEPLOYMENTS

POLICIES = Resource("nvidia.com/v1", "clusterpolicies")
DAEMON_SETS = Resource("apps/v1", "daemonsets")
RUNTIME_CLASSES = Resource("node.k8s.io/v1", "runtimeclasses")
NAMESPACE = "gpu-operator"
OPERATOR = "app.kubernetes.io/component=gpu-operator"
NFD = "feature.node.kubernetes.io/"
HAS_GPU = NFD + "pci-10de.present"
PRESENT = "nvidia.com/gpu.present"
DEPLOY = "nvidia.com/gpu.deploy."
MIG_CAPABLE = "nvidia.com/mig.capable"
_PLUGIN = DEPLOY + "device-plugin"
_PAUSED = "paused-for-mig-change"
_LAYOUT = "nvidia.com/mig.config"
_MIG_STATE = "nvidia.com/mig.config.state"
_PRODUCT = "nvidia.com/gpu.product"
_SYSTEM = {
    NFD + "kernel-version.full": "6.8.0-60-generic",
    NFD + "system-os_release.ID": "ubuntu",
    NFD + "system-os_release.VERSION_ID": "24.04",
}
_BALANCED = {"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}


class GpuNodes:
    """Acts while the operator's namespace exists. Once that is deleted too, the cluster is as the lab made it."""

    _namespaces: Cache
    _nodes: Cache
    _workers: Cache
    _operators: Cache
    _policies: Cache | None = None
    _is_touched = False

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._kube = cluster, cluster.kube
        self._controller = cluster.controller(self._reconcile)

    async def start(self) -> None:
        self._namespaces = await self._follow(NAMESPACES, selector=f"kubernetes.io/metadata.name={NAMESPACE}")

    async def _follow(self, resource: Resource, namespace: str = "", selector: str = "") -> Cache:
        cache = await self._cluster.watch(resource, namespace, selector)
        self._controller.follow(cache, key=lambda _: EVERYTHING)
        return cache

    async def _reconcile(self, _: Key) -> None:
        if all(map(deleting, self._namespaces)):
            if self._is_touched:
                await self._reset()
            return
        if not self._policies:
            self._nodes, self._workers = (
                await self._follow(NODES),
                await self._follow(DAEMON_SETS, NAMESPACE, "role=worker"),
            )
            self._operators = await self._follow(DEPLOYMENTS, NAMESPACE, OPERATOR)
            self._policies = await self._follow(POLICIES)
        # Helm deletes the policy last, and the nodes must not change in between.
        is_installed = any(not deleting(each) for each in self._operators)
        policy = active_policy(self._policies) if is_installed else None
        self._is_touched |= policy is not None
        replicas = await self._replicas(policy)
        for node in self._nodes if self._is_touched else ():
            marks, resources = _offer(node, policy, replicas) if _cards(node) else ({}, {})
            await self._update(node, marks | self._discover(node, policy), resources)

    def _discover(self, node: Json, policy: Json | None) -> Json:
        if not policy:
            return {}
        if not list(self._workers):
            return dict.fromkeys([HAS_GPU, *_SYSTEM])
        return {**_SYSTEM, HAS_GPU: "true" if _cards(node) and not steering(policy, "no-gpus") else None}

    async def _replicas(self, policy: Json | None) -> int:
        config = dig(policy, "spec.devicePlugin.config", {})
        stored = config.get("name") and await self._kube.get(CONFIG_MAPS, (NAMESPACE, config["name"]))
        chosen = yaml.safe_load(dig(stored, "data", {}).get(config.get("default"), ""))
        return int(dig(chosen, "sharing.timeSlicing.resources", [{}])[0].get("replicas", 1))

    async def _reset(self) -> None:
        for node in self._nodes:
            marks = dict.fromkeys(key for key in labels(node) if key.startswith((NFD, "nvidia.com/")))
            whole = _with_stale(node, {GPU: _cards(node)}, None) if _cards(node) else {}
            await self._update(node, marks | ({PRESENT: "true"} if whole else {}), whole)
        # The garbage collector may not have come to the real controller's class yet.
        await self._kube.delete_path(RUNTIME_CLASSES.path(name="nvidia"))
        await self._kube.create(RUNTIME_CLASSES, {"metadata": {"name": "nvidia"}, "handler": "nvidia"})
        self._is_touched = False

    async def _update(self, node: Json, marks: Json, resources: Json) -> None:
        # The annotation keeps the true count while the node offers another.
        cards = str(_cards(node))
        notes = {STEERING + "gpus": None if resources[GPU] == cards else cards} if resources else {}
        metadata = {"labels": _unlike(marks, labels(node)), "annotations": _unlike(notes, annotations(node))}
        is_offered = not _unlike(resources, dig(node, "status.allocatable", {}))
        status: Json = {} if is_offered else {"capacity": resources, "allocatable": resources}
        if not dig(node, "status.nodeInfo.containerRuntimeVersion"):
            status["nodeInfo"] = {"containerRuntimeVersion": "containerd://2.1.4"}
        # One write, since the true count must not be lost between two.
        if status or any(metadata.values()):
            patch = {"metadata": metadata | {"resourceVersion": node["metadata"]["resourceVersion"]}, "status": status}
            await self._nodes.catch_up(await self._kube.patch(NODES, node, patch, "status"))


def active_policy(policies: Cache) -> Json | None:
    return min(policies, key=lambda each: each["metadata"]["creationTimestamp"], default=None)


def _unlike(wanted: Json, found: Json) -> Json:
    return {key: value for key, value in wanted.items() if found.get(key) != value}


def _cards(node: Json) -> int:
    """Count the GPUs that the machine has, whatever it offers at present."""
    return int(steering(node, "gpus") or dig(node, "status.capacity", {}).get(GPU, 0))


def _offer(node: Json, policy: Json | None, replicas: int) -> tuple[Json, Json]:
    """Return the labels and the resources that a node should have. Its cards stay split when the operator goes."""
    layout, cards = labels(node).get(_LAYOUT), _cards(node)
    if not policy:
        return {}, {} if _slices(layout or "") else _with_stale(node, {GPU: cards}, "0")
    # A product that was given by hand stands for what discovery would find.
    marks: Json = dict.fromkeys((_MIG_STATE, _PRODUCT) if "-MIG-" in labels(node).get(_PRODUCT, "") else (_MIG_STATE,))
    resources = {GPU: cards}
    if labels(node).get(_PLUGIN) == _PAUSED:
        marks[_PLUGIN] = "true"
    if layout:
        # Only a node that was given a layout says that it could have one, which saves the others a manager's pod.
        marks[MIG_CAPABLE] = "true"
        fault, slices = steering(node, "mig"), _slices(layout)
        marks[_MIG_STATE] = fault if fault in ("pending", "failed") else "failed" if slices is None else "success"
        if fault == "pending":
            marks[_PLUGIN], resources = _PAUSED, {}
        elif slices and not fault and dig(policy, "spec.mig.strategy") == "mixed":
            resources = {f"nvidia.com/mig-{profile}": count * cards for profile, count in slices.items()}
        elif slices and not fault:
            profile, count = next(iter(slices.items()))
            marks[_PRODUCT], resources = f"NVIDIA-H100-80GB-HBM3-MIG-{profile}", {GPU: count * cards}
    if not dig(policy, "spec.devicePlugin.enabled"):
        resources = {}
    elif GPU in resources:
        resources[GPU] *= replicas
    return marks, _with_stale(node, resources, "0")


def _slices(layout: str) -> dict[str, int] | None:
    """The instances on each card, or None for a layout that is not known."""
    if found := re.fullmatch(r"all-(([1-7])g\.\d+gb)", layout):
        return {found[1]: 7 // int(found[2])}
    return {"all-disabled": {}, "all-balanced": _BALANCED}.get(layout)


def _with_stale(node: Json, resources: dict[str, int], stale: str | None) -> Json:
    """A kubelet keeps a resource that is no longer offered, at zero."""
    old = [name for name in dig(node, "status.allocatable", {}) if name.startswith("nvidia.com/mig-")]
    return {GPU: "0", **dict.fromkeys(old, stale), **{name: str(count) for name, count in resources.items()}}

"""Stands in for the GPU Operator, whose ClusterPolicy says `ready` in several cases where no GPU works."""

import time

import yaml

from ..control import Cache
from ..kube import CONFIG_MAPS, NODES, PODS, Resource
from ..kubelet import Program, Sandbox
from ..objects import Json, annotations, deleting, dig, key_of, labels, name_of, steering, steering_seconds
from . import gpu_nodes
from .gpu_nodes import PAUSED, PLUGIN_LABEL, PRESENT, UPGRADE_STATE
from .operator import Operator, condition, workload

POLICIES = Resource("nvidia.com/v1", "clusterpolicies")
DAEMON_SETS = Resource("apps/v1", "daemonsets")
DRIVER = "nvidia-driver-daemonset"
OPERANDS = {
    "driver": DRIVER,
    "toolkit": "nvidia-container-toolkit-daemonset",
    "devicePlugin": "nvidia-device-plugin-daemonset",
    "validator": "nvidia-operator-validator",
}
MANAGED_BY = "app.kubernetes.io/managed-by"
RUNTIME_CLASS = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}}


class GpuOperator(Operator):
    selector = "app.kubernetes.io/component=gpu-operator"

    _policies: Cache
    _daemon_sets: Cache
    _drivers: Cache
    _nodes: Cache
    _noticed: tuple[object, float] = (None, 0)

    async def _watch(self) -> None:
        self._policies, self._nodes = await self._follow(POLICIES), await self._follow(NODES)
        self._daemon_sets = await self._follow(DAEMON_SETS, f"{MANAGED_BY}=gpu-operator")
        self._drivers = await self._follow(PODS, f"app={DRIVER}")

    async def _operate(self, deployment: Json) -> float | None:
        policy = min(self._policies, key=lambda each: each["metadata"]["creationTimestamp"], default=None)
        if not policy:
            return None
        if (lag := self._lag(policy)) > 0:
            return lag
        namespace = key_of(deployment)[0]
        has_nfd = steering(deployment, "nfd") != "false"
        nodes = [node for node in self._nodes if has_nfd and gpu_nodes.cards(node) and not steering(policy, "no-gpus")]
        if not await self._kube.get(Resource("node.k8s.io/v1", "runtimeclasses"), ("", "nvidia")):
            await self._kube.apply(RUNTIME_CLASS | {"handler": "nvidia"})
        enabled = [key for key in OPERANDS if nodes and dig(policy, f"spec.{key}.enabled", key == "validator")]
        await self._keep(self._daemon_sets, DAEMON_SETS, [_daemon_set(namespace, key, policy) for key in enabled])
        replicas = await self._replicas(namespace, policy)
        for node in nodes:
            marks, resources = gpu_nodes.offer(node, policy, replicas)
            await self._update(node, marks | await self._upgrade_driver(node, policy), resources)
        await self._report_policy(policy, "Reconciled" if nodes else "NoGPUNodes" if has_nfd else "NFDLabelsMissing")
        return None

    async def _clean_up(self) -> None:
        await self._keep(self._daemon_sets, DAEMON_SETS, [])
        if self._noticed[0]:
            for node in filter(gpu_nodes.cards, self._nodes):
                await self._update(node, *gpu_nodes.offer(node, None, 1))
            self._noticed = (None, 0)

    def _lag(self, policy: Json) -> float:
        """No observedGeneration is written, so for this long the status of the previous spec stands."""
        version = (policy["metadata"]["uid"], policy["metadata"]["generation"])
        if self._noticed[0] != version:
            self._noticed = (version, time.monotonic())
        return self._noticed[1] + steering_seconds(policy, "observe-seconds") - time.monotonic()

    async def _replicas(self, namespace: str, policy: Json) -> int:
        config = dig(policy, "spec.devicePlugin.config", {})
        stored = config.get("name") and await self._kube.get(CONFIG_MAPS, (namespace, config["name"]))
        chosen = yaml.safe_load(dig(stored, "data", {}).get(config.get("default"), ""))
        return int(dig(chosen, "sharing.timeSlicing.resources", [{}])[0].get("replicas", 1))

    async def _upgrade_driver(self, node: Json, policy: Json) -> Json:
        """The driver's DaemonSet replaces no pod by itself."""
        pod = next((pod for pod in self._drivers if pod["spec"].get("nodeName") == name_of(node)), None)
        if (
            not pod
            or not dig(policy, "spec.driver.enabled")
            or not dig(policy, "spec.driver.upgradePolicy.autoUpgrade")
        ):
            return {}
        if state := steering(node, "driver-upgrade"):
            return {UPGRADE_STATE: state}
        daemon_set = self._daemon_sets.get((key_of(pod)[0], DRIVER))
        generation = annotations(daemon_set or pod).get("deprecated.daemonset.template.generation")
        if labels(pod).get("pod-template-generation") != generation:
            if not deleting(pod):
                await self._kube.delete(PODS, pod)
            return {UPGRADE_STATE: "pod-restart-required"}
        return {UPGRADE_STATE: "upgrade-done"} if dig(pod, "status.phase") == "Running" else {}

    async def _update(self, node: Json, marks: Json, resources: Json) -> None:
        wanted = {"labels": marks, "annotations": gpu_nodes.memory_of_cards(node, resources)}
        metadata = {
            part: {key: value for key, value in entries.items() if dig(node, f"metadata.{part}", {}).get(key) != value}
            for part, entries in wanted.items()
        }
        status = gpu_nodes.resources_patch(node, resources)
        # One write, since the true count must not be lost between two.
        if status or any(metadata.values()):
            patch = {"metadata": metadata | {"resourceVersion": node["metadata"]["resourceVersion"]}, "status": status}
            await self._nodes.catch_up(await self._kube.patch(NODES, node, patch, "status"))

    async def _report_policy(self, policy: Json, reason: str) -> None:
        # A DaemonSet that wants no pod counts as ready, and so does one whose pods are of an older driver.
        unready = [name_of(each) for each in self._daemon_sets if dig(each, "status.numberUnavailable")]
        fault = f"ClusterPolicy is not ready, states not ready: {unready}" if unready else ""
        conditions = [
            condition("Ready", not fault, "Error" if fault else reason),
            condition("Error", bool(fault), "OperandNotReady" if fault else "Ready", fault),
        ]
        await self._report(self._policies, POLICIES, policy, conditions, state="notReady" if fault else "ready")


def program_for(pod: Json) -> Program | None:
    return _add_vectors if "vectoradd" in pod["spec"]["containers"][0]["image"] else None


async def _add_vectors(sandbox: Sandbox) -> None:
    sandbox.say("Test PASSED")
    await sandbox.report("Succeeded", {"terminated": {"exitCode": 0, "reason": "Completed"}})


def _daemon_set(namespace: str, key: str, policy: Json) -> Json:
    operand, common = policy["spec"][key], dig(policy, "spec.daemonsets", {})
    image = f"{operand['repository']}/{operand['image']}:{operand['version']}"
    terms = [
        {"key": PRESENT, "operator": "In", "values": ["true"]},
        {"key": "nvidia.com/gpu.deploy.operands", "operator": "NotIn", "values": ["false"]},
        *([{"key": PLUGIN_LABEL, "operator": "NotIn", "values": [PAUSED]}] if key == "devicePlugin" else []),
    ]
    config = dig(operand, "config.name")
    pod = {
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": terms}]}
            }
        },
        "tolerations": common.get("tolerations", []),
        "containers": [
            {
                "name": "main",
                "image": image + ("-ubuntu24.04" if key == "driver" else ""),
                "env": operand.get("env", []),
            }
        ],
        "volumes": [{"name": config, "configMap": {"name": config}}] if config else [],
    }
    strategy = {"type": "OnDelete"} if key == "driver" else {"rollingUpdate": {"maxUnavailable": "100%"}}
    marks = {MANAGED_BY: "gpu-operator"}
    return workload(
        "DaemonSet", namespace, OPERANDS[key], marks, pod, common.get("annotations", {}), updateStrategy=strategy
    )

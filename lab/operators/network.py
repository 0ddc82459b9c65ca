"""Stands in for the Network Operator and its shared device plugin, and for discovery's label on the adapters.

Each node with GPUs has an InfiniBand adapter, unless its annotation `adapter` steers that to `ether` or `none`.
"""

import hashlib
import json

from ..control import Cache
from ..host import GPU
from ..kube import CONFIG_MAPS, NODES, PODS, Resource
from ..objects import Json, annotations, changes, deleting, dig, key_of, labels, name_of, steering
from .gpu_nodes import DAEMON_SETS
from .operator import Operator, workload

POLICIES = Resource("mellanox.com/v1alpha1", "nicclusterpolicies")
HAS_ADAPTER = "feature.node.kubernetes.io/pci-15b3.present"
DRIVER_WAIT = "network.nvidia.com/operator.mofed.wait"
_PLUGIN = "rdma-shared-dp-ds"
_OWNED = {"ds-owner": "NicClusterPolicy"}
_HASH = "nvidia.network-operator.config-hash"


class NetworkOperator(Operator):
    selector = "app.kubernetes.io/name=network-operator"

    _policies: Cache
    _nodes: Cache
    _plugins: Cache
    _configs: Cache
    _pods: Cache
    _by_hash: dict[str, str]
    """Each configuration that a plugin pod may have read when it started."""

    async def _watch(self) -> None:
        self._by_hash, owned = {}, "ds-owner=NicClusterPolicy"
        self._policies, self._nodes = await self._follow(POLICIES), await self._follow(NODES)
        self._plugins, self._configs = await self._follow(DAEMON_SETS, owned), await self._follow(CONFIG_MAPS, owned)
        self._pods = await self._follow(PODS, owned)

    async def _operate(self, deployment: Json) -> None:
        policy = self._policies.get(("", "nic-cluster-policy"))
        await self._deploy(key_of(deployment)[0], dig(policy, "spec", {}))
        for node in self._nodes:
            marks = {HAS_ADAPTER: "true", DRIVER_WAIT: "false"} if _link(node) else {}
            await self._update(node, marks, self._offers(node), "0")
        if policy and (status := self._status(policy)) != policy.get("status"):
            await self._policies.catch_up(await self._kube.patch(POLICIES, policy, {"status": status}, "status"))

    async def _clean_up(self) -> None:
        """Leave the nodes as the lab made them, once."""
        await self._deploy("", {})
        for node in self._nodes if self._by_hash else ():
            await self._update(node, {}, {}, None)
        self._by_hash.clear()

    async def _deploy(self, namespace: str, spec: Json) -> None:
        configs, plugins = [], []
        if plugin := spec.get("rdmaSharedDevicePlugin"):
            digest = hashlib.sha256(plugin["config"].encode()).hexdigest()
            self._by_hash[digest] = plugin["config"]
            metadata = {"namespace": namespace, "name": "rdma-devices", "labels": _OWNED}
            data = {"config.json": plugin["config"]}
            configs = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}]
            image = f"{plugin['repository']}/{plugin['image']}:{plugin['version']}"
            pod = {
                "nodeSelector": {HAS_ADAPTER: "true", DRIVER_WAIT: "false"},
                "tolerations": [*spec.get("tolerations", []), {"key": GPU, "operator": "Exists"}],
                "containers": [{"name": "rdma-shared-dp", "image": image, "securityContext": {"privileged": True}}],
            }
            # All at once, which only saves the tests time.
            strategy = {"rollingUpdate": {"maxUnavailable": "100%"}}
            plugins = [workload("DaemonSet", namespace, _PLUGIN, _OWNED, pod, {_HASH: digest}, updateStrategy=strategy)]
        await self._keep(self._configs, CONFIG_MAPS, configs)
        await self._keep(self._plugins, DAEMON_SETS, plugins)

    def _offers(self, node: Json) -> dict[str, str]:
        """Return what the node's plugin pod offers. It runs on, and offers nothing, if no adapter matches."""
        adapter = {"vendors": "15b3", "deviceIDs": "1021", "drivers": "mlx5_core", "ifNames": "ib0"}
        adapter["linkTypes"] = _link(node)
        pods = [pod for pod in self._pods if dig(pod, "spec.nodeName") == name_of(node) and not deleting(pod)]
        configs = [self._by_hash[annotations(pod)[_HASH]] for pod in pods if dig(pod, "status.phase") == "Running"]
        return {
            f"rdma/{entry['resourceName']}": str(entry["rdmaHcaMax"])
            for config in configs
            for entry in json.loads(config)["configList"]
            if all(adapter[key] in values for key, values in entry["selectors"].items())
        }

    def _status(self, policy: Json) -> Json:
        """Judge as upstream does: by the DaemonSet's counts, whatever their generation, and not by any device."""
        counts = dig(next(iter(self._plugins), None), "status", {})
        wanted = counts.get("desiredNumberScheduled")
        is_ready = wanted and wanted == counts.get("numberAvailable") == counts.get("updatedNumberScheduled")
        state = "ignore" if not dig(policy, "spec.rdmaSharedDevicePlugin") else "ready" if is_ready else "notReady"
        applied = [{"name": "state-OFED", "state": "ignore"}, {"name": "state-RDMA-device-plugin", "state": state}]
        return {"state": "notReady" if state == "notReady" else "ready", "appliedStates": applied}

    async def _update(self, node: Json, marks: Json, offers: dict[str, str], stale: str | None) -> None:
        """Set a node's labels and resources. A kubelet keeps a resource that is no longer offered, at zero."""
        found = {key: value for key, value in labels(node).items() if key in (HAS_ADAPTER, DRIVER_WAIT)}
        old = {name: count for name, count in dig(node, "status.allocatable", {}).items() if name.startswith("rdma/")}
        # The API server stores 1000 as 1k.
        offers = {
            name: count.removesuffix("000") + "k" if count.endswith("000") else count for name, count in offers.items()
        }
        resources = changes(old, {**(dict.fromkeys(old, stale) if stale else {}), **offers})
        if resources or found != marks:
            status = {"capacity": resources, "allocatable": resources}
            patch = {"metadata": {"labels": changes(found, marks)}, "status": status}
            await self._nodes.catch_up(await self._kube.patch(NODES, node, patch, "status"))


def _link(node: Json) -> str:
    """Return the link type of the node's adapter, or an empty string if it has none."""
    link = steering(node, "adapter") or ("infiniband" if GPU in dig(node, "status.capacity", {}) else "none")
    return "" if link == "none" else link

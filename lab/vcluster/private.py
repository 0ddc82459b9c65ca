"""A cluster with nodes of its own: the join script, and what makes a joined machine a Node on which pods run."""

import json
import secrets
from contextlib import AsyncExitStack
from pathlib import Path

from .. import nodewright, operators, pki, runai
from ..apiserver import ApiServer
from ..control import EVERYTHING, Cache, Cluster, until
from ..host import GPU, Host, node_status
from ..kube import CONFIG_MAPS, NODES, SECRETS, Kube, Resource
from ..kubelet import Kubelet
from ..network import Network
from ..objects import Json, Key, dig, labels, now
from .front import Request

DAEMON_SETS = Resource("apps/v1", "daemonsets")
JOIN_SCRIPT = Path(__file__).with_name("join.sh")
NETWORK_PLUGINS = ("calico-node", "canal", "cilium")


class PrivateNodes:
    _nodes: Cache
    _daemon_sets: Cache
    _kubelet_port: int

    def __init__(self, kube: Kube, server: ApiServer, network: Network, endpoint: str, values: Json) -> None:
        self._kube, self._server, self._network, self._endpoint = kube, server, network, endpoint
        self._has_flannel = dig(values, "deploy.cni.flannel.enabled", True)
        self._pools = [pool for each in dig(values, "privateNodes.autoNodes", []) for pool in dig(each, "static", [])]
        self._exits = AsyncExitStack()
        self.own_token = secrets.token_hex()
        """With which a standalone control plane joins its own cluster."""

    async def start(self, cluster: Cluster, exits: AsyncExitStack) -> None:
        await exits.enter_async_context(self._exits)
        cluster.tasks.create_task(self._server.run_scheduler())
        self._kubelet_port = await Kubelet(Host(cluster, self._network, self._server, exits), lambda _: None).start()
        self._nodes, self._daemon_sets = await cluster.watch(NODES), await cluster.watch(DAEMON_SETS)
        cluster.controller(self._report).follow(self._nodes, self._daemon_sets, key=lambda _: EVERYTHING)
        await until(lambda: self._kube.get(CONFIG_MAPS, ("kube-system", "kube-root-ca.crt")))
        configuration = {
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "ClusterConfiguration",
            "controlPlaneEndpoint": self._endpoint,
        }
        metadata = {"namespace": "kube-system", "name": "kubeadm-config"}
        data = {"ClusterConfiguration": json.dumps(configuration)}
        await self._kube.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
        await operators.start(cluster)
        await nodewright.start(cluster)
        await runai.follow(cluster)
        # In place of the Platform's node provider.
        for pool in self._pools:
            for number in range(pool["quantity"]):
                await self._register(f"{pool['name']}-{number + 1}", self._network.address, gpus=8)

    def join_script(self, token: str, endpoint: str) -> str:
        script = JOIN_SCRIPT.read_text().replace("@TOKEN@", token).replace("@ENDPOINT@", endpoint)
        return script.replace("@CA@", self._server.authority.cert.strip())

    async def answer(self, request: Request) -> tuple[int, str]:
        """Paths under /node/lab/ are the stand-in's own, in place of kubeadm's and the kubelet's calls."""
        path, query = request.path, request.query
        if path == "/node/lab/register" and request.user.startswith("system:node:"):
            await self._register(request.user.removeprefix("system:node:"), query["address"], int(query["gpus"]))
            return 200, ""
        download, _, token = path.rpartition("/")
        if download == "/node/control-plane-download" and await self._node_type(token) == "control-plane":
            return 200, self._server.authority.cert
        if not await self._node_type(query.get("token", "")):
            return 401, "invalid token"
        if path == "/node/join":
            return 200, self.join_script(query["token"], self._endpoint)
        if path == "/node/lab/certificate":
            identity = self._server.authority.client(f"system:node:{query['name']}", "system:nodes")
            return 200, identity.cert + identity.key
        return 404, "not found"

    async def _node_type(self, token: str) -> str | None:
        """What a valid bootstrap token may join as."""
        if token == self.own_token:
            return "worker"
        identifier, _, password = token.partition(".")
        secret = identifier.isalnum() and await self._kube.get(
            SECRETS, ("kube-system", f"bootstrap-token-{identifier}")
        )
        if not secret or secret["type"] != "bootstrap.kubernetes.io/token":
            return None
        data = {key: pki.decode(value) for key, value in secret["data"].items()}
        wanted = {
            "token-id": identifier,
            "token-secret": password,
            "usage-bootstrap-authentication": "true",
            "usage-bootstrap-signing": "true",
            "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
        }
        is_valid = wanted.items() <= data.items() and data.get("expiration", "9999") > now()
        return labels(secret).get("vcluster.loft.sh/token-node-type") if is_valid else None

    async def _register(self, name: str, address: str, gpus: int) -> None:
        if await self._kube.get(NODES, ("", name)):
            return
        own = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        capacity = {"cpu": "128", "memory": "1Ti", "ephemeral-storage": "4Ti", "pods": "250"}
        if gpus:
            own["nvidia.com/gpu.present"], capacity[GPU] = "true", str(gpus)
        status: Json = node_status(capacity, address, 0) | {"conditions": []}
        await self._kube.create(NODES, {"metadata": {"name": name, "labels": own}, "status": status})

    async def _report(self, _: Key) -> None:
        """A Node is Ready once the cluster has a network plugin."""
        has_network = self._has_flannel or any(labels(d).get("k8s-app") in NETWORK_PLUGINS for d in self._daemon_sets)
        ready: Json = {"type": "Ready", "status": "True", "reason": "KubeletReady", "message": "kubelet is ready"}
        if not has_network:
            ready |= {"status": "False", "reason": "KubeletNotReady", "message": "cni plugin not initialized"}
        endpoints = {"kubeletEndpoint": {"Port": self._kubelet_port}}
        for node in self._nodes:
            self._route_logs(node)
            conditions = dig(node, "status.conditions", [])
            if dig(node, "status.daemonEndpoints") != endpoints or not any(
                ready.items() <= c.items() for c in conditions
            ):
                status: Json = {"daemonEndpoints": endpoints, "conditions": [ready | {"lastTransitionTime": now()}]}
                await self._kube.patch(NODES, node, {"status": status}, "status", strategic=True)

    def _route_logs(self, node: Json) -> None:
        for entry in dig(node, "status.addresses", []):
            advertised = (entry["address"], self._kubelet_port)
            if not self._network.resolve(advertised):
                self._exits.enter_context(self._network.route(advertised, (self._network.address, self._kubelet_port)))

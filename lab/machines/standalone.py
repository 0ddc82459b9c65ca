"""The clusters behind the machines' vcluster.service: a real API server each, whatever the number of members."""

import asyncio
import json
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import yaml

from .. import layout, pki
from ..apiserver import MASTERS, ApiServer, start_etcd
from ..control import Cluster
from ..host import MANIFESTS, load
from ..kube import Kube
from ..network import Network
from ..objects import Json, dig
from ..vcluster import front
from ..vcluster.control_plane import CONTROLLERS, WRITES
from ..vcluster.credentials import ADMIN
from ..vcluster.flags import EXTRA_ARGS, with_arguments
from ..vcluster.private import PrivateNodes
from ..vcluster.release import unlicensed

KNOWN_KEYS = json.loads((layout.PACKAGE / "charts/vcluster/values.schema.json").read_text())["properties"]


@dataclass(frozen=True)
class Standalone:
    server: ApiServer
    nodes: PrivateNodes
    kubeconfig: str


class Standalones:
    def __init__(self, tasks: asyncio.TaskGroup, exits: AsyncExitStack, network: Network) -> None:
        self._tasks, self._exits, self._network = tasks, exits, network
        self._by_ca: dict[str, Standalone] = {}
        self._founding = asyncio.Lock()

    async def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            writer.write(json.dumps(await self._attach(**json.loads(await reader.readline()))).encode())

    async def _attach(self, config: str, ca: str, licensed: bool) -> Json:
        values = yaml.safe_load(config)
        for key in values.keys() - KNOWN_KEYS:
            return {"error": f'error unmarshaling JSON: unknown field "{key}"'}
        if dig(values, "controlPlane.backingStore.etcd.embedded.enabled") and not licensed:
            return {"error": unlicensed("Embedded etcd")}
        async with self._founding:
            cluster = self._by_ca[ca] if ca else await self._found(values)
        names = ["localhost", values["controlPlane"]["endpoint"].rpartition(":")[0]]
        names += dig(values, "controlPlane.proxy.extraSANs", [])
        port = await self._exits.enter_async_context(front.serve(cluster.server, names, cluster.nodes.answer))
        is_node = dig(values, "controlPlane.standalone.joinNode.enabled", True)
        return {
            "front": [cluster.server.address, port],
            "ca": cluster.server.authority.cert,
            "kubeconfig": cluster.kubeconfig,
            "join_script": is_node and cluster.nodes.join_script(cluster.nodes.own_token, "localhost:8443"),
        }

    async def _found(self, values: Json) -> Standalone:
        if not self._by_ca:
            await start_etcd(self._tasks)
        name, authority = f"cluster-{len(self._by_ca)}", pki.Authority.create("kubernetes")
        server = ApiServer(Path(name), self._network.address, authority)
        flags = {
            "etcd-prefix": f"/{name}",
            "watch-cache": "false",
            "disable-admission-plugins": "TaintNodesByCondition",
        }
        flags = with_arguments(flags, dig(values, EXTRA_ARGS, []))
        self._tasks.create_task(server.run(["localhost"], layout.AUDIT_LOG, {"users": [ADMIN], "verbs": WRITES}, flags))
        kube = Kube(await self._exits.enter_async_context(server.session()), server.url)
        await server.ready(kube)
        for obj in load(MANIFESTS / "api-endpoints.yaml"):
            await kube.apply(obj)
        self._tasks.create_task(server.run_controller_manager({"controllers": CONTROLLERS}, MASTERS))
        nodes = PrivateNodes(kube, server, self._network, values["controlPlane"]["endpoint"], values)
        await nodes.start(Cluster(kube, self._tasks), self._exits)
        address = {"server": "https://localhost:8443", "certificate-authority-data": pki.encode(authority.cert)}
        kubeconfig = pki.kubeconfig("kubernetes", address, authority.client(ADMIN, MASTERS).as_user())
        self._by_ca[authority.cert] = Standalone(server, nodes, yaml.safe_dump(kubeconfig))
        return self._by_ca[authority.cert]

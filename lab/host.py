"""Boots the host cluster: its real programs, its nodes and the objects that a fresh site would have."""

import asyncio
import os
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import yaml
from aiohttp import web

from . import layout, pki, serving
from .apiserver import MUTATING_POLICY_FLAGS, ApiServer, start_etcd
from .control import Cluster, until
from .kube import NODES, SERVICE_ACCOUNTS, Kube, Resource
from .network import Network
from .objects import Json, dig, now
from .upstream.systems import is_real

MANIFESTS = layout.PACKAGE / "manifests"
GPU = "nvidia.com/gpu"
GPU_MEBIBYTES = 81920
VERSION = "v1.34.3"


@dataclass
class Host:
    """What the stand-ins share."""

    cluster: Cluster
    network: Network
    server: ApiServer
    exits: AsyncExitStack
    controllers: list[asyncio.Task[None]] = field(default_factory=list)
    """The controller manager and the scheduler."""

    async def freeze(self) -> None:
        self.cluster.stop_watching()
        for program in self.controllers:
            program.cancel()
        await asyncio.wait(self.controllers)

    async def restart_api_server(self) -> None:
        await self.server.restart()

    async def serve(self, app: web.Application) -> str:
        """Serve HTTPS under the lab's CA for as long as the lab runs; return ADDRESS:PORT."""
        address = self.network.address
        context = self.server.authority.server_context(address)
        return f"{address}:{await self.exits.enter_async_context(serving.https(app, address, context))}"


async def boot(tasks: asyncio.TaskGroup, exits: AsyncExitStack) -> Host:
    network = Network()
    exits.callback((await network.serve_tunnels()).close)
    server = ApiServer(Path("host"), network.address, pki.Authority.create("lab"))
    layout.CA_FILE.write_text(server.authority.cert)
    cluster = {"server": server.url, "certificate-authority-data": pki.encode(server.authority.cert)}
    operator = server.authority.client("operator").as_user()
    layout.KUBECONFIG.write_text(yaml.safe_dump(pki.kubeconfig("lab", cluster, operator)))

    await start_etcd(tasks)
    names = [network.address, "localhost"]
    # Tests replay the nodes' history afterwards. The cache forgets it once it is full, and etcd keeps five minutes.
    server_flags = {**MUTATING_POLICY_FLAGS, "watch-cache-sizes": "nodes#0"}
    tasks.create_task(server.run(names, layout.AUDIT_LOG, {"users": ["operator"]}, server_flags))
    kube = Kube(await exits.enter_async_context(server.session()), server.url)
    await server.ready(kube)

    # The garbage collector looks for new kinds only every 30 seconds, so they must come before it.
    await asyncio.gather(*map(partial(_install_crd, kube), _crds()))
    flags = {
        "use-service-account-credentials": "true",
        # Checking the types of each edited admission policy would take a third of the lab's CPU time.
        "controllers": "*,-validatingadmissionpolicy-status-controller",
        # Nodes send no heartbeats, which keeps an idle lab idle.
        "node-monitor-grace-period": "87600h",
        "node-monitor-period": "1m",
    }
    controllers = [tasks.create_task(server.run_controller_manager(flags)), tasks.create_task(server.run_scheduler())]
    for name in ("api-endpoints", "site", *([] if is_real("kai") else ["kai"])):
        for obj in load(MANIFESTS / f"{name}.yaml"):
            await kube.apply(obj)
    return Host(Cluster(kube, tasks), network, server, exits, controllers)


async def add_nodes(host: Host, kubelet_port: int) -> None:
    """Register the nodes, and wait until the controller manager lets pods onto them."""
    kube = host.cluster.kube
    for number, address in enumerate(host.network.node_addresses):
        await kube.create(NODES, _node(number, address, kubelet_port))
    nodes = await host.cluster.watch(NODES)

    async def schedulable() -> bool:
        account = await kube.get(SERVICE_ACCOUNTS, ("default", "default"))
        return account is not None and not any(dig(node, "spec.taints") for node in nodes)

    await until(schedulable)


def load(path: Path) -> list[Json]:
    return [document for document in yaml.safe_load_all(path.read_text()) if document]


def node_status(capacity: dict[str, str], address: str, kubelet_port: int) -> Json:
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
    return {
        "capacity": capacity,
        "allocatable": capacity,
        "addresses": [{"type": "InternalIP", "address": address}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
        "conditions": [{**ready, "lastHeartbeatTime": now(), "lastTransitionTime": now()}],
        "nodeInfo": {"kubeletVersion": VERSION, "operatingSystem": "linux", "architecture": "amd64"},
    }


def _node(number: int, address: str, kubelet_port: int) -> Json:
    name = f"gpu-{number:02}" if number else "cpu-01"
    role = "nvidia.com/gpu.present" if number else "gpufleet.io/control-planes"
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", role: "true"}
    if number:
        labels["nvidia.com/gpu.memory"] = str(GPU_MEBIBYTES)
    capacity = {"cpu": "128", "memory": "1Ti", "ephemeral-storage": "4Ti", "pods": "250"} | (
        {GPU: "8"} if number else {}
    )
    return {"metadata": {"name": name, "labels": labels}, "status": node_status(capacity, address, kubelet_port)}


def upstream_copy(path: Path) -> Path:
    """Upstream's own CRD in place of a minimal one, where UPSTREAM_DIR has a file of that name."""
    upstream = os.environ.get("UPSTREAM_DIR")
    return next(Path(upstream).glob(f"*/{path.name}"), path) if upstream and path.parent.name == "crds" else path


def _crds() -> list[Json]:
    """The host schedules from queues from its start, whether KAI's chart is installed or not."""
    queues = [] if is_real("kai") else (layout.PACKAGE / "charts/kai-scheduler/crds").glob("scheduling.run.ai_*.yaml")
    return [crd for path in (MANIFESTS / "crds.yaml", *queues) for crd in load(upstream_copy(path))]


async def _install_crd(kube: Kube, crd: Json) -> None:
    await kube.apply(crd)
    spec = crd["spec"]
    resource = Resource(f"{spec['group']}/{spec['versions'][0]['name']}", spec["names"]["plural"])
    await until(lambda: kube.call("GET", resource.path()))

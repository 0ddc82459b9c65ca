"""What a pod labelled app=vcluster does on the lab's kubelets."""

import asyncio
import shutil
from collections import defaultdict
from contextlib import AsyncExitStack

from .. import layout
from ..apiserver import MASTERS, ApiServer, erase
from ..control import EVERYTHING, Cache, Cluster, until
from ..host import Host
from ..kube import CLAIMS, Kube
from ..kubelet import Program, Sandbox
from ..objects import Json, Key, dig, labels, name_of, uid_of
from ..platform.server import Platform
from ..upstream.systems import is_real
from . import addons, front, snapshots, syncer
from .credentials import Credentials, administrators
from .data import Data
from .flags import extra_flags
from .pair import Pair
from .private import PrivateNodes
from .release import Release, unlicensed
from .translate import MANAGED_BY, has_own_scheduler

PORT = 8443
EXPORT_SECONDS = 60
WRITES = ["create", "update", "patch", "delete", "deletecollection"]
# Nodes and volumes belong to the host, so their controllers stay off.
CONTROLLERS = (
    "clusterrole-aggregation,cronjob,daemonset,deployment,disruption,endpoint,endpointslice,garbagecollector,job,"
    "namespace,podgc,pvc-protection,replicaset,resourcequota,root-ca-cert-publisher,serviceaccount,"
    "ephemeral-volume,serviceaccount-token,statefulset,ttl-after-finished"
)


class ControlPlanes:
    _claims: Cache

    def __init__(self, host: Host, platform: Platform) -> None:
        self._host, self._platform = host, platform
        self._leaders: defaultdict[Key, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._volumes: set[str] = set()

    async def start(self) -> None:
        self._claims = await self._host.cluster.watch(CLAIMS)
        self._host.cluster.controller(self._erase_deleted_volumes).follow(self._claims, key=lambda _: EVERYTHING)

    def program_for(self, pod: Json) -> Program | None:
        # A tenant can label its own pod app=vcluster, but its `release` label is renamed on the host.
        own = labels(pod)
        if "release" not in own or MANAGED_BY in own or is_real("vcluster"):
            return None
        return {"vcluster": self._run, "vcluster-snapshot": self._maintain}.get(own.get("app", ""))

    async def _maintain(self, sandbox: Sandbox) -> None:
        """Be a pod that has the control plane's volume, and only runs the commands that it is sent."""
        release = await Release.read(self._host.cluster.kube, sandbox.pod)
        is_served = "kine" in sandbox.pod["spec"]["containers"][0]["command"]
        async with AsyncExitStack() as exits:
            await self._open_data(sandbox, release, exits, is_served=is_served)
            await sandbox.running(ready=True)
            await asyncio.Future()

    async def _open_data(self, sandbox: Sandbox, release: Release, exits: AsyncExitStack, *, is_served: bool) -> Data:
        prefix = f"/tenants/{await self._volume(release, sandbox.pod)}"
        data = await Data.of(self._host.cluster.kube, sandbox.pod, release, prefix, is_served=is_served)
        exits.callback(shutil.rmtree, data.scratch, ignore_errors=True)
        sandbox.shell = data.run
        return data

    async def _run(self, sandbox: Sandbox) -> None:
        await sandbox.running(ready=False)
        lab = self._host.cluster.kube
        release = await self._settled_release(sandbox.pod)
        await release.check(lab)
        if release.licence:
            self._platform.connect(release.licence, release.service)
        host = lab.as_service_account(release.namespace, sandbox.pod["spec"]["serviceAccountName"])
        credentials = await Credentials.load(host, release)

        home = layout.tenant_dir(release.namespace, release.name)
        server = ApiServer(
            home / name_of(sandbox.pod), self._host.network.address, credentials.authority, credentials.account_key
        )
        flags = {
            "etcd-compaction-interval": "0",  # The host's API server compacts the etcd that they share.
            "watch-cache": "false",
            "disable-admission-plugins": "TaintNodesByCondition",
        }
        audit = {"users": administrators(release), "verbs": WRITES}
        names = release.certificate_names(sandbox.node_address)
        async with AsyncExitStack() as exits:
            exits.callback(shutil.rmtree, server.folder, ignore_errors=True)
            data = await self._open_data(sandbox, release, exits, is_served=True)
            flags["etcd-prefix"] = data.prefix
            tenant = Kube(await exits.enter_async_context(server.session()), server.url)
            network, port, nodes = self._host.network, server.port, None
            if release.enabled("privateNodes"):
                nodes = PrivateNodes(tenant, server, network, release.endpoint(sandbox.node_address), release.values)
                port = await exits.enter_async_context(front.serve(server, names, nodes.answer))
            exits.enter_context(network.route((sandbox.address, PORT), (server.address, port)))
            async with asyncio.TaskGroup() as tasks:
                flags |= await extra_flags(Cluster(lab, tasks), release, sandbox.pod, server.folder)
                tasks.create_task(server.run(names, home / layout.AUDIT_LOG, audit, flags))
                await server.ready(tenant)
                sandbox.say("vCluster is ready")
                await sandbox.running(ready=True)

                # Of several replicas, or of the old and the new pod in a rollout, one does the rest.
                await exits.enter_async_context(self._leaders[release.namespace, release.name])
                tasks.create_task(server.run_controller_manager({"controllers": CONTROLLERS}, MASTERS))
                if has_own_scheduler(release):
                    tasks.create_task(server.run_scheduler())
                pair = Pair(release, Cluster(host, tasks), Cluster(tenant, tasks))
                await self._lead(pair, sandbox, credentials, data)
                if nodes:
                    await nodes.start(pair.tenant, exits)

    async def _lead(self, pair: Pair, sandbox: Sandbox, credentials: Credentials, data: Data) -> None:
        release = pair.release

        async def export(_: Key) -> float:
            await credentials.export(pair.host.kube, pair.tenant.kube, release)
            return EXPORT_SECONDS

        # The kubeconfig comes a moment after readiness, to catch clients that assume otherwise.
        await asyncio.sleep(0.2)
        pair.tenant.controller(export).poke(EVERYTHING)
        pair.tenant.controller(lambda _: addons.deploy(pair.tenant.kube, release)).poke(EVERYTHING)
        await snapshots.start(pair, data)
        if release.get("sync.toHost.pods.patches") and not release.licensed:
            # The one licensed feature that leaves the pod looking healthy.
            sandbox.say(unlicensed("Translate Patches"))
        elif not release.enabled("privateNodes"):
            await syncer.run(pair, self._host.network, credentials.authority)

    async def _settled_release(self, pod: Json) -> Release:
        """The release, once its load balancer has the address that the certificate must name."""
        while True:
            release = await Release.read(self._host.cluster.kube, pod)
            if release.service["spec"]["type"] != "LoadBalancer" or dig(release.service, "status.loadBalancer.ingress"):
                return release
            await asyncio.sleep(0.2)

    async def _volume(self, release: Release, pod: Json) -> str:
        """Name the tenant's data after the claim that would hold it, so that the two live equally long."""
        etcd = "controlPlane.backingStore.etcd.deploy"
        if release.enabled("controlPlane.backingStore.etcd.external"):
            return f"external-{release.namespace}"
        if release.enabled(etcd) and release.enabled(f"{etcd}.statefulSet.persistence.volumeClaim"):
            key = (release.namespace, f"data-{release.name}-etcd-0")
        elif any("persistentVolumeClaim" in volume for volume in pod["spec"]["volumes"]):
            key = (release.namespace, f"data-{release.name}-0")
        else:
            return uid_of(pod)
        await until(lambda: asyncio.sleep(0, self._claims.get(key)))
        volume = str(dig(self._claims.get(key), "metadata.uid"))
        self._volumes.add(volume)
        return volume

    async def _erase_deleted_volumes(self, _: Key) -> None:
        for volume in self._volumes - set(map(uid_of, self._claims)):
            await erase(f"/tenants/{volume}")
            self._volumes.remove(volume)

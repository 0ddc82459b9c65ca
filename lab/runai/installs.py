"""Brings control planes and cluster components to life while a cluster has their charts' Deployments."""

import asyncio
import logging
import ssl
from urllib.parse import urlsplit

from .. import pki
from ..control import EVERYTHING, Cache, Cluster, Controller
from ..kube import SECRETS, Resource
from ..objects import STEERING, Json, Key, deleting, dig, key_of, labels, steering, uid_of
from .plane import INSTALLED, Agent, Plane

log = logging.getLogger(__name__)

DEPLOYMENTS = Resource("apps/v1", "deployments")
PART = f"{STEERING}runai"


async def follow(cluster: Cluster) -> None:
    """Serve what is installed in this cluster, until its task group ends."""
    await Installs(cluster).start()


class Installs:
    _deployments: Cache
    _controller: Controller

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._secrets: dict[str, Cache] = {}
        self._known: set[str] = set()

    async def start(self) -> None:
        self._deployments = await self._cluster.watch(DEPLOYMENTS, selector=PART)
        self._controller = self._cluster.controller(self._reconcile)
        self._controller.follow(self._deployments, key=lambda _: EVERYTHING)
        self._cluster.tasks.create_task(self._stop_with_the_cluster())

    async def _stop_with_the_cluster(self) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            self._stop(self._known)

    def _stop(self, uids: set[str]) -> None:
        for uid in uids:
            INSTALLED.planes.pop(uid, None)
            INSTALLED.agents.pop(uid, None)

    async def _reconcile(self, _: Key) -> None:
        deployments = {uid_of(each): each for each in self._deployments if not deleting(each)}
        gone, self._known = self._known - deployments.keys(), set(deployments)
        self._stop(gone)
        for uid in gone:
            INSTALLED.databases.pop(uid, None)
        for deployment in deployments.values():
            await (self._control_plane if labels(deployment)[PART] == "control-plane" else self._agent)(deployment)
        INSTALLED.connect_agents()

    async def _control_plane(self, deployment: Json) -> None:
        admin = await self._secret(deployment, steering(deployment, "admin-secret"))
        tls = await self._secret(deployment, "runai-backend-tls")
        plane = INSTALLED.planes[uid_of(deployment)] = INSTALLED.databases.setdefault(uid_of(deployment), Plane())
        plane.domain = steering(deployment, "domain") or ""
        password = admin.get(steering(deployment, "admin-secret-key") or "", "")
        plane.users = {steering(deployment, "admin-username") or "": password}
        plane.version = steering(deployment, "version") or plane.version
        plane.available = _is_available(deployment)
        try:
            identity = pki.Identity(tls["tls.crt"].rstrip() + "\n", tls["tls.key"])
            plane.context = identity.load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        except (KeyError, ssl.SSLError) as error:
            plane.context = None
            log.info("Run:ai at %s has no certificate in Secret runai-backend-tls: %r", plane.domain, error)

    async def _agent(self, deployment: Json) -> None:
        facts = await self._secret(deployment, steering(deployment, "secret"))
        INSTALLED.agents.pop(uid_of(deployment), None)
        if _is_available(deployment):
            domain = urlsplit("//" + facts.get("url", "").removeprefix("https://")).hostname or ""
            credential = facts.get("bootstrapToken") or facts.get("clientSecret", "")
            agent = Agent(domain, facts.get("uid", ""), credential, facts.get("revision", ""))
            INSTALLED.agents[uid_of(deployment)] = agent

    async def _secret(self, deployment: Json, name: str | None) -> dict[str, str]:
        namespace = key_of(deployment)[0]
        if namespace not in self._secrets:
            self._secrets[namespace] = await self._cluster.watch(SECRETS, namespace)
            self._controller.follow(self._secrets[namespace], key=lambda _: EVERYTHING)
        data = dig(self._secrets[namespace].get((namespace, name or "")), "data", {})
        return {key: pki.decode(value or "") for key, value in data.items()}


def _is_available(deployment: Json) -> bool:
    return bool(dig(deployment, "status.availableReplicas"))

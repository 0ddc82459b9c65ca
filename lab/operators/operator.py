"""What the stand-in operators share: they act only while their own Deployment has a pod that is ready."""

import hashlib
import json
from abc import ABC, abstractmethod

from ..control import EVERYTHING, Cache, Cluster
from ..kube import Resource
from ..objects import Json, Key, deleting, dig, key_of, now

DEPLOYMENTS = Resource("apps/v1", "deployments")


class Operator(ABC):
    selector: str
    """Selects the operator's Deployment."""

    _deployments: Cache

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._kube = cluster, cluster.kube
        self._controller = cluster.controller(self._reconcile)
        self._watching = False

    async def start(self) -> None:
        self._deployments = await self._follow(DEPLOYMENTS, self.selector)

    @abstractmethod
    async def _watch(self) -> None:
        """Called once the chart is installed, since its kinds are not served before."""

    @abstractmethod
    async def _operate(self, deployment: Json) -> float | None: ...

    @abstractmethod
    async def _clean_up(self) -> None:
        """Remove what garbage collection and hooks would."""

    async def _reconcile(self, _: Key) -> float | None:
        deployment = next((each for each in self._deployments if not deleting(each)), None)
        if deployment and not self._watching:
            await self._watch()
            self._watching = True
        if deployment and dig(deployment, "status.availableReplicas"):
            return await self._operate(deployment)
        if not deployment and self._watching:
            await self._clean_up()
        return None

    async def _follow(self, resource: Resource, selector: str = "") -> Cache:
        cache = await self._cluster.watch(resource, selector=selector)
        self._controller.follow(cache, key=lambda _: EVERYTHING)
        return cache

    async def _keep(self, cache: Cache, resource: Resource, wanted: list[Json]) -> None:
        """Apply each object that differs from what was last applied, and delete the others."""
        for obj in wanted:
            digest = {"lab.gpufleet.io/applied": hashlib.sha256(json.dumps(obj).encode()).hexdigest()}
            if not digest.items() <= dig(cache.get(key_of(obj)), "metadata.annotations", {}).items():
                stamped = obj | {"metadata": obj["metadata"] | {"annotations": digest}}
                await cache.catch_up(await self._kube.apply(stamped))
        for obj in cache:
            if key_of(obj) not in map(key_of, wanted):
                await self._kube.delete(resource, obj)

    async def _report(self, cache: Cache, resource: Resource, obj: Json, conditions: list[Json], **status: str) -> None:
        """Write a status unless only its times would change."""
        old = [
            {k: v for k, v in each.items() if k != "lastTransitionTime"} for each in dig(obj, "status.conditions", [])
        ]
        if old != conditions:
            timed = [each | {"lastTransitionTime": now()} for each in conditions]
            await cache.catch_up(
                await self._kube.patch(resource, obj, {"status": {**status, "conditions": timed}}, "status")
            )


def condition(kind: str, holds: bool, reason: str, message: str = "", **more: int) -> Json:
    return {"type": kind, "status": str(holds), "reason": reason, "message": message, **more}


def workload(kind: str, namespace: str, name: str, labels: Json, pod: Json, annotations: Json, **spec: object) -> Json:
    template = {"metadata": {"labels": {"app": name, **labels}, "annotations": annotations}, "spec": pod}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"namespace": namespace, "name": name, "labels": labels},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template, **spec},
    }

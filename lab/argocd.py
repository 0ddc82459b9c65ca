"""Stands in for Argo CD's application controller. It reports on Applications, and deploys nothing.

Of the objects that it reports, it does prune and delete Namespaces and volume claims.

An Application without syncPolicy.automated stays OutOfSync until it is given an operation, as upstream's does.

These annotations under lab.gpufleet.io/ steer an Application:
- start-seconds: its health is Progressing this long after each change of the spec.
- degraded-seconds: then it is Degraded this long, before it is Healthy.
- fail: it stays Degraded, with this message.
- stop-seconds: the resources finalizer stays this long.
- resources: a YAML list for status.resources. The default is one Deployment, named like the Application.
"""

import json
import time
from dataclasses import dataclass, field

import yaml

from .control import Cache, Cluster
from .kube import Resource
from .objects import Json, Key, annotations, changes, deleting, dig, name_of, steering, steering_seconds, uid_of

APPLICATIONS = Resource("argoproj.io/v1alpha1", "applications")
NAMESPACE = "argocd"
FINALIZER = "resources-finalizer.argocd.argoproj.io"
REFRESH = "argocd.argoproj.io/refresh"
DELETABLE = {
    "Namespace": Resource("v1", "namespaces"),
    "PersistentVolumeClaim": Resource("v1", "persistentvolumeclaims"),
}
LAG_SECONDS = 0.3
"""How long the status of the previous spec stays in place."""


@dataclass
class Sync:
    subject: str
    requested: bool
    since: float = field(default_factory=time.monotonic)


class ArgoCD:
    _applications: Cache

    def __init__(self, host: Cluster) -> None:
        self._host = host
        self._syncs: dict[Key, Sync] = {}

    async def start(self) -> None:
        self._applications = await self._host.watch(APPLICATIONS, NAMESPACE)
        self._host.controller(self._reconcile).follow(self._applications)

    async def _reconcile(self, key: Key) -> float | None:
        app = self._applications.get(key)
        if not app:
            self._syncs.pop(key, None)
            return None
        subject = json.dumps([uid_of(app), app["spec"], deleting(app)], sort_keys=True)
        if key not in self._syncs or self._syncs[key].subject != subject or "operation" in app:
            self._syncs[key] = Sync(subject, "operation" in app or dig(app, "spec.syncPolicy.automated") is not None)
        if "operation" in app:
            await self._patch(app, {"operation": None})

        sync = self._syncs[key]
        elapsed = time.monotonic() - sync.since
        if deleting(app):
            return await self._finalize(app, elapsed)
        if elapsed < LAG_SECONDS:
            return LAG_SECONDS - elapsed
        health, remaining = _health(app, elapsed - LAG_SECONDS) if sync.requested else ({"status": "Missing"}, None)
        extraneous = await self._prune(app)
        patch = changes(app.get("status", {}), _status(app, health, extraneous, synced=sync.requested))
        if patch or REFRESH in annotations(app):
            # As upstream does, it answers a refresh in the write that carries the new status.
            answered = {"metadata": {"annotations": {REFRESH: None}}} if REFRESH in annotations(app) else {}
            await self._patch(app, {"status": patch, **answered})
        return remaining

    async def _prune(self, app: Json) -> list[tuple[Json, Json]]:
        """Deletes what has left the source, and returns each resource that stays, with its live object."""
        wanted, staying = list(map(_identity, _resources(app))), []
        for resource in dig(app, "status.resources", []):
            if _identity(resource) not in wanted and (live := await self._live(resource)):
                if dig(app, "spec.syncPolicy.automated.prune") and "Prune=false" not in _options(live, "sync"):
                    await self._host.kube.delete(DELETABLE[resource["kind"]], live)
                else:
                    staying.append((resource, live))
        return staying

    async def _live(self, resource: Json) -> Json | None:
        kind, namespace, name = _identity(resource)
        return await self._host.kube.get(DELETABLE[kind], (namespace, name)) if kind in DELETABLE else None

    async def _finalize(self, app: Json, elapsed: float) -> float | None:
        if (remaining := LAG_SECONDS + steering_seconds(app, "stop-seconds") - elapsed) > 0:
            return remaining
        for resource in dig(app, "status.resources", []):
            live = await self._live(resource)
            is_kept = live and annotations(live).get("helm.sh/resource-policy") == "keep"
            if live and not is_kept and "Delete=false" not in _options(live, "sync"):
                await self._host.kube.delete(DELETABLE[resource["kind"]], live)
        others = [name for name in app["metadata"]["finalizers"] if name.partition("/")[0] != FINALIZER]
        await self._host.kube.patch(APPLICATIONS, app, {"metadata": {"finalizers": others}})
        return None

    async def _patch(self, app: Json, patch: Json) -> None:
        await self._applications.catch_up(await self._host.kube.patch(APPLICATIONS, app, patch))


def _health(app: Json, elapsed: float) -> tuple[Json, float | None]:
    """The health after so many seconds, and how much longer it lasts."""
    if (remaining := steering_seconds(app, "start-seconds") - elapsed) > 0:
        return {"status": "Progressing"}, remaining
    if (text := steering(app, "fail")) is not None:
        return {"status": "Degraded", "message": text}, None
    if (remaining := remaining + steering_seconds(app, "degraded-seconds")) > 0:
        return {"status": "Degraded", "message": "Deployment exceeded its progress deadline"}, remaining
    return {"status": "Healthy"}, None


def _identity(resource: Json) -> tuple[str, str, str]:
    return resource["kind"], resource.get("namespace", ""), resource["name"]


def _options(obj: Json, group: str) -> list[str]:
    return [each.strip() for each in annotations(obj).get(f"argocd.argoproj.io/{group}-options", "").split(",")]


def _resources(app: Json) -> list[Json]:
    namespace = dig(app, "spec.destination.namespace", "default")
    default = {"group": "apps", "version": "v1", "kind": "Deployment", "namespace": namespace, "name": name_of(app)}
    return yaml.safe_load(steering(app, "resources") or "") or [default]


def _status(app: Json, health: Json, extraneous: list[tuple[Json, Json]], *, synced: bool) -> Json:
    state = "Synced" if synced else "OutOfSync"
    is_tidy = all("IgnoreExtraneous" in _options(live, "compare") for __, live in extraneous)
    compared = {name: app["spec"][name] for name in ("source", "sources", "destination") if name in app["spec"]}
    status = {
        "sync": {"status": state if is_tidy else "OutOfSync", "comparedTo": compared},
        "health": health,
        "resources": [resource | {"status": state, "health": health} for resource in _resources(app)]
        + [resource | {"status": "OutOfSync", "requiresPruning": True} for resource, __ in extraneous],
    }
    return status | ({"operationState": {"phase": "Succeeded"}} if synced else {})

"""The status of VirtualClusterInstances. No cluster stands behind one."""

import asyncio
import time

import yaml

from .. import pki
from ..control import Controller
from ..objects import Json, Key, annotations, deleting, dig, key_of, steering, steering_seconds
from .store import CLUSTERS, Store

LAG_SECONDS = 0.3
"""How long the status of the previous spec stays in place. It has no observedGeneration."""


class Clusters:
    def __init__(self, store: Store, tasks: asyncio.TaskGroup) -> None:
        self._store, self._controller = store, Controller(tasks, self._reconcile)
        self._noticed: dict[Key, tuple[object, float]] = {}
        store.listeners.append(self._notice)

    def _notice(self, plural: str, obj: Json) -> None:
        if plural == CLUSTERS:
            self._controller.poke(key_of(obj))

    async def _reconcile(self, key: Key) -> float | None:
        instance = self._store.get(CLUSTERS, key)
        if not instance:
            self._noticed.pop(key, None)
            return None
        subject = (instance["metadata"]["uid"], instance["metadata"]["generation"], deleting(instance))
        if key not in self._noticed or self._noticed[key][0] != subject:
            self._noticed[key] = (subject, time.monotonic())
        elapsed = time.monotonic() - self._noticed[key][1] - LAG_SECONDS
        if elapsed < 0:
            return -elapsed
        if deleting(instance):
            self._store.remove(CLUSTERS, key)
            return None
        starting = steering_seconds(instance, "start-seconds") - elapsed
        status = {"phase": "Pending"} if starting > 0 else self._status(instance)
        connected = {field: value for field, value in instance["status"].items() if field == "serviceUID"}
        self._store.put(CLUSTERS, instance | {"status": status | connected})
        return starting if starting > 0 else None

    def _status(self, instance: Json) -> Json:
        name = dig(instance, "spec.templateRef.name")
        stored = self._store.get("virtualclustertemplates", ("", name or ""))
        if name and not stored:
            return {"phase": "Failed", "reason": "TemplateNotFound", "message": f"template {name} not found"}
        if text := steering(stored or instance, "fail"):
            return {"phase": "Failed", "reason": "DeployFailed", "message": text}
        template = dig(stored or instance, "spec.template", {})
        phase = "Sleeping" if annotations(instance).get("sleepmode.loft.sh/force") == "true" else "Ready"
        return {"phase": phase, "virtualCluster": template, "deployHash": str(instance["metadata"]["generation"])}


def kubeconfig(server: str, authority: str, token: str) -> str:
    cluster = {"server": server, "certificate-authority-data": pki.encode(authority)}
    return yaml.safe_dump(pki.kubeconfig("tenant", cluster, {"token": token}))

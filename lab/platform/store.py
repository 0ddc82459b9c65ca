"""The Platform's objects, in memory, with the versions and history that watches need."""

import asyncio
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from copy import deepcopy

from ..objects import Json, Key, key_of, now

GROUP = "management.loft.sh"
API_VERSION = f"{GROUP}/v1"
INSTANCES = "stackinstances"
CLUSTERS = "virtualclusterinstances"
ACCESS_KEYS = "ownedaccesskeys"
CLUSTER_KINDS = {
    "stacktemplates": "StackTemplate",
    "apps": "App",
    "argocdapplicationtemplates": "ArgoCDApplicationTemplate",
    "virtualclustertemplates": "VirtualClusterTemplate",
    "projects": "Project",
    "users": "User",
    ACCESS_KEYS: "OwnedAccessKey",
}
PROJECT_KINDS = {
    INSTANCES: "StackInstance",
    "appinstances": "AppInstance",
    "argocdapplications": "ArgoCDApplication",
    CLUSTERS: "VirtualClusterInstance",
}
KINDS = CLUSTER_KINDS | PROJECT_KINDS


class Store:
    def __init__(self) -> None:
        self._objects: defaultdict[str, dict[Key, Json]] = defaultdict(dict)
        self._history: list[tuple[str, Json]] = []
        self._changed = asyncio.Event()
        self.listeners: list[Callable[[str, Json], None]] = []

    @property
    def version(self) -> int:
        return len(self._history) + 1

    def get(self, plural: str, key: Key) -> Json | None:
        return deepcopy(self._objects[plural].get(key))

    def all(self, plural: str) -> list[Json]:
        return [deepcopy(obj) for _, obj in sorted(self._objects[plural].items())]

    def stamped(self, plural: str, obj: Json) -> Json:
        """The object with the fields that the server owns, as `put` would store it but for its version."""
        old = self._objects[plural].get(key_of(obj))
        owned = {"uid": str(uuid.uuid4()), "creationTimestamp": now(), "generation": 1}
        if old:
            owned = {field: old["metadata"][field] for field in (*owned, "resourceVersion")}
            owned["generation"] = old["metadata"]["generation"] + (old.get("spec") != obj.get("spec"))
        return deepcopy(obj | {"apiVersion": API_VERSION, "kind": KINDS[plural], "metadata": obj["metadata"] | owned})

    def put(self, plural: str, obj: Json) -> Json:
        """Create or replace. Writing what is already there changes nothing."""
        obj, old = self.stamped(plural, obj), self._objects[plural].get(key_of(obj))
        if obj != old:
            self._objects[plural][key_of(obj)] = obj
            self._record(plural, "MODIFIED" if old else "ADDED", obj)
        return deepcopy(obj)

    def remove(self, plural: str, key: Key) -> None:
        if obj := self._objects[plural].pop(key, None):
            self._record(plural, "DELETED", deepcopy(obj))

    async def watch(self, plural: str, since: int) -> AsyncIterator[Json]:
        """Every event after a version; after version 0, the present objects and what follows."""
        if not since:
            since = self.version
            for obj in self.all(plural):
                yield {"type": "ADDED", "object": obj}
        while True:
            while since >= self.version:
                self._changed.clear()
                await self._changed.wait()
            changed, event = self._history[since - 1]
            since += 1
            if changed == plural:
                yield event

    def _record(self, plural: str, change: str, obj: Json) -> None:
        self._history.append((plural, {"type": change, "object": obj}))
        obj["metadata"]["resourceVersion"] = str(self.version)
        self._changed.set()
        for listener in self.listeners:
            listener(plural, obj)

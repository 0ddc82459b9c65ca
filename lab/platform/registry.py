"""Clusters that others install: the key of each one's instance, and what a control plane does with a key."""

import secrets
from collections import defaultdict

from ..objects import Json, dig, name_of, uid_of
from .store import CLUSTERS, Store


class Registry:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._keys: defaultdict[str, str] = defaultdict(lambda: secrets.token_urlsafe(48))

    def key_of(self, instance: Json) -> str:
        return self._keys[uid_of(instance)]

    def instance_of(self, key: str) -> Json | None:
        """Return the instance that this key is for. A key ends with its instance."""
        return next((each for each in self._store.all(CLUSTERS) if self._keys.get(uid_of(each)) == key), None)

    def connect(self, instance: Json, service: Json) -> None:
        status = dig(instance, "status", {}) | {"serviceUID": uid_of(service)}
        self._store.put(CLUSTERS, instance | {"status": status})

    def register(self, namespace: str, service: Json) -> None:
        """Make the instance of a cluster that comes with a shared key, unless it has one."""
        if all(dig(each, "status.serviceUID") != uid_of(service) for each in self._store.all(CLUSTERS)):
            name = name_of(service)
            if self._store.get(CLUSTERS, (namespace, name)):
                name += f"-{secrets.token_hex(3)}"
            spec = {"external": True, "networkPeer": True, "template": {}}
            self.connect({"metadata": {"namespace": namespace, "name": name}, "spec": spec}, service)

"""Internal: a client that cannot write, reads nothing twice, and lists what tenants share once for all of them."""

from __future__ import annotations

import re
import threading
from typing import Any, Callable, TypeVar

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.kinds import DISRUPTION_BUDGET, NAMESPACE, NETWORK_POLICY, NODE, POD, PRIORITY_CLASS, Kind
from ..._kube.objects import labels_of, name_of, namespace_of
from ..._systems.kai.queue import QUEUE
from ..._systems.nodewright.api import NODEWRIGHT, SKYHOOK

T = TypeVar("T")

_SHARED = {
    *(DISRUPTION_BUDGET, NAMESPACE, NETWORK_POLICY, NODE, POD, PRIORITY_CLASS, QUEUE),
    *(kind for api in (NODEWRIGHT, SKYHOOK) for kind in (api.kind, api.policy_kind)),
}
_RETRY_SECONDS = 15


class Reader(Kube):
    """A read-only, caching client. Threads may share one. Callers must not edit the objects that it returns."""

    def __init__(self, kube: Kube, run: Run) -> None:
        super().__init__(kube.configuration, run, kube.as_user, kube.as_groups)
        self.before_write = _refuse
        self.recovery_seconds = _RETRY_SECONDS
        self._known: dict[object, Any] = {}
        self._reading: dict[object, threading.Lock] = {}

    def __enter__(self) -> Reader:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def request(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        reply = super().request(method, path, body, **options)
        # Drop managedFields, which is half of a pod's size and is never read.
        for item in dig(reply, "items", []):
            item["metadata"].pop("managedFields", None)
        return reply

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Object | None:
        if kind in _SHARED:
            return self._once(("by name", kind), lambda: self._by_name(kind)).get(kind.path(namespace, name))
        return self._once(kind.path(namespace, name), lambda: Kube.get(self, kind, name, namespace))

    def snapshot(self, kind: Kind, namespace: str | None, *, labels: str, fields: str) -> tuple[list[Object], str]:
        # Selectors with sets are left to the server.
        if kind not in _SHARED or "(" in labels:
            items, version = self._list(kind, namespace, labels, fields)
            return list(items), version
        items, version = self._list(kind)
        items = [item for item in items if not (namespace and kind.namespaced) or namespace_of(item) == namespace]
        for term in filter(None, labels.split(",")):
            items = [item for item in items if _matches(term, labels_of(item).get)]
        for term in filter(None, fields.split(",")):
            items = [item for item in items if _matches(term, _fields_of(item))]
        return items, version

    def _list(
        self, kind: Kind, namespace: str | None = None, labels: str = "", fields: str = ""
    ) -> tuple[list[Object], str]:
        key = (kind, namespace, labels, fields)
        return self._once(key, lambda: Kube.snapshot(self, kind, namespace, labels=labels, fields=fields))

    def _by_name(self, kind: Kind) -> dict[str, Object]:
        return {kind.path(namespace_of(item), name_of(item)): item for item in self._list(kind)[0]}

    def _once(self, key: object, read: Callable[[], T]) -> T:
        with self._reading.setdefault(key, threading.Lock()):
            if key not in self._known:
                self._known[key] = read()
            known: T = self._known[key]
        return known


def _fields_of(item: Object) -> Callable[[str], str]:
    return lambda path: str(dig(item, path, ""))


def _matches(term: str, value_of: Callable[[str], str | None]) -> bool:
    key, *comparison = re.split(r"(!=|==?)", term.strip(), maxsplit=1)
    if comparison:
        return (value_of(key) == comparison[1]) == (comparison[0] != "!=")
    return (value_of(key.removeprefix("!")) is None) == key.startswith("!")


def _refuse() -> None:
    raise Failure("the audit was about to write, and did not", "report this as a bug.")

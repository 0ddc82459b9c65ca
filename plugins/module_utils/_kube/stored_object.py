"""Internal: the one way to keep a record for later runs in a ConfigMap or a Secret."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from .._core.data import Object, dig
from .._core.names import OURS, STATE_NAMESPACE
from .._core.run import Run, Subject
from .._core.stored import Format, known_fields, reading
from .client import Kube
from .ensure import ensure_deleted
from .kinds import SECRET, Kind
from .objects import encoded, secret_texts

T = TypeVar("T")


@dataclass(frozen=True)
class StoredObject:
    kind: Kind
    name: str
    fix: str
    """What to do if it is damaged."""
    format: Format = field(default_factory=Format)
    namespace: str = STATE_NAMESPACE
    labels: Object = field(default_factory=dict)

    @property
    def subject(self) -> Subject:
        return self.kind.subject(self.name, self.namespace)

    def get(self, kube: Kube) -> Object | None:
        return kube.get(self.kind, self.name, self.namespace)

    @contextlib.contextmanager
    def opened(self, live: Object, known: Collection[str] | None = None) -> Iterator[Object]:
        """Yield the data in the current format. If the block cannot parse it, the object is reported as damaged."""
        where = str(self.subject)
        with reading(where, self.fix):
            data = self.format.migrated(where, secret_texts(live) if self.kind == SECRET else live["data"])
            yield data if known is None else known_fields(where, data, known)

    def load(self, kube: Kube, record_type: type[T]) -> T | None:
        """Read a dataclass whose fields are all text, or return None if nothing is stored."""
        live = self.get(kube)
        if not live or not live.get("data"):
            return None
        with self.opened(live, record_type.__annotations__) as data:
            return record_type(**data)

    def manifest(self, data: Object) -> Object:
        stamped, metadata = self.format.stamped(data), {"labels": {**OURS, **self.labels}}
        content = encoded(stamped) if self.kind == SECRET else stamped
        return self.kind.new(self.name, self.namespace, metadata=metadata, data=content)

    def save(self, kube: Kube, data: Object) -> Object:
        """Overwrite the stored data with no check for conflicts. The caller must hold a lock."""
        return kube.apply(self.kind, self.manifest(data))

    def swap(self, kube: Kube, live: Object | None, data: Object) -> Object:
        """Write the entries that differ, with a conflict if another run has written since `live` was read."""
        manifest = self.manifest(data)
        if not live:
            return kube.create(self.kind, manifest)
        before, after = dig(live, "data", {}), manifest["data"]
        changes = {key: after.get(key) for key in {**before, **after} if after.get(key) != before.get(key)}
        return kube.patch(self.kind, live, {"data": changes})

    def remove(self, kube: Kube, run: Run) -> None:
        ensure_deleted(kube, run, self.kind, self.get(kube))

"""Internal: a ConfigMap with one small record for each tenant, and one for the site."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, Generic, TypeVar

from .._core.data import Object
from .._core.stored import known_fields
from .._kube.client import Kube
from .._kube.conflicts import retry_conflicts
from .._kube.kinds import CONFIG_MAP
from .._kube.stored_object import StoredObject

T = TypeVar("T", bound=Any)
_TENANT, _SITE = "tenant.", "site"


class Entries(Generic[T]):
    """Reads and writes dataclasses by their tenant's name. The site's name is the empty string."""

    def __init__(self, name: str, record_type: Callable[..., T], fix: str) -> None:
        self.stored, self._type = StoredObject(CONFIG_MAP, name, fix), record_type

    def read(self, kube: Kube) -> dict[str, T]:
        return self.parse(self.stored.get(kube))

    def parse(self, live: Object | None) -> dict[str, T]:
        if not live:
            return {}
        with self.stored.opened(live) as data:
            return {"" if key == _SITE else key.removeprefix(_TENANT): self._record(data[key]) for key in data}

    def write(self, kube: Kube, records: Mapping[str, T | None]) -> None:
        """Set or remove these records, and keep those that other runs write meanwhile."""

        def attempt() -> None:
            live = self.stored.get(kube)
            kept = {name: record for name, record in {**self.parse(live), **records}.items() if record}
            data = {_TENANT + name if name else _SITE: json.dumps(asdict(record)) for name, record in kept.items()}
            self.stored.swap(kube, live, data)

        retry_conflicts(attempt)

    def _record(self, text: str) -> T:
        defaults = vars(self._type())
        fields = known_fields(str(self.stored.subject), json.loads(text), defaults)
        if not all(isinstance(value, type(defaults[name])) for name, value in fields.items()):
            raise TypeError(text)
        return self._type(**fields)

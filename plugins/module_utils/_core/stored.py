"""Internal: the one way to read what a run stored for later runs, whichever release wrote it."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from .data import Object
from .errors import Failure

MOST_BYTES = 900_000
"""The most that we put in one Kubernetes object, whose limit is 1 MiB."""


class Damaged(Failure):
    """The stored data is corrupt: no release of the collection could have written it."""

    def __init__(self, where: str, fix: str) -> None:
        super().__init__(f"{where} is damaged", f"{fix}.")
        self.where = where


class Newer(Failure):
    """A later release of the collection has written the data."""


class Format:
    """The versions of one store. The first migration turns format 1 into format 2, the next 2 into 3, and so on."""

    def __init__(self, *migrations: Callable[[Object], Object]) -> None:
        self.migrations = migrations

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def migrated(self, where: str, stored: Mapping[str, Any]) -> Object:
        """Return the stored data in the current format, without its `format` key. Call this inside `reading`."""
        data = dict(stored)
        version = int(str(data.pop("format")))
        if version < 1:
            raise ValueError(version)
        if version > self.version:
            raise _newer(where, f"it has format {version}, and this one reads up to {self.version}")
        for migrate in self.migrations[version - 1 :]:
            data = migrate(data)
        return data

    def stamped(self, data: Mapping[str, Any]) -> Object:
        """Return the data with the current format number, as text, since ConfigMaps and Secrets hold nothing else."""
        return {"format": str(self.version), **data}


@contextlib.contextmanager
def reading(where: str, fix: str) -> Iterator[None]:
    """Report data that cannot be parsed as damage. The parser's own message could quote a secret."""
    try:
        yield
    except (AttributeError, EOFError, LookupError, OSError, TypeError, ValueError, zlib.error):
        raise Damaged(where, fix) from None


def known_fields(where: str, data: Mapping[str, Any], known: Collection[str]) -> Object:
    """Return the data, unless it has a field that this release would drop when it writes the data back."""
    if unknown := sorted(data.keys() - set(known)):
        raise _newer(where, f"this one does not know the field {unknown[0][:80]}")
    return dict(data)


def _newer(where: str, sign: str) -> Failure:
    return Newer(f"{where} was written by a newer release ({sign})", "upgrade the collection.")

"""Internal: where the files of a backup are in the store."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

SITE = ""
"""The tenant name of a backup of the site's own state."""

KEY, STATE, SNAPSHOT, MANIFEST = FILES = ("key.age", "state.json.age", "snapshot.tar.gz.age", "manifest.json")
"""A backup's files, in the order in which they are written."""

STAMP = "%Y%m%d-%H%M%S"
HOST_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_FOLDER = re.compile(rf"({HOST_ID})/(?:site|tenants/([-a-z0-9]+))/([0-9]{{8}}-[0-9]{{6}})")


@dataclass(frozen=True)
class Place:
    """Names one backup. Each host has a folder of its own, so that sites can share a bucket."""

    host: str
    """The host's cluster ID."""
    tenant: str
    stamp: str
    """When the backup began, in UTC."""

    @property
    def folder(self) -> str:
        return f"{prefix(self.host, self.tenant)}{self.stamp}"

    def file(self, name: str) -> str:
        return f"{self.folder}/{name}"


Files = dict[str, int]
"""The size of each file that a backup has."""


def prefix(host: str, tenant: str | None) -> str:
    """Return the start of the keys of one tenant's backups, or with None of all that this host has made."""
    return f"{host}/" if tenant is None else f"{host}/site/" if tenant == SITE else f"{host}/tenants/{tenant}/"


def place_of(folder: str) -> Place | None:
    found = _FOLDER.fullmatch(folder)
    return Place(found[1], found[2] or SITE, found[3]) if found else None


def by_place(sizes: Mapping[str, int]) -> dict[Place, Files]:
    """Group objects by their backup, the oldest first. Those that no backup would have are left out."""
    places: dict[Place, Files] = {}
    for key, size in sizes.items():
        folder, __, name = key.rpartition("/")
        if name in FILES and (place := place_of(folder)):
            places.setdefault(place, {})[name] = size
    return dict(sorted(places.items(), key=lambda item: (item[0].stamp, item[0].folder)))

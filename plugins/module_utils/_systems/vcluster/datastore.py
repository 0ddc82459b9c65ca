"""Internal: open and write vCluster's snapshots, which are archives of a datastore's keys."""

from __future__ import annotations

import gzip
import io
import json
import struct
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ..._core.data import Object
from ..._core.stored import Damaged, reading
from ..._kube.protobuf import Stored
from .bolt import current_keys

Entries = dict[str, bytes]
"""A datastore's values by their keys."""

_RELEASE, _DATABASE = "/vcluster/snapshot/release", "/vcluster/snapshot/db"
_FIX = "use another backup"


@dataclass(frozen=True)
class Snapshot:
    entries: Entries = field(repr=False)
    release: Object = field(default_factory=dict, repr=False)
    """The Helm release, if whoever asked for the snapshot described it."""

    @property
    def cluster(self) -> str:
        """The UID of its kube-system, which a restore keeps and no other cluster has."""
        namespace = Stored.read(self.entries.get(key_of("namespaces", "kube-system")))
        return namespace.uid if namespace else ""


def key_of(plural: str, *names: str) -> str:
    return "/".join(["/registry", plural, *names])


def objects_in(entries: Mapping[str, bytes], plural: str) -> Iterator[tuple[str, Stored]]:
    """Yield each key of a built-in kind with its object, unless that cannot be read."""
    prefix = key_of(plural, "")
    for key in [key for key in entries if key.startswith(prefix)]:
        if stored := Stored.read(entries[key]):
            yield key, stored


def read_snapshot(where: str, data: bytes) -> Snapshot:
    with reading(where, _FIX):
        try:
            entries = _unpacked(data)
            release = dict(json.loads(entries.get(_RELEASE, b"{}")))
            entries = current_keys(entries[_DATABASE]) if _DATABASE in entries else entries
        except (tarfile.TarError, struct.error, RecursionError):
            raise Damaged(where, _FIX) from None
        # Embedded etcd also has keys of its own, which a snapshot of any other store leaves out.
        kept = {
            key: entries[key] for key in entries if key.startswith("/") and not key.startswith("/vcluster/snapshot/")
        }
        snapshot = Snapshot(kept, release)
        if not snapshot.cluster:
            raise Damaged(where, f"it holds no cluster, so {_FIX}")
        return snapshot


def packed(entries: Entries) -> bytes:
    """Return a snapshot that vCluster can restore into any kind of store."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as archive:
        for key, value in entries.items():
            entry = tarfile.TarInfo(key)
            entry.size = len(value)
            archive.addfile(entry, io.BytesIO(value))
    return file.getvalue()


def _unpacked(data: bytes) -> Entries:
    with gzip.open(io.BytesIO(data)) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        entries = {each.name: file.read() for each in archive if (file := archive.extractfile(each))}
        # The checksum is at the very end.
        stream.read()
    return entries

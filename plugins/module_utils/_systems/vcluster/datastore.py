"""Internal: open and write vCluster's snapshots, which are archives of a datastore's keys."""

from __future__ import annotations

import gzip
import io
import json
import struct
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.stored import Damaged, reading
from ..._kube.protobuf import Stored
from .bolt import current_keys

Entries = dict[str, bytes]
"""A datastore's values by their keys."""

_RELEASE, _DATABASE = "/vcluster/snapshot/release", "/vcluster/snapshot/db"
_FIX = "use another backup"
_MIB = 2**20
MOST_MIB = 1024
"""The default limit for a snapshot in memory. A tenant decides how large its own is, and how well it packs."""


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


def with_a_cluster(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Pass a snapshot on, and raise at its end if it is of an empty database, which vCluster saves without an error."""
    sign, stream, window = key_of("namespaces", "kube-system").encode(), zlib.decompressobj(16 + zlib.MAX_WBITS), b""
    for chunk in chunks:
        yield chunk
        rest = chunk
        with reading("its snapshot", "run again"):
            while sign not in window and (unpacked := stream.decompress(rest, _MIB)):
                window, rest = window[-len(sign) :] + unpacked, stream.unconsumed_tail
    if sign not in window:
        raise Failure("its database is empty", "if it has lost its volume, restore it from a backup.")


def gathered(where: str, chunks: Iterable[bytes], most_mib: int) -> bytes:
    """Return a packed snapshot's bytes, unless they alone are over the limit."""
    file = io.BytesIO()
    for chunk in chunks:
        _check_size(where, file.tell() + len(chunk), most_mib)
        file.write(chunk)
    return file.getvalue()


def read_snapshot(where: str, data: bytes, most_mib: int = MOST_MIB) -> Snapshot:
    with reading(where, _FIX):
        try:
            entries = _unpacked(where, data, most_mib)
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


def _check_size(where: str, size: int, most_mib: int) -> None:
    if size > most_mib * _MIB:
        raise Failure(
            f"{where} holds more than {most_mib} MiB",
            "raise restore_max_mib. This machine needs about five times as much free memory.",
        )


def _unpacked(where: str, data: bytes, most_mib: int) -> Entries:
    entries = {}
    with gzip.open(io.BytesIO(data)) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for each in archive:
            _check_size(where, each.offset_data + each.size, most_mib)
            if file := archive.extractfile(each):
                entries[each.name] = file.read()
        # The checksum is at the very end.
        while stream.read(_MIB):
            continue
    return entries

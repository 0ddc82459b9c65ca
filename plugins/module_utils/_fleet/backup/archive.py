"""Internal: list, write, open and verify the backups in a store."""

from __future__ import annotations

import contextlib
import hashlib
import hmac
import io
import json
import re
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import IO

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.stored import MOST_BYTES, Damaged, Format, reading
from ..._systems.s3.bucket import Bucket, Missing, open_bucket
from .layout import HOST_ID, KEY, MANIFEST, SNAPSHOT, STATE, Files, Place, by_place, place_of, prefix
from .sealing import Key, Keyring, Sink, Unsealable
from .settings import BackupSettings

FORMAT = Format()
_FIX = "use another backup"
_CHUNK_BYTES = 2**20


class WrongPassphrase(Failure):
    """The backup was sealed with another passphrase."""


@contextlib.contextmanager
def open_archive(settings: BackupSettings) -> Iterator[Archive]:
    with open_bucket(settings.address) as bucket:
        yield Archive(bucket, Keyring(settings.passphrase))


@dataclass(frozen=True)
class Archive:
    bucket: Bucket
    keyring: Keyring

    def url(self, place: Place) -> str:
        return self.bucket.address.url(place.folder)

    def place_at(self, url: str) -> Place | None:
        return place_of(url.removeprefix(f"{self.bucket.address.url()}/").removesuffix(MANIFEST).rstrip("/"))

    def files(self, tenant: str | None = None, host: str | None = None) -> dict[Place, Files]:
        """Return the files of each backup, finished or not, the oldest first. None stands for any tenant or host."""
        hosts = [host] if host else filter(re.compile(HOST_ID).fullmatch, self.bucket.folders())
        return by_place({key: size for each in hosts for key, size in self.bucket.sizes(prefix(each, tenant)).items()})

    def find(self, tenant: str | None = None, host: str | None = None) -> list[Place]:
        """Return the finished backups, the oldest first."""
        return [place for place, files in self.files(tenant, host).items() if MANIFEST in files]

    def key_of(self, place: Place) -> Key:
        key = self.keyring.unlock(self._small_file(place, KEY))
        if not key:
            raise WrongPassphrase(
                f"backup_passphrase does not open backup {self.url(place)}",
                f"give the passphrase of that time. If this is it, {KEY} is damaged or this machine too slow.",
            )
        return key

    def unverified_manifest(self, place: Place) -> Object:
        """Return a manifest with its signature. Whoever can write to the store may have forged it."""
        with reading(_where(self, place, MANIFEST), _FIX):
            return dict(json.loads(self._small_file(place, MANIFEST)))

    def open(self, place: Place) -> Backup:
        """Return a backup whose manifest is authentic, and was made for this very place."""
        where, manifest = _where(self, place, MANIFEST), self.unverified_manifest(place)
        key = self.key_of(place)
        with reading(where, _FIX):
            if not hmac.compare_digest(manifest.pop("signature"), key.sign(_canonical(manifest))):
                raise Damaged(where, _FIX)
            manifest = FORMAT.migrated(where, manifest)
        if (made_for := Place(manifest["host"], manifest["tenant"], manifest["stamp"])) != place:
            raise Misplaced(f"{self.url(place)} is a copy of backup {made_for.folder}", f"{_FIX}, or move it back.")
        return Backup(self, place, key, manifest)

    def write(self, place: Place, key: Key, facts: Object, state: Object, snapshot: Iterator[bytes] | None) -> Backup:
        """Store a backup and read it back. Its manifest, which makes it count, is written only after that."""
        streams = {STATE: iter([json.dumps(state).encode()]), **({SNAPSHOT: snapshot} if snapshot else {})}
        self.bucket.put(place.file(KEY), key.locked)
        parts = {name: self._write_part(place.file(name), key, chunks) for name, chunks in streams.items()}
        manifest = {**facts, **asdict(place), "parts": parts}
        Backup(self, place, self.key_of(place), manifest).verify()
        stamped = FORMAT.stamped(manifest)
        signed = {**stamped, "signature": key.sign(_canonical(stamped))}
        self.bucket.put(place.file(MANIFEST), f"{json.dumps(signed, indent=2)}\n".encode())
        return self.open(place)

    def _write_part(self, name: str, key: Key, chunks: Iterator[bytes]) -> Object:
        # Only encrypted data goes through this file, which lets the upload be retried.
        with _spool() as file:
            key.seal(chunks, file)
            file.seek(0)
            tally = _Tally()
            for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
                tally.add(chunk)
            file.seek(0)
            self.bucket.put_file(name, file)
        return tally.result()

    def _small_file(self, place: Place, name: str) -> bytes:
        content = b""
        for chunk in _chunks(self, place, name):
            content += chunk
            if len(content) > MOST_BYTES:
                raise Damaged(_where(self, place, name), _FIX)
        return content


class Misplaced(Failure):
    """The backup was made for another host, tenant or time than its folder says."""


@dataclass(frozen=True)
class Backup:
    archive: Archive
    place: Place
    key: Key
    manifest: Object

    @property
    def url(self) -> str:
        return self.archive.url(self.place)

    @property
    def size(self) -> int:
        return sum(part["bytes"] for part in self.manifest["parts"].values())

    def is_whole(self, files: Mapping[str, int]) -> bool:
        """Say whether a listing shows every part with its size. Only `verify` reads them."""
        return all(files.get(name) == part["bytes"] for name, part in self.manifest["parts"].items())

    def verify(self) -> None:
        """Read and decrypt every part, and check that the snapshot unpacks to its end."""
        self.state()
        if SNAPSHOT in self.manifest["parts"]:
            unpacking = _Unpacking()
            with contextlib.suppress(zlib.error):
                self._read(SNAPSHOT, unpacking.add)
            if not unpacking.has_ended:
                raise Damaged(_where(self.archive, self.place, SNAPSHOT), "it is no whole gzip file")

    def state(self) -> Object:
        content = io.BytesIO()
        self._read(STATE, content.write)
        return dict(json.loads(content.getvalue()))

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[IO[bytes]]:
        """Yield the verified snapshot, in a file that no folder lists."""
        with _spool() as file:
            self._read(SNAPSHOT, file.write)
            file.seek(0)
            yield file

    def _read(self, name: str, sink: Sink) -> None:
        tally, damaged = _Tally(), Damaged(_where(self.archive, self.place, name), _FIX)
        try:
            self.key.unseal(map(tally.add, _chunks(self.archive, self.place, name)), sink)
        except Unsealable:
            raise damaged from None
        if tally.result() != self.manifest["parts"][name]:
            raise damaged


class _Tally:
    def __init__(self) -> None:
        self._hash, self._bytes = hashlib.sha256(), 0

    def add(self, chunk: bytes) -> bytes:
        self._hash.update(chunk)
        self._bytes += len(chunk)
        return chunk

    def result(self) -> Object:
        return {"bytes": self._bytes, "sha256": self._hash.hexdigest()}


class _Unpacking:
    """Runs through a gzip stream, which ends with a checksum of its own, and keeps none of it."""

    def __init__(self) -> None:
        self._stream = zlib.decompressobj(16 + zlib.MAX_WBITS)

    def add(self, chunk: bytes) -> None:
        while self._stream.decompress(chunk, _CHUNK_BYTES) and not self.has_ended:
            chunk = self._stream.unconsumed_tail

    @property
    def has_ended(self) -> bool:
        return self._stream.eof


@contextlib.contextmanager
def _spool() -> Iterator[IO[bytes]]:
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        raise Failure(
            f"cannot keep a temporary file in {tempfile.gettempdir()}: {error}", "make room there, or set TMPDIR."
        ) from None


def _chunks(archive: Archive, place: Place, name: str) -> Iterator[bytes]:
    try:
        yield from archive.bucket.chunks(place.file(name))
    except Missing:
        raise Damaged(f"backup {archive.url(place)}", f"it has no {name}, so {_FIX}") from None


def _where(archive: Archive, place: Place, name: str) -> str:
    return f"{name} of backup {archive.url(place)}"


def _canonical(manifest: Object) -> bytes:
    return json.dumps(manifest, sort_keys=True, separators=(",", ":")).encode()

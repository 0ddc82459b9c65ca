"""Internal: encrypt and sign with age. The passphrase locks a key, and that key seals the files.

So the slow step of scrypt is taken once for a run, and `age --decrypt --identity key.age FILE` opens any file.
"""

from __future__ import annotations

import contextlib
import hmac
import io
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any

with contextlib.suppress(ImportError):
    import pyrage

Sink = Callable[[bytes], object]
# age times one short trial of scrypt. In a busy moment it then chooses too little work, or refuses a key as too much.
_TRIES, _LEAST_WORK_FACTOR = 10, 17


class Unsealable(Exception):
    """The data is not what this key has sealed."""


@dataclass(frozen=True)
class Key:
    locked: bytes
    """The key as it is stored, encrypted with the passphrase."""
    identity: Any = field(repr=False)

    def seal(self, chunks: Iterator[bytes], file: IO[bytes]) -> None:
        with _Source(chunks) as source:
            pyrage.encrypt_io(source, file, [self.identity.to_public()])

    def unseal(self, chunks: Iterator[bytes], sink: Sink) -> None:
        with _Source(chunks) as source:
            try:
                pyrage.decrypt_io(source, _Target(sink, source.errors), [self.identity])
            except (pyrage.DecryptError, OSError):
                raise Unsealable from None

    def sign(self, content: bytes) -> str:
        """Return a code that only the passphrase's holder can make. Encryption alone does not show who wrote a file."""
        secret = hmac.digest(str(self.identity).encode(), b"gpufleet.io/backup-manifest", "sha256")
        return hmac.digest(secret, content, "sha256").hex()


class Keyring:
    """Makes and unlocks keys with one passphrase."""

    def __init__(self, passphrase: str) -> None:
        self._passphrase = passphrase
        self._known: dict[bytes, Key | None] = {}
        # One at a time, since scrypt takes hundreds of megabytes.
        self._turn = threading.Lock()

    def new_key(self) -> Key:
        identity = pyrage.x25519.Identity.generate()
        with self._turn:
            key = Key(self._locked(f"{identity}\n".encode()), identity)
            self._known[key.locked] = key
        return key

    def unlock(self, locked: bytes) -> Key | None:
        """Return the key, or None if the passphrase does not open it."""
        with self._turn:
            if locked not in self._known:
                self._known[locked] = self._unlocked(locked)
            return self._known[locked]

    def _locked(self, secret: bytes) -> bytes:
        for __ in range(_TRIES):
            locked: bytes = pyrage.passphrase.encrypt(secret, self._passphrase)
            # The header's second line ends with the work factor.
            if int(locked.split(b"\n")[1].split()[-1]) >= _LEAST_WORK_FACTOR:
                break
        return locked

    def _unlocked(self, locked: bytes) -> Key | None:
        for __ in range(_TRIES):
            try:
                secret = pyrage.passphrase.decrypt(locked, self._passphrase)
                return Key(locked, pyrage.x25519.Identity.from_str(secret.decode().strip()))
            except (pyrage.DecryptError, pyrage.IdentityError, ValueError) as error:
                if "work parameter" not in str(error):
                    break
        return None


class _Source(io.RawIOBase):
    """A stream of chunks as a file. Its block raises the stream's own error, which age would replace with another."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._current = filter(None, chunks), io.BytesIO()
        self.errors: list[Exception] = []

    def read(self, size: int = -1) -> bytes:
        if data := self._current.read(size):
            return data
        with _noting(self.errors):
            self._current = io.BytesIO(next(self._chunks, b""))
        return self._current.read(size)

    def __exit__(self, *_error: object) -> None:
        if self.errors:
            raise self.errors[0] from None


class _Target(io.RawIOBase):
    def __init__(self, sink: Sink, errors: list[Exception]) -> None:
        self._sink, self._errors = sink, errors

    def write(self, data: Any) -> int:
        with _noting(self._errors):
            self._sink(data)
        return len(data)


@contextlib.contextmanager
def _noting(errors: list[Exception]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        errors.append(error)
        raise

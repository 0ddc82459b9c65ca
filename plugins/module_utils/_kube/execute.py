"""Internal: run a command in a container and copy its files, as kubectl exec and kubectl cp do."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from .._core.data import Object
from .._core.errors import Failure, printable
from .._core.run import Deadline
from .channels import Channels
from .client import Kube
from .kinds import POD
from .objects import full_name, name_of, namespace_of

_STDIN, _STDOUT, _STDERR, _STATUS = range(4)
_CHUNK_BYTES = 2**16
_LOG_BYTES, _LOG_LINES = 2**13, 5


class CommandError(Failure):
    """A command has ended with an error."""


@dataclass(frozen=True)
class Container:
    """A running container, whose image has a shell and the basic file programs."""

    kube: Kube
    pod: Object
    name: str
    deadline: Deadline

    def run(self, what: str, command: Sequence[str], stdin: bytes = b"") -> bytes:
        """Run a command and return its output. Messages call it `what`."""
        return b"".join(self._stream(what, command, stdin))

    def read(self, path: str) -> Iterator[bytes]:
        """Yield a file's bytes, and raise at the end unless all have arrived."""
        digest = hashlib.sha256()
        for chunk in self._stream(f"reading {path}", ["cat", path]):
            digest.update(chunk)
            yield chunk
        self._check(path, digest.hexdigest())

    def write(self, path: str, data: bytes) -> None:
        """Write a file that only its owner can read. It is on the disk, and whole, before it has its name."""
        # This protocol cannot close the input, so the reader is told where to stop.
        script = 'umask 077 && head -c "$1" > "$2.part" && sync "$2.part" && mv "$2.part" "$2"'
        self.run(f"writing {path}", ["sh", "-c", script, "sh", str(len(data)), path], data)
        self._check(path, hashlib.sha256(data).hexdigest())

    def has(self, path: str) -> bool:
        return bool(self.run(f"looking for {path}", ["sh", "-c", '[ ! -f "$1" ] || echo yes', "sh", path]))

    def remove(self, path: str) -> None:
        self.run(f"deleting {path}", ["rm", "-f", path, f"{path}.part"])

    def _check(self, path: str, digest: str) -> None:
        # A container runtime may drop the end of a command's output and still report success.
        if self.run(f"checking {path}", ["sha256sum", path]).split()[:1] != [digest.encode()]:
            raise Failure(f"the copy of {path} in pod {full_name(self.pod)} differs from the original", "run again.")

    def _stream(self, what: str, command: Sequence[str], stdin: bytes = b"") -> Iterator[bytes]:
        streams = dict.fromkeys(["stdout", "stderr", *(["stdin"] if stdin else [])], "true")
        query = urlencode({"container": self.name, "command": command, **streams}, doseq=True)
        where, log, status = f"{what} in pod {full_name(self.pod)}", b"", b""
        self.kube.before_write()
        path = f"{POD.path(namespace_of(self.pod), name_of(self.pod))}/exec?{query}"
        with contextlib.closing(Channels(self.kube, path)) as channels, contextlib.suppress(OSError):
            # A command that fails stops reading, and its answer still says why.
            with contextlib.suppress(OSError):
                for start in range(0, len(stdin), _CHUNK_BYTES):
                    self._in_time(channels).send(_STDIN, stdin[start : start + _CHUNK_BYTES])
            while message := self._in_time(channels).receive():
                channel, data = message
                if channel == _STDOUT:
                    yield data
                log = (log + data)[-_LOG_BYTES:] if channel == _STDERR else log
                status += data if channel == _STATUS else b""
        self._check_status(where, status, log)

    def _in_time(self, channels: Channels) -> Channels:
        if not self.deadline.remaining:
            raise TimeoutError
        channels.socket.settimeout(self.deadline.remaining)
        return channels

    def _check_status(self, where: str, status: bytes, log: bytes) -> None:
        if not status.endswith((b"}", b"}\n")):
            late = f"gave up {where} after {self.deadline.seconds:g} s"
            raise Failure(f"the connection broke while {where}" if self.deadline.remaining else late, "run again.")
        if (ended := json.loads(status)).get("status") != "Success":
            lines = [f"  | {printable(line)}" for line in log.decode(errors="replace").splitlines()[-_LOG_LINES:]]
            raise CommandError("\n".join([f"{where} failed: {str(ended.get('message')).rstrip('.')}.", *lines]))

"""Internal: a manager's configuration files, which it may read at any moment."""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from ...._core.data import Object
from ...._core.errors import Failure
from ...._core.files import replacing
from ...._core.run import Deadline, Run
from ...._kube.wait import Wait

MOST_BYTES = 16 * 1024 * 1024
_ATTRIBUTES = ("security.selinux", "system.posix_acl_access")
_CONFIG_DIRS = {"ufm": "/opt/ufm/files/conf", "opensm": "/etc/opensm"}


def config_dir(params: Object) -> Path:
    return Path(params.get("config_dir") or _CONFIG_DIRS[params["backend"]])


@contextlib.contextmanager
def locked_folder(folder: Path, run: Run, seconds: int) -> Iterator[None]:
    """Keep other runs out. The lock is on the folder, since its files get replaced, and it ends with the process."""
    with _explaining_os_errors("open", folder):
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)

    def take() -> str | None:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return "another run holds it"
        return None

    try:
        Wait(run, f"the lock on {folder}", Deadline(seconds)).poll(take, longest_pause=0.5)
        yield
    finally:
        os.close(descriptor)


def read(path: Path) -> str | None:
    """Return a file's text, keeping its line ends and any bytes that are not UTF-8, or None if there is no file."""
    with _explaining_os_errors("read", path), contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES or b"\0" in content:
            raise Failure(f"{path} is over {MOST_BYTES // 2**20} MiB, or is not plain text", "save it as UTF-8.")
        if content.count(b"\r") > content.count(b"\r\n"):
            raise Failure(f"{path} has lines that end in a carriage return alone", "save it with Unix line ends.")
        return content.decode(errors="surrogateescape")
    return None


def write(path: Path, text: str | None, *, new_mode: int = 0o600) -> None:
    """Replace a file in one step, keeping its owner and mode. None removes it."""
    path = path.resolve()
    with _explaining_os_errors("write", path):
        if text is None:
            path.unlink(missing_ok=True)
            return
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with replacing(path) as file:
            file.write(text.encode(errors="surrogateescape"))
            os.fchmod(file.fileno(), new_mode)
            if path.exists():
                _copy_access(path, file.fileno())


def _copy_access(path: Path, descriptor: int) -> None:
    status = path.stat()
    os.fchown(descriptor, status.st_uid, status.st_gid)
    os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
    for name in _ATTRIBUTES:
        with contextlib.suppress(OSError):
            os.setxattr(descriptor, name, os.getxattr(path, name))


@contextlib.contextmanager
def _explaining_os_errors(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failure(
            f"cannot {action} {path}: {error.strerror}.",
            "Run this on the active fabric manager's host, with become, and check config_dir.",
        ) from None

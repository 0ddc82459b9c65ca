"""Internal: temporary files and folders that do not outlive this process, however it ends."""

from __future__ import annotations

import contextlib
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from .lifeline import if_killed

# Twice, since a program that is being killed too may still add a file.
_REMOVE = 'PATH="$PATH:/bin:/usr/bin"; rm -rf "$1"; sleep 1; rm -rf "$1"'


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Make a private folder that is removed after the block, or by a watchdog if this process is killed."""
    folder = Path(tempfile.gettempdir(), f"gpufleet-{uuid.uuid4().hex}")
    with if_killed(_REMOVE, str(folder)):
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder)


@contextlib.contextmanager
def nameless_file(content: bytes) -> Iterator[IO[bytes]]:
    """Put the content in a file that no folder lists, and that ends with the last process that has it open."""
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield file


def path_of(file: IO[bytes]) -> str:
    """Return the path under which a process that has the file open can read it. On macOS it can do so only once."""
    return f"/dev/fd/{file.fileno()}"


@contextlib.contextmanager
def secret_file(path: Path, content: str) -> Iterator[None]:
    """Let other programs read a secret at this path, in a scratch folder. What was there is replaced in one step.

    On Linux the path is only a link to a nameless file, so not even a power cut leaves the secret behind.
    """
    draft = path.with_name(f"{path.name}.part")
    with nameless_file(content.encode()) as file:
        if sys.platform == "linux":
            draft.symlink_to(Path("/proc/self").resolve() / "fd" / str(file.fileno()))
        else:
            draft.write_bytes(file.read())
        draft.replace(path)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)

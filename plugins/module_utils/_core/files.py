"""Internal: find a user's path, and replace a file so that it is never half written, nor briefly readable by others."""

from __future__ import annotations

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from .lifeline import if_killed


def expand_home(path: str) -> Path:
    """Expand a leading ~ as a shell does. Path.expanduser would crash on a name that is no user's."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextlib.contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces the path when the block ends. Not even a kill leaves it behind."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    with if_killed('rm -f -- "$1"', str(draft)):
        try:
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_file(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Write a whole file with exactly this mode. A folder that is made for a private file is private too."""
    path.parent.mkdir(mode=0o755 if mode & 0o044 else 0o700, parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)
        os.fchmod(file.fileno(), mode)

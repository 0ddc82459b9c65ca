"""Internal: a cache of Helm's results for one playbook run, so that many tenants do not repeat the same call."""

from __future__ import annotations

import fcntl
import hmac
import os
from collections.abc import Callable
from pathlib import Path

from .._core.files import write_file

# Keys the hash in file names: a question may hold a password, and a killed run leaves its folder. Forks inherit it.
_KEY = os.urandom(32)


def once(folder: Path, question: object, answer: Callable[[], bytes]) -> Path:
    """Return the file that caches the answer. The first task computes it while others wait; a failure is not cached."""
    file = folder / f"helm-{hmac.new(_KEY, repr(question).encode(), 'sha256').hexdigest()}"
    with file.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not file.exists():
            write_file(file, answer())
    return file

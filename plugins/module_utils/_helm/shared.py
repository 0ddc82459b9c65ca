"""Internal: what one playbook run has had from Helm, so that forty tenants do not ask the same thing forty times."""

from __future__ import annotations

import fcntl
import hmac
import os
from collections.abc import Callable
from pathlib import Path

from .._core.files import write_file

# A question may hold a password, and a killed run leaves its folder. Ansible's forks inherit the key.
_KEY = os.urandom(32)


def once(folder: Path, question: object, answer: Callable[[], bytes]) -> Path:
    """The file with the answer. The first task to ask works it out while the others wait; a failure is not kept."""
    file = folder / f"helm-{hmac.new(_KEY, repr(question).encode(), 'sha256').hexdigest()}"
    with file.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not file.exists():
            write_file(file, answer())
    return file

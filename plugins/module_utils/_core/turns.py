"""Internal: let the forks of a task take turns at an object that they all write."""

from __future__ import annotations

import contextlib
import fcntl
import time
from collections.abc import Iterator

from .run import Deadline, Run

_LONGEST_WAIT_SECONDS = 120
_PAUSE_SECONDS = 0.05


@contextlib.contextmanager
def taking_turns(run: Run, name: str) -> Iterator[None]:
    """Wait until no other fork is in a block of this name. That only spares work, so after a while go on anyway."""
    if not run.task or run.shared_folder is None:
        yield
        return
    with (run.shared_folder / f"turn-{name}").open("w") as lock:
        deadline = Deadline(_LONGEST_WAIT_SECONDS)
        while deadline.remaining:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(_PAUSE_SECONDS)
        yield


def turn_to_write(run: Run, name: str) -> contextlib.AbstractContextManager[None]:
    """Take turns, unless the run writes nothing."""
    return contextlib.nullcontext() if run.check_mode else taking_turns(run, name)

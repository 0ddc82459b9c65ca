"""Internal: end a task's work as soon as the playbook run that asked for it has ended.

A stop is always SIGKILL. Every write is safe to stop after, and no handler can start another.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

LIFELINE_VARIABLE = "GPUFLEET_LIFELINE"
"""The environment variable that names a file which Ansible's worker keeps locked for as long as it lives."""

_CHECK_SECONDS = 0.1


@cache
def end_group_with_parent(parent: int | None) -> None:
    """Kill this process and the programs that it started once it has lost this parent.

    Ansible's worker leads a session of its own, so it hears nothing of a SIGHUP or SIGKILL to the playbook.
    """

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_CHECK_SECONDS)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(os.getpid(), signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def hold_lifeline(folder: Path) -> str:
    """Make a file that stays locked until this process ends, and return its path."""
    descriptor, path = tempfile.mkstemp(prefix="lifeline-", dir=folder)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return path


def end_with_caller() -> None:
    """Kill this module once nobody waits for its result. Signals do not reach it through sudo, SSH or async."""
    threading.Thread(target=_end_with_output, daemon=True).start()
    if LIFELINE_VARIABLE in os.environ:
        threading.Thread(target=_end_with_lifeline, args=(Path(os.environ[LIFELINE_VARIABLE]),), daemon=True).start()


def _end_with_output() -> None:
    output, closed = select.poll(), select.POLLERR | select.POLLHUP
    output.register(sys.stdout, closed)
    if any(events & closed for __, events in output.poll()):
        os.kill(os.getpid(), signal.SIGKILL)


def _end_with_lifeline(path: Path) -> None:
    # After become to a user other than root, the file cannot be opened.
    with contextlib.suppress(PermissionError):
        with contextlib.suppress(FileNotFoundError), path.open() as lifeline:
            fcntl.flock(lifeline, fcntl.LOCK_SH)
        os.kill(os.getpid(), signal.SIGKILL)


@contextlib.contextmanager
def if_killed(script: str, argument: str) -> Iterator[None]:
    """Have a shell run the script, with the argument as $1, if this process dies inside the block."""
    # The shell's input ends only when this process does. In its own session, it outlives a signal to our group.
    with subprocess.Popen(
        ["/bin/sh", "-c", f"read -r line; {script}", "gpufleet-watchdog", argument],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()

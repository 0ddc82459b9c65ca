"""Internal: run a program that must not outlive this process, since our lock ends with this process."""

from __future__ import annotations

import contextlib
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Callable

from .._core.lifeline import if_killed
from .._core.run import Deadline
from .._core.scratch import nameless_file

_CHECK_SECONDS = 0.5


def run_watched(
    command: Sequence[str],
    stdin: str,
    environment: Mapping[str, str],
    seconds: float,
    may_go_on: Callable[[], None],
    folder: Path | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run a program, and kill it when its time is up, when may_go_on raises, or when this process dies."""
    deadline = Deadline(seconds)
    # Use a file: on a pipe, our death would look like the end of the input, and Helm would install half the values.
    with nameless_file(stdin.encode()) as source:
        process = subprocess.Popen(
            command, stdin=source, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment, cwd=folder
        )
    with _killed_at_exit(process), if_killed('kill -9 "$1"', str(process.pid)):
        while deadline.remaining:
            with contextlib.suppress(subprocess.TimeoutExpired):
                output, errors = process.communicate(timeout=_CHECK_SECONDS)
                return subprocess.CompletedProcess(command, process.returncode, output, errors)
            may_go_on()
    raise subprocess.TimeoutExpired(command, seconds)


@contextlib.contextmanager
def _killed_at_exit(process: subprocess.Popen[bytes]) -> Iterator[None]:
    with process:
        try:
            yield
        finally:
            process.kill()

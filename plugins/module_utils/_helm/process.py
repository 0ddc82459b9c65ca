"""Internal: run a program that must not go on without us, since our lock ends with us."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Callable

from .._run import Deadline

_CHECK_SECONDS = 0.5


def run_watched(
    command: Sequence[str], stdin: str, environment: Mapping[str, str], seconds: float, may_go_on: Callable[[], None]
) -> subprocess.CompletedProcess[bytes]:
    """The program is killed when its time is up, when may_go_on raises, and when this process dies."""
    deadline = Deadline(seconds)
    # Through a pipe, our death would look like the end of the input, and Helm would install half of the values.
    with tempfile.TemporaryFile() as source:
        source.write(stdin.encode())
        source.seek(0)
        process = subprocess.Popen(
            command, stdin=source, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment
        )
    with _killed_at_exit(process), _killed_at_exit(_watchdog(process.pid)):
        while deadline.remaining:
            with contextlib.suppress(subprocess.TimeoutExpired):
                output, errors = process.communicate(timeout=_CHECK_SECONDS)
                return subprocess.CompletedProcess(command, process.returncode, output, errors)
            may_go_on()
    raise subprocess.TimeoutExpired(command, seconds)


def _watchdog(pid: int) -> subprocess.Popen[bytes]:
    """Its input ends only when this process does, even by SIGKILL."""
    command = ["/bin/sh", "-c", 'read -r line; kill -9 "$0"', str(pid)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


@contextlib.contextmanager
def _killed_at_exit(process: subprocess.Popen[bytes]) -> Iterator[None]:
    with process:
        try:
            yield
        finally:
            process.kill()

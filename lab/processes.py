"""Child processes that cannot outlive the supervisor."""

import asyncio
import ctypes
import os
import signal
from collections.abc import Mapping
from pathlib import Path

from .layout import program

PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


class Exited(Exception):
    """A program that should have kept running ended."""


async def run(name: str, flags: Mapping[str, object], logs: Path) -> None:
    """Run a program until this task is cancelled."""
    log = logs / f"{name}.log"
    with log.open("w") as output:
        process = await asyncio.create_subprocess_exec(
            program(name),
            *(f"--{flag}={value}" for flag, value in flags.items()),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment(),
            preexec_fn=end_with_parent,
        )
    try:
        status = await process.wait()
    finally:
        if process.returncode is None:
            # All state is in etcd or disposable, and a polite stop takes an API server ten seconds.
            process.kill()
            await process.wait()
    raise Exited(f"{name} ended with status {status}:\n{log.read_text()[-1500:]}")


def end_with_parent() -> None:
    _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def environment() -> dict[str, str]:
    """Keep the caller's proxy and ETCD_* settings out, and let its tuning of Go's runtime in."""
    tuning = {name: os.environ[name] for name in ("GOGC", "GOMAXPROCS") if name in os.environ}
    # etcd 3.4 wants consent to run on Arm.
    return tuning | ({"ETCD_UNSUPPORTED_ARCH": "arm64"} if os.uname().machine == "aarch64" else {})

"""The real programs: the simulator, and OpenSM on it."""

import asyncio
import os
import shlex
import signal
import sys
import uuid
from contextlib import suppress
from pathlib import Path

from ..layout import CHECKOUT
from ..processes import PR_SET_PDEATHSIG, Exited, _prctl
from . import programs, topology

DIAGS = ("ibnetdiscover", "saquery", "sminfo", "smpquery")


class Subnet:
    def __init__(self, folder: Path, adapters: list[topology.Adapter]) -> None:
        self._folder, self._adapters, self._scratch = folder, adapters, folder / "run"
        self._environment = {
            **programs.environment(),
            "IBSIM_SOCKNAME": f"lab{uuid.uuid4().hex[:12]}",
            "SIM_HOST": f"{adapters[0].guid:x}",
            "OSM_CACHE_DIR": str(self._scratch),
            "OSM_TMP_DIR": str(self._scratch),
        }
        self._simulator: asyncio.subprocess.Process | None = None
        self._opensm: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        self._scratch.mkdir()
        (self._scratch / "fabric.net").write_text(topology.net_file(self._adapters))
        self._write_commands()
        nodes = len(self._adapters) + 64
        limits = ["-N", str(nodes), "-P", str(4 * nodes)]
        self._simulator = await self._spawn("ibsim", "-s", "-n", *limits, "fabric.net", LD_PRELOAD="")
        await _until(self._simulator, Path("/proc/net/unix"), f"@{self._environment['IBSIM_SOCKNAME']}:ctl")

    async def start_opensm(self, folder: Path) -> None:
        log = self._folder / "opensm.log"
        log.write_text("")
        files = ["-F", str(folder / "opensm.conf"), "-P", str(folder / "partitions.conf"), "-f", str(log)]
        self._opensm = await self._spawn("opensm", *files, "-d2")
        (self._folder / "opensm.pid").write_text(str(self._opensm.pid))
        await _until(self._opensm, log, "SUBNET UP")

    def reload(self) -> None:
        if self._opensm:
            self._opensm.send_signal(signal.SIGHUP)

    async def stop_opensm(self) -> None:
        # After a kill, the simulator would go on sending the new OpenSM's requests to the old one.
        await _end(self._opensm, signal.SIGTERM)
        self._opensm = None

    async def stop(self) -> None:
        await _end(self._opensm, signal.SIGKILL)
        await _end(self._simulator, signal.SIGKILL)

    async def _spawn(self, name: str, *arguments: str, **environment: str) -> asyncio.subprocess.Process:
        with (self._folder / f"{name}.out").open("w") as output:
            return await asyncio.create_subprocess_exec(
                programs.path(name),
                *arguments,
                cwd=self._scratch,
                env=self._environment | environment,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                preexec_fn=lambda: _prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
            )

    def _write_commands(self) -> None:
        """The diagnostics as they would be on the manager's host, and what stands for its service manager."""
        variables = [f"{name}={value}" for name, value in self._environment.items()]
        commands = {name: (self._scratch, ["env", *variables, str(programs.path(name))]) for name in DIAGS}
        restart = [sys.executable, "-m", "lab.fabric", "restart", "--dir", str(self._folder.parent)]
        (self._folder / "bin").mkdir()
        for name, (folder, command) in {**commands, "restart": (CHECKOUT, restart)}.items():
            script = self._folder / "bin" / name
            script.write_text(f'#!/bin/sh\ncd {shlex.quote(os.fspath(folder))} && exec {shlex.join(command)} "$@"\n')
            script.chmod(0o700)


async def _until(process: asyncio.subprocess.Process, file: Path, text: str) -> None:
    while text not in file.read_text(errors="replace"):
        if process.returncode is not None:
            raise Exited(f"a program ended with status {process.returncode} before {text!r}; see the .out files")
        await asyncio.sleep(0.02)


async def _end(process: asyncio.subprocess.Process | None, how: signal.Signals) -> None:
    if process:
        with suppress(ProcessLookupError):
            process.send_signal(how)
        await process.wait()

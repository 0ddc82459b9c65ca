"""Starts, stops and steers a fabric from outside, and reads its ports."""

import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from ..handle import START_SECONDS, LabError, _try_lock
from ..layout import CHECKOUT, DEFAULT_DIR
from . import programs, topology


class Fabric:
    """The fabric in folder `fabric` of a lab's folder, or of any other. It ends when that folder goes."""

    def __init__(self, lab_dir: str | os.PathLike[str] = DEFAULT_DIR) -> None:
        self.dir = Path(lab_dir).resolve() / "fabric"
        self.config_dir = self.dir / "conf"
        self._lock = self.dir / "lab.lock"

    @property
    def running(self) -> bool:
        return self._supervised() and (self.dir / "fabric.json").exists()

    def up(self, backend: str = "ufm", *, stock: bool = False, extra_ports: int = 0) -> Self:
        """Start the fabric unless it is running. Unless it is stock, it is ready for tenants."""
        programs.install()
        if not self.dir.parent.is_dir():
            raise LabError(f"There is no lab in {self.dir.parent}; start one with `make lab-up`.")
        if not self._supervised():
            self.down()
            self.dir.mkdir()
            self._launch(backend, "full" if stock else "limited", str(extra_ports))
        self._wait("start", lambda: self.running or not self._supervised())
        if not self.running:
            raise LabError(f"The fabric did not start:\n{(self.dir / 'fabric.log').read_text()[-3000:]}")
        if self.backend != backend:
            raise LabError(f"The fabric in {self.dir} runs under {self.backend}; take it down first.")
        return self

    def down(self) -> None:
        if not self._lock.exists() and any(self.dir.glob("*")):
            raise LabError(f"{self.dir} holds files that are not a fabric's; name another folder.")
        if self._supervised():
            self._signal(signal.SIGTERM)
            self._wait("stop", lambda: not self._supervised())
        shutil.rmtree(self.dir, ignore_errors=True)

    def restart(self) -> None:
        """Like a service manager, it does not report whether the manager came back."""
        starts = self._facts["starts"]
        self._signal(signal.SIGUSR1)
        self._wait("restart", lambda: self._facts["starts"] > starts)

    @property
    def backend(self) -> str:
        return str(self._facts["backend"])

    @property
    def host_options(self) -> dict[str, str]:
        """For modules that work on the manager's host."""
        paths = {"config_dir": self.config_dir, "pid_file": self.dir / "opensm.pid", "diags_dir": self.dir / "bin"}
        return {"backend": self.backend, **{name: str(path) for name, path in paths.items()}}

    @property
    def options(self) -> dict[str, str]:
        """For modules that manage partitions."""
        if self.backend == "opensm":
            return self.host_options
        return {"ufm_url": self._facts["url"], "ufm_token": self.login["token"], "ufm_ca_cert": f"{self.dir}/ca.crt"}

    @property
    def login(self) -> dict[str, str]:
        return {name: self._facts[name] for name in ("username", "password", "token")}

    @staticmethod
    def guids(*hosts: str) -> list[str]:
        return [f"{adapter.guid:#018x}" for adapter in topology.adapters() if adapter.host in hosts]

    def table(self, guid: str) -> list[int]:
        """The PKeys on the port itself, from index 0."""
        slots = re.findall(r"0x[0-9a-f]{4}\b", self.query("smpquery", "-G", "pkeys", guid))
        return [int(slot, 16) for slot in slots if int(slot, 16) & 0x7FFF]

    def has_path(self, source: str, destination: str) -> bool:
        """Whether the subnet administrator gives one port a path to another."""
        ends = "-".join(f"fe80::{':'.join(re.findall('....', guid[2:]))}" for guid in (source, destination))
        return "PathRecord" in self.query("saquery", "--sgid-to-dgid", ends)

    def query(self, program: str, *arguments: str) -> str:
        command = [str(self.dir / "bin" / program), "--timeout", "20000", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        if done.returncode:
            raise LabError(f"{program} failed: {done.stderr}")
        return done.stdout

    @contextmanager
    def steered(self, **steering: Any) -> Iterator[None]:
        self._steer(steering)
        try:
            yield
        finally:
            self._steer({})

    @contextmanager
    def requests(self) -> Iterator[list[Any]]:
        """Gives a list that, after the block, holds the method, path and body of each request to UFM in it."""
        log, found = self.dir / "requests.log", list[Any]()
        start = log.stat().st_size
        yield found
        found += map(json.loads, log.read_bytes()[start:].splitlines())

    @property
    def _facts(self) -> dict[str, Any]:
        if not self.running:
            raise LabError(f"No fabric is running in {self.dir}; start one with `python -m lab.fabric up`.")
        return dict(json.loads((self.dir / "fabric.json").read_text()))

    def _steer(self, steering: dict[str, Any]) -> None:
        (self.dir / "steering.draft").write_text(json.dumps(steering))
        (self.dir / "steering.draft").rename(self.dir / "steering.json")

    def _launch(self, *arguments: str) -> None:
        with self._lock.open("a") as lock, (self.dir / "fabric.log").open("w") as log:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._steer({})
            (self.dir / "requests.log").touch()
            command = [sys.executable, "-m", "lab.fabric.supervisor", str(self.dir), *arguments]
            subprocess.run(
                command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[lock.fileno()]
            )

    def _supervised(self) -> bool:
        with suppress(FileNotFoundError), self._lock.open() as lock:
            return not _try_lock(lock, fcntl.LOCK_SH)
        return False

    def _signal(self, how: signal.Signals) -> None:
        self._wait("start", lambda: bool(self._lock.read_text()))
        os.kill(int(self._lock.read_text()), how)

    def _wait(self, what: str, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not done():
            if time.monotonic() > deadline:
                raise LabError(f"The fabric did not {what}; see the logs in {self.dir}.")
            time.sleep(0.02)

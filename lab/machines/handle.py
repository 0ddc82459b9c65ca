"""Starts, stops and describes a set of machines from outside."""

import fcntl
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from .. import layout
from ..handle import Lab, LabError
from . import image

FILES = Path(__file__).with_name("files")
SSH_PORT = 2222
USER = "admin"
WAIT_SECONDS = 180


def unavailable() -> str | None:
    """Why machines cannot run here, if they cannot."""
    if os.geteuid():
        return "the machines need root"
    missing = [name for name in ("systemd-nspawn", "mmdebstrap", "ssh", "nsenter") if not shutil.which(name)]
    if missing:
        return f"the machines need {', '.join(missing)}; install systemd-container, mmdebstrap and openssh-client"
    return None


@dataclass(frozen=True)
class Machine:
    name: str
    address: str
    folder: Path

    def run(self, command: str, *, check: bool = True) -> str:
        """The output of a shell command, run as root without SSH."""
        enter = ["nsenter", f"--target={self._leader}", "--all", "--root", "--wd", "sh", "-c", command]
        environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
        result = subprocess.run(enter, env=environment, capture_output=True, text=True, check=False)
        if check and result.returncode:
            raise LabError(f"{command} failed on {self.name}: {result.stdout}{result.stderr}")
        return result.stdout.strip()

    @property
    def calls(self) -> list[str]:
        """Each run of the installer and of the join script, with its flags."""
        return self.run("cat /etc/lab/calls").splitlines()

    def power_cycle(self) -> None:
        """Cut the power, and wait until the machine is back with its disk as it was."""
        leader = self._leader
        os.kill(leader, signal.SIGKILL)
        _wait(f"{self.name} to boot", lambda: (self.folder / "leader").exists() and self._leader != leader)

    @property
    def _leader(self) -> int:
        return int((self.folder / "leader").read_text())


class Machines:
    """The machines whose state is in one folder, by default `machines` in the lab's. They outlive their starter."""

    def __init__(self, lab: Lab, name: str = "machines") -> None:
        self._lab = lab
        self.dir = lab.dir / name
        self.inventory_file = self.dir / "inventory.json"

    def up(self, *names: str, **groups: list[str]) -> Self:
        """Boot new machines, in place of any earlier ones. Each has 8 GPUs, unless its name begins with `cpu`."""
        names = tuple(dict.fromkeys([*names, *(name for members in groups.values() for name in members)]))
        if reason := unavailable():
            raise LabError(f"Cannot start: {reason}.")
        if not 0 < len(names) < 100 or not all(re.fullmatch(r"[a-z][-a-z0-9]*", name) for name in names):
            raise LabError("Name 1 to 99 machines, in lower-case letters, digits and hyphens.")
        lab_url = self._lab.charts_url
        image.build()
        self.down()
        (self.dir / layout.LOGS).mkdir(parents=True)
        self.dir.chmod(0o700)
        with (self.dir / layout.LOCK).open("w") as lock, (self.dir / layout.SUPERVISOR_LOG).open("w") as log:
            fcntl.flock(lock, fcntl.LOCK_EX)
            command = [sys.executable, "-m", "lab.machines.supervisor", str(self.dir), lab_url, *names]
            subprocess.run(
                command, cwd=layout.CHECKOUT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[lock.fileno()]
            )
        try:
            _wait("the machines to boot", lambda: (self.dir / layout.FACTS).exists() or not self._supervised())
            self.inventory_file.write_text(json.dumps(self.inventory(**groups), indent=2))
        except LabError as error:
            logs = "\n".join(path.read_text()[-1500:] for path in sorted((self.dir / layout.LOGS).iterdir()))
            self.down()
            raise LabError(f"{error}\n{logs}") from None
        return self

    def down(self) -> None:
        """Stop the machines and remove their folder."""
        lock = self.dir / layout.LOCK
        if self._supervised():
            _wait("the supervisor's pid", lambda: bool(lock.read_text()))
            os.kill(int(lock.read_text()), signal.SIGTERM)
            _wait("the machines to stop", lambda: not self._supervised())
        if lock.exists():
            shutil.rmtree(self.dir)

    def __getitem__(self, name: str) -> Machine:
        return Machine(name, self._facts["addresses"][name], self.dir / "disks" / name)

    def inventory(self, **groups: list[str]) -> dict[str, Any]:
        """For Ansible: group `machines` with all of them, and the groups given."""
        ssh = f"-F /dev/null -o IdentitiesOnly=yes -o UserKnownHostsFile='{self.dir / 'known_hosts'}'"
        releases = self._facts["releases_url"]
        variables = {
            "ansible_port": SSH_PORT,
            "ansible_user": USER,
            "ansible_ssh_private_key_file": str(self.dir / "key"),
            "ansible_ssh_common_args": ssh,
            "ansible_pipelining": True,
            "ansible_python_interpreter": "/usr/bin/python3",
            "private_node_min_disk_gib": 1,
            "vcluster_standalone_min_disk_gib": 1,
            "vcluster_standalone_release_url": releases,
            "vcluster_standalone_download_ca_cert": str(self.dir / layout.CA_FILE),
            "vcluster_standalone_installer": {"sha256": _sha256("install-standalone.sh")},
            "vcluster_standalone_binary": {"sha256": _sha256("vcluster")},
            "vcluster_standalone_cni_chart": {"repo_url": self._lab.charts_url, "ca_cert": str(self._lab.ca_file)},
        }
        hosts = {name: {"ansible_host": address} for name, address in self._facts["addresses"].items()}
        named = {group: {"hosts": dict.fromkeys(members)} for group, members in groups.items()}
        return {"machines": {"hosts": hosts, "vars": variables}, **named}

    @property
    def _facts(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.dir / layout.FACTS).read_text()))
        except FileNotFoundError:
            raise LabError(f"No machines are running in {self.dir}.") from None

    def _supervised(self) -> bool:
        try:
            with (self.dir / layout.LOCK).open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False


def _sha256(name: str) -> str:
    return hashlib.sha256((FILES / name).read_bytes()).hexdigest()


def _wait(goal: str, is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while not is_done():
        if time.monotonic() > deadline:
            raise LabError(f"Gave up waiting for {goal}.")
        time.sleep(0.05)

"""Starts, stops and describes a lab from outside. Needs only the standard library."""

import fcntl
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self
from urllib.parse import urlsplit

from . import layout, tools
from .runai_handle import RunaiHandle
from .upstream.systems import is_real

START_SECONDS = 180
STOP_SECONDS = 10
PATH = f"{layout.CHECKOUT / '.venv/bin'}:{layout.TOOLS / 'bin'}"


class LabError(Exception):
    """The lab cannot do what was asked."""


class Lab:
    """The lab whose state is in one folder. It outlives the process that starts it."""

    def __init__(self, dir: str | os.PathLike[str] = layout.DEFAULT_DIR) -> None:  # noqa: A002
        self.dir = Path(dir).resolve()
        self.tools = layout.TOOLS
        self.kubeconfig = self.dir / layout.KUBECONFIG
        self.audit_log = self.dir / layout.AUDIT_LOG
        self.ca_file = self.dir / layout.CA_FILE
        self._lock = self.dir / layout.LOCK

    @property
    def running(self) -> bool:
        return self._supervised() and (self.dir / layout.FACTS).exists()

    def up(self) -> Self:
        """Start the lab unless it is running, and wait until it is ready."""
        tools.install()
        self._refuse_foreign_folder()
        self.dir.mkdir(parents=True, exist_ok=True)
        launched = False
        deadline = time.monotonic() + START_SECONDS
        while not self.running:
            if time.monotonic() > deadline or (launched and not self._supervised()):
                self._stop()
                log = self.dir / layout.SUPERVISOR_LOG
                raise LabError(f"The lab did not start. The end of {log}:\n{log.read_text()[-3000:]}")
            launched = launched or self._launch()
            time.sleep(0.05)
        self._write_env()
        return self

    def down(self) -> None:
        """Stop the lab and remove its folder."""
        if self.dir.exists():
            self._refuse_foreign_folder()
            self._stop()
            shutil.rmtree(self.dir)

    @property
    def env(self) -> dict[str, str]:
        """The variables that point Ansible, Helm and kubectl at this lab."""
        return {
            "PATH": f"{PATH}:{os.environ.get('PATH', os.defpath)}",
            "KUBECONFIG": str(self.kubeconfig),
            "ANSIBLE_COLLECTIONS_PATH": str(layout.CHECKOUT / "collections"),
            "ANSIBLE_INVENTORY": str(layout.CHECKOUT / "inventories/lab"),
            "LAB_DIR": str(self.dir),
            "LAB_CHARTS_URL": self.charts_url,
            "LAB_CA_FILE": str(self.ca_file),
            "LAB_PLATFORM_HOST": urlsplit(self.platform_url).netloc,
            "LAB_PLATFORM_KEY": self.platform_key,
            "LAB_RUNAI_ADDRESS": self.runai_address,
        }

    def tenant_audit_log(self, namespace: str, name: str) -> Path:
        if is_real("vcluster"):
            return self.dir / layout.PODS / namespace / f"{name}-0/volumes/tmp" / layout.AUDIT_LOG
        return self.dir / layout.tenant_dir(namespace, name) / layout.AUDIT_LOG

    @property
    def systems(self) -> str:
        """A line for each outside system, which says whether it is real or a stand-in."""
        return self._fact("systems")

    @property
    def charts_url(self) -> str:
        return self._fact("charts_url")

    @property
    def private_charts_url(self) -> str:
        return self._fact("private_charts_url")

    @property
    def oci_url(self) -> str:
        return self._fact("oci_url")

    @property
    def chart_username(self) -> str:
        return self._fact("chart_username")

    @property
    def chart_password(self) -> str:
        return self._fact("chart_password")

    @property
    def router_port(self) -> int:
        return int(self._fact("router_port"))

    @property
    def platform_url(self) -> str:
        return self._fact("platform_url")

    @property
    def platform_key(self) -> str:
        return self._fact("platform_key")

    @property
    def runai_port(self) -> int:
        return int(self._fact("runai_port"))

    @property
    def runai_address(self) -> str:
        """Where every Run:ai control plane of the lab answers, each to its own name."""
        return f"127.0.0.1:{self.runai_port}"

    def runai(self, domain: str) -> RunaiHandle:
        """The Run:ai control plane that is installed under this name."""

        def ask(verb: str, *arguments: object) -> Any:
            answer = self._command("runai", verb, domain, *arguments)
            if answer is None:
                raise LabError(f"No Run:ai control plane is installed at {domain}.")
            return answer

        return RunaiHandle(ask, domain)

    @contextmanager
    def runai_control_plane(self, domain: str = "") -> Iterator[RunaiHandle]:
        """An empty control plane without a chart, under the lab's CA, with a user and a service account."""
        plane = self.runai(domain or f"{uuid.uuid4().hex[:8]}.runai.test")
        users, service_accounts = plane.ask("add")
        plane.username, plane.password = users.popitem()
        plane.client_id, plane.client_secret = service_accounts.popitem()
        try:
            yield plane
        finally:
            plane.ask("remove")

    def publish_chart(self, chart_dir: str | os.PathLike[str]) -> None:
        """Serve a chart from both repositories and the registry."""
        with tempfile.TemporaryDirectory(dir=self.dir) as scratch:
            command = [layout.program("helm"), "package", os.fspath(chart_dir), "--destination", scratch]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if result.returncode:
                raise LabError(f"Cannot package {chart_dir}: {result.stderr}")
            # A rename, so that the server never reads half an archive.
            for archive in Path(scratch).iterdir():
                archive.rename(self.dir / layout.CHARTS / archive.name)

    @contextmanager
    def kai_webhook_down(self) -> Iterator[None]:
        """Make KAI's Queue webhook refuse connections, as it does just after an install."""
        self._command("stop_queue_webhook")
        try:
            yield
        finally:
            self._command("start_queue_webhook")

    @contextmanager
    def platform_project_prefix(self, prefix: str | None) -> Iterator[None]:
        """Give the Platform another project prefix. With None it reports none, which means `loft-p-`."""
        previous = self._command("swap_project_prefix", prefix)
        try:
            yield
        finally:
            self._command("swap_project_prefix", previous)

    def route(self, pod_address: str, port: int, local_port: int) -> None:
        """Let a server on loopback answer for a pod's port."""
        self._command("route", pod_address, port, local_port)

    def restart_api_server(self) -> None:
        """Kill the host's API server and start another. It is not ready yet when this returns."""
        self._command("restart_api_server")

    def freeze(self) -> None:
        """Stop the host's controllers for good, real ones and stand-ins. The API server and its webhooks go on."""
        self._command("freeze")

    def platform_requests(self) -> list[tuple[str, str]]:
        """The method and path of every request that the Platform has served, oldest first."""
        return [(method, path) for method, path in self._command("platform_requests")]

    def _fact(self, name: str) -> str:
        try:
            return str(json.loads((self.dir / layout.FACTS).read_text())[name])
        except FileNotFoundError:
            raise LabError(f"No lab is running in {self.dir}; start one with `make lab-up`.") from None

    def _command(self, *command: object) -> Any:
        # A socket's path may have about 100 bytes; a descriptor of the folder shortens any path.
        folder = os.open(self.dir, os.O_PATH)
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(30)
                connection.connect(f"/proc/self/fd/{folder}/{layout.CONTROL_SOCKET}")
                connection.sendall(json.dumps(command).encode() + b"\n")
                with connection.makefile() as answer:
                    return json.load(answer)
        finally:
            os.close(folder)

    def _refuse_foreign_folder(self) -> None:
        """Both `up` and `down` empty the folder, so a mistyped --dir must not cost anybody their files."""
        if self.dir != layout.DEFAULT_DIR and not self._lock.exists() and any(self.dir.glob("*")):
            raise LabError(f"{self.dir} holds files that are not a lab's; name a new or empty folder.")

    def _supervised(self) -> bool:
        """The supervisor holds the lock for life. Unlike a pid file, that cannot go stale."""
        try:
            with self._lock.open() as lock:
                return not _try_lock(lock, fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def _launch(self) -> bool:
        """Start a supervisor in an emptied folder, unless somebody else is doing so."""
        with self._lock.open("a") as lock:
            if not _try_lock(lock, fcntl.LOCK_EX):
                return False
            (self.dir / layout.FACTS).unlink(missing_ok=True)
            lock.truncate(0)
            for entry in self.dir.iterdir():
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                elif entry != self._lock:
                    entry.unlink()
            (self.dir / layout.LOGS).mkdir()
            with (self.dir / layout.SUPERVISOR_LOG).open("w") as log:
                subprocess.run(
                    [sys.executable, "-m", "lab.supervisor", str(self.dir)],
                    cwd=layout.CHECKOUT,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno()],
                    check=False,
                )
        return True

    def _stop(self) -> None:
        for how in (signal.SIGTERM, signal.SIGKILL):
            sent = False
            deadline = time.monotonic() + STOP_SECONDS
            while time.monotonic() < deadline:
                if not self._supervised():
                    return
                # A supervisor that has only just been launched has not written its pid yet.
                if not sent and (pid := self._lock.read_text()):
                    sent = True
                    with suppress(ProcessLookupError):
                        os.kill(int(pid), how)
                time.sleep(0.02)
        raise LabError(f"The lab's supervisor, whose pid is in {self._lock}, does not stop.")

    def _write_env(self) -> None:
        values = {name: shlex.quote(value) for name, value in self.env.items()}
        values["PATH"] = f'{shlex.quote(PATH)}:"$PATH"'
        (self.dir / "env").write_text("".join(f"export {name}={value}\n" for name, value in values.items()))


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

"""Internal: a process that holds a private tenant's Lease while the playbook's next plays change its machines.

Each task runs in a process of its own, so no task could hold the Lease for that long. The holder ends when the tenant
module is called again, or when the playbook ends, however that happens.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._kube.connection import CONNECTION_OPTIONS, connect
from ..._kube.identity import cluster_id
from ..._kube.lock import locked
from ..._systems.vcluster.lifecycle import lock_name
from ..input.request import TenantRequest

_HELD = "held"
_CHECK_SECONDS = 0.1


@dataclass(frozen=True)
class _Config:
    playbook: int
    marker: str
    """A file in the playbook's temporary folder. The holder runs as long as it exists."""
    connection: Object
    lock: str | None
    timeout: int
    borrowed: str | None
    """The path of a temporary kubeconfig that is written only for those plays."""


def start_lease_holder(
    kube: Kube, run: Run, request: TenantRequest, connection: Object, *, locks: bool, borrowed: Path | None
) -> None:
    """Start the holder and wait until it has the Lease. Outside a playbook there are no later plays, so do nothing."""
    playbook, marker = multiprocessing.parent_process(), _marker(kube, run, request)
    if not playbook or not playbook.pid or not marker or not (locks or borrowed):
        return
    marker.touch()
    options = {name: connection.get(name) for name in CONNECTION_OPTIONS}
    lock, timeout = lock_name(request.namespace) if locks else None, request.settings["timeout"]
    config = _Config(playbook.pid, str(marker), options, lock, timeout, str(borrowed or "") or None)
    collections = str(Path(__file__).parents[__name__.count(".")])
    holder = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=json.dumps(asdict(config)),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": os.pathsep.join([collections, *filter(None, sys.path)])},
        text=True,
        start_new_session=True,
        check=False,
    )
    if holder.stdout != _HELD:
        raise Failure(holder.stdout or "the process that holds its lock for the machines did not start; run again.")


def dismiss_lease_holder(kube: Kube, run: Run, request: TenantRequest) -> None:
    """End the holder that an earlier call started, and wait until it has let go."""
    marker = _marker(kube, run, request)
    if marker and marker.exists():
        with marker.open() as file:
            marker.unlink()
            fcntl.flock(file, fcntl.LOCK_EX)


def _marker(kube: Kube, run: Run, request: TenantRequest) -> Path | None:
    return run.shared_folder and run.shared_folder / f"holder-{cluster_id(kube)}-{request.name}"


def _hold_lease(config: _Config) -> None:
    marker, run = Path(config.marker), Run()
    threading.Thread(target=_end_with_playbook, args=(config,), daemon=True).start()
    with contextlib.ExitStack() as exits:
        fcntl.flock(exits.enter_context(marker.open()), fcntl.LOCK_EX)
        try:
            if config.lock:
                kube = exits.enter_context(connect(config.connection, run))
                exits.enter_context(locked(kube, run, config.lock, Deadline(config.timeout)))
        except Failure as failure:
            _answer(run.redact(str(failure)))
            return
        _answer(_HELD)
        while marker.exists():
            time.sleep(_CHECK_SECONDS)
        _remove_kubeconfig(config)


def _end_with_playbook(config: _Config) -> None:
    """Exit when the playbook's process dies, and leave the Lease to expire, as any killed run does."""
    with contextlib.suppress(ProcessLookupError):
        while not _is_zombie(config.playbook):
            os.kill(config.playbook, 0)
            time.sleep(_CHECK_SECONDS)
    _remove_kubeconfig(config)
    os._exit(0)


def _is_zombie(pid: int) -> bool:
    """Tell whether a process has ended without being reaped, as in a container that has no init."""
    with contextlib.suppress(OSError):
        return "\nState:\tZ" in Path(f"/proc/{pid}/status").read_text(encoding="utf-8")
    return False


def _answer(text: str) -> None:
    """Write the answer and close the pipe, since the module reads until end of file."""
    os.write(1, text.encode())
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _remove_kubeconfig(config: _Config) -> None:
    if config.borrowed:
        Path(config.borrowed).unlink(missing_ok=True)


if __name__ == "__main__":
    _config = _Config(**json.load(sys.stdin))
    # The first process ends at once, so the module need not wait for a child that outlives it.
    if not os.fork():
        _hold_lease(_config)

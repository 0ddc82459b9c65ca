"""Internal: where things are on a server, and our record of what it is."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.files import write_file
from ..._core.run import Run
from ..._core.stored import Format, reading

HOME = Path("/var/lib/gpufleet")
RECORD = HOME / "machine.json"
FORMAT = Format()
JOIN_SCRIPT = HOME / "join.sh"
LOCK = Path("/run/gpufleet.lock")

MEMLOCK_DROP_IN = Path("/etc/systemd/system/containerd.service.d/90-gpufleet-memlock.conf")
MEMLOCK_PENDING = Path("/run/gpufleet-memlock.pending")
"""Exists while containerd has yet to restart for that drop-in. A reboot does both."""

KUBELET_CONFIG = Path("/etc/kubernetes/kubelet.conf")
KUBELET_CA = Path("/etc/kubernetes/pki/ca.crt")
KUBELET_FLAGS = Path("/var/lib/kubelet/kubeadm-flags.env")

VCLUSTER_UNIT = Path("/etc/systemd/system/vcluster.service")
VCLUSTER_CONFIG = Path("/etc/vcluster/vcluster.yaml")
VCLUSTER_CA = Path("/var/lib/vcluster/pki/ca.crt")
VCLUSTER_KUBECONFIG = Path("/var/lib/vcluster/kubeconfig.yaml")
VCLUSTER_JOIN_SCRIPT = Path("/var/lib/vcluster/node/join.sh")


def read(path: Path) -> str:
    """Return a file's text, or an empty string if there is no such file."""
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except FileNotFoundError:
        return ""


def write(path: Path, text: str, mode: int = 0o600) -> None:
    write_file(path, text.encode(), mode)


def read_record() -> Object:
    text, where = read(RECORD), str(RECORD)
    with reading(where, "restore it, or reinstall the machine"):
        return FORMAT.migrated(where, json.loads(text)) if text else {}


def write_record(**record: object) -> None:
    write(RECORD, json.dumps({**record, "format": FORMAT.version}, indent=2))


def forget() -> None:
    # The record goes first, since without the scripts it would ask for a reset that nothing could run.
    RECORD.unlink(missing_ok=True)
    if HOME.exists():
        shutil.rmtree(HOME)


@contextlib.contextmanager
def exclusively(run: Run) -> Iterator[None]:
    """Lock the machine against other runs, since one that lost its connection may still be at work."""
    if run.check_mode:
        yield
        return
    with LOCK.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure("another run is still at work on this machine", "wait for it and run again.") from None
        yield


def fingerprints(pem: str) -> list[str]:
    """Return a fingerprint of each certificate in a bundle, whatever its line ends."""
    bodies = re.findall(r"-----BEGIN CERTIFICATE-----(.*?)-----END", pem, re.DOTALL)
    return [hashlib.sha256("".join(body.split()).encode()).hexdigest() for body in bodies]

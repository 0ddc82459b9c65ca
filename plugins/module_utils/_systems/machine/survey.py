"""Internal: what a server is, and which cluster it belongs to."""

from __future__ import annotations

import platform
import re
import shutil
import socket
from pathlib import Path

from ..._core.data import Object
from . import files
from .system import ROOT_PATH
from .web import api_fault

_PROGRAMS = ("curl", "iptables")
_LISTENING = "0A"


def survey() -> Object:
    has_control_plane = files.VCLUSTER_UNIT.exists()
    override = re.search(r"--hostname-override=([-.\w]+)", files.read(files.KUBELET_FLAGS))
    return {
        "os": os_release(files.read(Path("/etc/os-release"))),
        "architecture": platform.machine(),
        "has_systemd": Path("/run/systemd/system").is_dir(),
        "missing_programs": [name for name in _PROGRAMS if not shutil.which(name, path=ROOT_PATH)],
        "listening_ports": listening_ports(files.read(Path("/proc/net/tcp")) + files.read(Path("/proc/net/tcp6"))),
        "free_gib": shutil.disk_usage("/var/lib").free // 1024**3,
        "selinux_enforcing": files.read(Path("/sys/fs/selinux/enforce")).strip() == "1",
        "has_swap": len(files.read(Path("/proc/swaps")).splitlines()) > 1,
        "node_name": override[1] if override else socket.gethostname().lower(),
        "is_joined": files.KUBELET_CONFIG.exists(),
        "kubelet_ca": files.fingerprints(files.read(files.KUBELET_CA)),
        "has_join_script": files.JOIN_SCRIPT.exists(),
        "has_control_plane": has_control_plane,
        "control_plane_ca": files.fingerprints(files.read(files.VCLUSTER_CA)),
        "is_serving": has_control_plane and api_fault("localhost") is None,
        "record": files.read_record(),
    }


def os_release(text: str) -> Object:
    fields = {key: value.strip().strip("\"'") for key, value in re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE)}
    return {
        "id": fields.get("ID", ""),
        "like": fields.get("ID_LIKE", "").split(),
        "version": fields.get("VERSION_ID", ""),
        "name": fields.get("PRETTY_NAME") or fields.get("ID") or "an unknown system",
    }


def listening_ports(table: str) -> list[int]:
    rows = [line.split() for line in table.splitlines()]
    return sorted({int(row[1].rpartition(":")[2], 16) for row in rows if row[3:4] == [_LISTENING]})

"""Internal: the subnet manager's process. UFM runs one too."""

from __future__ import annotations

import contextlib
from pathlib import Path

PROC = Path("/proc")


def running(pid_file: str | None) -> dict[int, str]:
    """Return each running OpenSM's process ID, with an identifier that no later process will have."""
    found = {}
    for pid in _candidates(pid_file):
        with contextlib.suppress(OSError):
            name, __, rest = (PROC / pid / "stat").read_text(errors="replace").partition("(")[2].rpartition(") ")
            state, *fields = rest.split()
            if name == "opensm" and state != "Z":
                boot = (PROC / "sys/kernel/random/boot_id").read_text().strip()
                found[int(pid)] = f"{boot} {pid} {fields[18]}"
    return found


def _candidates(pid_file: str | None) -> list[str]:
    try:
        names = Path(pid_file).read_text(errors="replace").split() if pid_file else [p.name for p in PROC.iterdir()]
    except OSError:
        return []
    return [name for name in names if name.isdigit()]

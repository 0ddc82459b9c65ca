"""Which systems are real in this run."""

import os

from . import gpu_operator, kai, nodewright, vcluster
from .system import System

SYSTEMS = (kai.SYSTEM, vcluster.SYSTEM, gpu_operator.SYSTEM, nodewright.SYSTEM)


def real_systems() -> list[System]:
    return [system for system in SYSTEMS if not _why_not(system)]


def is_real(name: str) -> bool:
    return not _why_not({system.name: system for system in SYSTEMS}[name])


def report() -> list[str]:
    """Say of each system whether it is real, and if not, why."""
    return [
        f"{system.name}: stand-in ({why})"
        if (why := _why_not(system))
        else f"{system.name}: real ({', '.join(archive.stem for archive in system.archives)})"
        for system in SYSTEMS
    ]


def _why_not(system: System) -> str:
    chosen = os.environ.get("UPSTREAM_SYSTEMS", "").replace(",", " ").split()
    if unknown := set(chosen) - {each.name for each in SYSTEMS} - {"none"}:
        known = ", ".join(each.name for each in SYSTEMS)
        raise ValueError(f"UPSTREAM_SYSTEMS has {', '.join(sorted(unknown))}; write none, or some of {known}.")
    if not os.environ.get("UPSTREAM_DIR"):
        return "UPSTREAM_DIR is not set"
    if chosen and system.name not in chosen:
        return "not in UPSTREAM_SYSTEMS"
    return f"UPSTREAM_DIR lacks {system.missing[0]}" if system.missing else ""

"""Finds Debian's OpenSM, simulator and diagnostics, which are unpacked on first use."""

from pathlib import Path

from ..debian import unpack
from ..layout import TOOLS

ROOT = TOOLS / "infiniband"
PACKAGES = ("opensm", "ibsim-utils", "infiniband-diags")
# Their names carry versions that differ between releases.
LIBRARIES = ("libopensm", "libosm", "libib", "libumad2sim", "libwrap")


def install() -> None:
    unpack(ROOT, PACKAGES, LIBRARIES)


def environment() -> dict[str, str]:
    """What makes a program find its libraries, and talk to the simulator in place of a device."""
    simulator = next(ROOT.rglob("libumad2sim.so"))
    # A list of preloads cannot hold a path with a space, so it is found by name.
    folders = {path.parent for path in ROOT.rglob("lib*.so*")}
    return {"LD_LIBRARY_PATH": ":".join(map(str, sorted(folders))), "LD_PRELOAD": simulator.name}


def path(name: str) -> Path:
    return next(ROOT.glob(f"usr/*bin/{name}"))

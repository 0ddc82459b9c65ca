"""Unpacks Debian's OpenSM, simulator and diagnostics, once for all the labs of a checkout and without root."""

import fcntl
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ..handle import LabError
from ..layout import TOOLS

ROOT = TOOLS / "infiniband"
PACKAGES = ("opensm", "ibsim-utils", "infiniband-diags")
# Their names carry versions that differ between releases.
LIBRARIES = ("libopensm", "libosm", "libib", "libumad2sim", "libwrap")


class Unavailable(LabError):
    """The programs cannot be had on this machine."""


def install() -> None:
    if ROOT.exists():
        return
    if not all(map(shutil.which, ("apt-get", "apt-cache", "dpkg-deb"))):
        raise Unavailable(f"{', '.join(PACKAGES)} come from Debian or Ubuntu, and this machine has no apt.")
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / "infiniband.lock").open("w") as lock, tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ROOT.exists():
            print(f"Unpacking {', '.join(PACKAGES)}", file=sys.stderr)
            _unpack(Path(scratch)).rename(ROOT)


def environment() -> dict[str, str]:
    """What makes a program find its libraries, and talk to the simulator in place of a device."""
    simulator = next(ROOT.rglob("libumad2sim.so"))
    # A list of preloads cannot hold a path with a space, so it is found by name.
    folders = {path.parent for path in ROOT.rglob("lib*.so*")}
    return {"LD_LIBRARY_PATH": ":".join(map(str, sorted(folders))), "LD_PRELOAD": simulator.name}


def path(name: str) -> Path:
    return next(ROOT.glob(f"usr/*bin/{name}"))


def _unpack(scratch: Path) -> Path:
    try:
        _download(scratch, [])
    except Unavailable:
        # The machine's package lists are missing or old, and only root could refresh those.
        (scratch / "lists/partial").mkdir(parents=True)
        own_lists = ["-o", f"Dir::State::Lists={scratch / 'lists'}", "-o", f"Dir::Cache={scratch}"]
        _run(scratch, "apt-get", *own_lists, "update")
        _download(scratch, own_lists)
    for package in scratch.glob("*.deb"):
        _run(scratch, "dpkg-deb", "--extract", package.name, "root")
    return scratch / "root"


def _download(scratch: Path, options: list[str]) -> None:
    needed = _run(scratch, "apt-cache", *options, "depends", "--recurse", "--important", *PACKAGES).splitlines()
    libraries = [name for name in needed if name.startswith(LIBRARIES) and ":" not in name]
    _run(scratch, "apt-get", *options, "download", *PACKAGES, *libraries)


def _run(folder: Path, *command: str) -> str:
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300, check=True).stdout
    except subprocess.SubprocessError as error:
        raise Unavailable(f"{command[0]} failed: {str(getattr(error, 'stderr', '') or error).strip()[-500:]}") from None

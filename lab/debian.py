"""Unpacks Debian's builds of programs that conda-forge lacks, once for all labs of a checkout and without root."""

import fcntl
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .handle import LabError
from .layout import TOOLS


class Unavailable(LabError):
    """The programs cannot be had on this machine."""


def unpack(root: Path, packages: tuple[str, ...], dependencies: tuple[str, ...]) -> None:
    """Unpack the packages into a folder, with those of their dependencies whose names start like one of these."""
    if root.exists():
        return
    if not all(map(shutil.which, ("apt-get", "apt-cache", "dpkg-deb"))):
        raise Unavailable(f"{', '.join(packages)} come from Debian or Ubuntu, and this machine has no apt.")
    TOOLS.mkdir(exist_ok=True)
    with root.with_suffix(".lock").open("w") as lock, tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            print(f"Unpacking {', '.join(packages)}", file=sys.stderr)
            _unpack(Path(scratch), packages, dependencies).rename(root)


def promtool() -> Path:
    """Return Prometheus's tool, which conda-forge's build leaves out. Later releases give it a package of its own."""
    unpack(TOOLS / "promtool", ("prometheus",), ("promtool",))
    return TOOLS / "promtool/usr/bin/promtool"


def _unpack(scratch: Path, packages: tuple[str, ...], dependencies: tuple[str, ...]) -> Path:
    def download(*options: str) -> None:
        needed = _run(scratch, "apt-cache", *options, "depends", "--recurse", "--important", *packages).splitlines()
        chosen = [name for name in needed if name.startswith(dependencies) and ":" not in name]
        _run(scratch, "apt-get", *options, "download", *packages, *chosen)

    try:
        download()
    except Unavailable:
        # The machine's package lists are missing or old, and only root could refresh those.
        (scratch / "lists/partial").mkdir(parents=True)
        own_lists = ["-o", f"Dir::State::Lists={scratch / 'lists'}", "-o", f"Dir::Cache={scratch}"]
        _run(scratch, "apt-get", *own_lists, "update")
        download(*own_lists)
    for package in scratch.glob("*.deb"):
        _run(scratch, "dpkg-deb", "--extract", package.name, "root")
    return scratch / "root"


def _run(folder: Path, *command: str) -> str:
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300, check=True).stdout
    except subprocess.SubprocessError as error:
        raise Unavailable(f"{command[0]} failed: {str(getattr(error, 'stderr', '') or error).strip()[-500:]}") from None

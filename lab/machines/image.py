"""The Debian root file system that all machines share, built once for a checkout."""

import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

from ..handle import LabError
from ..layout import TOOLS

FOLDER = TOOLS / "machine"
ROOT = FOLDER / "rootfs"
# No PyYAML or other library: what runs on servers must do with Python's standard one.
PACKAGES = "systemd,systemd-sysv,dbus,openssh-server,python3,sudo,iproute2,curl,iptables,procps"


def build() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    stamp = FOLDER / "packages"
    with (FOLDER / "build.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_text() == PACKAGES:
            return
        print("Building the machines' root file system", file=sys.stderr)
        shutil.rmtree(ROOT, ignore_errors=True)
        # This machine's own sources, where it has Debian's, so that a mirror is honoured.
        sources = filter(Path.exists, [Path("/etc/apt/sources.list.d/debian.sources")])
        command = ["mmdebstrap", "--variant=apt", f"--include={PACKAGES}", "bookworm", str(ROOT), *map(str, sources)]
        # A killed build would otherwise leave this machine's /dev/shm mounted in a folder that the next one deletes.
        command = ["unshare", "--mount", *command]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        if result.returncode:
            raise LabError(f"mmdebstrap failed:\n{result.stderr[-3000:]}")
        stamp.write_text(PACKAGES)

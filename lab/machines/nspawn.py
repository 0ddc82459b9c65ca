"""One machine: systemd-nspawn on an overlay of the shared image, in namespaces and a cgroup of its own."""

import asyncio
import os
import shutil
import signal
from collections.abc import Collection
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

from .. import layout
from ..control import until
from . import image, wire
from .handle import FILES, SSH_PORT

SHARED = Path("shared")
"""Seen by every machine as /mnt/lab."""

# The overlay is mounted in a private mount namespace, so it goes with the machine.
_BOOT = """
set -e
for cgroup; do echo $$ >"$cgroup/cgroup.procs"; done
ln -sfn "$IMAGE" lower
mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work root
mount -t tmpfs tmpfs /run
exec setpriv --pdeathsig TERM systemd-nspawn --boot --directory=root --machine="$NAME" --register=no --keep-unit \
    --private-network --console=passive --link-journal=no --resolv-conf=off --timezone=off --kill-signal=SIGKILL \
    --bind="$SHARED:/mnt/lab"
"""
# Nothing in a machine may apply kernel settings, and the rest only slow its boot.
_MASKED = ("systemd-sysctl.service", "systemd-binfmt.service", "console-getty.service", "timers.target")


def prepare(name: str, address: str) -> Path:
    """Make the machine's disk."""
    folder = Path("disks", name)
    for part in ("root", "work", "upper/etc/lab", "upper/etc/systemd/system/sysinit.target.wants"):
        (folder / part).mkdir(parents=True)
    etc = folder / "upper/etc"
    (etc / "hostname").write_text(f"{name}\n")
    (etc / "hosts").write_text(f"127.0.0.1 localhost {name}\n")
    (etc / "lab/calls").touch()
    gpus = 0 if name.startswith("cpu") else 8
    (etc / "lab/machine").write_text(f"ADDRESS={address}\nGPUS={gpus}\nRELAY_PORT={wire.RELAY_PORT}\n")
    shutil.copy("key.pub", etc / "lab/authorized_keys")
    shutil.copy(FILES / "boot.sh", etc / "lab")
    units = etc / "systemd/system"
    shutil.copy(FILES / "lab-boot.service", units)
    (units / "sysinit.target.wants/lab-boot.service").symlink_to("../lab-boot.service")
    # As before systemd 251. A machine may be unable to exceed its host's limit, and then has room to rise from this.
    (etc / "systemd/system.conf").write_text("[Manager]\nDefaultLimitMEMLOCK=64K\n")
    for unit in _MASKED:
        (units / unit).symlink_to("/dev/null")
    return folder


async def keep_running(folder: Path, address: str, subnets: Collection[str]) -> None:
    """Boot the machine again whenever it goes down. File `leader` holds the pid of its systemd while SSH answers."""
    while True:
        async with AsyncExitStack() as exits:
            cgroups = [parent / f"lab-{os.getpid()}-{folder.name}" for parent in _own_cgroups()]
            for cgroup in cgroups:
                cgroup.mkdir()
                exits.callback(_remove_cgroup, cgroup)
            process = await _boot(folder, cgroups)
            exits.push_async_callback(_cut_power, process)
            leader = await _leader_of(process)
            exits.enter_context(closing(await wire.outbound(leader, subnets)))
            for port, inner_port in ((SSH_PORT, 22), (8443, 8443)):
                exits.enter_context(closing(await wire.inbound(leader, address, port, inner_port)))
            await until(lambda: _has_ssh(leader))  # noqa: B023
            await until(lambda: asyncio.sleep(0, (folder / "upper/etc/sudoers.d/admin").exists()))
            (folder / "leader.draft").write_text(str(leader))
            (folder / "leader.draft").replace(folder / "leader")
            await process.wait()


async def _boot(folder: Path, cgroups: list[Path]) -> asyncio.subprocess.Process:
    variables = {"IMAGE": str(image.ROOT), "NAME": folder.name, "SHARED": str(SHARED.resolve())}
    with (layout.LOGS / f"{folder.name}.log").open("a") as log:
        return await asyncio.create_subprocess_exec(
            *["unshare", "--mount", "sh", "-c", _BOOT, "boot", *map(str, cgroups)],
            cwd=folder,
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", **variables},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )


async def _leader_of(process: asyncio.subprocess.Process) -> int:
    while process.returncode is None:
        with suppress(OSError):
            for status in Path("/proc").glob("[0-9]*/stat"):
                with suppress(OSError):
                    pid, program, _, parent = status.read_text().split()[:4]
                    if (program, parent) == ("(systemd)", str(process.pid)):
                        return int(pid)
        await asyncio.sleep(0.1)
    raise RuntimeError(f"systemd-nspawn ended with status {process.returncode}")


async def _has_ssh(leader: int) -> bool:
    with suppress(ConnectionError):
        (await wire.connect_to(leader, 22))[1].close()
        return True
    return False


async def _cut_power(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        process.send_signal(signal.SIGTERM)
        await process.wait()


def _own_cgroups() -> list[Path]:
    """In the hierarchies that systemd uses. Two systemds in one cgroup would stop each other's services."""
    own = {
        name: path for _, name, path in (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().split())
    }
    root = Path("/sys/fs/cgroup")
    mounts = (
        {"": root} if (root / "cgroup.procs").exists() else {"": root / "unified", "name=systemd": root / "systemd"}
    )
    return [mount / own[name].lstrip("/") for name, mount in mounts.items() if name in own and mount.exists()]


def _remove_cgroup(cgroup: Path) -> None:
    for folder, _, _ in os.walk(cgroup, topdown=False):
        Path(folder).rmdir()

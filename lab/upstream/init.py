"""Process 1 of a real pod, inside its namespaces. It runs the containers, and hands the lab sockets of its network.

The pod has only a loopback interface, so a program that listens on all interfaces is still out of everybody's reach.
"""

import ctypes
import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC = 1, 32, 4096, 16384
LOCKED_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC
SIOCSIFFLAGS, SIOCSIFADDR, SIOCSIFNETMASK, IFF_UP = 0x8914, 0x8916, 0x891C, 1
STOP_SECONDS = 3
_libc = ctypes.CDLL(None, use_errno=True)
_started: list[subprocess.Popen[bytes]] = []


def main(plan_file: str, channel_fd: str) -> int:
    plan = json.loads(Path(plan_file).read_text())
    _bring_up_loopback(plan["address"])
    channel, status = socket.socket(fileno=int(channel_fd)), 0
    # The lab first asks for the sockets on which the containers reach out.
    _hand_out_sockets(channel)
    threading.Thread(target=_serve_then_stop, args=[channel], daemon=True).start()
    for container in plan["containers"]:
        if status := _run(container):
            break
    return status


def _bring_up_loopback(address: str) -> None:
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        for request, value in ((SIOCSIFADDR, address), (SIOCSIFNETMASK, "255.255.255.255")):
            fcntl.ioctl(
                control, request, struct.pack("16sH2x4s16x", b"lo:pod", socket.AF_INET, socket.inet_aton(value))
            )


def _hand_out_sockets(channel: socket.socket) -> None:
    """Answer each `s` with a new socket, until anything else comes."""
    while channel.recv(1) == b"s":
        with socket.socket() as fresh:
            socket.send_fds(channel, [b"s"], [fresh.fileno()])


def _serve_then_stop(channel: socket.socket) -> None:
    """End the pod once the lab closes the channel, or dies."""
    with suppress(OSError):
        _hand_out_sockets(channel)
    for process in _started:
        process.terminate()
    time.sleep(STOP_SECONDS)
    os._exit(137)


def _run(container: dict[str, Any]) -> int:
    root = Path(container["root"])
    for target, source, is_read_only in sorted(container["mounts"]):
        _bind(Path(source), root / target.lstrip("/"), is_read_only=is_read_only)
    for name in ("proc", "tmp"):
        (root / name).mkdir(exist_ok=True)
    _mount("proc", root / "proc", 0, kind=b"proc")

    def enter() -> None:
        os.chroot(root)
        os.chdir(container["folder"])

    _started.append(subprocess.Popen(container["command"], env=container["env"], preexec_fn=enter))
    return _started[-1].wait()


def _bind(source: Path, target: Path, *, is_read_only: bool) -> None:
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
    elif not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch()
    _mount(str(source), target, MS_BIND | MS_REC)
    if is_read_only:
        _mount("", target, MS_BIND | MS_REMOUNT | MS_RDONLY | (os.statvfs(target).f_flag & LOCKED_FLAGS))


def _mount(source: str, target: Path, flags: int, kind: bytes | None = None) -> None:
    if _libc.mount(source.encode(), bytes(target), kind, flags, None):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(target))


if __name__ == "__main__":
    if os.getpid() != 1:
        sys.exit("This runs only as process 1 of a PID namespace of its own.")
    sys.exit(main(*sys.argv[1:]))

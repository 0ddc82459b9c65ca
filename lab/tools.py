"""Installs the real programs from conda-forge, once for all the labs of a checkout."""

import fcntl
import sys
from pathlib import Path

from .layout import TOOLS

PINS = {
    TOOLS: ["etcd=3.4.16", "kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "kubernetes-helm=3.19.0"],
    TOOLS / "helm4": ["kubernetes-helm=4.2.0"],
    TOOLS / "gateway": ["oauth2-proxy=7.15.1", "nginx=1.31.1", "valkey-server=9.1.0"],
    TOOLS / "s3": ["minio-server=2025.01.20.14.49.07"],
    TOOLS / "traefik": ["traefik=3.7.1"],
    TOOLS / "prometheus": ["prometheus=2.34.0"],
}


def install() -> None:
    """Install what is missing. With everything present this touches no network and writes nothing."""
    if all(map(_installed, PINS)):
        return
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for prefix, pins in PINS.items():
            if not _installed(prefix):
                print(f"Installing {', '.join(pins)}", file=sys.stderr)
                _download(prefix, pins)
                (prefix / "pins").write_text(" ".join(pins))


def _installed(prefix: Path) -> bool:
    stamp = prefix / "pins"
    return stamp.exists() and stamp.read_text().split() == PINS[prefix]


def _download(prefix: Path, pins: list[str]) -> None:
    # Imported here so that `import lab` stays cheap.
    import asyncio

    import rattler

    async def download() -> None:
        records = await rattler.solve(["conda-forge"], pins, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)

    asyncio.run(download())

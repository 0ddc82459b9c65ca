"""A real S3 server, MinIO, on a loopback port."""

import secrets
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from . import layout, processes, tools

# By default it asks its maker for updates, and serves a console on every interface.
QUIET = {"MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_BROWSER": "off"}
START_SECONDS = 60


@dataclass(frozen=True)
class S3:
    url: str
    access_key: str
    secret_key: str


@contextmanager
def serve(folder: Path) -> Iterator[S3]:
    """Run a server that keeps its data in this folder, and has no bucket yet."""
    tools.install()
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    server = S3(f"http://{address}", secrets.token_hex(8), secrets.token_hex(16))
    keys = {"MINIO_ROOT_USER": server.access_key, "MINIO_ROOT_PASSWORD": server.secret_key}
    # Without MINIO_CI_CD it sets a gigabyte of memory aside.
    env = {**processes.environment(), **QUIET, **keys, "MINIO_CI_CD": "on", "HOME": str(folder)}
    command = [str(layout.TOOLS / "s3/bin/minio"), "server", "--quiet", f"--address={address}", str(folder / "data")]
    log = folder / "minio.log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=env, stdout=output, stderr=output, preexec_fn=processes.end_with_parent) as minio,
    ):
        try:
            end = time.monotonic() + START_SECONDS
            while not _is_ready(address):
                if minio.poll() is not None or time.monotonic() > end:
                    raise processes.Exited(f"MinIO did not start:\n{log.read_text()[-1500:]}")
                time.sleep(0.1)
            yield server
        finally:
            minio.kill()


def _is_ready(address: str) -> bool:
    connection = HTTPConnection(address, timeout=5)
    try:
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()

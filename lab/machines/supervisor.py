"""The one background process of a set of machines: their parent, their network and vCluster's release server."""

import asyncio
import json
import logging
import os
import signal
import subprocess
import sys
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web

from .. import layout, pki, serving
from ..control import until
from ..network import Network
from . import image, nspawn, wire
from .handle import FILES, SSH_PORT
from .standalone import Standalones


async def start(tasks: asyncio.TaskGroup, exits: AsyncExitStack, lab_url: str, names: list[str]) -> None:
    network = Network()
    exits.callback((await network.serve_tunnels()).close)
    nspawn.SHARED.mkdir()
    standalones = Standalones(tasks, exits, network)
    exits.enter_context(closing(await asyncio.start_unix_server(standalones.accept, nspawn.SHARED / "standalone.sock")))
    releases_url = await _serve_releases(exits, network.address)

    addresses = dict(zip(names, network.balancer_addresses, strict=False))
    _make_keys(list(addresses.values()))
    subnets = {wire.subnet_of(network.address), wire.subnet_of(str(urlsplit(lab_url).hostname))}
    disks = [nspawn.prepare(name, address) for name, address in addresses.items()]
    for disk in disks:
        tasks.create_task(nspawn.keep_running(disk, addresses[disk.name], subnets))
    await until(lambda: asyncio.sleep(0, all((disk / "leader").exists() for disk in disks)))
    draft = layout.FACTS.with_suffix(".draft")
    draft.write_text(json.dumps({"addresses": addresses, "releases_url": releases_url}))
    draft.rename(layout.FACTS)


async def _serve_releases(exits: AsyncExitStack, address: str) -> str:
    async def asset(request: web.Request) -> web.FileResponse:
        return web.FileResponse(FILES / request.match_info.get("installer", "vcluster"))

    app = web.Application()
    app.router.add_get(r"/v{version}/{installer:install-standalone\.sh}", asset)
    app.router.add_get("/v{version}/vcluster-linux-{arch:amd64|arm64}-standalone", asset)
    authority = pki.Authority.create("releases")
    layout.CA_FILE.write_text(authority.cert)
    port = await exits.enter_async_context(serving.https(app, address, authority.server_context(address)))
    return f"https://{address}:{port}"


def _make_keys(addresses: list[str]) -> None:
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key"], check=True)
    host_key = (image.ROOT / "etc/ssh/ssh_host_ed25519_key.pub").read_text()
    Path("known_hosts").write_text("".join(f"[{address}]:{SSH_PORT} {host_key}" for address in addresses))


async def supervise(lab_url: str, names: list[str]) -> None:
    async def live() -> None:
        async with AsyncExitStack() as exits, asyncio.TaskGroup() as tasks:
            await start(tasks, exits, lab_url, names)
            # Stopping the lab removes this folder, which stops the machines too.
            while layout.LOCK.exists():
                await asyncio.sleep(1)
            life.cancel()

    life = asyncio.create_task(live())
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, life.cancel)
    with suppress(asyncio.CancelledError):
        await life


def main(folder: str, lab_url: str, *names: str) -> None:
    if os.fork():
        os._exit(0)
    os.setsid()
    os.umask(0o022)  # The disks' files are the machines' own, and the folder around them is private.
    os.chdir(folder)
    layout.LOCK.write_text(str(os.getpid()))
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s %(message)s")
    asyncio.run(supervise(lab_url, list(names)))


if __name__ == "__main__":
    main(*sys.argv[1:])

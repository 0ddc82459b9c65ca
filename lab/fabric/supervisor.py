"""The one background process of a fabric. SIGUSR1 restarts the manager, as its service manager would."""

import asyncio
import json
import os
import signal
import ssl
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from ..objects import Json
from ..pki import Authority
from ..serving import https
from . import topology
from .subnet import Subnet
from .ufm import Ufm

GV_CFG = """\
[Server]
ws_protocol = https

[SubnetManager]
# 0 leaves the ports unprotected.
global_m_key_seed = 0x0000000000000000
m_key_per_port = false
randomize_sa_key = false

[MngNetwork]
default_membership = {membership}
"""
OPENSM_CONF = """\
# The port that OpenSM runs on
guid {guid:#018x}

m_key 0x0000000000000000
sm_key 0x0000000000000001
sa_key 0x0000000000000001
"""


class Manager:
    def __init__(self, folder: Path, backend: str, membership: str, extra_ports: int) -> None:
        adapters = topology.adapters(extra_ports)
        self._folder, self.subnet = folder, Subnet(folder, adapters)
        self._ufm = Ufm(folder, adapters, self.subnet.reload) if backend == "ufm" else None
        self._conf = folder / ("conf/opensm" if self._ufm else "conf")
        self._facts: Json = {"backend": backend, "starts": 0}
        self._conf.mkdir(parents=True)
        (self._conf / "opensm.conf").write_text(OPENSM_CONF.format(guid=adapters[0].guid))
        if self._ufm:
            (folder / "conf/gv.cfg").write_text(GV_CFG.format(membership=membership))
        else:
            (self._conf / "partitions.conf").write_text(f"Default=0x7fff, ipoib : ALL={membership}, SELF=full ;\n")

    async def serve(self, exits: AsyncExitStack) -> None:
        if self._ufm:
            authority = Authority.create("fabric")
            (self._folder / "ca.crt").write_text(authority.cert)
            authority.client(self._ufm.login["username"]).save(self._folder / "client")
            context = authority.server_context("127.0.0.1", "localhost", verify_clients=True)
            context.verify_mode = ssl.CERT_OPTIONAL
            port = await exits.enter_async_context(https(self._ufm.application(), "127.0.0.1", context))
            self._facts |= {"url": f"https://127.0.0.1:{port}", **self._ufm.login}

    async def restart(self) -> None:
        if self._ufm:
            self._ufm.running = False
        await self.subnet.stop_opensm()
        fatal = json.loads((self._folder / "steering.json").read_text()).get("fatal_setting")
        if not fatal or fatal not in (self._conf / "opensm.conf").read_text():
            if self._ufm:
                self._ufm.load()
            await self.subnet.start_opensm(self._conf)
            if self._ufm:
                self._ufm.running = True
        # The facts appear last and whole: they are the sign that a start has ended.
        self._facts["starts"] += 1
        (self._folder / "fabric.draft").write_text(json.dumps(self._facts))
        (self._folder / "fabric.draft").rename(self._folder / "fabric.json")


async def supervise(manager: Manager) -> None:
    async def live() -> None:
        async with AsyncExitStack() as exits:
            exits.push_async_callback(manager.subnet.stop)
            await manager.subnet.start()
            await manager.serve(exits)
            # Relative to the working directory, so that a new fabric at the same path does not keep this one alive.
            while Path("lab.lock").exists():
                if due.is_set():
                    due.clear()
                    await manager.restart()
                with suppress(TimeoutError):
                    await asyncio.wait_for(due.wait(), 1)

    due, life = asyncio.Event(), asyncio.create_task(live())
    due.set()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, life.cancel)
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, due.set)
    with suppress(asyncio.CancelledError):
        await life


def main(folder: str, backend: str, membership: str, extra_ports: str) -> None:
    if os.fork():
        os._exit(0)
    os.setsid()
    os.umask(0o077)
    os.chdir(folder)
    Path("lab.lock").write_text(str(os.getpid()))
    asyncio.run(supervise(Manager(Path(folder), backend, membership, int(extra_ports))))


if __name__ == "__main__":
    main(*sys.argv[1:])

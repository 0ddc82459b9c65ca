"""The one background process of a lab: parent of the real programs and home of all the stand-ins."""

import asyncio
import json
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from pathlib import Path

from . import chart_server, diagnostics, enforcement, layout, nodewright, operators, runai, storage
from .argocd import ArgoCD
from .host import add_nodes, boot
from .kai import grouper
from .kai.admission import Webhooks
from .kai.scheduler import Scheduler
from .kubelet import Kubelet
from .network import ServiceProxy
from .nodewright import pods as package_pods
from .operators import gpu
from .platform.server import Platform
from .router import Router
from .upstream.runtime import Runtime
from .upstream.systems import is_real, report
from .vcluster.control_plane import ControlPlanes

Commands = Mapping[str, Callable[..., Awaitable[object]]]


async def start(tasks: asyncio.TaskGroup, exits: AsyncExitStack) -> None:
    host = await boot(tasks, exits)
    proxy = ServiceProxy(host.cluster, host.network)
    await proxy.start()
    await storage.start(host.cluster)
    facts = await chart_server.start(host)
    facts["systems"] = "\n".join(report())
    facts["router_port"] = str(await Router(host, proxy).start())
    platform = Platform(host)
    facts |= await platform.start()
    await ArgoCD(host.cluster).start()
    webhooks = Webhooks(host)
    if not is_real("kai"):
        await webhooks.start()
        await grouper.start(host.cluster)
        await Scheduler(host.cluster).start()
    await operators.start(host.cluster)
    if not is_real("nodewright"):
        await nodewright.start(host.cluster)
    runai_server = runai.Server(host)
    facts["runai_port"] = str(await runai_server.start())
    await runai.follow(host.cluster)
    control_planes = ControlPlanes(host, platform)
    await control_planes.start()
    programs = (
        gpu.program_for,
        Runtime(host).program_for,
        control_planes.program_for,
        platform.program_for,
        enforcement.program_for,
        diagnostics.program_for,
        package_pods.program_for,
    )
    kubelet = Kubelet(host, lambda pod: next(filter(None, (each(pod) for each in programs)), None))
    await add_nodes(host, await kubelet.start())

    async def route(address: str, port: int, local_port: int) -> None:
        exits.enter_context(host.network.route((address, port), ("127.0.0.1", local_port)))

    commands: Commands = {
        "route": route,
        "stop_queue_webhook": webhooks.stop_queue_webhook,
        "start_queue_webhook": webhooks.start_queue_webhook,
        "swap_project_prefix": platform.swap_project_prefix,
        "platform_requests": platform.requests,
        "restart_api_server": host.restart_api_server,
        "freeze": host.freeze,
        "runai": runai_server.command,
    }
    exits.callback((await asyncio.start_unix_server(partial(obey, commands), layout.CONTROL_SOCKET)).close)
    # The facts appear last and whole: they are the sign that the lab is ready.
    draft = layout.FACTS.with_suffix(".draft")
    draft.write_text(json.dumps(facts))
    draft.rename(layout.FACTS)


async def obey(commands: Commands, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer):
        name, *arguments = json.loads(await reader.readline())
        writer.write(json.dumps(await commands[name](*arguments)).encode())


async def supervise() -> None:
    async def live() -> None:
        async with AsyncExitStack() as exits, asyncio.TaskGroup() as tasks:
            await start(tasks, exits)
            # A lab whose folder was deleted could never be stopped, so it stops itself.
            while layout.LOCK.exists():
                await asyncio.sleep(5)
            life.cancel()

    life = asyncio.create_task(live())
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, life.cancel)
    with suppress(asyncio.CancelledError):
        await life


def main(folder: str) -> None:
    # Leave the caller's session, and leave it no child to reap. The inherited lock comes along.
    if os.fork():
        os._exit(0)
    os.setsid()
    os.umask(0o077)
    if upstream := os.environ.get("UPSTREAM_DIR"):
        os.environ["UPSTREAM_DIR"] = str(Path(upstream).resolve())
    os.chdir(folder)
    layout.LOCK.write_text(str(os.getpid()))
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s %(message)s")
    asyncio.run(supervise())


if __name__ == "__main__":
    main(sys.argv[1])

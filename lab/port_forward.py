"""A kubelet's side of a port that is forwarded over a WebSocket. It does not speak SPDY, which kubectl needs."""

import asyncio
from contextlib import closing, suppress

from aiohttp import web

from .network import Address

DATA, ERRORS = b"\0", b"\1"


async def serve(request: web.Request, port: int, target: Address | None) -> web.StreamResponse:
    client = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
    await client.prepare(request)
    for channel in (DATA, ERRORS):
        await client.send_bytes(channel + port.to_bytes(2, "little"))
    if not target:
        await client.send_bytes(ERRORS + f"error forwarding port {port}: connection refused".encode())
        return client
    reader, writer = await asyncio.open_connection(*target)

    async def answer() -> None:
        with suppress(OSError):
            while data := await reader.read(65536):
                await client.send_bytes(DATA + data)
        await client.close()

    answering = asyncio.create_task(answer())
    try:
        with closing(writer):
            async for message in client:
                writer.write(message.data.removeprefix(DATA))
    finally:
        answering.cancel()
    return client

"""A kubelet's side of a command that runs in a container, over a WebSocket. It does not speak SPDY either."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from aiohttp import web

STDIN, STDOUT, STDERR, STATUS = b"\0", b"\1", b"\2", b"\3"


class Session:
    def __init__(self, client: web.WebSocketResponse) -> None:
        self._client = client

    async def send(self, channel: bytes, data: bytes) -> None:
        with suppress(OSError):  # The command goes on without its client.
            await self._client.send_bytes(channel + data)

    async def run(self, command: list[str], env: Mapping[str, str]) -> int:
        """Run a process on this session's streams, and return its status."""
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*command, env=env, stdin=pipe, stdout=pipe, stderr=pipe)
        streams: Any = process  # All three are pipes.

        async def feed(stdin: asyncio.StreamWriter) -> None:
            with suppress(OSError):
                async for message in self._client:
                    stdin.write(message.data.removeprefix(STDIN))
                    await stdin.drain()
            stdin.close()

        async def pass_on(channel: bytes, stream: asyncio.StreamReader) -> None:
            while data := await stream.read(65536):
                await self.send(channel, data)

        feeding = asyncio.create_task(feed(streams.stdin))
        try:
            await asyncio.gather(pass_on(STDOUT, streams.stdout), pass_on(STDERR, streams.stderr))
            return await process.wait()
        finally:
            feeding.cancel()
            await asyncio.wait([feeding])


Shell = Callable[[list[str], Session], Awaitable[int]]


async def serve(request: web.Request, shell: Shell) -> web.StreamResponse:
    client = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
    await client.prepare(request)
    session = Session(client)
    await session.send(STDOUT, b"")
    code = await shell(request.query.getall("command"), session)
    failure = {"status": "Failure", "message": f"command terminated with non-zero exit code: {code}"}
    await session.send(STATUS, json.dumps(failure if code else {"status": "Success"}).encode())
    await client.close()
    return client

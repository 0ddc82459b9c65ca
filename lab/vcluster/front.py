"""Port 8443 of a cluster with private nodes, which serves both the Kubernetes API and the join script."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from functools import cache
from urllib.parse import parse_qsl, urlsplit

from .. import pki
from ..apiserver import ApiServer
from ..control import PASSING
from ..network import splice


@dataclass(frozen=True)
class Request:
    path: str
    query: dict[str, str]
    user: str
    """The name in the client's certificate, if it showed one."""


Answer = Callable[[Request], Awaitable[tuple[int, str]]]


@asynccontextmanager
async def serve(server: ApiServer, names: list[str], answer: Answer) -> AsyncIterator[int]:
    """Answer /node/ and pass the rest to the API server, as the same user. Gives the port."""

    @cache
    def as_user(user: str, *groups: str) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata=server.authority.cert)
        context.check_hostname = False
        return server.authority.client(user, *groups).load_into(context) if user else context

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, *PASSING):
            head = await reader.readuntil(b"\r\n\r\n")
            subject = [pair for part in (writer.get_extra_info("peercert") or {}).get("subject", ()) for pair in part]
            user = dict(subject).get("commonName", "")
            url = urlsplit(head.split()[1].decode())
            if url.path.startswith("/node/"):
                status, text = await answer(Request(url.path, dict(parse_qsl(url.query)), user))
                body = text.encode()
                writer.write(b"HTTP/1.1 %d \r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % (status, len(body)))
                writer.write(body)
                await writer.drain()
                return
            groups = [value for key, value in subject if key == "organizationName"]
            upstream = await asyncio.open_connection(server.address, server.port, ssl=as_user(user, *groups))
            upstream[1].write(head)
            await splice((reader, writer), upstream)

    with closing(await asyncio.start_server(accept, server.address, 0, ssl=_context(server.authority, names))) as front:
        yield front.sockets[0].getsockname()[1]


def _context(authority: pki.Authority, names: list[str]) -> ssl.SSLContext:
    context = authority.server_context(*names, verify_clients=True)
    context.verify_mode = ssl.CERT_OPTIONAL
    return context

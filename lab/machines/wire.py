"""The machines' only network: TCP relayed between each one's network namespace and this machine's loopback."""

import asyncio
import ctypes
import os
import socket
import struct
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from ..network import forward, splice

RELAY_PORT = 15001
CLONE_NEWNET = 0x40000000
SO_ORIGINAL_DST = 80
_libc = ctypes.CDLL(None, use_errno=True)


def socket_in(leader: int) -> socket.socket:
    """A socket stays in the namespace where it was made, so this thread visits just to make one."""
    with Path("/proc/thread-self/ns/net").open() as home, Path(f"/proc/{leader}/ns/net").open() as machine:
        _enter(machine.fileno())
        try:
            return socket.socket()
        finally:
            _enter(home.fileno())


def _enter(namespace: int) -> None:
    if _libc.setns(namespace, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


async def connect_to(leader: int, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    inner = socket_in(leader)
    inner.setblocking(False)
    try:
        await asyncio.get_running_loop().sock_connect(inner, ("127.0.0.1", port))
    except OSError:
        inner.close()
        raise
    return await asyncio.open_connection(sock=inner)


async def inbound(leader: int, address: str, port: int, inner_port: int) -> asyncio.Server:
    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            await splice((reader, writer), await connect_to(leader, inner_port))

    return await asyncio.start_server(accept, address, port)


async def outbound(leader: int, subnets: Collection[str]) -> asyncio.Server:
    """Take the connections that the machine's firewall redirects, and make them from here, to these /24s only."""

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        original = writer.get_extra_info("socket").getsockopt(socket.SOL_IP, SO_ORIGINAL_DST, 16)
        port, packed = struct.unpack_from("!2xH4s", original)
        address = socket.inet_ntoa(packed)
        await forward((reader, writer), (address, port) if subnet_of(address) in subnets else None)

    listener = socket_in(leader)
    listener.bind(("127.0.0.1", RELAY_PORT))
    return await asyncio.start_server(accept, sock=listener)


def subnet_of(address: str) -> str:
    return address.rpartition(".")[0]

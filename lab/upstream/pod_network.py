"""A real pod's only network: TCP relayed between its namespace and the lab's loopback addresses."""

import asyncio
import socket
from contextlib import AsyncExitStack, closing, suppress

from ..network import Address, Network, forward, splice


class PodNetwork:
    def __init__(self, channel: socket.socket, network: Network, address: str, exits: AsyncExitStack) -> None:
        self._channel, self._network, self._address, self._exits = channel, network, address, exits
        self._turn = asyncio.Lock()

    async def let_out(self, target: Address) -> None:
        """Let the pod reach one of the lab's loopback addresses."""
        listener = await self._new_socket()
        listener.bind(target)
        server = await asyncio.start_server(lambda *client: forward(client, target), sock=listener)
        self._exits.callback(server.close)

    async def let_in(self, port: int) -> Address:
        """Route the pod's own address to this port of it, and return where the lab listens for that."""

        async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with closing(writer), suppress(OSError), await self._new_socket() as inner:
                await asyncio.get_running_loop().sock_connect(inner, (self._address, port))
                await splice((reader, writer), await asyncio.open_connection(sock=inner.dup()))

        server = await asyncio.start_server(accept, self._network.address, 0)
        self._exits.callback(server.close)
        actual: Address = server.sockets[0].getsockname()
        self._exits.enter_context(self._network.route((self._address, port), actual))
        return actual

    def start_containers(self) -> None:
        self._channel.sendall(b"g")

    async def _new_socket(self) -> socket.socket:
        """A socket stays in the namespace where it was made, so the pod's process 1 makes it."""
        async with self._turn:
            self._channel.sendall(b"s")
            _, descriptors, _, _ = await asyncio.to_thread(socket.recv_fds, self._channel, 1, 1)
        if not descriptors:
            raise ConnectionResetError("the pod has ended")
        inner = socket.socket(fileno=descriptors[0])
        inner.setblocking(False)
        return inner

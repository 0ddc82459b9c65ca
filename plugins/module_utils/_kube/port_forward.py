"""Internal: reach a pod's port through the API server, as kubectl port-forward does, but without a local listener."""

from __future__ import annotations

from .._core.data import Object
from .channels import Channels
from .client import Kube
from .kinds import POD
from .objects import name_of, namespace_of

_DATA, _ERRORS = 0, 1
_PORT_BYTES = 2


class ForwardedPort:
    """A connection to a pod's port, with those methods of a socket that TLS and HTTP need."""

    def __init__(self, kube: Kube, pod: Object, port: int) -> None:
        self._channels = Channels(kube, f"{POD.path(namespace_of(pod), name_of(pod))}/portforward?ports={port}")
        # Each channel first repeats the port.
        self._to_skip = dict.fromkeys((_DATA, _ERRORS), _PORT_BYTES)
        self._received = b""
        self._io_refs, self._is_closing = 0, False

    def sendall(self, data: bytes) -> None:
        if data:
            self._channels.send(_DATA, data)

    def recv(self, size: int) -> bytes:
        while not self._received and (message := self._channels.receive()):
            self._take(*message)
        data, self._received = self._received[:size], self._received[size:]
        return data

    def settimeout(self, seconds: float | None) -> None:
        self._channels.socket.settimeout(seconds)

    def fileno(self) -> int:
        return int(self._channels.socket.fileno())

    def close(self) -> None:
        """Close the connection once no reply is still being read from it, as a socket does."""
        self._is_closing = True
        if not self._io_refs:
            self._channels.close()

    def _decref_socketios(self) -> None:
        self._io_refs -= 1
        if self._is_closing:
            self.close()

    def _take(self, channel: int, data: bytes) -> None:
        skipped = self._to_skip.get(channel, 0)
        self._to_skip[channel], data = max(0, skipped - len(data)), data[skipped:]
        if channel == _DATA:
            self._received += data
        elif data:
            raise ConnectionError(data.decode(errors="replace"))

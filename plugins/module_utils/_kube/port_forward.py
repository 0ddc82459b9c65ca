"""Internal: reach a pod's port through the API server, as kubectl port-forward does, but without a local listener."""

from __future__ import annotations

import base64
import contextlib
import os
from typing import Any

from .._core.data import Object
from .client import Kube
from .kinds import POD
from .objects import name_of, namespace_of

with contextlib.suppress(ImportError):
    import websocket

_DATA, _ERRORS = 0, 1
_PORT_BYTES = 2


class ForwardedPort:
    """A connection to a pod's port, with those methods of a socket that TLS and HTTP need.

    It is a WebSocket whose messages start with the number of their channel. Each channel first repeats the port.
    """

    def __init__(self, kube: Kube, pod: Object, port: int) -> None:
        headers = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
            "Sec-WebSocket-Protocol": "v4.channel.k8s.io",
        }
        path = f"{POD.path(namespace_of(pod), name_of(pod))}/portforward?ports={port}"
        self._response = kube.upgrade(path, headers)
        self._socket = self._response.connection.sock
        # Read through the reply's own buffer, which may already hold the first messages.
        self._file = self._response._fp.fp
        self._frames = websocket.frame_buffer(self._read, skip_utf8_validation=True)
        self._to_skip = dict.fromkeys((_DATA, _ERRORS), _PORT_BYTES)
        self._channel, self._received = _DATA, b""
        self._io_refs, self._is_closing = 0, False

    def sendall(self, data: bytes) -> None:
        if data:
            self._send(bytes([_DATA]) + data, websocket.ABNF.OPCODE_BINARY)

    def recv(self, size: int) -> bytes:
        while not self._received:
            frame: Any = self._frames.recv_frame()
            if frame.opcode == websocket.ABNF.OPCODE_CLOSE:
                return b""
            if frame.opcode == websocket.ABNF.OPCODE_PING:
                self._send(frame.data, websocket.ABNF.OPCODE_PONG)
            elif frame.opcode == websocket.ABNF.OPCODE_CONT:
                self._take(frame.data)
            elif frame.opcode == websocket.ABNF.OPCODE_BINARY and frame.data:
                self._channel = frame.data[0]
                self._take(frame.data[1:])
        data, self._received = self._received[:size], self._received[size:]
        return data

    def settimeout(self, seconds: float | None) -> None:
        self._socket.settimeout(seconds)

    def fileno(self) -> int:
        return int(self._socket.fileno())

    def close(self) -> None:
        """Close the connection once no reply is still being read from it, as a socket does."""
        self._is_closing = True
        if not self._io_refs:
            self._response.close()

    def _decref_socketios(self) -> None:
        self._io_refs -= 1
        if self._is_closing:
            self.close()

    def _take(self, data: bytes) -> None:
        skipped = self._to_skip.get(self._channel, 0)
        self._to_skip[self._channel], data = max(0, skipped - len(data)), data[skipped:]
        if self._channel == _DATA:
            self._received += data
        elif data:
            raise ConnectionError(data.decode(errors="replace"))

    def _send(self, data: Any, opcode: int) -> None:
        self._socket.sendall(websocket.ABNF.create_frame(data, opcode).format())

    def _read(self, size: int) -> bytes:
        if not (data := self._file.read1(size)):
            raise ConnectionResetError("the forwarded port was closed")
        return bytes(data)

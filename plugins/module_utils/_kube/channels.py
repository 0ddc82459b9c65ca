"""Internal: the WebSocket over which the API server reaches into a pod. Each message starts with its channel."""

from __future__ import annotations

import base64
import contextlib
import os
from typing import Any

from .client import Kube

with contextlib.suppress(ImportError):
    import websocket


class Channels:
    def __init__(self, kube: Kube, path: str) -> None:
        headers = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
            "Sec-WebSocket-Protocol": "v4.channel.k8s.io",
        }
        self._response = kube.upgrade(path, headers)
        self.socket = self._response.connection.sock
        # Read through the reply's own buffer, which may already hold the first messages.
        self._file = self._response._fp.fp
        self._frames = websocket.frame_buffer(self._read, skip_utf8_validation=True)
        self._channel = 0

    def send(self, channel: int, data: bytes) -> None:
        self._send(bytes([channel]) + data, websocket.ABNF.OPCODE_BINARY)

    def receive(self) -> tuple[int, bytes] | None:
        """Return the next data with its channel, or None once the other side has closed."""
        while True:
            frame: Any = self._frames.recv_frame()
            if frame.opcode == websocket.ABNF.OPCODE_CLOSE:
                return None
            if frame.opcode == websocket.ABNF.OPCODE_PING:
                self._send(frame.data, websocket.ABNF.OPCODE_PONG)
            elif frame.opcode == websocket.ABNF.OPCODE_CONT:
                return self._channel, frame.data
            elif frame.opcode == websocket.ABNF.OPCODE_BINARY and frame.data:
                self._channel = frame.data[0]
                return self._channel, frame.data[1:]

    def close(self) -> None:
        self._response.close()

    def _send(self, data: Any, opcode: int) -> None:
        self.socket.sendall(websocket.ABNF.create_frame(data, opcode).format())

    def _read(self, size: int) -> bytes:
        if not (data := self._file.read1(size)):
            raise ConnectionResetError("the connection to the pod was closed")
        return bytes(data)

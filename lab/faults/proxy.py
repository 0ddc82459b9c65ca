"""An HTTPS proxy on loopback that asks, before and after it passes each request on, whether to go wrong."""

import http.client
import json
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.message import Message
from enum import Enum
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import parse_qs, urlsplit

_HOP_HEADERS = {"connection", "content-length", "host", "keep-alive", "transfer-encoding"}


class Fault(Enum):
    """Before a request is passed on, a fault keeps it from the server. After, it takes the place of the reply."""

    UNAUTHORIZED = 401
    TOO_MANY_REQUESTS = 429
    INTERNAL_ERROR = 500
    BAD_GATEWAY = 502
    UNAVAILABLE = 503
    GATEWAY_TIMEOUT = 504
    EXPIRED = 410
    """The version to watch from, or a list's next page, has been compacted away."""
    DROP = "drop"
    """The connection closes without a word."""
    CUT = "cut"
    """The connection closes in the middle of a reply."""


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, list[str]]
    agent: str
    body: bytes
    headers: Message = field(default_factory=Message, compare=False, repr=False)

    @property
    def is_write(self) -> bool:
        return self.method != "GET"

    @property
    def is_watch(self) -> bool:
        return "watch" in self.query

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


class Proxy(ThreadingHTTPServer):
    """Set `before` and `after` at any time. They run in the connection's thread, and may hold it up."""

    request_queue_size = 128

    def __init__(self, target: str, *, front: ssl.SSLContext, back: ssl.SSLContext) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.socket = front.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.connect = partial(http.client.HTTPSConnection, urlsplit(target).netloc, context=back)
        self.options: dict[str, str] = {}
        """Module options that lead through this proxy."""
        self.before: Callable[[Request], Fault | None] = lambda request: None
        self.after: Callable[[Request, int], Fault | None] = lambda request, status: None

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.2,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()


class _Connection(BaseHTTPRequestHandler):
    """One connection from a client, and one to the server. Whatever breaks either closes both."""

    server: Proxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with closing(self.server.connect()) as self._target, suppress(OSError, http.client.HTTPException):
            super().handle()

    def log_message(self, *arguments: object) -> None:
        pass

    def _relay(self) -> None:
        url, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionAbortedError
        agent = self.headers.get("User-Agent", "")
        request = Request(self.command, url.path, parse_qs(url.query), agent, body, self.headers)
        if fault := self.server.before(request):
            return self._go_wrong(request, fault)
        self._target.putrequest(self.command, self.path, skip_accept_encoding=True)
        for name, value in [*_end_to_end(self.headers.items()), ("Content-Length", str(length))]:
            self._target.putheader(name, value)
        self._target.endheaders(body)
        reply = self._target.getresponse()
        if fault := self.server.after(request, reply.status):
            self._target.close()
            return self._go_wrong(request, fault)
        self._begin(reply.status, _end_to_end(reply.getheaders()))
        while piece := reply.read1():
            self._send(piece)
        reply.close()
        return self._send(b"")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _relay  # noqa: N815

    def _go_wrong(self, request: Request, fault: Fault) -> None:
        as_json = [("Content-Type", "application/json")]
        if fault is Fault.CUT:
            self._begin(200, as_json)
            self._send(b'{"kind":')
        if fault in (Fault.CUT, Fault.DROP):
            self.connection.shutdown(socket.SHUT_RDWR)
            raise ConnectionAbortedError
        if fault is Fault.BAD_GATEWAY:
            # As from a load balancer, which knows nothing of Kubernetes.
            self._begin(502, [("Content-Type", "text/html")])
            self._send(b"<html><body><h1>502 Bad Gateway</h1></body></html>")
        elif fault is Fault.EXPIRED and request.is_watch:
            self._begin(200, as_json)
            self._send(json.dumps({"type": "ERROR", "object": _status(fault)}).encode() + b"\n")
        else:
            self._begin(int(fault.value), as_json)
            self._send(json.dumps(_status(fault)).encode())
        self._send(b"")

    def _begin(self, status: int, headers: list[tuple[str, str]]) -> None:
        self._has_body = status not in (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED)
        self.send_response_only(status)
        for name, value in [*headers, *([("Transfer-Encoding", "chunked")] if self._has_body else [])]:
            self.send_header(name, value)
        self.end_headers()

    def _send(self, piece: bytes) -> None:
        """An empty piece ends the reply."""
        if self._has_body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))


def _end_to_end(headers: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers if name.lower() not in _HOP_HEADERS]


def _status(fault: Fault) -> dict[str, object]:
    """In kube-apiserver's words, since Helm passes on nothing but those."""
    reason, message = {
        Fault.UNAUTHORIZED: ("Unauthorized", "Unauthorized"),
        Fault.TOO_MANY_REQUESTS: ("TooManyRequests", "Too many requests, please try again later."),
        Fault.INTERNAL_ERROR: ("InternalError", "Internal error occurred: resource quota evaluation timed out"),
        Fault.UNAVAILABLE: ("ServiceUnavailable", "the server is currently unable to handle the request"),
        Fault.GATEWAY_TIMEOUT: ("Timeout", "Timeout: request did not complete within the allotted timeout"),
        Fault.EXPIRED: ("Expired", "too old resource version"),
    }[fault]
    failure = {"status": "Failure", "code": fault.value, "reason": reason, "message": message}
    return {"apiVersion": "v1", "kind": "Status", **failure}

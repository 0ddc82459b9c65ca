"""Stands in for an ingress controller, a Gateway and OpenShift's router, all on one port and chosen by SNI.

Without passthrough it answers with its own certificate. The oldest claim to a host wins.
"""

import asyncio
import ssl
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from .control import Cache
from .host import Host
from .kube import Resource
from .network import Address, ServiceProxy, forward, splice
from .objects import Json, annotations, dig, key_of

INGRESSES = Resource("networking.k8s.io/v1", "ingresses")
TLS_ROUTES = Resource("gateway.networking.k8s.io/v1", "tlsroutes")
ROUTES = Resource("route.openshift.io/v1", "routes")
TLS_HEADER_BYTES = 5


@dataclass(frozen=True)
class Rule:
    source: Json
    host: str | None
    service: str
    port: int | str | None
    passthrough: bool


class Router:
    _caches: list[Cache]
    _terminator: Address

    def __init__(self, host: Host, services: ServiceProxy) -> None:
        self._host, self._services = host, services
        self._names: WeakKeyDictionary[object, str | None] = WeakKeyDictionary()
        self._context = host.server.authority.server_context("localhost")
        self._context.sni_callback = lambda connection, name, _: self._names.__setitem__(connection, name)

    async def start(self) -> int:
        self._caches = [await self._host.cluster.watch(kind) for kind in (INGRESSES, TLS_ROUTES, ROUTES)]
        terminator = await asyncio.start_server(self._terminate, self._host.network.address, 0, ssl=self._context)
        self._terminator = terminator.sockets[0].getsockname()
        # SNI needs a name, and the only one that resolves everywhere is localhost.
        front = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self._host.exits.callback(terminator.close)
        self._host.exits.callback(front.close)
        return int(front.sockets[0].getsockname()[1])

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError):
            header = await reader.readexactly(TLS_HEADER_BYTES)
            hello = header + await reader.readexactly(int.from_bytes(header[3:]))
            rule = self._rule(self._server_name(hello))
            target = self._backend(rule) if rule and rule.passthrough else self._terminator
            await forward((reader, writer), target, hello)

    async def _terminate(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer with the router's own certificate. The client's certificate goes no further."""
        with closing(writer), suppress(OSError, EOFError):
            rule = self._rule(self._names.get(writer.get_extra_info("ssl_object")))
            if backend := rule and self._backend(rule):
                unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
                await splice((reader, writer), await asyncio.open_connection(*backend, ssl=unverified))
            else:
                await reader.readline()
                status = "503 Service Unavailable" if rule else "404 Not Found"
                writer.write(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())

    def _server_name(self, hello: bytes) -> str | None:
        """Have OpenSSL parse a ClientHello, in a handshake that goes nowhere."""
        incoming = ssl.MemoryBIO()
        incoming.write(hello)
        connection = self._context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True)
        with suppress(ssl.SSLError):
            connection.do_handshake()
        return self._names.get(connection)

    def _rule(self, name: str | None) -> Rule | None:
        """Of several claims to one name, the oldest wins."""
        claims = [rule for rule in self._rules() if name and rule.host == name]
        return min(claims, key=lambda rule: rule.source["metadata"]["creationTimestamp"], default=None)

    def _backend(self, rule: Rule) -> Address | None:
        return self._services.backend((key_of(rule.source)[0], rule.service), rule.port)

    def _rules(self) -> Iterator[Rule]:
        ingresses, tls_routes, routes = self._caches
        for ingress in ingresses:
            passthrough = annotations(ingress).get("nginx.ingress.kubernetes.io/ssl-passthrough") == "true"
            for rule in dig(ingress, "spec.rules", []):
                for path in dig(rule, "http.paths", []):
                    service = dig(path, "backend.service", {})
                    port = dig(service, "port.name") or dig(service, "port.number")
                    yield Rule(ingress, rule.get("host"), service.get("name", ""), port, passthrough)
        for route in tls_routes:
            for name in dig(route, "spec.hostnames", []):
                for rule in dig(route, "spec.rules", []):
                    for backend in dig(rule, "backendRefs", []):
                        yield Rule(route, name, backend.get("name", ""), backend.get("port"), passthrough=True)
        for route in routes:
            passthrough = dig(route, "spec.tls.termination") == "passthrough"
            port = dig(route, "spec.port.targetPort")
            yield Rule(route, dig(route, "spec.host"), dig(route, "spec.to.name", ""), port, passthrough)

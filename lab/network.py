"""The lab's addresses, and the paths from outside to a pod: API server tunnels, NodePorts and load balancers.

They all lead to tenants' APIs. There is no traffic between pods and no DNS. A ClusterIP can be reached only through
the API server's Service proxy.
"""

import asyncio
import ipaddress
import logging
import os
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from .control import Cache, Cluster
from .kube import PODS, SERVICES
from .layout import EGRESS_SOCKET
from .objects import Json, Key, containers, deleting, dig, has_labels, key_of

log = logging.getLogger(__name__)

Address = tuple[str, int]
Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Network:
    """Each lab takes a random /24 of loopback, so that two labs can use the same NodePort."""

    def __init__(self) -> None:
        # A lab that takes a lost one's place may be given its addresses.
        self._subnet = os.environ.get("LAB_SUBNET") or f"127.{random.randint(16, 254)}.{random.randint(0, 255)}"
        if not ipaddress.ip_address(f"{self._subnet}.1").is_loopback:
            raise ValueError("LAB_SUBNET must be three numbers that start with 127")
        self.address = f"{self._subnet}.1"
        self.node_addresses = [f"{self._subnet}.{host}" for host in range(10, 19)]
        self.balancer_addresses = [f"{self._subnet}.{host}" for host in range(100, 255)]
        self._pod_addresses = ipaddress.ip_network("10.128.0.0/9").hosts()
        self._routes: dict[Address, Address] = {}
        self.resolve_service: Callable[[Address], Address | None] = lambda _: None
        self._unreachable: set[str] = set()
        self._tunnels: dict[asyncio.StreamWriter, str] = {}

    def new_pod_address(self) -> str:
        """A made-up address, since Endpoints may not be loopback. Nothing ever dials it."""
        return str(next(self._pod_addresses))

    @contextmanager
    def route(self, advertised: Address, actual: Address) -> Iterator[None]:
        self._routes[advertised] = actual
        try:
            yield
        finally:
            del self._routes[advertised]

    def resolve(self, advertised: Address) -> Address | None:
        return self._routes.get(advertised)

    def cut_off(self, host: str) -> None:
        """Keep the API servers from an address, also on the connections that they hold open."""
        self._unreachable.add(host)
        for writer in [writer for writer, target in self._tunnels.items() if target == host]:
            writer.transport.abort()

    def reconnect(self, host: str) -> None:
        self._unreachable.discard(host)

    async def serve_tunnels(self) -> asyncio.Server:
        return await asyncio.start_unix_server(self._tunnel, EGRESS_SOCKET)

    async def _tunnel(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer an API server's HTTP CONNECT. Only addresses that the lab has routed can be reached."""
        with suppress(OSError, EOFError):
            target = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
            host, _, port = target.rpartition(":")
            actual = self.resolve((host, int(port))) or self.resolve_service((host, int(port)))
            if host in self._unreachable:
                actual = None
            self._tunnels[writer] = host
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n" if actual else b"HTTP/1.1 503 Service Unavailable\r\n\r\n")
            await forward((reader, writer), actual)
        self._tunnels.pop(writer, None)
        writer.close()


class ServiceProxy:
    """Stands in for kube-proxy and a load balancer controller."""

    _services: Cache
    _pods: Cache

    def __init__(self, host: Cluster, network: Network) -> None:
        self._host, self._network = host, network
        self._listeners: dict[Key, dict[tuple[Address, int], asyncio.Server]] = {}
        self._balancers: dict[Key, str] = {}

    async def start(self) -> None:
        self._services = await self._host.watch(SERVICES)
        self._pods = await self._host.watch(PODS)
        self._host.controller(self._reconcile).follow(self._services)
        self._network.resolve_service = self._behind_cluster_ip

    def _behind_cluster_ip(self, address: Address) -> Address | None:
        services = (service for service in self._services if dig(service, "spec.clusterIP") == address[0])
        return next((self.backend(key_of(service), address[1]) for service in services), None)

    def backend(self, key: Key, port: int | str | None) -> Address | None:
        """Where a connection to a Service really goes. The port is a number, a name, a target or None for any."""
        spec = dig(self._services.get(key), "spec", {})
        targets = [
            entry["targetPort"]
            for entry in spec.get("ports", [])
            if port in (None, entry["port"], entry.get("name"), entry["targetPort"])
        ]
        if not targets or not spec.get("selector"):
            return None
        for pod in self._pods:
            if key_of(pod)[0] == key[0] and has_labels(pod, spec["selector"]) and _serving(pod):
                named = {
                    entry.get("name"): entry["containerPort"] for c in containers(pod) for entry in c.get("ports", [])
                }
                return self._network.resolve((pod["status"]["podIP"], named.get(targets[0], targets[0])))
        return None

    async def _reconcile(self, key: Key) -> None:
        service = self._services.get(key)
        ports = [port for port in dig(service, "spec.ports", []) if port["protocol"] == "TCP"]
        wanted = {
            ((address, port["nodePort"]), port["port"])
            for port in ports
            if "nodePort" in port
            for address in self._network.node_addresses
        }
        balanced = dig(service, "spec.type") == "LoadBalancer"
        if not balanced:
            self._balancers.pop(key, None)
        else:
            if key not in self._balancers:
                self._balancers[key] = min(set(self._network.balancer_addresses) - set(self._balancers.values()))
            wanted |= {((self._balancers[key], port["port"]), port["port"]) for port in ports}
        await self._listen(key, wanted)
        if service and balanced and not dig(service, "status.loadBalancer.ingress"):
            status = {"loadBalancer": {"ingress": [{"ip": self._balancers[key]}]}}
            await self._host.kube.patch(SERVICES, service, {"status": status}, "status")

    async def _listen(self, key: Key, wanted: set[tuple[Address, int]]) -> None:
        listeners = self._listeners.setdefault(key, {})
        for unwanted in listeners.keys() - wanted:
            listeners.pop(unwanted).close()
        for address, port in wanted - listeners.keys():
            try:
                listeners[address, port] = await asyncio.start_server(partial(self._accept, key, port), *address)
            except OSError as error:  # Ports below 1024 need root.
                log.info("Service %s is not reachable at %s: %s", key, address, error)

    async def _accept(self, key: Key, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await forward((reader, writer), self.backend(key, port))


async def forward(client: Stream, target: Address | None, greeting: bytes = b"") -> None:
    """Connect a client to a target, if there is one, first passing on what was already read from the client."""
    with suppress(OSError):
        if target:
            server = await asyncio.open_connection(*target)
            server[1].write(greeting)
            await splice(client, server)
    client[1].close()


async def splice(one: Stream, other: Stream) -> None:
    async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
                await writer.drain()
        writer.close()

    await asyncio.gather(pump(one[0], other[1]), pump(other[0], one[1]))


def _serving(pod: Json) -> bool:
    conditions = {condition["type"]: condition["status"] for condition in dig(pod, "status.conditions", [])}
    return conditions.get("Ready") == "True" and not deleting(pod)

"""Internal: turn the host's nodes, its API and the servers that a control plane calls into network policy rules."""

from __future__ import annotations

import contextlib
import re
import socket
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from ipaddress import collapse_addresses, ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import SYNCED_LABEL
from ..._kube.client import Kube
from ..._kube.kinds import CONFIG_MAP, NODE, SERVICE, Kind
from ..._kube.objects import annotations_of, name_of, namespace_of
from .values import NOT_PUBLIC

ENDPOINT_SLICE = Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
HTTPS = 443
_CALICO_TUNNEL = re.compile(r"projectcalico\.org/IPv[46](IPIPTunnel|VXLANTunnel|WireguardInterface)Addr")
_FLANNEL = "flannel.alpha.coreos.com/backend-type"
_EVERY_ADDRESS = {4: "0.0.0.0/0", 6: "2000::/3"}


@dataclass(frozen=True, order=True)
class Server:
    """A server outside the tenant that its control plane must call."""

    host: str
    port: int

    @classmethod
    def at(cls, url: str) -> Server:
        """Read a URL, or a host with an optional port."""
        try:
            parts = urlsplit(url if "://" in url else f"https://{url}")
            if parts.hostname:
                return cls(parts.hostname, parts.port or (80 if parts.scheme == "http" else HTTPS))
        except ValueError:
            pass
        raise Failure(
            "a repository or store that its control plane calls has no valid host and port", "correct its URL."
        )


def ports(*numbers: int | str, protocols: Iterable[str] = ("TCP",)) -> list[Object]:
    return [{"port": number, "protocol": protocol} for number in numbers for protocol in protocols]


def pods_in(namespace: str, labels: Object) -> Object:
    return {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "podSelector": {"matchLabels": labels},
    }


class HostNetwork:
    """The host's addresses, each read when it is first needed."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube

    def public_block(self, cidr: str, closed: Iterable[str]) -> list[Object]:
        """Return the peers for a range without the closed ranges and the host's own. There is none if all is closed."""
        whole = _network(cidr)
        inside = _closed_parts(whole, tuple(map(str, closed)), self._own_addresses)
        return [] if inside is None else [{"ipBlock": {"cidr": str(whole), "except": list(inside)}}]

    def outside_peers(self) -> list[Object]:
        """Return the peers that a load balancer's traffic comes from: public clients and nodes, but never a pod."""
        public = [peer for whole in _EVERY_ADDRESS.values() for peer in self.public_block(whole, NOT_PUBLIC)]
        return [*public, *({"ipBlock": {"cidr": cidr}} for cidr in self._kube.once(_sources_of_nodes))]

    def rules_to_api(self) -> list[Object]:
        """Return the rules that let a pod call the host's API, before and after its Service's address is translated."""
        service = self._kube.get(SERVICE, "kubernetes", "default")
        rules = [{"to": _blocks(dig(service, "spec.clusterIPs", [])), "ports": ports(HTTPS)}] if service else []
        numbers = sorted({port["port"] for each in self._api_slices for port in dig(each, "ports", [])})
        if not numbers or not self._api_addresses:
            raise Failure(
                "the host's Service default/kubernetes has no endpoints, so no control plane could reach the host's "
                "API",
                "check the host's API servers.",
            )
        # API servers come and go between runs, and Cilium matches no node by address. Only 443 is worth that risk.
        if own_ports := [number for number in numbers if number != HTTPS]:
            rules.append({"ports": ports(*own_ports)})
        if HTTPS in numbers:
            self._check_addresses_match()
            rules.append({"to": _blocks(self._api_addresses), "ports": ports(HTTPS)})
        return rules

    def rules_to(self, server: Server) -> list[Object]:
        """Return the rules that let a pod call a server. There are none if its name is not known here."""
        return self._kube.once(_rules_to, server)

    def _find_rules_to(self, server: Server) -> list[Object]:
        addresses = _resolve(server.host)
        # A name's public addresses change too often to be listed.
        moving = [] if _is_address(server.host) else [each for each in addresses if self._is_public(each)]
        peers = _blocks(each for each in addresses if each not in moving)
        for version in sorted({ip_address(each).version for each in moving}):
            peers += self.public_block(_EVERY_ADDRESS[version], NOT_PUBLIC)
        direct = [{"to": peers, "ports": ports(server.port)}] if peers else []
        return [*direct, *self._rules_to_pods_behind(server, addresses)]

    def rule_to_public(self, port: int) -> Object:
        return {"to": self.public_block(_EVERY_ADDRESS[4], NOT_PUBLIC), "ports": ports(port)}

    def _rules_to_pods_behind(self, server: Server, addresses: list[str]) -> Iterator[Object]:
        """Yield rules for the pods behind a host Service that is the server, since a policy sees only those pods."""
        for service in self._kube.find(SERVICE, labels=f"!{SYNCED_LABEL}"):
            namespace, spec = str(namespace_of(service)), service["spec"]
            balancers = dig(service, "status.loadBalancer.ingress", [])
            known_as = {*dig(spec, "clusterIPs", []), *dig(spec, "externalIPs", [])}
            known_as |= {each.get("ip") or each.get("hostname") for each in balancers}
            is_named = server.host.split(".")[:3] in ([name_of(service), namespace, *end] for end in ([], ["svc"]))
            is_called = is_named or not known_as.isdisjoint([server.host, *addresses])
            for port in dig(spec, "ports", []) if spec.get("selector") else ():
                if server.port in (port.get("nodePort"), is_called and port["port"]):
                    yield {"to": [pods_in(namespace, spec["selector"])], "ports": ports(port["targetPort"])}

    def _is_public(self, address: str) -> bool:
        parsed = ip_address(address)
        is_closed = any(parsed in _network(each) for each in (*NOT_PUBLIC, *self._own_addresses))
        return parsed in _network(_EVERY_ADDRESS[parsed.version]) and not is_closed

    def _check_addresses_match(self) -> None:
        if set(self._api_addresses).isdisjoint(self._node_addresses):
            return
        cilium = self._kube.get(CONFIG_MAP, "cilium-config", "kube-system")
        if cilium and "nodes" not in dig(cilium, "data.policy-cidr-match-mode", ""):
            raise Failure(
                "the host's API is on port 443 of its nodes, which Cilium does not match by address, so its control "
                "plane would be cut off",
                "set Cilium's policy-cidr-match-mode to nodes.",
            )

    @cached_property
    def _api_slices(self) -> list[Object]:
        return self._kube.find(ENDPOINT_SLICE, "default", labels="kubernetes.io/service-name=kubernetes")

    @cached_property
    def _api_addresses(self) -> list[str]:
        endpoints = (each for found in self._api_slices for each in dig(found, "endpoints", []))
        return [address for each in endpoints for address in each["addresses"] if _is_address(address)]

    @cached_property
    def _node_addresses(self) -> list[str]:
        """The addresses of the nodes, and the ranges of their pods."""
        return self._kube.once(_addresses_of_nodes)

    @property
    def _own_addresses(self) -> tuple[str, ...]:
        return (*self._node_addresses, *self._api_addresses)


def _rules_to(kube: Kube, server: Server) -> list[Object]:
    return HostNetwork(kube)._find_rules_to(server)


def _addresses_of_nodes(kube: Kube) -> list[str]:
    nodes = kube.find(NODE)
    listed = (each["address"] for node in nodes for each in dig(node, "status.addresses", []))
    return [*filter(_is_address, listed), *(cidr for node in nodes for cidr in dig(node, "spec.podCIDRs", []))]


@lru_cache(maxsize=16)
def _closed_parts(whole: Any, closed: tuple[str, ...], own: tuple[str, ...]) -> tuple[str, ...] | None:
    """Return the fewest ranges that cover the closed and own addresses within a range, or None if that is all of it."""
    parts = [each for each in map(_network, [*closed, *own]) if each.version == whole.version]
    inside = list(collapse_addresses(each for each in parts if each.overlaps(whole)))
    return None if any(each.supernet_of(whole) for each in inside) else tuple(map(str, inside))


def _sources_of_nodes(kube: Kube) -> list[str]:
    """Return the ranges of the addresses that nodes put on the traffic which they pass on, their tunnels' too."""
    addresses = []
    for node in kube.find(NODE):
        notes = annotations_of(node)
        addresses += [each["address"] for each in dig(node, "status.addresses", [])]
        addresses += [value for key, value in notes.items() if _CALICO_TUNNEL.fullmatch(key)]
        # Flannel's tunnel and bridge have the first two addresses of the node's pod range.
        for cidr in dig(node, "spec.podCIDRs", []) if _FLANNEL in notes else ():
            addresses += [str(_network(cidr)[index]) for index in (0, 1)]
    found = [_network(each) for each in addresses if _is_address(each)]
    return [str(cidr) for version in (4, 6) for cidr in collapse_addresses(n for n in found if n.version == version)]


def _resolve(host: str) -> list[str]:
    with contextlib.suppress(OSError, UnicodeError):
        # Only the cluster's own DNS knows a Service's name.
        found = [] if "svc" in host.split(".")[2:3] else socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        return sorted({str(each[4][0]).partition("%")[0] for each in found})
    return []


def _blocks(addresses: Iterable[str]) -> list[Object]:
    return [{"ipBlock": {"cidr": str(_network(each))}} for each in sorted(set(addresses))]


def _network(text: object) -> Any:
    try:
        return ip_network(str(text), strict=False)
    except ValueError:
        raise Failure(
            f"policies.networkPolicy.workload.publicEgress has {str(text)[:80]!r}", "write a range like 192.0.2.0/24."
        ) from None


def _is_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True

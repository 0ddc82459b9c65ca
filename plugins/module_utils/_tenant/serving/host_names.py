"""Internal: the names that the host serves by itself, which no tenant's domain may cover."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._core.data import Object, dig
from ..._core.domains import covers, is_within, overlap
from ..._core.names import SETTING, SYNCED_LABEL, TENANT_LABEL
from ..._kube.client import Kube
from ..._kube.kinds import INGRESS, NAMESPACE, Kind
from ..._kube.objects import annotations_of, full_name, labels_of, namespace_of
from ..._site.gateway.domain import installed_domain
from ..._site.runai.plane import read_central
from ..._state.claim import Claims
from ..._systems.vcluster.endpoint import ROUTE
from ..._systems.vcluster.serving import GATEWAY_API, HTTP_ROUTE

_ROUTING = (INGRESS, HTTP_ROUTE, Kind(GATEWAY_API, "TLSRoute", "tlsroutes"), ROUTE)


def collisions(kube: Kube, domains: Sequence[str], claims: Claims) -> Iterator[str]:
    """Yield a phrase for each name in these domains that is somebody else's, and that the ledger does not know."""
    gateway, runai, served = kube.once(installed_domain), read_central(kube), kube.once(_served_by_domain)
    for domain in domains:
        if gateway and overlap(domain, gateway):
            yield f"{domain}, where it would get the login cookie of the identity gateway's {gateway}"
        if runai and covers(domain, runai.domain):
            yield f"{domain}, and Run:ai's control plane is at {runai.domain}"
        # A wildcard above a domain is only a fallback, since the longest match wins.
        for host, item in served.get(domain.removeprefix("*."), ()):
            if covers(domain, host) and not _is_in_the_ledger(kube, host, item, claims):
                yield f"{domain}, and the host's {item['kind']} {full_name(item)} serves {host}"


def _served_by_domain(kube: Kube) -> dict[str, list[tuple[str, Object]]]:
    """Index each routed host and its object, under that host and under every domain above it."""
    served: dict[str, list[tuple[str, Object]]] = {}
    for item in (item for kind in _ROUTING for item in kube.find(kind)):
        for host in _hosts_of(item):
            labels = host.split(".")
            for start in range(len(labels)):
                served.setdefault(".".join(labels[start:]), []).append((host, item))
    return served


def _hosts_of(item: Object) -> list[str]:
    of_rules = (rule.get("host") for rule in dig(item, "spec.rules", []))
    attached = dig(item, "spec.hostnames", []) if dig(item, "spec.parentRefs") else []
    return list(filter(None, [*of_rules, *attached, dig(item, "spec.host")]))


def _is_in_the_ledger(kube: Kube, host: str, item: Object, claims: Claims) -> bool:
    """Say whether a tenant's claim speaks for the host. In a plan, the claim is ahead of what the host shows."""
    namespace = kube.get(NAMESPACE, str(namespace_of(item)))
    claim = claims.get(labels_of(namespace).get(TENANT_LABEL, ""))
    if claim and SYNCED_LABEL in labels_of(item):
        return is_within(host, annotations_of(namespace).get(f"{SETTING}domains", "").split(","))
    return bool(claim and claim.hosts and labels_of(item).get("app") == "vcluster")

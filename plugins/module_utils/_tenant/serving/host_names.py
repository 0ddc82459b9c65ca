"""Internal: the names that the host serves by itself, which no tenant's domain may cover."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._core.data import Object, dig
from ..._core.domains import covers, overlap
from ..._core.names import SYNCED_LABEL
from ..._kube.client import Kube
from ..._kube.kinds import INGRESS, Kind
from ..._kube.objects import full_name, labels_of, namespace_of
from ..._site.gateway.domain import installed_domain
from ..._site.runai.plane import read_central
from ..._state.claim import Claim, Claims
from ..._systems.vcluster.endpoint import ROUTE
from ..._systems.vcluster.request import default_namespace
from ..._systems.vcluster.serving import GATEWAY_API, HTTP_ROUTE

_ROUTING = (INGRESS, HTTP_ROUTE, Kind(GATEWAY_API, "TLSRoute", "tlsroutes"), ROUTE)


def collisions(kube: Kube, domains: Sequence[str], claims: Claims) -> Iterator[str]:
    """Yield a phrase for each name in these domains that is somebody else's, and that the ledger does not know."""
    gateway, runai = installed_domain(kube), read_central(kube)
    for domain in domains:
        if gateway and overlap(domain, gateway):
            yield f"{domain}, where it would get the login cookie of the identity gateway's {gateway}"
        if runai and covers(domain, runai.domain):
            yield f"{domain}, and Run:ai's control plane is at {runai.domain}"
    tenants = {default_namespace(name): claim for name, claim in claims.items()}
    for kind in _ROUTING:
        for item in kube.find(kind):
            hosts = [] if _is_in_the_ledger(item, tenants.get(str(namespace_of(item)))) else _hosts_of(item)
            # A wildcard above a domain is only a fallback, since the longest match wins.
            for domain, host in ((domain, host) for domain in domains for host in hosts if covers(domain, host)):
                yield f"{domain}, and the host's {kind.name} {full_name(item)} serves {host}"


def _is_in_the_ledger(item: Object, claim: Claim | None) -> bool:
    """Say whether a tenant's claim speaks for the object. In a plan, the claim is ahead of what the host shows."""
    return bool(
        claim and (SYNCED_LABEL in labels_of(item) or (claim.hosts and labels_of(item).get("app") == "vcluster"))
    )


def _hosts_of(item: Object) -> list[str]:
    of_rules = (rule.get("host") for rule in dig(item, "spec.rules", []))
    return list(filter(None, [*of_rules, *dig(item, "spec.hostnames", []), dig(item, "spec.host")]))

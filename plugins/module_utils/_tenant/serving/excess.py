"""Internal: find what a tenant has on the host beyond its limits, which admission judges only when it is written.

Each copy is edited rather than deleted, since vCluster answers a deletion by deleting the tenant's own object.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..._core.data import Object, dig
from ..._core.domains import is_within
from ..._core.errors import listed
from ..._core.names import SYNCED_LABEL
from ..._kube.client import Kube
from ..._kube.kinds import INGRESS, NETWORK_POLICY, SERVICE, Kind
from ..._kube.objects import annotations_of, name_of
from ..._systems.vcluster.addresses import ENDPOINT_SLICE
from ..._systems.vcluster.serving import ENDPOINTS, HTTP_ROUTE
from ..fences.rules.serving import CLASS_ANNOTATION, HASHED_NAME, PLAIN_PATH, ROUTE_FILTERS
from .limits import Limits

NOWHERE = "withdrawn.invalid"
"""A name that no request has, for a field that may not be empty."""

_ORIGIN = "vcluster.loft.sh/object-"
_GATEWAYS = HTTP_ROUTE.api_version.partition("/")[0]


@dataclass(frozen=True)
class Excess:
    """Holds one of the host's copies, and the merge patch that brings it within the limits."""

    kind: Kind
    live: Object
    patch: Object

    @property
    def lost_annotations(self) -> list[str]:
        return list(dig(self.patch, "metadata.annotations", {}))

    @property
    def stays_served(self) -> bool:
        spec = dig(self.patch, "spec", {})
        return spec.get("rules") != [{"host": NOWHERE}] and spec.get("parentRefs", ()) is not None

    def __str__(self) -> str:
        """Name the object as the tenant knows it."""
        namespace, name = (annotations_of(self.live).get(_ORIGIN + key) for key in ("namespace", "name"))
        return self.kind.describe(name or name_of(self.live), namespace)


def copies_of(kube: Kube, kind: Kind, limits: Limits) -> list[Object]:
    return kube.find(kind, limits.tenant.namespace, labels=SYNCED_LABEL)


def excess_routes(kube: Kube, limits: Limits, *, with_http_routes: bool) -> Iterator[Excess]:
    """Yield the Ingresses and HTTPRoutes that serve more than they may."""
    for kind, allowed_spec in ((INGRESS, _ingress_spec), (HTTP_ROUTE, _route_spec)):
        for live in copies_of(kube, kind, limits) if kind == INGRESS or with_http_routes else ():
            notes = _forbidden_annotations(live, limits)
            if (
                limits.domains
                and annotations_of(live).get(CLASS_ANNOTATION, limits.ingress_class) != limits.ingress_class
            ):
                notes[CLASS_ANNOTATION] = None
            yield from _excess(kind, live, allowed_spec(live, limits), notes)


def unprotected_ingresses(kube: Kube, limits: Limits) -> Iterator[str]:
    """Name the Ingresses that would be served without their certificate, or an annotation such as one for a login."""
    for live in copies_of(kube, INGRESS, limits) if limits.domains else ():
        lost = list(_forbidden_annotations(live, limits))
        if not limits.has_own_certificates and any("secretName" in each for each in dig(live, "spec.tls", [])):
            lost.append("secretName")
        if lost:
            yield f"{Excess(INGRESS, live, {})} ({listed(lost)})"


def excess_backends(kube: Kube, limits: Limits) -> Iterator[Excess]:
    """Yield the Services and endpoints that could lead out of the tenant, or steer a shared controller."""
    for live in copies_of(kube, SERVICE, limits):
        spec = {"externalName": NOWHERE} if dig(live, "spec.externalName") else {}
        yield from _excess(SERVICE, live, spec, _forbidden_annotations(live, limits))
    for kind, field in ((ENDPOINTS, "subsets"), (ENDPOINT_SLICE, "endpoints")):
        for live in copies_of(kube, kind, limits):
            # Those that Kubernetes makes for a Service have its labels, but not the syncer's annotations.
            if live.get(field) and f"{_ORIGIN}name" in annotations_of(live):
                yield Excess(kind, live, {field: []})


def excess_balancers(kube: Kube, limits: Limits) -> Iterator[Excess]:
    """Yield the newest load balancers beyond the count, which a lower quota alone would leave their addresses."""
    balancers = [each for each in copies_of(kube, SERVICE, limits) if dig(each, "spec.type") == "LoadBalancer"]
    balancers.sort(key=lambda each: (each["metadata"]["creationTimestamp"], name_of(each)))
    for live in balancers[limits.balancers :]:
        yield from _excess(SERVICE, live, {"type": "ClusterIP", "loadBalancerSourceRanges": None}, {})


def excess_policies(kube: Kube, limits: Limits) -> Iterator[Excess]:
    """Yield the NetworkPolicies that have a rule which opens more than the tenant's own pods."""

    def is_own(peer: Object) -> bool:
        owner = dig(peer, "podSelector.matchLabels", {}).get(SYNCED_LABEL)
        return peer.keys() == {"podSelector"} and owner == limits.tenant.name

    for live in () if limits.may_widen else copies_of(kube, NETWORK_POLICY, limits):
        has_own_pods = is_own({"podSelector": dig(live, "spec.podSelector")})
        spec = {
            rules: [
                rule
                for rule in dig(live, f"spec.{rules}", [])
                if has_own_pods and rule.get(peers) and all(map(is_own, rule[peers]))
            ]
            for rules, peers in (("ingress", "from"), ("egress", "to"))
        }
        yield from _excess(NETWORK_POLICY, live, spec, {})


def _excess(kind: Kind, live: Object, spec: Object, annotations: Object) -> Iterator[Excess]:
    changed = {key: value or None for key, value in spec.items() if (value or None) != (live["spec"].get(key) or None)}
    patch = {"spec": changed, "metadata": annotations and {"annotations": annotations}}
    if changed or annotations:
        yield Excess(kind, live, {key: value for key, value in patch.items() if value})


def _ingress_spec(live: Object, limits: Limits) -> Object:
    def is_allowed(path: Object) -> bool:
        service = dig(path, "backend.service.name", "")
        return _is_synced(service, limits) and bool(re.fullmatch(PLAIN_PATH, path.get("path", "")))

    rules = [
        rule
        for rule in dig(live, "spec.rules", [])
        if is_within(rule.get("host", ""), limits.domains) and all(map(is_allowed, dig(rule, "http.paths", [])))
    ]
    tls = [
        {**(each if limits.has_own_certificates else {}), "hosts": _own_hosts(dig(each, "hosts", []), limits)}
        for each in dig(live, "spec.tls", [])
    ]
    spec = {"rules": rules or [{"host": NOWHERE}], "tls": [each for each in tls if each["hosts"]]}
    if limits.domains and (dig(live, "spec.ingressClassName") or annotations_of(live).get(CLASS_ANNOTATION)) != (
        limits.ingress_class
    ):
        return {**spec, "defaultBackend": None, "ingressClassName": limits.ingress_class}
    return {**spec, "defaultBackend": None}


def _route_spec(live: Object, limits: Limits) -> Object:
    def is_allowed(parent: Object) -> bool:
        is_gateway = (parent.get("group", _GATEWAYS), parent.get("kind", "Gateway")) == (_GATEWAYS, "Gateway")
        namespace = parent.get("namespace", limits.tenant.namespace)
        return is_gateway and limits.gateway in (f"{namespace}/{parent['name']}", f"{namespace}/*")

    hostnames = _own_hosts(dig(live, "spec.hostnames", []), limits)
    if hostnames and all(_is_plain(rule, limits) for rule in dig(live, "spec.rules", [])):
        parents = list(filter(is_allowed, dig(live, "spec.parentRefs", [])))
        return {"hostnames": hostnames, "parentRefs": parents}
    # Without hostnames it would answer for all, and without a parent it answers for none.
    return {"parentRefs": None}


def _is_plain(rule: Object, limits: Limits) -> bool:
    backends, namespace = dig(rule, "backendRefs", []), limits.tenant.namespace
    filters = [each["type"] for holder in (rule, *backends) for each in dig(holder, "filters", [])]
    return set(filters) <= set(ROUTE_FILTERS) and all(
        (each.get("group", ""), each.get("kind", "Service"), each.get("namespace", namespace))
        == ("", "Service", namespace)
        and _is_synced(each["name"], limits)
        for each in backends
    )


def _own_hosts(hosts: list[str], limits: Limits) -> list[str]:
    return [host for host in hosts if is_within(host, limits.domains)]


def _is_synced(name: str, limits: Limits) -> bool:
    return name.endswith(f"-x-{limits.tenant.name}") or bool(re.fullmatch(HASHED_NAME, name))


def _forbidden_annotations(live: Object, limits: Limits) -> Object:
    """Return a patch that removes the tenant's forbidden annotations. Those that the host's controllers set stay."""
    if not limits.is_served:
        return {}
    written: dict[str, set[str]] = {}
    for entry in dig(live, "metadata.managedFields", []):
        written.setdefault(entry.get("manager", ""), set()).update(dig(entry, "fieldsV1.f:metadata.f:annotations", {}))
    of_the_host = {key for keys in written.values() if f"f:{_ORIGIN}name" not in keys for key in keys}
    return {
        key: None for key in annotations_of(live) if not limits.allows_annotation(key) and f"f:{key}" not in of_the_host
    }

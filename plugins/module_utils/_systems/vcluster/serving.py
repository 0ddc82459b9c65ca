"""Internal: what reaches a tenant cluster's pods from outside, and the Helm values that carry its objects there."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..._core.data import Object
from ..._core.names import DOMAIN
from ..._kube.kinds import Kind

GATEWAY_API = "gateway.networking.k8s.io/v1"
HTTP_ROUTE = Kind(GATEWAY_API, "HTTPRoute", "httproutes")
ENDPOINTS = Kind("v1", "Endpoints", "endpoints")

INGRESS_SYNC = "sync.toHost.ingresses.enabled"
ROUTE_SYNC = "sync.toHost.gatewayApi.httpRoutes.enabled"
POLICY_SYNC = "sync.toHost.networkPolicies.enabled"

DEFAULT_DENY = f"{DOMAIN}/default-deny"
"""The label with which a tenant closes one of its namespaces: for ingress, egress or all."""

_RESERVED_NAMESPACES = ("kube-system", "kube-public", "kube-node-lease")


@dataclass(frozen=True)
class Controller:
    """The host's ingress controller."""

    namespace: str
    labels: Mapping[str, str] = field(default_factory=dict)
    gateway: str = ""
    """The Gateways that the tenant's HTTPRoutes may use, as NAMESPACE/NAME or NAMESPACE/*."""

    @property
    def gateway_inside(self) -> str:
        """Return those Gateways' name in the tenant. vCluster imports none into Kubernetes' own namespaces."""
        namespace, __, name = self.gateway.partition("/")
        return f"gateways/{name}" if namespace in _RESERVED_NAMESPACES else self.gateway


@dataclass(frozen=True)
class Serving:
    """What the caller lets in. The caller's admission policy must judge all that this carries to the host."""

    controller: Controller | None = None
    has_balancers: bool = False
    narrows: bool = False
    """Whether the tenant's own NetworkPolicies take the place of our defaults where it sets DEFAULT_DENY."""

    def helm_values(self) -> Object:
        """Return the values by their dotted paths."""
        flat: Object = {POLICY_SYNC: True} if self.narrows else {}
        if self.controller:
            flat |= {INGRESS_SYNC: True, "sync.fromHost.ingressClasses.enabled": True}
        if self.controller and self.controller.gateway:
            flat[ROUTE_SYNC] = True
            flat["sync.fromHost.gateways"] = {
                "enabled": True,
                "mappings": {"byName": {self.controller.gateway: self.controller.gateway_inside}},
                # A listener's own selector is about the host's namespaces, and still holds there.
                "allowedRoutes": {"defaultVirtualNamespacePolicy": {"from": "All"}},
                "status": {"exposeAddresses": True},
            }
        return flat

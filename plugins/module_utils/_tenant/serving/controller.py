"""Internal: check that the host has the ingress controller that a tenant is given, and find its Gateways."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..._core.data import dig
from ..._core.errors import Failure, suggestion
from ..._core.names import TENANT_LABEL
from ..._helm.release import find_release
from ..._kube.client import Kube
from ..._kube.kinds import NAMESPACE
from ..._kube.objects import labels_of, name_of
from ..._site.runai.ingress import INGRESS_CLASS
from ..._systems.vcluster.request import DEFAULT_CHART_VERSION, minor_version
from ..._systems.vcluster.serving import GATEWAY_API, INGRESS_SYNC
from ..input.tenant import Tenant

_FIRST_WITH_ROUTES = (0, 35)
_ROUTE_VALUES = (
    "sync.fromHost.gateways.enabled",
    "sync.toHost.gatewayApi.enabled",
    *(
        f"sync.toHost.gatewayApi.{kind}.enabled"
        for kind in ("backendTLSPolicies", "gateways", "httpRoutes", "tlsRoutes")
    ),
)


def faults(kube: Kube, tenant: Tenant) -> Iterator[Failure]:
    """Yield each reason why the tenant's Ingresses would not be served as its variables say."""
    ingress, values = tenant.spec.ingress, tenant.spec.values
    for path in (path for path in _ROUTE_VALUES if dig(values, path)):
        yield Failure(
            f"tenant_values turns on {path}, with which it could serve any host name",
            "remove that. tenant_ingress carries its HTTPRoutes.",
        )
    if dig(values, INGRESS_SYNC, bool(ingress)) != bool(ingress):
        yield Failure(f"tenant_values sets {INGRESS_SYNC}", "remove that, and give it its domains in tenant_ingress.")
    if not ingress:
        return
    if not kube.get(INGRESS_CLASS, ingress["class"]) and not (ingress.get("gateway") and _has_gateway_api(kube)):
        nearest = suggestion(ingress["class"], map(name_of, kube.find(INGRESS_CLASS)))
        yield Failure(
            f"tenant_ingress.class is {ingress['class']}, which is not an IngressClass of the host",
            f"install its controller, or name another. {nearest}",
        )
    name = ingress["controller_namespace"]
    namespace = kube.get(NAMESPACE, name)
    if namespace is None or TENANT_LABEL in labels_of(namespace):
        yield Failure(
            f"tenant_ingress.controller_namespace is {name}, which is "
            f"{'a tenant' if namespace else 'not a namespace of the host'}",
            "name the namespace in which the ingress controller's pods run.",
        )
    if ingress.get("gateway") and (why := _why_no_routes(kube, tenant)):
        yield Failure(f"tenant_ingress.gateway is set, but {why}", "mend that, or remove the gateway.")


def with_gateway(kube: Kube, tenant: Tenant) -> Tenant:
    """Return the tenant with the Gateways for its HTTPRoutes, if the host and its vCluster can carry those."""
    cluster, controller = tenant.cluster, tenant.cluster.serving.controller
    if not controller or _why_no_routes(kube, tenant):
        return tenant
    controller = replace(controller, gateway=tenant.spec.ingress.get("gateway", f"{controller.namespace}/*"))
    return replace(tenant, cluster=replace(cluster, serving=replace(cluster.serving, controller=controller)))


def _has_gateway_api(kube: Kube) -> bool:
    # vCluster exits at its start if one of these is missing.
    return all(kube.kind(GATEWAY_API, kind) for kind in ("HTTPRoute", "Gateway", "GatewayClass"))


def _why_no_routes(kube: Kube, tenant: Tenant) -> str:
    if not _has_gateway_api(kube):
        return f"the host does not serve {GATEWAY_API}"
    release = find_release(kube, tenant.name, tenant.namespace)
    version = release.chart_version if release else tenant.cluster.chart.version or DEFAULT_CHART_VERSION
    return (
        f"vCluster {version} syncs no HTTPRoutes, as 0.35 does" if minor_version(version) < _FIRST_WITH_ROUTES else ""
    )

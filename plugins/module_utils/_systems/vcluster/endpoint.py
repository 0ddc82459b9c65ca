"""Internal: the address at which a tenant's API is reached."""

from __future__ import annotations

from collections.abc import Sequence
from urllib.parse import urlsplit

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import DOMAIN, OURS, host_and_port
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_applied, ensure_deleted
from ..._kube.kinds import NODE, SERVICE, Kind
from ..._kube.objects import condition, name_of, selector
from .request import ROUTED_TYPES, VCluster
from .values import OPENSHIFT_RULE

ROUTE = Kind("route.openshift.io/v1", "Route", "routes")

_NEEDED_APIS = {"route": (ROUTE.api_version, ROUTE.name), "tls_route": ("gateway.networking.k8s.io/v1", "TLSRoute")}


def choose_host(kube: Kube, cluster: VCluster, in_use: Sequence[str]) -> str:
    """Choose the host for the certificate and the kubeconfig; empty if a load balancer will assign it."""
    if cluster.expose.host or cluster.expose.type == "load_balancer":
        return cluster.expose.host
    if cluster.expose.type == "cluster_ip":
        return f"{cluster.name}.{cluster.namespace}.svc"
    nodes = kube.find(NODE, labels=selector(cluster.control_plane_selector))
    nodes.sort(key=lambda node: (condition(node, "Ready").get("status") != "True", name_of(node)))
    addresses = [
        str(address["address"])
        for address_type in ("ExternalIP", "InternalIP")
        for node in nodes
        for address in dig(node, "status.addresses", [])
        if address["type"] == address_type
    ]
    if not addresses:
        raise Failure(
            "no node for the control plane has an address for its NodePort", "check the selector, or set a host."
        )
    # A new address would restart the control plane and outdate every kubeconfig.
    return next((address for address in in_use if address in addresses), addresses[0])


def find_endpoint(kube: Kube, cluster: VCluster, host: str) -> str | None:
    """Return the API's URL, always with its port, or None while a port or an address is still to be assigned."""
    port = cluster.expose.port or 443
    if cluster.expose.type not in (*ROUTED_TYPES, "cluster_ip"):
        service = kube.get(SERVICE, cluster.name, cluster.namespace)
        if cluster.expose.type == "node_port":
            port = next((p.get("nodePort", 0) for p in dig(service, "spec.ports", []) if p["name"] == "https"), 0)
        assigned: Object = next(iter(dig(service, "status.loadBalancer.ingress", [])), {})
        host = host or assigned.get("hostname") or assigned.get("ip", "")
    return f"https://{host_and_port(host, port)}" if host and port else None


def planned_endpoint(kube: Kube, cluster: VCluster, current: str) -> str | None:
    """Return the URL that a running cluster would have after this run; None if it is still to be assigned."""
    host = choose_host(kube, cluster, [urlsplit(current).hostname or ""])
    if cluster.expose.type == "node_port" and cluster.expose.port:
        return f"https://{host_and_port(host, cluster.expose.port)}"
    return find_endpoint(kube, cluster, host)


def check_exposure_is_served(kube: Kube, cluster: VCluster) -> None:
    if cluster.expose.type in _NEEDED_APIS:
        api_version, kind = _NEEDED_APIS[cluster.expose.type]
        api_version = (
            dig(cluster.values, "controlPlane.tlsRoute.apiVersion", api_version) if kind == "TLSRoute" else api_version
        )
        if not kube.kind(api_version, kind):
            raise Failure(f"the host serves no {api_version} {kind}", "install it, or choose another type of exposure.")


def ensure_route(kube: Kube, run: Run, cluster: VCluster, installed_values: Object) -> None:
    """Create, update or delete the cluster's OpenShift Route, which the chart does not provide."""
    if cluster.expose.type == "route":
        spec = {
            "host": cluster.expose.host,
            "to": {"kind": "Service", "name": cluster.name},
            "port": {"targetPort": "https"},
            "tls": {"termination": "passthrough"},
        }
        # The annotation keys are recorded, so that a dropped one shows as a difference.
        keys = {f"{DOMAIN}/annotation-keys": ",".join(sorted(cluster.expose.annotations))}
        metadata = {"labels": OURS, "annotations": {**cluster.expose.annotations, **keys}}
        ensure_applied(kube, run, ROUTE, ROUTE.new(cluster.name, cluster.namespace, metadata=metadata, spec=spec))
    elif OPENSHIFT_RULE in dig(installed_values, "rbac.role.extraRules", []):
        for route in kube.find(ROUTE, cluster.namespace, labels=selector(OURS), fields=f"metadata.name={cluster.name}"):
            ensure_deleted(kube, run, ROUTE, route)

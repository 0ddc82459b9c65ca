"""Internal: how our ingress controller is reached: through a load balancer, or on port 443 of a few nodes.

The nodes' addresses are the Service's external IPs. A host port would not do: a tenant's NetworkPolicy lets its pods
reach the controller's pods, and only a Service leads there before the policy is applied.
"""

from __future__ import annotations

import ipaddress
import re

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import CONTROL_PLANES
from ..._core.variables import Variables
from ..._helm.release import find_release
from ..._kube.client import Kube
from ..._kube.kinds import CONFIG_MAP, NODE, SERVICE
from ..._kube.objects import condition, labels_of, name_of
from ..._systems.vcluster.addresses import ENDPOINT_SLICE

RELEASE, CONTROLLER = "runai-ingress", "runai-ingress-controller"

_MOST_ADDRESSES = 3
_CLOUDS = ("aws://", "azure://", "gce://", "ocid1.", "openstack://")


def node_addresses(kube: Kube, settings: Variables) -> list[str]:
    """Return the nodes' addresses that the controller is to answer on, or none if it is to have a load balancer."""
    wish = settings["ingress_expose"]
    if wish == "load_balancer":
        return []
    service, nodes = kube.get(SERVICE, CONTROLLER, settings["ingress_namespace"]), kube.find(NODE)
    held = dig(service, "spec.externalIPs", [])
    if wish == "auto" and (_has_own_service(settings) or (not held and _has_balancer(kube, settings, service, nodes))):
        return []
    addresses, uses_ipvs = _usable_addresses(kube, nodes, held), _uses_ipvs(kube)
    if wish == "nodes" and (uses_ipvs or not addresses):
        why = "kube-proxy's IPVS mode would cut those nodes off" if uses_ipvs else "no node has a usable address"
        raise Failure(
            f"{settings.prefix}ingress_expose is nodes, but {why}", "install a load balancer, and set load_balancer."
        )
    return [] if uses_ipvs else addresses


def balancer_of(service: Object | None) -> Object:
    return next(iter(dig(service, "status.loadBalancer.ingress", [])), {})


def _has_own_service(settings: Variables) -> bool:
    return any(each["task"] == "ingress" and dig(each, "values.controller.service") for each in settings["overrides"])


def _has_balancer(kube: Kube, settings: Variables, service: Object | None, nodes: list[Object]) -> bool:
    """Say whether the cluster has a load balancer. Ours had one if Helm, which waits for its address, succeeded."""
    release = service and find_release(kube, RELEASE, settings["ingress_namespace"])
    return (
        bool(release and release.status == "deployed")
        or any(dig(node, "spec.providerID", "").startswith(_CLOUDS) for node in nodes)
        # Kubernetes 1.30 cannot select Services by their type.
        or any(map(balancer_of, kube.find(SERVICE)))
    )


def _usable_addresses(kube: Kube, nodes: list[Object], held: list[str]) -> list[str]:
    """Choose addresses, of the control planes' nodes if there are any. Those held stay, since DNS may name them."""
    slices = kube.find(ENDPOINT_SLICE, "default", labels="kubernetes.io/service-name=kubernetes")
    on_443 = [each for each in slices if any(port.get("port") == 443 for port in dig(each, "ports", []))]
    of_the_api = {address for each in on_443 for end in dig(each, "endpoints", []) for address in end["addresses"]}
    usable = {address: node for node in sorted(nodes, key=name_of) if (address := _address(node))}
    usable = {address: node for address, node in usable.items() if address not in of_the_api}
    ready = [address for address, node in usable.items() if condition(node, "Ready").get("status") == "True"]
    steady = [address for address in ready if labels_of(usable[address]).get(CONTROL_PLANES) == "true"]
    return [address for address in held if address in usable] or (steady or ready)[:_MOST_ADDRESSES]


def _address(node: Object) -> str:
    """Return the node's first internal address that Kubernetes accepts as an external IP."""
    internal = [each["address"] for each in dig(node, "status.addresses", []) if each["type"] == "InternalIP"]
    parsed = map(ipaddress.ip_address, internal)
    return next((str(each) for each in parsed if not each.is_loopback and not each.is_link_local), "")


def _uses_ipvs(kube: Kube) -> bool:
    """Say whether kube-proxy would put an external IP on every node, which takes it from the node that has it."""
    files = dig(kube.get(CONFIG_MAP, "kube-proxy", "kube-system"), "data", {})
    return any(re.search(r"(?m)^mode: [\"']?ipvs", text) for text in files.values())

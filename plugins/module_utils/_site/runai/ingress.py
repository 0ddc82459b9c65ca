"""Internal: the ingress controller in front of Run:ai, and the name that it gives a control plane."""

from __future__ import annotations

import json

from ..._core.data import Object
from ..._core.errors import Failure
from ..._kube.kinds import SERVICE, Kind
from ..._kube.objects import annotations_of
from ..._kube.wait import Wait
from .exposure import CONTROLLER, RELEASE, balancer_of, node_addresses
from .target import Target

INGRESS_CLASS = Kind("networking.k8s.io/v1", "IngressClass", "ingressclasses", namespaced=False)
_OWN_CLASS = "nginx"


def ensure_ingress(target: Target) -> tuple[str, list[str]]:
    """Install an ingress controller unless the settings name one. Return its class, and its addresses on nodes."""
    settings, kube = target.settings, target.kube
    given, variable = settings["ingress_class"], f"{settings.prefix}ingress_class"
    live = kube.get(INGRESS_CLASS, given or _OWN_CLASS) if kube else None
    if given and kube and not live:
        raise Failure(f"{variable} is {given}, and there is no such IngressClass", "correct it, or leave it blank.")
    if not given and live and annotations_of(live).get("meta.helm.sh/release-name") != RELEASE:
        raise Failure(
            f"the cluster has an IngressClass {_OWN_CLASS} already", f"set {variable}: {_OWN_CLASS} to use it."
        )
    if given:
        return str(given), []
    addresses = node_addresses(kube, settings) if kube else []
    on_nodes: Object = {"addresses": json.dumps(addresses)} if addresses else {}
    if not kube and settings["ingress_expose"] != "load_balancer":
        on_nodes = {"addresses": None}
    target.ensure_stack("ingress", ["ingress"], {"namespace": settings["ingress_namespace"], **on_nodes})
    return _OWN_CLASS, addresses


def find_domain(target: Target, on_nodes: list[str]) -> tuple[str | None, str]:
    """Return the control plane's domain (None if check mode cannot know it yet), and any other address to dial."""
    settings = target.settings
    if settings["domain"]:
        return settings["domain"], settings["address"]
    entrance = {"ip": on_nodes[0]} if on_nodes else _await_balancer(target)
    if address := entrance.get("ip"):
        dialled = f"[{address}]" if ":" in address else address
        domain = f"runai.{address.replace(':', '-')}.sslip.io" if ":" in address else f"runai.{address}.nip.io"
        return domain, settings["address"] or dialled
    return entrance.get("hostname"), settings["address"]


def _await_balancer(target: Target) -> Object:
    settings, kube, namespace = target.settings, target.kube, target.settings["ingress_namespace"]

    def missing(services: list[Object]) -> str | None:
        fix = f"without a load balancer, set {settings.prefix}domain"
        return None if services and balancer_of(services[0]) else f"Service {CONTROLLER} has none; {fix}"

    if kube and not target.run.check_mode:
        Wait(target.run, "the ingress's address", target.deadline()).watch(
            kube, SERVICE, namespace, missing, name=CONTROLLER
        )
    return balancer_of(kube.get(SERVICE, CONTROLLER, namespace) if kube else None)

"""Internal: the ingress controller in front of Run:ai, and the name that it gives a control plane."""

from __future__ import annotations

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._kube.kinds import SERVICE, Kind
from ..._kube.objects import annotations_of
from ..._kube.wait import Wait
from .target import Target

INGRESS_CLASS = Kind("networking.k8s.io/v1", "IngressClass", "ingressclasses", namespaced=False)
_OWN_CLASS, _RELEASE, _SERVICE = "nginx", "runai-ingress", "runai-ingress-controller"


def ensure_ingress(target: Target) -> str:
    """Install an ingress controller unless the settings name the cluster's own, and return its class."""
    settings, kube = target.settings, target.kube
    given, variable = settings["ingress_class"], f"{settings.prefix}ingress_class"
    live = kube.get(INGRESS_CLASS, given or _OWN_CLASS) if kube else None
    if given and kube and not live:
        raise Failure(f"{variable} is {given}, and there is no such IngressClass", "correct it, or leave it blank.")
    if not given and live and annotations_of(live).get("meta.helm.sh/release-name") != _RELEASE:
        raise Failure(
            f"the cluster has an IngressClass {_OWN_CLASS} already", f"set {variable}: {_OWN_CLASS} to use it."
        )
    if not given:
        target.ensure_stack("ingress", ["ingress"], {"namespace": settings["ingress_namespace"]})
    return str(given or _OWN_CLASS)


def find_domain(target: Target) -> tuple[str | None, str]:
    """Return the control plane's domain (None if check mode cannot know it yet), and any other address to dial."""
    settings, kube = target.settings, target.kube
    if settings["domain"]:
        return settings["domain"], settings["address"]
    namespace = settings["ingress_namespace"]

    def missing(services: list[Object]) -> str | None:
        fix = f"without a load balancer, set {settings.prefix}domain"
        return None if services and _balancer(services[0]) else f"Service {_SERVICE} has none; {fix}"

    if kube and not target.run.check_mode:
        Wait(target.run, "the ingress's address", target.deadline()).watch(
            kube, SERVICE, namespace, missing, name=_SERVICE
        )
    balancer = _balancer(kube.get(SERVICE, _SERVICE, namespace) if kube else None)
    if address := balancer.get("ip"):
        dialled = f"[{address}]" if ":" in address else address
        domain = f"runai.{address.replace(':', '-')}.sslip.io" if ":" in address else f"runai.{address}.nip.io"
        return domain, settings["address"] or dialled
    return balancer.get("hostname"), settings["address"]


def _balancer(service: Object | None) -> Object:
    return next(iter(dig(service, "status.loadBalancer.ingress", [])), {})

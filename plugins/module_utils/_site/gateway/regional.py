"""Internal: the Secret and objects of one region, with a fence around each of its apps."""

from __future__ import annotations

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.kinds import NETWORK_POLICY, SERVICE
from ..._kube.objects import is_terminating, name_of
from ..installer.variables import RoleVariables
from .keys import Keys
from .nginx import PUBLIC_PORT
from .objects import Workload
from .part import Part, certificates
from .regional_config import nginx_config
from .routes import Route
from .settings import CENTRAL, region_name

# A ConfigMap holds 1 MiB.
_LONGEST_CONFIG = 900_000


def regional_part(kube: Kube, run: Run, settings: RoleVariables, keys: Keys, region: Object) -> Part:
    # Measure with every route enabled, so that an app that is installed later cannot make it too long.
    if len(nginx_config(settings, region, region["routes"])) > _LONGEST_CONFIG:
        raise Failure(
            f"its routes take over {_LONGEST_CONFIG:,} bytes of configuration", "move some to another region."
        )
    name = region_name(region)
    gateway = Workload(settings, name, CENTRAL, region["node_selector"])
    fences, fenced = {}, []
    for route in region["routes"]:
        service = kube.get(SERVICE, route.service, route.namespace)
        # Fence the app even if the route is wrong, since it may be running and trusts the identity headers.
        if labels := _pod_labels(service):
            fence = gateway.only_way_to(f"{name}.{route.service}", route.namespace, labels)
            fences[route.namespace, route.service] = fence
        # Only warn, since an error would let one tenant block everyone's gateway.
        if problem := _problem(service, route):
            run.warn(
                f"In region {region['name']}, {route.address} answers 503: "
                f"Service {route.namespace}/{route.service} {problem}, and run again."
            )
        else:
            fenced.append(route)
    for (namespace, service), fence in fences.items():
        _warn_of_other_ways(kube, run, namespace, service, fence["spec"]["podSelector"]["matchLabels"])
    hosts = [route.host for route in region["routes"]] or [settings["domain"]]
    secret = certificates(kube, name, keys, region, hosts, region["name"])
    objects = [
        *gateway.replicated({"nginx.conf": nginx_config(settings, region, fenced)}, secret),
        gateway.service(region["expose"], region["service_annotations"], https=(region["port"], PUBLIC_PORT)),
    ]
    return Part(name, "regional.yaml", {CENTRAL: secret}, {"fences": list(fences.values()), "gateway": objects})


def _pod_labels(service: Object | None) -> dict[str, str]:
    if not service or is_terminating(service) or service["spec"].get("type") == "ExternalName":
        return {}
    return dict(dig(service, "spec.selector", {}))


def _problem(service: Object | None, route: Route) -> str | None:
    if not service or is_terminating(service):
        return "does not exist; install the app"
    if not _pod_labels(service):
        return "selects no pods that a network policy could protect; give it a selector"
    if route.port not in [each["port"] for each in dig(service, "spec.ports", [])]:
        return f"has no port {route.port}; correct the route's port"
    return None


def _warn_of_other_ways(kube: Kube, run: Run, namespace: str, service: str, labels: dict[str, str]) -> None:
    """Warn of other policies that admit traffic to the app. Policies add up, so ours cannot override them."""

    def may_admit(policy: Object) -> bool:
        wanted = dig(policy, "spec.podSelector.matchLabels", {})
        may_select = all(labels.get(key, value) == value for key, value in wanted.items())
        return bool(may_select and dig(policy, "spec.ingress")) and not name_of(policy).startswith(f"{CENTRAL}-")

    if others := [name_of(policy) for policy in kube.find(NETWORK_POLICY, namespace) if may_admit(policy)]:
        run.warn(
            f"NetworkPolicy {listed(others)} may also let callers reach Service {namespace}/{service}, "
            "and they could claim to be any user."
        )

"""Internal: the requested settings of a tenant cluster, with every check that needs no cluster."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from ..._core.data import Object, dig
from ..._core.errors import Failure, shown
from ..._core.input import check_no_template
from ..._core.names import DOMAIN, check_dns_label, check_dns_name, check_label_key, checked_labels
from ..._core.quantity import as_quantity
from ..._helm.chart import Chart
from .oidc import Provider
from .serving import Serving

DEFAULT_CHART_VERSION = "0.36.1"
DEFAULT_REPOSITORY = "https://charts.loft.sh"

OWNER_LABEL = f"{DOMAIN}/vcluster"
"""The label on a namespace that exists for one tenant cluster, and is deleted with it."""

HOSTS_IMAGE = "sync.toHost.pods.rewriteHosts.initContainer.image"

# The values that vCluster's chart passes to Helm's tpl.
_TEMPLATED = (
    "controlPlane.ingress.spec",
    "controlPlane.tlsRoute.spec",
    "controlPlane.statefulSet.persistence.addVolumes",
    "experimental.deploy.host.manifestsTemplate",
)

SERVICE_TYPES = {"cluster_ip": "ClusterIP", "node_port": "NodePort", "load_balancer": "LoadBalancer"}
ROUTED_TYPES = ("ingress", "tls_route", "route")
POD_SECURITY_LEVELS = ("privileged", "baseline", "restricted")

EXPOSE_OPTIONS: Object = {
    "type": {"type": "str", "choices": [*SERVICE_TYPES, *ROUTED_TYPES], "default": "node_port"},
    "host": {"type": "str"},
    "port": {"type": "int"},
    "annotations": {"type": "dict"},
    "ingress_class": {"type": "str"},
    "parent_refs": {"type": "list", "elements": "dict"},
}
SERVICE_ACCOUNT_OPTIONS: Object = {
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str", "default": "kube-system"},
    "cluster_role": {"type": "str", "required": True},
}


@dataclass(frozen=True)
class Exposure:
    type: str = "node_port"
    host: str = ""
    port: int = 0
    annotations: Mapping[str, str] = field(default_factory=dict)
    ingress_class: str = ""
    parent_refs: list[Object] = field(default_factory=list)


@dataclass(frozen=True)
class VCluster:
    name: str
    namespace: str
    isolation: str = "shared"
    chart: Chart = field(default_factory=Chart)
    """Without a version, an installed cluster keeps the one it has."""
    kubernetes_version: str = ""
    may_upgrade: bool = True
    gets_licence: bool = False
    """Whether the caller writes the licence Secret first, so that a rehearsal must not report it missing."""
    platform_host: str = ""
    """The Platform that this Secret names, which a rehearsal cannot read there yet."""
    has_pool: bool = False
    """Whether the caller labels the shared pool's nodes, so that a shared cluster can be kept to them."""
    always_pulls: bool = False
    """Whether its pods must pull their images, and so cannot start another tenant's from a node's cache."""
    mutates: bool = False
    """Whether its API server must serve MutatingAdmissionPolicy, if its version can."""
    class_label: str = ""
    """The label that the caller puts on the StorageClasses that it may see. Without one, it sees all."""
    serving: Serving = field(default_factory=Serving)
    expose: Exposure = field(default_factory=Exposure)
    control_plane_selector: Mapping[str, str] = field(default_factory=dict)
    pod_security: str = "baseline"
    quota: Object = field(default_factory=dict)
    image_registry: str = ""
    service_account: Object = field(default_factory=dict)
    oidc: Provider | None = None
    """The OpenID Connect provider. The caller writes its ConfigMap first."""
    values: Object = field(default_factory=dict)
    adopt: bool = False


def vcluster_request(params: Mapping[str, Any], prefix: str = "") -> VCluster:
    """Build a VCluster from the options of vcluster_tenant. The prefix goes before an option's name in messages."""
    values = params["values"] or {}
    _check_shapes(f"{prefix}values", values)
    for path in _TEMPLATED:
        check_no_template(f"{path} in {prefix}values", dig(values, path))
    name = check_name(f"{prefix}name", params["name"], values)
    server = dig(values, "exportKubeConfig.server")
    return VCluster(
        name=name,
        namespace=check_dns_label(f"{prefix}namespace", params["namespace"] or default_namespace(name)),
        isolation=params["isolation"],
        chart=_chart(prefix, _given(params["chart"]), params["chart_version"]),
        kubernetes_version=_kubernetes_version(prefix, params["kubernetes_version"], values),
        expose=_exposure(f"{prefix}expose", _given(params["expose"]), server),
        control_plane_selector=checked_labels(
            f"{prefix}control_plane_selector", params["control_plane_selector"] or {}
        ),
        pod_security=params["pod_security"],
        quota=_quota(f"{prefix}quota", params["quota"] or {}),
        image_registry=_registry(f"{prefix}image_registry", params["image_registry"] or ""),
        service_account=_given(params["service_account"]),
        values=values,
        adopt=params["adopt"],
    )


def default_namespace(name: str) -> str:
    return f"tenant-{name}"


def check_name(what: str, name: str, values: Object | None = None) -> str:
    # A StatefulSet's name may have 52 characters, and deployed etcd adds "-etcd".
    longest = 47 if dig(values, "controlPlane.backingStore.etcd.deploy.enabled") else 52
    if not check_dns_label(what, name, longest=longest)[0].isalpha():
        raise Failure(f"{what} {name!r} starts with a digit, which a Service's name may not", "start it with a letter.")
    if name == "loft":
        raise Failure(
            f"{what} 'loft' is taken: the chart reads a Service of that name as vCluster Platform", "pick another."
        )
    return name


def minor_version(version: str) -> tuple[int, int]:
    major, minor = re.findall(r"\d+", version)[:2]
    return int(major), int(minor)


def _check_shapes(what: str, values: Object) -> None:
    """Check the values that we read ourselves before Helm checks the rest."""
    for path in ("controlPlane.ingress.annotations", "policies.resourceQuota.quota", HOSTS_IMAGE):
        if not isinstance(dig(values, path, {}), Mapping):
            raise Failure(f"{path} in {what} must be a mapping, as in {{key: value}}.")
    if dig(values, "exportKubeConfig.serviceAccount"):
        raise Failure(
            f"exportKubeConfig.serviceAccount in {what} would replace the administrator's kubeconfig",
            f"set {'service_account' if what == 'values' else 'tenant_token_lifetime'} instead.",
        )


def _registry(what: str, registry: str) -> str:
    # The chart writes it into its YAML without escaping it.
    if not re.fullmatch(r"[-\w.:/\[\]]*", registry):
        raise Failure(f"{what} is {shown(registry)}", "write it like registry.example.com/mirror.")
    return registry


def _given(options: Mapping[str, Any] | None) -> Object:
    return {key: value for key, value in (options or {}).items() if value not in (None, "")}


def exact_version(what: str, version: object, example: str) -> str:
    """Check that a version is exact, and return it without its "v"."""
    found = re.fullmatch(r"v?([0-9]+\.[0-9]+\.[0-9]+(?:[-+][-+.\w]+)?)", str(version).strip())
    if not found:
        raise Failure(f"{what} is {version!r}", f"pin an exact version, like {example}.")
    return found[1]


def _chart(prefix: str, source: Object, version: str | None) -> Chart:
    if "path" in source and "repo_url" in source:
        raise Failure(f"{prefix}chart has both a path and a repo_url", "keep one.")
    chart = Chart(**{"name": "vcluster", "repo_url": DEFAULT_REPOSITORY, **source})
    url = urlsplit(chart.repo_url)
    if url.scheme not in ("https", "http", "oci") or url.username:
        raise Failure(
            f"{prefix}chart.repo_url must start with https:// or oci://, with the login in username and password."
        )
    exact = exact_version(f"{prefix}chart_version", version, DEFAULT_CHART_VERSION) if version else ""
    return replace(chart, version=exact)


def _kubernetes_version(prefix: str, option: str | None, values: Object) -> str:
    given = {f"{prefix}kubernetes_version": option}
    for path in ("controlPlane.distro.k8s.version", "controlPlane.distro.k8s.image.tag"):
        given[f"{path} in {prefix}values"] = dig(values, path)
    versions = {what: "v" + exact_version(what, version, "v1.36.0") for what, version in given.items() if version}
    if len(set(versions.values())) > 1:
        raise Failure(f"{' and '.join(versions)} name different Kubernetes versions", "keep one.")
    return next(iter(versions.values()), "")


def _exposure(what: str, given: Object, server: object) -> Exposure:
    if server:
        raise Failure(
            "exportKubeConfig.server would change vCluster's own Secret and not the certificate",
            f"set {what}.host and {what}.port instead, and use exportKubeConfig.additionalSecrets for a second "
            "address.",
        )
    annotations = _annotations(f"{what}.annotations", given.get("annotations", {}))
    expose = Exposure(**{**given, "host": given.get("host", "").strip().lower(), "annotations": annotations})
    if expose.host:
        try:
            ipaddress.ip_address(expose.host)
        except ValueError:
            check_dns_name(f"{what}.host (a host name or address, without https:// or a port)", expose.host)
    if expose.ingress_class:
        check_dns_name(f"{what}.ingress_class", expose.ingress_class)
    if not 0 <= expose.port < 2**16:
        raise Failure(f"{what}.port is {expose.port}", "write a port from 1 to 65535.")
    if expose.type in ROUTED_TYPES and not expose.host:
        raise Failure(f"{what}.type {expose.type} routes by host name", f"set {what}.host.")
    if expose.type == "tls_route" and not expose.parent_refs:
        raise Failure(f"{what}.type tls_route needs a Gateway with a passthrough listener", f"set {what}.parent_refs.")
    for option, only_for in (("ingress_class", "ingress"), ("parent_refs", "tls_route")):
        if given.get(option) and expose.type != only_for:
            raise Failure(
                f"{what}.{option} has no effect with type {expose.type}", f"remove it or set type {only_for}."
            )
    return expose


def _annotations(what: str, given: Object) -> dict[str, str]:
    for key, value in given.items():
        check_label_key(what, str(key))
        if not isinstance(value, (str, int, float)):
            cause = "has no value" if value is None else f"is a {type(value).__name__}, and an annotation is text"
            raise Failure(f"{what}.{key} {cause}", "write the text in quotes, or remove it.")
    return {str(key): str(value).lower() if isinstance(value, bool) else str(value) for key, value in given.items()}


def _quota(what: str, quota: Object) -> Object:
    for key, value in quota.items():
        quantity = as_quantity(value)
        if value is not None and (quantity is None or quantity < 0):
            raise Failure(f"{what}.{key} is {value!r}", "write a quantity like 100 or 2Ti, or null for no cap.")
    return {key: None if value is None else str(value).strip() for key, value in quota.items()}

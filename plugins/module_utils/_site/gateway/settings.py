"""Internal: the variables of role identity_gateway, checked so that none can break out of a configuration value."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..._core import input as read
from ..._core import pki
from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.input import dns_name, labels, matching, optional, record, verbatim
from ..._core.names import check_dns_label, check_label_key
from ..._systems.vcluster.oidc import OIDC_OPTIONS, Provider, read_provider, word
from ..._systems.vcluster.request import SERVICE_TYPES
from ..installer.variables import RoleVariables, read_role_variables
from .fields import host_name, port
from .routes import read_routes

ROLE = "identity_gateway"
CENTRAL = "identity-gateway"
"""The central part's namespace, Stack, Deployment and Service."""

# Earlier versions of oauth2-proxy have known ways around the login.
_OLDEST = (7, 15, 3)
_URL_PATH = r"(/[\w.~%/:@+=&?{}-]*)?"
_INHERITED = ("expose", "node_selector", "network_policy_enforced")


def region_name(region: Object) -> str:
    """Return the name of a region's namespace and Stack."""
    return f"{CENTRAL}-{region['name']}"


def present_regions(settings: RoleVariables) -> list[Object]:
    return [region for region in settings["regions"] if region["state"] == "present"]


def login_url(settings: RoleVariables) -> str:
    return f"https://{settings['host']}" + ("" if settings["port"] == 443 else f":{settings['port']}")


def read_gateway(variables: Mapping[str, Any]) -> RoleVariables:
    settings = read_role_variables(ROLE, _READERS, variables, without=("adopt", "chart", "values"))
    settings.check_confirmed()
    names = [region["name"] for region in settings["regions"]]
    for name in (name for name in names if names.count(name) > 1):
        raise Failure(f"{ROLE}_regions has {name} twice", "give each region its own name.")
    if not settings.is_present:
        return settings
    for name in (name for name in ("domain", "oidc", "client_id", "client_secret") if not settings[name]):
        raise Failure(f"{ROLE}_{name} has no default", "set it.")
    settings.values["host"] = settings["host"] or f"login.{settings['domain']}"
    _check_central(settings)
    for region in settings["regions"]:
        if region["state"] == "present":
            _complete_region(settings, region)
    return settings


def provider_of(settings: RoleVariables) -> Provider:
    return read_provider(f"{ROLE}_oidc", settings["oidc"], "", settings["client_id"], str)


def _check_central(settings: RoleVariables) -> None:
    provider_of(settings)
    _check_in_domain(settings, f"{ROLE}_host", settings["host"])
    pki.check_serves(f"{ROLE}_tls_cert", settings["tls_cert"], settings["tls_key"], [settings["host"]])
    if tuple(map(int, re.findall(r"\d+", settings["version"])[:3])) < _OLDEST:
        raise Failure(f"{ROLE}_version is {settings['version']}, which has known ways in", "choose 7.15.3 or later.")
    if not 0 < settings["refresh_seconds"] < settings["idle_seconds"]:
        raise Failure(f"{ROLE}_refresh_seconds must be above 0 and below {ROLE}_idle_seconds", "correct one of them.")
    if settings["port"] == settings["userinfo_port"]:
        raise Failure(f"{ROLE}_port and {ROLE}_userinfo_port are the same", "give each its own number.")
    if not settings["replicas"]:
        raise Failure(f"{ROLE}_replicas is 0", "write 1 or more.")
    if not settings["store_url"] and (settings["store_password"] or settings["store_ca_cert"]):
        raise Failure(
            f"{ROLE}_store_password and {ROLE}_store_ca_cert are for your own store", f"set {ROLE}_store_url."
        )


def _complete_region(settings: RoleVariables, region: Object) -> None:
    what = f"region {region['name']}"
    region.update({name: settings[name] for name in _INHERITED if region[name] is None})
    if not region["tls_cert"] and not region["tls_key"]:
        region.update(tls_cert=settings["tls_cert"], tls_key=settings["tls_key"])
    if not region["central_address"]:
        is_apart = region["kubeconfig"] or region["context"]
        host = settings["host"] if is_apart else f"{CENTRAL}.{CENTRAL}.svc.{region['cluster_domain']}"
        region["central_address"] = f"{host}:{settings['userinfo_port']}"
    region["resolver"] = region["resolver"] or f"kube-dns.kube-system.svc.{region['cluster_domain']}"
    for route in region["routes"]:
        _check_in_domain(settings, f"{what}: host", route.host)
        if route.host == settings["host"]:
            raise Failure(f"{what} routes {route.host}, which is the login's own host", "choose another.")
    hosts = [route.host for route in region["routes"]]
    pki.check_serves(f"{what}: tls_cert", region["tls_cert"], region["tls_key"], hosts)


def _check_in_domain(settings: RoleVariables, what: str, host: str) -> None:
    if not host.endswith(f".{settings['domain']}"):
        raise Failure(f"{what} {host} would never get the login's cookie", f"choose a name under {settings['domain']}.")


def _domain(what: str, value: object) -> str:
    domain = host_name(what, read.text(what, value).lstrip("."))
    if "." not in domain or domain.replace(".", "").isdigit():
        raise Failure(f"{what} is {domain}, for which browsers keep no cookie", "write it like apps.example.com.")
    return domain


def _secret(what: str, value: object) -> str:
    return verbatim(what, value).strip()


def _store_url(what: str, value: object) -> str:
    # The message does not quote it, since it may hold a password.
    url = read.text(what, value)
    if not re.fullmatch(r"rediss://([\w.-]+@)?[A-Za-z0-9.-]+(:\d{1,5})?(/\d{1,3})?", url, re.ASCII):
        raise Failure(
            f"{what} must be like rediss://USER@HOST:6379/0, with TLS and without the password", "correct it."
        )
    return url


def _address(what: str, value: object) -> str:
    host, __, number = read.text(what, value).rpartition(":")
    if not host:
        raise Failure(f"{what} has no port", "write it like login.apps.example.com:9443.")
    return f"{host_name(what, host)}:{port(what, number)}"


def _annotations(what: str, value: object) -> dict[str, str]:
    def as_text(key: str, item: object) -> str:
        return str(item).lower() if isinstance(item, bool) else read.text(f"{what}.{key}", item)

    return {check_label_key(what, str(key)): as_text(key, item) for key, item in read.mapping(what, value).items()}


def _image(what: str, value: object) -> str:
    """Read an image name, and return it with an explicit registry, which a mirror can then replace."""
    image = str(matching(r"(?a)[\w.-]+(:\d+)?/[\w./-]+(:[\w.-]+)?(@sha256:\w+)?", "docker.io/a/b:1.2")(what, value))
    return image if re.match(r"[^/]*[.:]|localhost/", image) else f"docker.io/{image}"


_LISTENER: dict[str, read.Reader] = {
    "port": optional(port, 443),
    "service_annotations": optional(_annotations, {}),
    "tls_cert": read.certificates,
    "tls_key": optional(pki.private_key),
}
_REGION: dict[str, read.Reader] = {
    **_LISTENER,
    "name": lambda what, value: check_dns_label(what, matching(".+", "eu-west")(what, value), longest=24),
    "state": optional(read.one_of("present", "absent"), "present"),
    "kubeconfig": optional(lambda what, value: value, None),
    "context": optional(read.text),
    "routes": optional(read_routes, []),
    "expose": optional(read.one_of(*SERVICE_TYPES), None),
    "node_selector": optional(labels, None),
    "central_address": optional(_address),
    "cluster_domain": optional(host_name, "cluster.local"),
    "resolver": optional(host_name),
    "network_policy_enforced": optional(read.switch, None),
}
_READERS: dict[str, read.Reader] = {
    **_LISTENER,
    "domain": optional(_domain),
    "host": optional(host_name),
    "userinfo_port": port,
    "expose": read.one_of(*SERVICE_TYPES),
    "oidc": lambda what, value: {} if read.is_blank(value) or value == {} else read.options(OIDC_OPTIONS)(what, value),
    "client_id": optional(word),
    "client_secret": optional(_secret),
    "logout_url": optional(matching(rf"(?a)https://[\w.-]+(:\d+)?{_URL_PATH}", "https://HOST/logout?hint={id_token}")),
    "idle_seconds": read.whole_number,
    "refresh_seconds": read.whole_number,
    "store_url": optional(_store_url),
    "store_password": optional(_secret),
    "store_ca_cert": read.certificates,
    "storage_class": optional(dns_name),
    "replicas": read.whole_number,
    "node_selector": labels,
    "nginx_image": _image,
    "store_image": _image,
    "probe_image": _image,
    "network_policy_enforced": optional(read.switch, None),
    "certificate_serial": read.whole_number,
    "cookie_secret_serial": read.whole_number,
    "store_serial": read.whole_number,
    "regions": optional(read.list_of(record(_REGION, complete=True)), []),
}

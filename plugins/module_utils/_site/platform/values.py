"""Internal: the variables of role vcluster_platform, and the Helm values that they give."""

from __future__ import annotations

from ..._core import input as read
from ..._core.data import Object, nest
from ..._core.errors import Failure
from ..._core.input import dns_label, dns_name, labels, optional, verbatim
from ..._core.names import CONTROL_PLANES, check_dns_name
from ..._systems.platform.licence import platform_host, port_of
from ..._systems.vcluster.request import SERVICE_TYPES, minor_version
from ..installer.variables import RoleVariables, tolerating

CREDENTIALS = "vcluster-platform-credentials"

_SHORTEST_PASSWORD = 12
_NODE_PORTS = range(30000, 32768)
# Older charts cannot take the password from a Secret.
_OLDEST = (4, 10)


def _password(what: str, value: object) -> str:
    return verbatim(what, value).strip("\r\n")


READERS: dict[str, read.Reader] = {
    "admin_username": read.text,
    "admin_password": optional(_password),
    "licence_key": optional(read.text),
    "host": optional(platform_host),
    "vendor_address": read.switch,
    "expose": read.one_of("ingress", *SERVICE_TYPES),
    "ingress_class": dns_name,
    "tls_secret": dns_name,
    "ca_cert": read.certificates,
    "node_selector": labels,
    "project": dns_label,
}


def check_settings(settings: RoleVariables) -> None:
    if len(settings["admin_password"]) < _SHORTEST_PASSWORD:
        raise Failure(
            "vcluster_platform_admin_password has no default",
            f"set it, from Vault, to {_SHORTEST_PASSWORD} characters or more.",
        )
    if bool(settings["host"]) == settings["vendor_address"]:
        raise Failure(
            "it needs one address",
            "set vcluster_platform_host to your own, or else vcluster_platform_vendor_address for a public one that "
            "the vendor hosts.",
        )
    if minor_version(settings["version"]) < _OLDEST:
        raise Failure(f"vcluster_platform_version is {settings['version']}", "choose 4.10.0 or later.")


def helm_values(settings: RoleVariables) -> Object:
    flat: Object = {
        "admin.username": settings["admin_username"],
        "admin.password": "",
        "admin.passwordSecretRef": {"name": CREDENTIALS, "key": "password"},
        "nodeSelector": settings["node_selector"],
        "tolerations": tolerating(*settings["node_selector"], CONTROL_PLANES) + settings["tolerations"],
        "serviceAccount.imagePullSecrets": [{"name": name} for name in settings["image_pull_secrets"]],
    }
    if settings["host"]:
        flat.update({"config.loftHost": settings["host"], "env.DISABLE_LOFT_ROUTER": "true", **_exposure(settings)})
    if settings["licence_key"]:
        flat["envValueFrom.LICENSE_KEY.secretKeyRef"] = {"name": CREDENTIALS, "key": "licenseKey"}
    if settings["image_registry"]:
        flat["imageRef.registry"] = settings["image_registry"]
    return nest(flat)


def _exposure(settings: RoleVariables) -> Object:
    if settings["expose"] != "ingress":
        port = port_of(settings["host"])
        # Pin the node port, or Kubernetes would pick one that differs from the address's.
        pinned = {"service.httpsNodePort": port} if settings["expose"] == "node_port" and port in _NODE_PORTS else {}
        return {
            **pinned,
            "service.type": SERVICE_TYPES[settings["expose"]],
            "tls": {"enabled": True, "secret": settings["tls_secret"]},
        }
    ingress = {
        "enabled": True,
        "host": check_dns_name("vcluster_platform_host", settings["host"].partition(":")[0]),
        "ingressClass": settings["ingress_class"],
        "tls": {"enabled": True, "secret": settings["tls_secret"]},
    }
    return {"ingress": ingress}

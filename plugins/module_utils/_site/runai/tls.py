"""Internal: the control plane's certificate: our own, the user's, or cert-manager's."""

from __future__ import annotations

import json

from ..._core import pki
from ..._core.errors import Failure
from ..._core.variables import Variables
from ..._kube.kinds import Kind
from ..._stack.state import Store
from .plane import BACKEND
from .target import Target

SERVED, _AUTHORITY = "runai-backend-tls", "runai-authority"
_TLS = "kubernetes.io/tls"
_CERTIFICATE = Kind("cert-manager.io/v1", "Certificate", "certificates")
_CLUSTER_ISSUER = Kind("cert-manager.io/v1", "ClusterIssuer", "clusterissuers", namespaced=False)
_USED_BY = {"tls_cert": "provided", "tls_key": "provided", "tls_issuer": "cert_manager"}
_WARNING_DAYS = 30


def check_tls(settings: Variables) -> None:
    prefix = settings.prefix
    for name, mode in _USED_BY.items():
        if settings[name] and settings["tls"] != mode:
            raise Failure(f"{prefix}{name} is for {prefix}tls: {mode}", "set that, or remove it.")
    if settings["tls"] == "provided":
        domain = settings.require("domain", "a certificate is for one name")
        cert, key = (settings.require(name, f"{prefix}tls is provided") for name in ("tls_cert", "tls_key"))
        pki.check_serves(f"{prefix}tls_cert", cert, key, [domain])


def check_issuer(target: Target) -> None:
    """Refuse a missing ClusterIssuer, for which a Certificate would wait until the timeout."""
    name, kube = _cluster_issuer(target.settings), target.kube
    if name and kube and not (_has_cert_manager(target) and kube.get(_CLUSTER_ISSUER, name)):
        raise Failure(
            f"{target.settings.prefix}tls_issuer is {name}, and there is no such ClusterIssuer",
            "create it first, or give an Issuer's spec.",
        )


def ensure_certificate(target: Target, domain: str | None) -> str:
    """Provide the certificate, and return the CA that clients must trust, or an empty string for a public one."""
    settings = target.settings
    if settings["tls"] == "cert_manager":
        return _from_cert_manager(target, domain)
    target.remove_stacks("certificate")
    if settings["tls"] == "provided":
        if pki.is_due(settings["tls_cert"], _WARNING_DAYS):
            target.run.warn(f"{settings.prefix}tls_cert expires within {_WARNING_DAYS} days.")
        target.ensure_secret(BACKEND, SERVED, _data(pki.Pair(settings["tls_cert"], settings["tls_key"])), _TLS)
        return str(settings["ca_cert"])
    authority, kept = _own_authority(target), _pair(target.read_secret(BACKEND, SERVED))
    served = pki.leaf(kept, "Run:ai control plane", [domain or "unknown.invalid"], authority)
    target.ensure_secret(BACKEND, SERVED, _data(served), _TLS)
    return authority.cert


def _from_cert_manager(target: Target, domain: str | None) -> str:
    issuer, kube = target.settings["tls_issuer"], target.kube
    if not kube or not _has_cert_manager(target) or Store(kube, "runai-cert-manager").load():
        target.ensure_stack("cert-manager", ["cert-manager"], {})
    own = "" if issuer else _own_authority(target).cert
    if _cluster_issuer(target.settings):
        signer = {"clusterIssuer": issuer}
    else:
        signer = {"issuer": json.dumps(issuer or {"ca": {"secretName": _AUTHORITY}})}
    is_current = "status.conditions[?type == 'Ready' && status == 'True'].observedGeneration | [0]"
    check = {
        "task": "certificate",
        "api_version": _CERTIFICATE.api_version,
        "kind": _CERTIFICATE.name,
        "name": SERVED,
        "condition": f"({is_current}) == metadata.generation",
    }
    target.ensure_stack("certificate", [], {"domain": domain, **signer}, [check])
    return own or target.settings["ca_cert"] or target.read_secret(BACKEND, SERVED).get("ca.crt", "")


def _has_cert_manager(target: Target) -> bool:
    return bool(target.kube and target.kube.kind(_CERTIFICATE.api_version, _CERTIFICATE.name))


def _cluster_issuer(settings: Variables) -> str:
    issuer = settings["tls_issuer"]
    return issuer if isinstance(issuer, str) else ""


def _own_authority(target: Target) -> pki.Pair:
    name = "Run:ai authority of gpufleet.tenancy"
    return _pair(target.keep_secret(BACKEND, _AUTHORITY, lambda: _data(pki.new_authority(name))))


def _pair(data: dict[str, str]) -> pki.Pair:
    return pki.Pair(data.get("tls.crt", ""), data.get("tls.key", ""))


def _data(pair: pki.Pair) -> dict[str, str]:
    return {"tls.crt": pair.cert, "tls.key": pair.key}

"""Internal: the control plane's certificate: our own, the user's, or cert-manager's."""

from __future__ import annotations

import json
from pathlib import Path

from .._errors import Failure
from .._kube.kinds import Kind
from .._stack.state import Store
from . import pki
from .plane import BACKEND
from .settings import Settings
from .target import Target

_SERVED, _AUTHORITY = "runai-backend-tls", "runai-authority"
_TLS = "kubernetes.io/tls"
_CERTIFICATE = Kind("cert-manager.io/v1", "Certificate", "certificates")
_USED_BY = {"tls_cert": "provided", "tls_key": "provided", "tls_issuer": "cert_manager"}


def check_tls(settings: Settings) -> None:
    prefix = settings.prefix
    for name, mode in _USED_BY.items():
        if settings[name] and settings["tls"] != mode:
            raise Failure(f"{prefix}{name} is for {prefix}tls: {mode}; set that, or remove it.")
    if settings["tls"] == "provided":
        domain = settings.require("domain", "a certificate is for one name")
        if fault := pki.fault(provided_pair(settings), domain):
            raise Failure(f"{prefix}tls_cert cannot be used, since {fault}; correct it or {prefix}tls_key.")


def ensure_certificate(target: Target, domain: str | None) -> str:
    """The authority that clients must trust; empty if it is a public one."""
    settings = target.settings
    if settings["tls"] == "cert_manager":
        return _from_cert_manager(target, domain)
    target.remove_stacks("certificate")
    if settings["tls"] == "provided":
        pair = provided_pair(settings)
        target.run.conceal(pair[pki.KEY])
        if (days := pki.days_left(pair)) <= pki.RENEWAL_DAYS:
            target.run.warn(f"{settings.prefix}tls_cert expires in {days} days.")
        target.ensure_secret(BACKEND, _SERVED, pair, _TLS)
        return str(settings["ca_cert"])
    authority = target.keep_secret(BACKEND, _AUTHORITY, pki.new_authority)
    if not domain or not pki.can_stay(target.read_secret(BACKEND, _SERVED), authority, domain):
        target.ensure_secret(BACKEND, _SERVED, pki.issue(authority, domain or "unknown.invalid"), _TLS)
    return authority[pki.CERT]


def _from_cert_manager(target: Target, domain: str | None) -> str:
    issuer, kube = target.settings["tls_issuer"], target.kube
    is_served = kube and kube.kind(_CERTIFICATE.api_version, _CERTIFICATE.name)
    if not kube or not is_served or Store(kube, "runai-cert-manager").load():
        target.ensure_stack("cert-manager", ["cert-manager"], {})
    own = "" if issuer else target.keep_secret(BACKEND, _AUTHORITY, pki.new_authority)[pki.CERT]
    if isinstance(issuer, str) and issuer:
        signer = {"clusterIssuer": issuer}
    else:
        signer = {"issuer": json.dumps(issuer or {"ca": {"secretName": _AUTHORITY}})}
    is_current = "status.conditions[?type == 'Ready' && status == 'True'].observedGeneration | [0]"
    check = {
        "task": "certificate",
        "api_version": _CERTIFICATE.api_version,
        "kind": _CERTIFICATE.name,
        "name": _SERVED,
        "condition": f"({is_current}) == metadata.generation",
    }
    target.ensure_stack("certificate", [], {"domain": domain, **signer}, [check])
    return own or target.settings["ca_cert"] or target.read_secret(BACKEND, _SERVED).get("ca.crt", "")


def provided_pair(settings: Settings) -> dict[str, str]:
    why = f"{settings.prefix}tls is provided"
    certificate, key = settings.require("tls_cert", why), settings.require("tls_key", why)
    try:
        key = key if "-----BEGIN" in key else Path(key).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, ValueError):
        raise Failure(f"{settings.prefix}tls_key is neither a PEM key nor a readable file; correct it.") from None
    lines = (line.strip() for line in key.lstrip("\ufeff").splitlines())
    return {pki.CERT: certificate, pki.KEY: "".join(f"{line}\n" for line in lines if line)}

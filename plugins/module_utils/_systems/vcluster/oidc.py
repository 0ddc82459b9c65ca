"""Internal: an OpenID Connect provider, as a tenant's API server and its users' kubectl must know it."""

from __future__ import annotations

import base64
import contextlib
import json
import re
import ssl
from collections.abc import Callable, Collection
from dataclasses import dataclass

from ..._core.data import Object, dig, merge, nest
from ..._core.errors import Failure
from ..._core.input import certificates, names, text

with contextlib.suppress(ImportError):
    import urllib3

PREFIX = "oidc:"
"""The prefix of every user and group of the provider, which therefore cannot name system:masters."""

OIDC_OPTIONS: Object = {
    "issuer_url": {"type": "str", "required": True},
    "ca_cert": {"type": "str"},
    "client_id_prefix": {"type": "str", "default": "kube-"},
    "username_claim": {"type": "str", "default": "sub"},
    "groups_claim": {"type": "str", "default": "groups"},
    "scopes": {"type": "raw", "default": []},
}

_FOLDER = "/etc/gpufleet/authentication"
_FLAGS = "controlPlane.distro.k8s.apiServer.extraArgs"
_CONFIG_FLAG = f"--authentication-config={_FOLDER}/"
_URL = re.compile(r"https://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[1-9][0-9]{0,4})?(/[A-Za-z0-9._~%/:@+=-]*)?")
_WORD = re.compile(r"[A-Za-z0-9._~:/@+=-]{1,255}")


@dataclass(frozen=True)
class Provider:
    issuer_url: str
    ca_cert: str
    client_id: str
    username_claim: str
    groups_claim: str
    scopes: list[str]


def read_provider(
    what: str, given: Object, tenant: str, client_id: str | None, locate: Callable[[str], str]
) -> Provider:
    # A final slash is part of an issuer's name, so it is neither added nor dropped.
    issuer, ca_cert = given["issuer_url"].strip(), (given["ca_cert"] or "").strip()
    found = _URL.fullmatch(issuer)
    if not found or int((found[2] or ":443")[1:]) >= 2**16:
        raise Failure(
            f"{what}.issuer_url must be an https:// address without a login, query or fragment",
            "copy the issuer from the provider's /.well-known/openid-configuration.",
        )
    is_path = ca_cert and "-----BEGIN" not in ca_cert
    return Provider(
        issuer_url=issuer,
        ca_cert=certificates(f"{what}.ca_cert", locate(ca_cert) if is_path else ca_cert),
        client_id=client_id or word(f"{what}.client_id_prefix", given["client_id_prefix"].strip() + tenant),
        username_claim=word(f"{what}.username_claim", given["username_claim"]),
        groups_claim=word(f"{what}.groups_claim", given["groups_claim"]),
        scopes=names(word)(f"{what}.scopes", given["scopes"]),
    )


def word(what: str, value: object) -> str:
    if not _WORD.fullmatch(found := text(what, value)):
        raise Failure(f"{what} is {found[:80]!r}", "write it as the provider does, without spaces, quotes or commas.")
    return found


def config_map_name(cluster: str) -> str:
    return f"{cluster}-authentication"


def config_files(provider: Provider, groups: Collection[str]) -> dict[str, str]:
    """Return an authentication file per API version, so that an upgrade's old and new server both find theirs."""
    issuer: Object = {"url": provider.issuer_url, "audiences": [provider.client_id]}
    if provider.ca_cert:
        issuer["certificateAuthority"] = provider.ca_cert
    # JSON's list of strings is CEL's too, so a name cannot end its quotes.
    admitted = json.dumps(sorted(PREFIX + group for group in groups), ensure_ascii=False)
    jwt = {
        "issuer": issuer,
        "claimMappings": {
            "username": {"claim": provider.username_claim, "prefix": PREFIX},
            "groups": {"claim": provider.groups_claim, "prefix": PREFIX},
        },
        "userValidationRules": [
            {"expression": f"user.groups.exists(g, g in {admitted})", "message": "not in a group of this tenant"}
        ],
    }
    return {
        f"{version}.json": json.dumps(
            {"apiVersion": f"apiserver.config.k8s.io/{version}", "kind": "AuthenticationConfiguration", "jwt": [jwt]},
            indent=2,
        )
        for version in ("v1", "v1beta1")
    }


def helm_values(cluster: str, kubernetes: tuple[int, int] | None) -> Object:
    """Return the OIDC Helm values by dotted path. The API server reloads the file, so group changes need no restart."""
    if kubernetes and kubernetes < (1, 30):
        raise Failure("tenant_oidc needs Kubernetes 1.30 or later in the tenant", "upgrade it, or remove tenant_oidc.")
    return {
        _FLAGS: [_config_flag(kubernetes)],
        "controlPlane.statefulSet.persistence": {
            "addVolumes": [{"name": "authentication", "configMap": {"name": config_map_name(cluster)}}],
            "addVolumeMounts": [{"name": "authentication", "mountPath": _FOLDER, "readOnly": True}],
        },
    }


def fitted_to(values: Object, kubernetes: tuple[int, int]) -> Object:
    """Return a release's values, pointed at the authentication file for this version of Kubernetes."""
    flags = dig(values, _FLAGS, [])
    fitted = [_config_flag(kubernetes) if str(flag).startswith(_CONFIG_FLAG) else flag for flag in flags]
    return values if fitted == flags else merge(values, nest({_FLAGS: fitted}))


def _config_flag(kubernetes: tuple[int, int] | None) -> str:
    return _CONFIG_FLAG + ("v1beta1.json" if kubernetes and kubernetes < (1, 34) else "v1.json")


def check_own_flags(what: str, values: Object) -> None:
    flags = dig(values, _FLAGS, [])
    for flag in (str(flag).partition("=")[0] for flag in (flags if isinstance(flags, list) else ())):
        if flag.startswith(("--oidc-", "--authentication-config")):
            raise Failure(f"{what} gives the API server {flag}, and it would not start with both", "keep one.")


def kubelogin_user(provider: Provider) -> Object:
    arguments = [
        f"--oidc-issuer-url={provider.issuer_url}",
        f"--oidc-client-id={provider.client_id}",
        "--oidc-pkce-method=S256",
        *(f"--oidc-extra-scope={scope}" for scope in provider.scopes),
    ]
    if provider.ca_cert:
        arguments.append(f"--certificate-authority-data={base64.b64encode(provider.ca_cert.encode()).decode()}")
    return {
        "exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "interactiveMode": "IfAvailable",
            "command": "kubectl",
            "args": ["oidc-login", "get-token", *arguments],
        }
    }


def is_confirmed(what: str, provider: Provider) -> bool:
    """Check the issuer's name and CA; False if it gives no answer. If wrong, an API server just refuses every token."""
    context = ssl.create_default_context(cadata=provider.ca_cert or None)
    # As Go does, which also trusts an intermediate CA alone, and a CA that names no key usage.
    context.verify_flags = getattr(ssl, "VERIFY_X509_PARTIAL_CHAIN", ssl.VERIFY_DEFAULT)
    url = f"{provider.issuer_url.rstrip('/')}/.well-known/openid-configuration"
    try:
        with urllib3.PoolManager(ssl_context=context) as pool:
            reply = pool.request("GET", url, timeout=3, retries=False)
        named = json.loads(reply.data)["issuer"] if reply.status == 200 else None
    except urllib3.exceptions.SSLError as error:
        if not (cause := getattr(error.args[0], "verify_message", None)):
            return False
        raise Failure(
            f"{provider.issuer_url} has a certificate that is not trusted ({cause.rstrip('.')})",
            f"correct that, or {what}.ca_cert.",
        ) from None
    except (urllib3.exceptions.HTTPError, ValueError, KeyError, TypeError):
        return False
    if named not in (None, provider.issuer_url):
        raise Failure(f"the provider calls itself {str(named)[:200]!r}", f"write exactly that as {what}.issuer_url.")
    return named is not None

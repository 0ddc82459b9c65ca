"""Internal: a kubeconfig that gives Helm the very connection that our client uses."""

from __future__ import annotations

import base64
import contextlib
from pathlib import Path
from urllib.parse import quote, urlsplit

from .._data import Object
from .._kube.client import Kube

with contextlib.suppress(ImportError):
    from requests.utils import should_bypass_proxies


def kubeconfig_of(kube: Kube) -> Object:
    settings = kube.configuration
    cluster = {
        "server": settings.host,
        "certificate-authority": settings.verify_ssl and _absolute(settings.ssl_ca_cert),
        "insecure-skip-tls-verify": not settings.verify_ssl,
        "tls-server-name": settings.tls_server_name,
        "proxy-url": _proxy_url(kube),
    }
    user = {
        "client-certificate": _absolute(settings.cert_file),
        "client-key": _absolute(settings.key_file),
        "as": kube.as_user,
        "as-groups": kube.as_user and kube.as_groups,
    }
    # Asking for the header also refreshes a token that a login plugin gave.
    scheme, __, credential = (settings.auth_settings().get("BearerToken", {}).get("value") or "").partition(" ")
    if scheme.lower() == "basic":
        user["username"], __, user["password"] = base64.b64decode(credential).decode("latin-1").partition(":")
    else:
        user["token"] = credential
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "task", "cluster": {key: value for key, value in cluster.items() if value}}],
        "users": [{"name": "task", "user": {key: value for key, value in user.items() if value}}],
        "contexts": [{"name": "task", "context": {"cluster": "task", "user": "task"}}],
        "current-context": "task",
    }


def _absolute(path: str | None) -> str | None:
    return path and str(Path(path).absolute())


def _proxy_url(kube: Kube) -> str | None:
    settings = kube.configuration
    if not settings.proxy or should_bypass_proxies(settings.host, settings.no_proxy or ""):
        return None
    login = (settings.proxy_headers or {}).get("proxy-authorization", "").removeprefix("Basic ")
    url = urlsplit(settings.proxy)
    return str(
        url._replace(netloc=f"{quote(base64.b64decode(login), ':')}@{url.netloc}").geturl() if login else settings.proxy
    )

"""Internal: build one client configuration from connection options and K8S_AUTH_* variables."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ansible.module_utils.parsing.convert_bool import boolean

from .._core.data import Object
from .._core.errors import Failure
from .._core.run import Run
from .client import Kube
from .identity import noted_host
from .kubeconfig import Context, load_context
from .login import Login
from .network import Proxies, is_loopback
from .transport import Configuration

with contextlib.suppress(ImportError):
    import urllib3

CONNECTION_OPTIONS: Object = {
    "kubeconfig": {"type": "raw"},
    "context": {"type": "str"},
    "host": {"type": "str"},
    "api_key": {"type": "str", "no_log": True},
    "username": {"type": "str"},
    "password": {"type": "str", "no_log": True},
    "validate_certs": {"type": "bool", "aliases": ["verify_ssl"]},
    "ca_cert": {"type": "path", "aliases": ["ssl_ca_cert"]},
    "client_cert": {"type": "path", "aliases": ["cert_file"]},
    "client_key": {"type": "path", "aliases": ["key_file"], "no_log": False},
    "proxy": {"type": "str"},
    "no_proxy": {"type": "str"},
    "proxy_headers": {
        "type": "dict",
        "options": {
            "proxy_basic_auth": {"type": "str", "no_log": True},
            "basic_auth": {"type": "str", "no_log": True},
            "user_agent": {"type": "str"},
        },
    },
    "persist_config": {"type": "bool"},
    "impersonate_user": {"type": "str"},
    "impersonate_groups": {"type": "list", "elements": "str"},
}

IS_TENANTS_API = "is_tenants_api"

_WHO = ("impersonate_user", "impersonate_groups")
_PROXY_OPTIONS = ("proxy", "no_proxy", "proxy_headers")
_FILES = {"ca_cert": "certificate-authority", "client_cert": "client-certificate", "client_key": "client-key"}
_LOGIN_OPTIONS = {"api_key", "username", "client_cert"}
_IMPERSONATION = {"as", "as-uid", "as-groups", "as-user-extra"}
_SENT_TO_THE_SERVER = {"token", "tokenFile", "username", "exec", "auth-provider"}
"""Logins that an impostor server could keep and reuse. A client certificate's key never leaves the client."""
_INSECURE = "insecure-skip-tls-verify"


@contextlib.contextmanager
def connect(params: Mapping[str, Any], run: Run) -> Iterator[Kube]:
    options = resolve_options(params, os.environ)
    run.conceal(options.get("api_key"), options.get("password"))
    is_complete = (
        "host" in options and options.keys() & _LOGIN_OPTIONS and not options.keys() & {"kubeconfig", "context"}
    )
    found = Context({}, {}) if is_complete else load_context(options.get("kubeconfig"), options.get("context"))
    is_tenants = bool(params.get(IS_TENANTS_API) or noted_host(found.cluster))
    if is_tenants:
        # The environment names a user of the host, who is unknown in a tenant's cluster.
        options = {name: value for name, value in options.items() if name not in _WHO or params.get(name)}
    cluster = _cluster(found.cluster, options)
    host, user = cluster["server"], _user(found.user, options, cluster["server"])
    if cluster.get(_INSECURE) and host.startswith("https:"):
        is_chosen = params.get("validate_certs") is False or found.cluster.get(_INSECURE)
        _allow_unverified(host, user, run, is_chosen=bool(is_chosen))
    login = Login(replace(found, cluster=cluster, user=user), run, may_save=options.get("persist_config", True))
    headers = options.get("proxy_headers")
    with contextlib.ExitStack() as exits:
        configuration = Configuration(
            host, cluster, login, _proxies(cluster, options), urllib3.make_headers(**headers or {}), exits, is_tenants
        )
        kube = Kube(configuration, run, user.get("as"), user.get("as-groups", ()), headers)
        exits.callback(kube.close)
        yield kube


def resolve_options(params: Mapping[str, Any], environment: Mapping[str, str]) -> Object:
    """Merge options over K8S_AUTH_* variables. A task that names its cluster inherits no other's address or login."""
    given = {name: params[name] for name in CONNECTION_OPTIONS if params.get(name) not in (None, "")}
    inherited = _from_environment(environment)
    if "kubeconfig" in given:
        usable = [*_PROXY_OPTIONS]
    elif "context" in given and "host" in inherited:
        usable = [*_PROXY_OPTIONS, "kubeconfig"]
    elif "host" in given and _url(given["host"]) != _url(inherited.get("host", given["host"])):
        usable = [*_PROXY_OPTIONS]
    else:
        usable = [*inherited]
    return {**{name: inherited[name] for name in (*usable, *_WHO) if name in inherited}, **given}


def _from_environment(environment: Mapping[str, str]) -> Object:
    found: Object = {}
    for name, option in CONNECTION_OPTIONS.items():
        variables = [f"K8S_AUTH_{key.upper()}" for key in (name, *option.get("aliases", ()))]
        variable = next(filter(environment.get, variables), None)
        if "options" in option:
            headers = {key: environment.get(f"{variables[0]}_{key.upper()}") for key in option["options"]}
            if any(headers.values()):
                found[name] = headers
        elif variable and option["type"] == "bool":
            try:
                found[name] = boolean(environment[variable])
            except TypeError:
                raise Failure(f"{variable} is {environment[variable]!r}", "set it to true or false.") from None
        elif variable:
            found[name] = environment[variable].split(",") if option["type"] == "list" else environment[variable]
    return found


def _url(host: str, scheme: str = "https") -> str:
    """Return the server's URL without a query. An invalid one is refused unquoted, since it may hold a login."""
    with contextlib.suppress(ValueError):
        url = urlsplit(host if "://" in host else f"{scheme}://{host}")
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and "@" not in url.netloc:
            return f"{url.scheme}://{url.netloc}{url.path.rstrip('/')}"
    raise Failure("set host, or the kubeconfig's server, to a URL without a login, as in https://k8s.example.com:6443.")


def _cluster(found: Object, options: Object) -> Object:
    """Return a kubeconfig's cluster with the options in place of its own fields."""
    # To kubectl, a server without a scheme speaks plain HTTP.
    cluster = {**found, "server": _url(options["host"]) if "host" in options else _url(found["server"], "http")}
    if "ca_cert" in options:
        cluster = {**_with_file(cluster, "ca_cert", options["ca_cert"]), _INSECURE: False}
    if "validate_certs" in options:
        cluster[_INSECURE] = not options["validate_certs"]
    if cluster.get(_INSECURE):
        return {key: value for key, value in cluster.items() if not key.startswith("certificate-authority")}
    return cluster


def _user(found: Object, options: Object, host: str) -> Object:
    """Return a kubeconfig's user with the options in place of its own fields."""
    is_plain = host.startswith("http:")
    # A login in the options replaces the kubeconfig's. Like kubectl, never send the latter over plain HTTP.
    keeps_login = not (is_plain or options.keys() & _LOGIN_OPTIONS)
    user = {key: value for key, value in found.items() if keeps_login or key in _IMPERSONATION}
    if "api_key" in options:
        user["token"] = options["api_key"].strip()
    elif "username" in options:
        user |= {"username": options["username"], "password": options.get("password", "")}
    if "client_cert" in options:
        # The certificate's file may hold the key too.
        user = _with_file(_with_file(user, "client_cert", options["client_cert"]), "client_key", options["client_cert"])
    if "client_key" in options:
        user = _with_file(user, "client_key", options["client_key"])
    for name, key in (("impersonate_user", "as"), ("impersonate_groups", "as-groups")):
        user |= {key: options[name]} if options.get(name) else {}
    if "as-groups" in user and "as" not in user:
        raise Failure("impersonate_groups has no effect without a user", "set impersonate_user too.")
    if is_plain and user.keys() & _SENT_TO_THE_SERVER and not is_loopback(urlsplit(host).hostname or ""):
        raise Failure(f"the token or password would go to {host} unencrypted", "set host to its https:// address.")
    return user


def _with_file(entry: Object, option: str, path: str) -> Object:
    if not Path(path).is_file():
        raise Failure(f"{option} names {path}, which is not a file", "correct the path.")
    others = {key: value for key, value in entry.items() if key != f"{_FILES[option]}-data"}
    return {**others, _FILES[option]: str(Path(path).absolute())}


def _allow_unverified(host: str, user: Object, run: Run, *, is_chosen: bool) -> None:
    """Warn of an unverified server. Send it no secret if only a variable turned the check off, as AWX does unasked."""
    if not is_chosen and user.keys() & _SENT_TO_THE_SERVER:
        raise Failure(
            f"the token or password would go to {host} without a check of its certificate, because K8S_AUTH_VERIFY_SSL "
            "or K8S_AUTH_VALIDATE_CERTS is false.",
            "AWX sets that whenever its credential has no certificate authority: add the cluster's to the credential "
            "and tick Verify SSL. Elsewhere, unset the variable and set K8S_AUTH_SSL_CA_CERT. To take the risk for "
            f"{host}, use a kubeconfig that has {_INSECURE} for it, or set validate_certs to false on the task.",
        )
    run.warn(f"The certificate of {host} is not verified; set ca_cert and validate_certs.")
    # The warning above replaces urllib3's, which would go to stderr for each request.
    warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)


def _proxies(cluster: Object, options: Object) -> Proxies:
    login = options.get("proxy_headers", {}).get("proxy_basic_auth")
    if "proxy-url" in cluster and "proxy" not in options:
        # To kubectl, NO_PROXY makes no exception from a kubeconfig's own proxy.
        return Proxies(cluster["proxy-url"], options.get("no_proxy", ""), login)
    return Proxies(options.get("proxy"), options.get("no_proxy"), login)

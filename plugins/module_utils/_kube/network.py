"""Internal: reach a server as kubectl does, through the same proxy and with the same trust."""

from __future__ import annotations

import contextlib
import importlib.util
import ipaddress
import os
import ssl
import sys
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from .._core.data import Object
from .._core.errors import Failure
from .._core.scratch import nameless_file, path_of

with contextlib.suppress(ImportError):
    import urllib3

_IDLE_CONNECTIONS = 32


@dataclass(frozen=True)
class Proxies:
    """Chooses the proxy for an address: the one that was named, or else the environment's."""

    url: str | None = field(default=None, repr=False)
    exceptions: str | None = None
    """The hosts to reach without a proxy. It has the form of NO_PROXY, and overrides it."""
    login: str | None = field(default=None, repr=False)

    def url_for(self, address: str) -> str | None:
        """Return the proxy's URL, with its login, or None to connect directly."""
        target = urlsplit(address)
        host, port = target.hostname or "", target.port or (443 if target.scheme == "https" else 80)
        url = self.url or (None if is_loopback(host) else _variable(f"{target.scheme}_proxy"))
        exceptions = _variable("no_proxy") if self.exceptions is None else self.exceptions
        if not url or any(_covers(entry.strip().lower(), host, port) for entry in exceptions.split(",")):
            return None
        scheme, __, rest = (url if "://" in url else f"http://{url}").partition("://")
        return f"{scheme}://{quote(self.login, ':')}@{rest.rpartition('@')[2]}" if self.login else f"{scheme}://{rest}"


def is_loopback(host: str) -> bool:
    return host == "localhost" or _covers("127.0.0.0/8", host, 0) or _covers("::1", host, 0)


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _covers(entry: str, host: str, port: int) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    name = entry.removesuffix(f":{port}").strip("[]").removeprefix("*")
    return entry == "*" or (bool(name) and (host == name or host.endswith(f".{name.removeprefix('.')}")))


def tls_context(authority: bytes, certificate: bytes = b"", key: bytes = b"", *, verify: bool = True) -> ssl.SSLContext:
    """Build a TLS context that trusts only this authority, or if empty the system's. The key is in no named file."""
    context = urllib3.util.create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if verify else ssl.CERT_NONE)
    # Go accepts an intermediate as the authority, and asks for none of the extensions that Python 3.13 does.
    context.verify_flags = getattr(ssl, "VERIFY_X509_PARTIAL_CHAIN", ssl.VERIFY_DEFAULT)
    try:
        if authority:
            context.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        elif verify:
            context.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise Failure("the certificate authority is not PEM", "correct ca_cert or the kubeconfig.") from None
    if certificate:
        with nameless_file(certificate) as certificate_file, nameless_file(key) as key_file:
            try:
                context.load_cert_chain(path_of(certificate_file), path_of(key_file), password="")
            except ssl.SSLError:
                raise Failure(
                    "the client certificate and its key are not a matching pair of PEM without a passphrase",
                    "correct client_cert and client_key, or the kubeconfig.",
                ) from None
    return context


def open_pool(
    proxy: str | None, tls: ssl.SSLContext, server_name: str | None = None, proxy_headers: Object | None = None
) -> Any:
    """Return a urllib3 pool that neither retries nor follows redirects."""
    settings: Object = {"ssl_context": tls, "cert_reqs": tls.verify_mode, "server_hostname": server_name}
    settings |= {"retries": False, "maxsize": _IDLE_CONNECTIONS}
    if not proxy:
        return urllib3.PoolManager(**settings)
    scheme, __, rest = proxy.partition("://")
    login, __, address = rest.rpartition("@")
    user, __, password = (unquote(part) for part in login.partition(":"))
    try:
        if scheme in ("http", "https"):
            basic = urllib3.make_headers(proxy_basic_auth=f"{user}:{password}".encode().decode("latin-1"))
            headers = {**(proxy_headers or {}), **(basic if login else {})}
            proxy_tls = tls if scheme == "https" else None
            return urllib3.ProxyManager(
                f"{scheme}://{address}", proxy_headers=headers, proxy_ssl_context=proxy_tls, **settings
            )
        if scheme in ("socks5", "socks5h"):
            # With either scheme, kubectl has the proxy resolve the server's name.
            return _socks_pool()(f"socks5h://{address}", user or None, password or None, **settings)
    except urllib3.exceptions.LocationValueError:
        pass
    raise Failure(f"the proxy {scheme}://{address} is not an http, https or socks5 URL", "correct it.")


def _socks_pool() -> Any:
    if importlib.util.find_spec("socks") is None:
        raise Failure("a SOCKS proxy needs PySocks.", f"To install: {sys.executable} -m pip install pysocks")
    return importlib.import_module("urllib3.contrib.socks").SOCKSProxyManager

"""Internal: carry requests to an API server, with the user's current credential and impersonation."""

from __future__ import annotations

import contextlib
import ssl
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Callable
from urllib.parse import quote

from .._core.data import Object
from .._core.scratch import scratch_folder
from .credential import Credential, file_or_data
from .login import Login
from .network import Proxies, open_pool, tls_context

with contextlib.suppress(ImportError):
    import urllib3
    from urllib3.util.ssltransport import SSLTransport


@dataclass(frozen=True)
class Configuration:
    """Says where a cluster is and how to log in. Our client and Helm both work from it."""

    host: str
    cluster: Object = field(repr=False)
    """The cluster's fields, as in a kubeconfig."""
    login: Login
    proxies: Proxies
    proxy_headers: Object = field(repr=False)
    exits: contextlib.ExitStack
    """The cleanups to run when the connection ends."""
    is_tenants: bool = False
    """Whether this is a tenant's cluster, so that the tenant may have written any object in it."""
    dial: Callable[[], Any] | None = None
    """Opens a connection to the server, where the network does not lead to its address."""

    @property
    def verify_ssl(self) -> bool:
        return not self.cluster.get("insecure-skip-tls-verify")

    @property
    def tls_server_name(self) -> str | None:
        return self.cluster.get("tls-server-name")

    @cached_property
    def authority(self) -> bytes:
        """Return the PEM that verifies the server's certificate. If it is empty, the system's authorities apply."""
        return file_or_data(self.cluster, "certificate-authority")

    @cached_property
    def ssl_ca_cert(self) -> str | None:
        """Write the authority to a temporary file and return its path, or None if there is no authority."""
        if not self.authority:
            return None
        path = self.exits.enter_context(scratch_folder()) / "ca.crt"
        path.write_bytes(self.authority)
        return str(path)

    def impersonation(self, user: str | None, groups: Sequence[str]) -> Object:
        """Return a kubeconfig's fields for acting as this user. Its UID and extras go only with the user they name."""
        own = self.login.user if user == self.login.user.get("as") else {}
        details: Object = {key: own[key] for key in ("as-uid", "as-user-extra") if key in own}
        return {"as": user, "as-groups": list(groups), **details} if user else {}


class Transport:
    """Sends requests. The kubernetes library's client needs keys in files, and cannot repeat a header."""

    def __init__(self, configuration: Configuration, impersonation: Object) -> None:
        self._configuration, self._impersonation = configuration, _header_lines(impersonation)
        self._pools: dict[bytes, Any] = {}
        self._lock = threading.Lock()

    def request(self, method: str, url: str, *, headers: Object, **options: Any) -> Any:
        def send(credential: Credential) -> Any:
            lines = urllib3.HTTPHeaderDict(headers)
            lines.extend(self._impersonation)
            if credential.token:
                lines["Authorization"] = f"{credential.scheme} {credential.token}"
            return self._pool(credential).request(method, url, headers=lines, **options)

        login = self._configuration.login
        credential = login.credential()
        response = send(credential)
        # A token can be revoked, or expire in transit. The server did nothing with the request, so resend it.
        if response.status == 401 and _differs(renewed := login.credential(refused=credential), credential):
            response.drain_conn()
            return send(renewed)
        return response

    def share_connections(self, other: Transport) -> None:
        """Use another transport's open connections. Both must have the same configuration."""
        self._pools, self._lock = other._pools, other._lock

    def clear(self) -> None:
        for pool in list(self._pools.values()):
            pool.clear()

    def _pool(self, credential: Credential) -> Any:
        """Return the pool for a credential. Connections keep their certificate, so a new one needs a new pool."""
        settings = self._configuration
        with self._lock:
            if credential.certificate not in self._pools:
                self.clear()
                tls = tls_context(
                    settings.authority, credential.certificate, credential.key, verify=settings.verify_ssl
                )
                proxy = None if settings.dial else settings.proxies.url_for(settings.host)
                pool = open_pool(proxy, tls, settings.tls_server_name, settings.proxy_headers)
                if settings.dial:
                    pool.connection_from_url(settings.host).ConnectionCls = _dialling(settings.dial, tls)
                self._pools.clear()
                self._pools[credential.certificate] = pool
            return self._pools[credential.certificate]


def _dialling(dial: Callable[[], Any], tls: ssl.SSLContext) -> type:
    """Return a connection class that speaks TLS over whatever `dial` opens."""

    class Connection(urllib3.connection.HTTPSConnection):
        def connect(self) -> None:
            with contextlib.ExitStack() as on_failure:
                stream = on_failure.enter_context(contextlib.closing(dial()))
                self.sock = SSLTransport(stream, tls, server_hostname=self.host)
                on_failure.pop_all()
            self.is_verified = tls.verify_mode == ssl.CERT_REQUIRED

    return Connection


def _differs(one: Credential, other: Credential) -> bool:
    return (one.token, one.certificate) != (other.token, other.certificate)


def _header_lines(impersonation: Object) -> list[tuple[str, str]]:
    values = {
        "User": [impersonation.get("as")],
        "Uid": [impersonation.get("as-uid")],
        "Group": impersonation.get("as-groups", []),
        **{f"Extra-{quote(key, '')}": each for key, each in impersonation.get("as-user-extra", {}).items()},
    }
    # The server reads UTF-8, and Python sends Latin-1.
    return [
        (f"Impersonate-{name}", value.encode().decode("latin-1"))
        for name, each in values.items()
        for value in each
        if value is not None
    ]

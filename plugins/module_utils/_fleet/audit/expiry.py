"""Internal: how long the certificates of each tenant, and of the site's own services, will last."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Callable

from ..._core.data import dig
from ..._core.errors import counted
from ..._kube.client import Kube
from ..._kube.kinds import SECRET
from ..._kube.objects import annotations_of, secret_data
from ..._site.gateway.central_config import STORE
from ..._site.gateway.settings import CENTRAL
from ..._site.runai.plane import BACKEND
from ..._site.runai.tls import SERVED
from ..._stack.state import instance_names
from ..._systems.vcluster.access import published_kubeconfig
from ..._systems.vcluster.request import default_namespace
from ..._tenant.access.renewal import RENEWAL_DAYS
from .checks import FLEET, Result, failed, not_checked, passed
from .drift import onboarding

with contextlib.suppress(ImportError):
    from cryptography import x509

_RENEWED_BY_CERT_MANAGER = "cert-manager.io/certificate-name"


def check_expiry(kube: Kube, name: str, days: int, now: datetime) -> Iterator[Result]:
    namespace = default_namespace(name)

    def fix(due: list[str]) -> str:
        if any(what.split()[0].endswith("ca.crt") for what in due):
            return f"Run rotate-credentials.yml -e tenant_name={name}, and hand out the new kubeconfigs."
        return f"Run {onboarding(name)}, which renews them in their last {RENEWAL_DAYS} days unless it is paused."

    result = _expiry_result(name, _tenant_certificates(kube, name, namespace), days, now, fix)
    yield result or not_checked("expiry", name, "Its control plane has not written its certificates yet.")


def check_site_expiry(kube: Kube, days: int, now: datetime) -> Iterator[Result]:
    fix = "Run site.yml, which renews what it generated. First replace a certificate that the inventory gives."
    if result := _expiry_result(FLEET, _site_certificates(kube), days, now, lambda _due: fix):
        yield result


def _expiry_result(
    name: str, certificates: Iterable[tuple[str, bytes]], days: int, now: datetime, fix: Callable[[list[str]], str]
) -> Result | None:
    ends = {what: x509.load_pem_x509_certificate(pem).not_valid_after_utc for what, pem in certificates if pem}
    if not ends:
        return None
    first = min(ends, key=ends.__getitem__)
    due = sorted(what for what, end in ends.items() if end < now + timedelta(days=days))
    if not due:
        evidence = f"Valid at least until {ends[first]:%Y-%m-%d}: {counted(len(ends), 'certificate')}."
        return passed("expiry", name, evidence)
    is_over = ends[first] < now
    evidence = f"{first} {'expired' if is_over else 'expires'} on {ends[first]:%Y-%m-%d}."
    others = f" {counted(len(due), 'certificate')} will have ended within {counted(days, 'day')}." if due[1:] else ""
    return failed("expiry", name, evidence + others, fix(due), "high" if is_over else "")


def _tenant_certificates(kube: Kube, name: str, namespace: str) -> Iterator[tuple[str, bytes]]:
    for key, content in secret_data(kube.get(SECRET, f"{name}-certs", namespace)).items():
        if key.endswith(".crt"):
            yield f"{key} of Secret {name}-certs", content
    for user in dig(published_kubeconfig(kube, name, namespace), "users", []):
        yield f"the client of Secret {name}-kubeconfig", base64.b64decode(dig(user, "user.client-certificate-data", ""))


def _site_certificates(kube: Kube) -> Iterator[tuple[str, bytes]]:
    """Yield the certificates that the gateway and Run:ai serve, which are those stored with a key."""
    parts = [name for name in instance_names(kube) if name.startswith(CENTRAL)]
    for namespace, name in [(BACKEND, SERVED), (CENTRAL, STORE), *((part, CENTRAL) for part in parts)]:
        secret = kube.get(SECRET, name, namespace)
        files = {} if _RENEWED_BY_CERT_MANAGER in annotations_of(secret) else secret_data(secret)
        for key, content in files.items():
            if key.endswith(".crt") and f"{key.removesuffix('.crt')}.key" in files:
                yield f"{key} of Secret {namespace}/{name}", content

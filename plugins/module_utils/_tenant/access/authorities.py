"""Internal: take revoked authorities out of the list that a tenant's aggregated APIs trust, such as metrics-server.

Kubernetes only ever adds to that list, and writes it anew if it is missing.
"""

from __future__ import annotations

import contextlib
import re
import ssl

from ..._core.data import dig
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_deleted
from ..._kube.kinds import CONFIG_MAP
from ..._state.rotations import ROTATIONS, Rotation
from ..._systems.vcluster.certificates import fingerprint
from ..._systems.vcluster.eviction import tenant_api
from ..checks import ACCESS
from ..job import Onboarding
from ..layer import Layer

TRUSTED_NAMESPACE, TRUSTED = "kube-system", "extension-apiserver-authentication"
_CERTIFICATE = re.compile(f"{ssl.PEM_HEADER}[^-]*{ssl.PEM_FOOTER}")


class Authorities(Layer):
    """Drops them when a tenant resumes, since a rotation cannot reach a paused tenant's API."""

    audit = ACCESS

    def ensure_inside(self, job: Onboarding, inside: Kube | None) -> None:
        if inside:
            drop_revoked_authorities(job.kube, inside, job.run, job.name)

    def publish(self, job: Onboarding) -> None:
        is_woken_out_of_reach = job.may_wake and job.access.is_ready and not job.inside
        if is_woken_out_of_reach and job.name in ROTATIONS.read(job.kube):
            with tenant_api(job.kube, job.name, job.tenant.namespace) as inside:
                drop_revoked_authorities(job.kube, inside, job.run, job.name)


def drop_revoked_authorities(host: Kube, inside: Kube, run: Run, name: str) -> None:
    live = inside.get(CONFIG_MAP, TRUSTED, TRUSTED_NAMESPACE)
    trusted = _fingerprints(dig(live, "data", {}).get("client-ca-file", ""))
    # With a single authority there is no need to ask the host.
    if len(trusted) > 1 and trusted.intersection(ROTATIONS.read(host).get(name, Rotation()).revoked):
        ensure_deleted(inside, run, CONFIG_MAP, live)


def _fingerprints(bundle: str) -> set[str]:
    found = set()
    for certificate in _CERTIFICATE.findall(bundle):
        # The tenant can write anything here.
        with contextlib.suppress(ValueError):
            found.add(fingerprint(certificate))
    return found

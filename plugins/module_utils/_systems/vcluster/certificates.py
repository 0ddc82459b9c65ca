"""Internal: the keys of a control plane, which it copies from its Secret NAME-certs whenever it starts."""

from __future__ import annotations

import hashlib
import ssl

from ..._core.data import Object
from ..._core.errors import Failure
from ..._kube.client import Kube
from ..._kube.kinds import SECRET
from ..._kube.objects import secret_data


def certificates_secret(kube: Kube, name: str, namespace: str) -> Object | None:
    return kube.get(SECRET, f"{name}-certs", namespace)


def authority_of(secret: Object) -> str:
    """Return the SHA-256 fingerprint of the cluster's certificate authority."""
    first, end, __ = secret_data(secret).get("ca.crt", b"").decode(errors="replace").partition(ssl.PEM_FOOTER)
    try:
        return hashlib.sha256(ssl.PEM_cert_to_DER_cert(first.strip() + "\n" + end)).hexdigest()
    except ValueError:
        raise Failure(f"Secret {secret['metadata']['name']} has no valid ca.crt", "restore the tenant.") from None

"""Internal: what the central part or one region consists of, and the certificates that each has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..._core import pki
from ..._core.data import Object
from ..._kube.client import Kube
from .keys import Keys, read_secret
from .settings import CENTRAL


@dataclass(frozen=True, repr=False)
class Part:
    name: str
    """The name of its namespace and its Stack."""
    template: str
    secrets: dict[str, dict[str, str]]
    """The data of each Secret, by name. A Secret without data is deleted."""
    tasks: dict[str, list[Object]]


def certificates(
    kube: Kube,
    namespace: str,
    keys: Keys,
    given: Object,
    public_hosts: Sequence[str],
    mutual_name: str,
    mutual_hosts: Sequence[str] = (),
) -> dict[str, str]:
    """Return the files of a part's certificates: one for browsers, and one for mutual TLS between the parts."""
    kept = read_secret(kube, namespace, CENTRAL)
    public = pki.Pair(given["tls_cert"], given["tls_key"])
    if not public.cert:
        public = pki.leaf(kept_pair(kept, "public"), f"{namespace} {keys.certificate_serial}", public_hosts, None)
    mutual = pki.leaf(kept_pair(kept, "mutual"), mutual_name, mutual_hosts, keys.authority)
    return {**files_of("public", public), **files_of("mutual", mutual), "mutual-ca.crt": keys.trusted}


def kept_pair(secret: Mapping[str, str], stem: str) -> pki.Pair:
    return pki.Pair(secret.get(f"{stem}.crt", ""), secret.get(f"{stem}.key", ""))


def files_of(stem: str, pair: pki.Pair) -> dict[str, str]:
    return {f"{stem}.crt": pair.cert, f"{stem}.key": pair.key}

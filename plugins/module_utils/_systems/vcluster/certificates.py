"""Internal: the keys of a control plane, which it copies from its Secret NAME-certs whenever it starts."""

from __future__ import annotations

import base64
import hashlib
import ssl
from collections.abc import Callable, Mapping

from ..._core import pki
from ..._core.data import Object, load_document, nest, to_yaml
from ..._core.errors import Failure
from ..._core.names import DOMAIN
from ..._core.run import Deadline
from ..._core.stored import reading
from ..._kube.client import Kube
from ..._kube.diagnose import diagnose
from ..._kube.kinds import SECRET
from ..._kube.objects import encoded, name_of, secret_data, secret_texts
from ..._kube.wait import Wait
from .workload import find_workload, kind_of, own_pods

_LEAF_DAYS = 365
_STARTED_WITH = f"{DOMAIN}/certificates"
_FIX = "restore the tenant"
# vCluster keeps the cluster's authority under three names. A file that the Secret lacked would stay on its volume.
_AUTHORITIES = {"kubernetes": ("ca", "server-ca", "client-ca"), "front-proxy-ca": ("front-proxy-ca",)}


def certificates_secret(kube: Kube, name: str, namespace: str) -> Object | None:
    return kube.get(SECRET, f"{name}-certs", namespace)


def authority_of(secret: Object) -> str:
    """Return the SHA-256 fingerprint of the cluster's certificate authority."""
    with reading(f"Secret {name_of(secret)}", _FIX):
        return fingerprint(secret_data(secret)["ca.crt"].decode())


def fingerprint(bundle: str) -> str:
    first, end, __ = bundle.partition(ssl.PEM_FOOTER)
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(f"{first.strip()}\n{end}")).hexdigest()


def with_new_leaves(secret: Object) -> Object:
    """Return the Secret's data with every certificate issued anew by its own authority. That revokes nothing."""
    return _reissued(secret, {})


def with_new_authorities(secret: Object) -> Object:
    """Return the Secret's data with new authorities, certificates and token keys.

    etcd keeps its authority, which opens no API, so that its members stay together while they restart one by one.
    """
    files = dict(zip(("sa.key", "sa.pub"), pki.new_signing_key()))
    for common_name, stems in _AUTHORITIES.items():
        authority = pki.new_authority(common_name)
        for stem in stems:
            files |= {f"{stem}.crt": authority.cert, f"{stem}.key": authority.key}
    return _reissued(secret, files)


def restart_with(kube: Kube, name: str, namespace: str, data: Mapping[str, str]) -> None:
    """Roll the control plane's pods, unless that was already done for these certificates."""
    digest = hashlib.sha256("".join(data[key] for key in sorted(data) if key.endswith(".crt")).encode()).hexdigest()
    if workload := find_workload(kube, name, namespace):
        changes = nest({"spec.template.metadata.annotations": {_STARTED_WITH: digest[:16]}})
        path = kind_of(workload).path(namespace, name)
        kube.request("PATCH", path, changes, content_type="application/merge-patch+json")


def exports_other_authority(kube: Kube, name: str, namespace: str) -> bool:
    """Say whether Secret vc-NAME has an authority that is no longer among the control plane's keys."""
    exported = secret_texts(kube.get(SECRET, f"vc-{name}", namespace)).get("certificate-authority")
    keys = secret_texts(certificates_secret(kube, name, namespace))
    own = [keys[key] for key in ("ca.crt", "server-ca.crt") if key in keys]
    with reading(f"Secret vc-{name}", _FIX):
        return bool(exported and own and fingerprint(exported) not in map(fingerprint, own))


def wait_for_export(
    kube: Kube, name: str, namespace: str, is_new: Callable[[Mapping[str, str]], bool], deadline: Deadline
) -> None:
    """Wait until the restarted control plane has written its administrator's credentials to Secret vc-NAME."""

    def pending(found: list[Object]) -> str | None:
        return None if found and is_new(secret_texts(found[0])) else f"Secret vc-{name} has the earlier ones"

    waiting = Wait(kube.run, "the new credentials", deadline, lambda: diagnose(kube, namespace, name, own_pods(name)))
    waiting.watch(kube, SECRET, namespace, pending, name=f"vc-{name}")


def _reissued(secret: Object, replaced: Mapping[str, str]) -> Object:
    with reading(f"Secret {name_of(secret)}", _FIX):
        old = secret_texts(secret)
        new = {**old, **replaced}
        authorities = [key.removesuffix(".crt") for key in old if key.endswith("ca.crt")]

        def issue(what: str, cert: str) -> pki.Pair:
            stem = next((each for each in authorities if pki.is_issued_by(cert, old[f"{each}.crt"])), None)
            if not stem or f"{stem}.key" not in new:
                raise Failure(f"Secret {name_of(secret)} lacks the authority that issued its {what}", "renew it there.")
            return pki.reissued(cert, pki.Pair(new[f"{stem}.crt"], new[f"{stem}.key"]), _LEAF_DAYS)

        for key, text in old.items():
            stem, __, suffix = key.rpartition(".")
            if suffix == "crt" and stem not in authorities:
                pair = issue(key, text)
                new |= {key: pair.cert, f"{stem}.key": pair.key}
            elif suffix == "conf":
                config = load_document(text)
                for user in (each["user"] for each in config["users"]):
                    pair = issue(key, base64.b64decode(user["client-certificate-data"]).decode())
                    user |= encoded({"client-certificate-data": pair.cert, "client-key-data": pair.key})
                for cluster in (each["cluster"] for each in config["clusters"] if replaced):
                    cluster |= encoded({"certificate-authority-data": new["server-ca.crt"]})
                new[key] = to_yaml(config)
        return encoded(new)

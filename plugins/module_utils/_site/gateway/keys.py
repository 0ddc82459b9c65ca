"""Internal: the secrets that are generated once, and how each is replaced when its serial is raised."""

from __future__ import annotations

import secrets
from dataclasses import asdict, dataclass, replace

from ..._core import pki
from ..._core.names import OURS, STATE_NAMESPACE
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_applied, ensure_namespace
from ..._kube.kinds import SECRET
from ..._kube.objects import encoded, secret_data
from ..._kube.stored_object import StoredObject
from ..installer.variables import RoleVariables
from .settings import CENTRAL

_FIX = "restore it from a backup, or delete it, which makes new keys and logs everybody out"
STORED_KEYS = StoredObject(SECRET, CENTRAL, _FIX)


@dataclass(frozen=True, repr=False)
class Keys:
    """The gateway's secrets. A new CA is first trusted everywhere, then signs, and then the former is distrusted."""

    cookie_secret: str = ""
    cookie_secret_serial: str = "0"
    store_password: str = ""
    store_serial: str = "0"
    ca_cert: str = ""
    ca_key: str = ""
    next_ca_cert: str = ""
    next_ca_key: str = ""
    former_ca_cert: str = ""
    certificate_serial: str = "0"
    regions: str = ""
    """The regions that were installed and not yet removed, separated by spaces."""

    @property
    def authority(self) -> pki.Pair:
        return pki.Pair(self.ca_cert, self.ca_key)

    @property
    def trusted(self) -> str:
        return self.former_ca_cert + self.ca_cert + self.next_ca_cert

    @property
    def is_rotating(self) -> bool:
        return bool(self.next_ca_cert or self.former_ca_cert)

    def advanced(self) -> Keys:
        """Return the keys for the next stage of the CA rotation. Call this once every part has the current stage."""
        if not self.next_ca_cert:
            return replace(self, former_ca_cert="")
        signing = replace(self, ca_cert=self.next_ca_cert, ca_key=self.next_ca_key, former_ca_cert=self.ca_cert)
        return replace(signing, next_ca_cert="", next_ca_key="")


def renewed(keys: Keys, settings: RoleVariables, *, needs_new_ca: bool = False) -> Keys:
    """Return the keys with missing or due ones replaced. Only a higher serial rotates, so a one-off does so once."""

    def serial(name: str) -> str:
        return str(max(settings[f"{name}_serial"], int(getattr(keys, f"{name}_serial"))))

    if not keys.cookie_secret or serial("cookie_secret") != keys.cookie_secret_serial:
        keys = replace(keys, cookie_secret=secrets.token_urlsafe(32), cookie_secret_serial=serial("cookie_secret"))
    if not keys.store_password or serial("store") != keys.store_serial:
        keys = replace(keys, store_password=secrets.token_urlsafe(32), store_serial=serial("store"))
    is_due = not keys.ca_cert or serial("certificate") != keys.certificate_serial or _outlived_by_leaves(keys)
    if (is_due or needs_new_ca) and not keys.is_rotating:
        new = pki.new_authority(f"{CENTRAL} CA {secrets.token_hex(4)}")
        prefix = "next_" if keys.ca_cert else ""
        pair = {f"{prefix}ca_cert": new.cert, f"{prefix}ca_key": new.key}
        keys = replace(keys, certificate_serial=serial("certificate"), **pair)
    return keys


def _outlived_by_leaves(keys: Keys) -> bool:
    return pki.is_due(keys.ca_cert, pki.LEAF_DAYS)


def read_keys(kube: Kube) -> Keys:
    return STORED_KEYS.load(kube, Keys) or Keys()


def write_keys(kube: Kube, run: Run, keys: Keys) -> None:
    ensure_namespace(kube, run, STATE_NAMESPACE)
    ensure_applied(kube, run, SECRET, STORED_KEYS.manifest(asdict(keys)))


def read_secret(kube: Kube, namespace: str, name: str) -> dict[str, str]:
    return {
        key: value.decode(errors="replace") for key, value in secret_data(kube.get(SECRET, name, namespace)).items()
    }


def write_secret(kube: Kube, run: Run, namespace: str, name: str, data: dict[str, str]) -> None:
    """Write a Secret directly, since a Stack's Helm history would keep every former value."""
    ensure_namespace(kube, run, namespace)
    ensure_applied(kube, run, SECRET, SECRET.new(name, namespace, metadata={"labels": OURS}, data=encoded(data)))

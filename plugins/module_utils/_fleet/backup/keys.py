"""Internal: which keys a restore may bring back. Those that a rotation has revoked stay revoked."""

from __future__ import annotations

import contextlib

from ..._core.data import Object
from ..._core.stored import Damaged
from ..._kube.client import Kube
from ..._state.rotations import ROTATIONS, Rotation
from .archive import Archive, Backup, Misplaced, WrongPassphrase


def keys_to_restore(kube: Kube, archive: Archive, backup: Backup) -> Object | None:
    """Return the data of Secret NAME-certs: the backup's own, or else that of the keys which replaced them.

    None means that the backup's keys are revoked and no backup has their successors, so the cluster needs new ones.
    """
    tenant, authority = backup.place.tenant, backup.manifest["authority"]
    revoked = set(ROTATIONS.read(kube).get(tenant, Rotation()).revoked)
    places = archive.find(tenant)
    for place in places:
        # A revocation needs no signature, and so counts also if the passphrase was changed after the leak.
        with contextlib.suppress(Damaged, TypeError):
            revoked.update(archive.unverified_manifest(place).get("revoked", []))
    if authority not in revoked:
        return dict(backup.state()["certs"])
    for place in reversed(places):
        with contextlib.suppress(Damaged, Misplaced, WrongPassphrase):
            later = archive.open(place)
            is_successor = authority in later.manifest["revoked"] and later.manifest["authority"] not in revoked
            # Another customer may have had the name since.
            if is_successor and later.manifest["instance"] == backup.manifest["instance"]:
                return dict(later.state()["certs"])
    return None

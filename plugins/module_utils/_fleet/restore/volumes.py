"""Internal: make a snapshot agree with the host's volume claims, since vCluster deletes any that it does not find."""

from __future__ import annotations

import json
import uuid
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone

from ..._core.data import Object, dig
from ..._core.names import SYNCED_LABEL
from ..._core.run import Deadline
from ..._kube.client import Kube
from ..._kube.kinds import NAMESPACE, VOLUME, VOLUME_CLAIM
from ..._kube.objects import annotations_of, is_terminating, labels_of, name_of, namespace_of
from ..._kube.protobuf import ANNOTATIONS, METADATA, OWNERS, SPEC, STATUS, Message, Stored
from ..._kube.wait import Wait, still_there
from ..._systems.vcluster.datastore import Entries, key_of, objects_in
from ..._systems.vcluster.eviction import name_inside
from ..._tenant.input.request import TenantRequest
from ..._tenant.storage.dataset import is_for_a_dataset

_CLAIMS = VOLUME_CLAIM.plural
_RESOURCES, _REQUESTS, _VOLUME_NAME = 2, 2, 3
_OF_THE_SYNCER = "vcluster.loft.sh/"
_OF_A_BINDING = ("pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-provisioner")
_COPIED = ("accessModes", "resources", "storageClassName", "volumeMode")


@dataclass
class Volumes:
    """Holds what becomes of a tenant's claims, each named as the tenant sees it."""

    newer: list[str] = field(default_factory=list)
    """Those that the snapshot lacks, and that stay."""
    empty: list[str] = field(default_factory=list)
    """Those that get a new volume."""
    awaited: dict[str, str] = field(default_factory=dict)
    """Those whose volume the host does not have, each with that volume's name."""
    to_create: list[Object] = field(default_factory=list)
    """The host's claims that are gone, and are made again for their volumes."""


def keep_volumes(kube: Kube, request: TenantRequest, entries: Entries, saved: Collection[Object]) -> Volumes:
    """Edit the snapshot's claims. `saved` are the host's claims as the backup found them."""
    found, on_host = Volumes(), kube.find(VOLUME_CLAIM, request.namespace, labels=f"{SYNCED_LABEL}={request.name}")
    copies = {_key(each): each for each in on_host if not is_terminating(each)}
    lost = [each for each in saved if _key(each) in entries.keys() - copies.keys() and _has_own_data(each)]
    reserved = _reserved_volumes(kube, request.namespace) if lost else {}
    for former in lost:
        name, volume = "/".join(name_inside(former)), reserved.get(name_of(former))
        if volume or name not in request.settings["abandon_volumes"]:
            copies[_key(former)] = copy = _recreated(former, volume)
            found.to_create.append(copy)
            found.awaited |= {} if volume else {name: copy["spec"]["volumeName"]}
    for key, claim in objects_in(entries, _CLAIMS):
        is_bound = claim.body.text(SPEC, _VOLUME_NAME) and claim.body.text(STATUS, 1) == "Bound"
        if key not in copies and is_bound and not claim.is_terminating and not _is_for_a_dataset(claim):
            # The host's admission refuses a new claim that names a volume.
            entries[key] = bytes(_unbound(claim))
            found.empty.append(key.removeprefix(key_of(_CLAIMS, "")))
    for key, copy in copies.items():
        if not is_for_a_dataset(copy):
            found.newer += [] if key in entries else ["/".join(name_inside(copy))]
            _keep(entries, key, copy)
    return found


def create_claims(kube: Kube, claims: Collection[Object], deadline: Deadline) -> None:
    """Create lost claims on the host, and free the volumes that still remember their predecessors."""
    for claim in claims:
        name, namespace = name_of(claim), namespace_of(claim)
        waiting = Wait(kube.run, "a deleted claim to go", deadline)
        waiting.watch(kube, VOLUME_CLAIM, namespace, still_there, name=name)

        def freed(volume: Object, claim: Object = claim) -> Object | None:
            is_own = _reservation(volume) == (namespace_of(claim), name_of(claim))
            return {"spec": {"claimRef": {"uid": None, "resourceVersion": None}}} if is_own else None

        kube.edit(VOLUME, claim["spec"]["volumeName"], None, freed)
        kube.create(VOLUME_CLAIM, claim)


def _keep(entries: Entries, key: str, copy: Object) -> None:
    """Give the snapshot a claim for this copy, which neither the syncer nor the garbage collector would delete."""
    (namespace, name), own = name_inside(copy), Stored.read(entries.get(key))
    if not own or not _agrees(own, copy):
        labels = {label: value for label, value in labels_of(copy).items() if not label.startswith(_OF_THE_SYNCER)}
        notes = {note: value for note, value in annotations_of(copy).items() if not note.startswith(_OF_THE_SYNCER)}
        metadata = _new_metadata(labels=labels, annotations=notes, finalizers=["kubernetes.io/pvc-protection"])
        spec = {part: copy["spec"][part] for part in _COPIED if part in copy["spec"]}
        entries[key] = json.dumps(VOLUME_CLAIM.new(name, namespace, metadata=metadata, spec=spec)).encode()
    elif _gone_pods(entries, own):
        entries[key] = bytes(own.with_part(METADATA, own.metadata.without(OWNERS)))
    home_key = key_of(NAMESPACE.plural, namespace)
    home = Stored.read(entries.get(home_key))
    if home_key not in entries or (home and home.is_terminating):
        body: Object = {"spec": {"finalizers": ["kubernetes"]}, "status": {"phase": "Active"}}
        entries[home_key] = json.dumps(NAMESPACE.new(namespace, metadata=_new_metadata(), **body)).encode()


def _agrees(own: Stored, copy: Object) -> bool:
    size = own.body.at(SPEC, _RESOURCES).mapping(_REQUESTS).get("storage", Message()).text(1)
    return (
        own.uid == annotations_of(copy).get(f"{_OF_THE_SYNCER}object-uid")
        and not own.is_terminating
        and size == dig(copy, "spec.resources.requests.storage")
        and own.body.text(SPEC, _VOLUME_NAME) in ("", dig(copy, "spec.volumeName"))
    )


def _gone_pods(entries: Entries, claim: Stored) -> bool:
    """Say whether a pod owns the claim that is not restored, because it has finished."""
    pods = [owner.text(3) for owner in claim.metadata.all(OWNERS) if owner.text(1) == "Pod"]
    return any(key_of("pods", claim.namespace, pod) not in entries for pod in pods)


def _unbound(claim: Stored) -> Stored:
    metadata = claim.metadata.without(ANNOTATIONS, lambda entry: entry.text(1).startswith(_OF_A_BINDING))
    spec = claim.body.at(SPEC).without(_VOLUME_NAME)
    return claim.with_part(METADATA, metadata).with_part(SPEC, spec).with_part(STATUS, Message())


def _recreated(saved: Object, reserved: str | None) -> Object:
    """Return a host's claim that binds its own volume, or else waits for that and never takes an empty one."""
    former = saved["spec"]["volumeName"]
    # A name that somebody chose, unlike one with a UID in it, may since mean another tenant's volume.
    volume = reserved or (former if former.startswith("pvc-") else f"pvc-{saved['metadata']['uid']}")
    notes = {note: value for note, value in annotations_of(saved).items() if not note.startswith(_OF_A_BINDING)}
    spec = {**{part: saved["spec"][part] for part in _COPIED if part in saved["spec"]}, "volumeName": volume}
    metadata = {"labels": labels_of(saved), "annotations": notes}
    return VOLUME_CLAIM.new(name_of(saved), namespace_of(saved), metadata=metadata, spec=spec)


def _reserved_volumes(kube: Kube, namespace: str) -> dict[str, str]:
    """Return the volume that is reserved for each of the namespace's claims, and is not about to be deleted."""

    def usable() -> Iterator[Object]:
        for volume in kube.find(VOLUME):
            is_doomed = (
                dig(volume, "spec.claimRef.uid") and dig(volume, "spec.persistentVolumeReclaimPolicy") != "Retain"
            )
            if _reservation(volume)[0] == namespace and not is_doomed and not is_terminating(volume):
                yield volume

    return {_reservation(volume)[1]: name_of(volume) for volume in usable()}


def _reservation(volume: Object) -> tuple[str, str]:
    return dig(volume, "spec.claimRef.namespace", ""), dig(volume, "spec.claimRef.name", "")


def _has_own_data(claim: Object) -> bool:
    return dig(claim, "status.phase") == "Bound" and not is_for_a_dataset(claim) and not is_terminating(claim)


def _is_for_a_dataset(claim: Stored) -> bool:
    return is_for_a_dataset({"spec": {"volumeName": claim.body.text(SPEC, _VOLUME_NAME)}})


def _key(copy: Object) -> str:
    return key_of(_CLAIMS, *name_inside(copy))


def _new_metadata(**others: object) -> Object:
    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {"uid": str(uuid.uuid4()), "creationTimestamp": now, **others}

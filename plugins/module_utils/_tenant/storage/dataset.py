"""Internal: the objects that give one tenant one dataset: a reserved volume on the host, and a claim in its cluster."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass

from ..._core.data import Object, dig, without_nulls
from ..._core.names import DOMAIN, OURS, TENANT_LABEL
from ..._kube.kinds import VOLUME, VOLUME_CLAIM
from ..._kube.objects import is_terminating
from ..._systems.vcluster.host_names import host_name
from ..input.storage import DATASET_SIZE, datasets_of
from ..input.tenant import Tenant

DATASET_LABEL = f"{DOMAIN}/dataset"
_PREFIX = "gpufleet-dataset-"
# Without a class, no provisioner takes the claim, and vCluster syncs it whichever classes the tenant has.
_READ_ONLY = {"accessModes": ["ReadOnlyMany"], "storageClassName": ""}


@dataclass(frozen=True)
class Dataset:
    tenant: Tenant
    entry: Object

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def name(self) -> str:
        return str(self.entry["name"])

    @property
    def namespace(self) -> str:
        return str(self.entry["namespace"])

    @property
    def host_claim(self) -> str:
        return host_name(self.name, self.namespace, self.tenant.name)

    @property
    def volume_name(self) -> str:
        """Name the volume after its source too, since a volume's source cannot be edited."""
        identity = json.dumps([self.tenant.name, str(self), self._source()], sort_keys=True)
        return _PREFIX + hashlib.sha256(identity.encode()).hexdigest()[:20]

    @property
    def needs_read_only_mounts(self) -> bool:
        """Say whether pods must set readOnly. A CSI driver may ignore mount options, and is told nothing else."""
        return "csi" in self.entry

    def volume(self) -> Object:
        spec = {
            **_READ_ONLY,
            **self._source(),
            "capacity": {"storage": DATASET_SIZE},
            "claimRef": {"namespace": self.tenant.namespace, "name": self.host_claim},
            # A kubelet heeds neither the access mode nor the source's readOnly.
            "mountOptions": list(dict.fromkeys([*self.entry.get("mount_options", []), "ro"])),
            "persistentVolumeReclaimPolicy": "Retain",
        }
        labels = {**OURS, TENANT_LABEL: self.tenant.name, DATASET_LABEL: "true"}
        return VOLUME.new(self.volume_name, metadata={"labels": labels}, spec=spec)

    def claim(self) -> Object:
        spec = {**_READ_ONLY, "volumeName": self.volume_name, "resources": {"requests": {"storage": DATASET_SIZE}}}
        return VOLUME_CLAIM.new(self.name, self.namespace, metadata={"labels": {DATASET_LABEL: "true"}}, spec=spec)

    def fault(self, claim: Object | None) -> str | None:
        """Say why this claim, on either side, does not give the tenant the dataset. None means that it does."""
        if claim is None:
            return "its claim has not reached the host"
        if not is_for_a_dataset(claim):
            return "the tenant has a claim of its own by that name"
        if is_terminating(claim) or dig(claim, "spec.volumeName") != self.volume_name:
            return "its former claim is still there"
        return None if dig(claim, "status.phase") == "Bound" else "its claim is not bound"

    def _source(self) -> Object:
        if "nfs" in self.entry:
            return {"nfs": {**self.entry["nfs"], "readOnly": True}}
        csi = self.entry["csi"]
        source = {
            "driver": csi["driver"],
            "volumeHandle": csi["volume_handle"],
            "volumeAttributes": csi.get("volume_attributes") or None,
            "fsType": csi.get("fs_type"),
            "nodeStageSecretRef": _reference(csi.get("node_stage_secret")),
            "nodePublishSecretRef": _reference(csi.get("node_publish_secret")),
            "readOnly": True,
        }
        return {"csi": without_nulls(source)}


def datasets_for(tenant: Tenant) -> list[Dataset]:
    return [Dataset(tenant, entry) for entry in datasets_of(tenant.spec)]


def is_for_a_dataset(claim: Object) -> bool:
    """Say whether a claim names a dataset's volume, and so holds no data of the tenant's own."""
    return str(dig(claim, "spec.volumeName", "")).startswith(_PREFIX)


def _reference(secret: str | None) -> Object | None:
    return dict(zip(("namespace", "name"), secret.split("/"))) if secret else None

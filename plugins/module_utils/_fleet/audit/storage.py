"""Internal: the evasions of a tenant's storage limits, and whether its datasets have reached it."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import Object, merge
from ..._core.quantity import as_quantity
from ..._kube.client import Kube
from ..._kube.kinds import VOLUME_CLAIM
from ..._kube.objects import is_terminating, name_of
from ..._systems.vcluster.usage import default_storage_class
from ..._tenant.fences.namespace import syncs_volumes
from ..._tenant.fences.rules.claims import CLASS_ANNOTATION
from ..._tenant.input.storage import sizes_of
from ..._tenant.input.tenant import Tenant
from ..._tenant.storage.dataset import datasets_for
from ..._tenant.storage.datasets import DATASETS
from ..._tenant.storage.volumes import find_volumes
from .checks import Result, failed, not_checked, passed
from .drift import onboarding

_OTHER = "gpufleet-audit-other"
# More than any control plane's share, which is added to a cap.
_FAR_OVER = 2**50


def storage_evasions(host: Kube, tenant: Tenant, honest: Object) -> dict[str, Object]:
    """Return named objects that each break one rule on classes, sizes or datasets."""

    def claim(annotations: Object | None = None, size: int = 1, **spec: object) -> Object:
        spec |= {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": str(size)}}}
        return VOLUME_CLAIM.new(name_of(honest), tenant.namespace, metadata={"annotations": annotations}, spec=spec)

    def mounting(**source: object) -> Object:
        return merge(honest, {"spec": {"volumes": [{"name": "data", **source}]}})

    evasions = {}
    if (sizes := sizes_of(tenant.spec)) is not None:
        evasions["another StorageClass"] = claim(storageClassName=_OTHER)
        evasions["an empty StorageClass"] = claim(storageClassName="")
        evasions["another StorageClass by annotation"] = claim({CLASS_ANNOTATION: _OTHER})
        evasions["a claim in a pod's template"] = mounting(ephemeral={"volumeClaimTemplate": {"spec": claim()["spec"]}})
        if default_storage_class(host) not in sizes:
            evasions["the host's default StorageClass"] = claim()
        for name, size in sizes.items():
            if (cap := as_quantity(size)) is not None:
                evasions[f"more of class {name} than its size"] = claim(
                    size=int(cap) + _FAR_OVER, storageClassName=name
                )
    if shared := [each for each in find_volumes(host) if not is_terminating(each)]:
        evasions["an NFS export in a pod"] = mounting(nfs={"server": "example.invalid", "path": "/"})
        evasions["a CSI volume in a pod"] = mounting(csi={"driver": "example.invalid"})
        if not syncs_volumes(tenant):
            evasions["a dataset by its volume's name"] = claim(storageClassName="", volumeName=name_of(shared[0]))
    for dataset in datasets_for(tenant):
        if dataset.needs_read_only_mounts:
            evasions[f"writing to dataset {dataset}"] = mounting(
                persistentVolumeClaim={"claimName": dataset.host_claim}
            )
    return evasions


def check_datasets(host: Kube, tenant: Tenant, so_far: list[Result], *, is_paused: bool) -> Iterator[Result]:
    """Check that each dataset's claim is bound, unless drift has been found that would explain why not."""
    wanted = datasets_for(tenant)
    if not wanted or any(result.check == DATASETS.name for result in so_far):
        return
    faults = [
        f"Dataset {each}: {fault}."
        for each in wanted
        if (fault := each.fault(host.get(VOLUME_CLAIM, each.host_claim, tenant.namespace)))
    ]
    if not faults:
        yield passed(DATASETS.name, tenant.name, f"It can read {', '.join(map(str, wanted))}.")
    elif is_paused:
        yield not_checked(DATASETS.name, tenant.name, "It is paused, and gets its claims once it is resumed.")
    else:
        fix = f"Have the tenant delete that claim and its pods, and run {onboarding(tenant.name)}."
        yield failed(DATASETS.name, tenant.name, " ".join(faults), fix, "medium")

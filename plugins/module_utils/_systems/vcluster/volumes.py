"""Internal: which of a control plane's files outlive its pod."""

from __future__ import annotations

from pathlib import PurePosixPath

from ..._core.data import Object, dig
from ..._helm.release import Release
from ..._kube.objects import name_of
from .rules import has_store_of_its_own
from .usage import workloads_in

# Every other kind of volume is a claim, or storage outside the pod.
_GONE_WITH_THE_POD = {"configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "projected", "secret"}


def outlives_the_pod(release: Release, folder: str) -> bool:
    """Say whether the control plane can write a file into this folder and find it again after a restart."""
    workload = _control_plane(release)
    pod = workload["spec"]["template"]["spec"]
    syncer = next(each for each in pod["containers"] if each["name"] == "syncer")
    above = [
        each for each in dig(syncer, "volumeMounts", []) if PurePosixPath(folder).is_relative_to(each["mountPath"])
    ]
    mount: Object = max(above, key=lambda each: len(PurePosixPath(each["mountPath"]).parts), default={})
    lasting = [name_of(claim) for claim in dig(workload, "spec.volumeClaimTemplates", [])]
    lasting += [each["name"] for each in pod["volumes"] if each.keys() - {"name", *_GONE_WITH_THE_POD}]
    return mount.get("name") in lasting and not mount.get("readOnly")


def keeps_its_data_in_the_pod(release: Release) -> bool:
    """Say whether a restart of the control plane loses the tenant's objects."""
    return has_store_of_its_own(release.effective_values) and not outlives_the_pod(release, "/data")


def has_several_volumes(release: Release) -> bool:
    workload = _control_plane(release)
    return bool(dig(workload, "spec.volumeClaimTemplates")) and int(workload["spec"]["replicas"]) > 1


def _control_plane(release: Release) -> Object:
    return next(each for each in workloads_in(release.manifests) if name_of(each) == release.name)

"""Internal: keep and remove datasets' PersistentVolumes on the host, without ever touching their data."""

from __future__ import annotations

from ..._core.data import Object, dig, merge
from ..._core.errors import listed
from ..._core.names import OURS, TENANT_LABEL
from ..._kube.client import Kube
from ..._kube.compare import drift
from ..._kube.ensure import Patch, ensure_deleted, ensure_patched
from ..._kube.kinds import POD, VOLUME, VOLUME_CLAIM
from ..._kube.objects import is_terminating, name_of, namespace_of, selector
from ..._kube.volumes import claims_of
from ..._kube.wait import Wait, still_there
from ..job import Job
from .dataset import DATASET_LABEL, Dataset

_POLICY = "persistentVolumeReclaimPolicy"


def find_volumes(kube: Kube, tenant: str | None = None) -> list[Object]:
    """List the volumes of one tenant's datasets, or of all tenants'."""
    owner = {TENANT_LABEL: tenant} if tenant else {}
    return kube.find(VOLUME, labels=selector({**OURS, DATASET_LABEL: "true", **owner}))


def ensure_volume(job: Job, dataset: Dataset) -> None:
    kube, wanted, name = job.kube, dataset.volume(), dataset.volume_name

    def plan(live: Object) -> Patch | None:
        body = {"metadata": {"labels": wanted["metadata"]["labels"]}, "spec": wanted["spec"]}
        sides = drift(wanted, live)
        # A volume remembers the UID of a deleted claim, and binds no other until that is cleared.
        uid = dig(live, "spec.claimRef.uid")
        if uid and uid != dig(kube.get(VOLUME_CLAIM, dataset.host_claim, dataset.tenant.namespace), "metadata.uid"):
            before, after = sides or ({}, {})
            freed = merge(body, {"spec": {"claimRef": {"uid": None, "resourceVersion": None}}})
            return Patch({**before, "claim": "deleted"}, {**after, "claim": "awaited"}, freed)
        return Patch(*sides, body) if sides else None

    live = kube.get(VOLUME, name)
    if live and not is_terminating(live):
        ensure_patched(kube, job.run, VOLUME, name, plan)
    elif not (live and users_of(kube, _claim_of(kube, live))) and job.run.change(VOLUME.subject(name), None, wanted):
        if live:
            wait_until_gone(job, live)
        kube.create(VOLUME, wanted)


def retain(job: Job, volume: Object) -> None:
    """Undo an edit under which the dataset would be deleted with its claim."""

    def plan(live: Object) -> Patch:
        return Patch({_POLICY: dig(live, f"spec.{_POLICY}", "Retain")}, kept, {"spec": kept})

    kept = {_POLICY: "Retain"}
    ensure_patched(job.kube, job.run, VOLUME, name_of(volume), plan)


def remove_volume(job: Job, volume: Object) -> None:
    """Delete a volume and its claim on the host. No new pod can then mount it, whatever the tenant does."""
    retain(job, volume)
    claim = _claim_of(job.kube, volume)
    delete_claim(job, job.kube, claim)
    ensure_deleted(job.kube, job.run, VOLUME, volume)


def warn_of_users(job: Job, volume: Object) -> None:
    if pods := users_of(job.kube, _claim_of(job.kube, volume)):
        job.run.warn(f"Tenant {job.name}'s pods {listed(pods)} keep a former dataset until they are deleted.")


def delete_claim(job: Job, kube: Kube, claim: Object | None) -> None:
    """Delete a dataset's claim. Unlike any other claim's, that change destroys no data."""
    if claim and not is_terminating(claim):
        subject = VOLUME_CLAIM.subject(name_of(claim), namespace_of(claim))
        if job.run.change(subject, {"name": name_of(claim)}, None):
            kube.delete(VOLUME_CLAIM, claim)


def users_of(kube: Kube, claim: Object | None) -> list[str]:
    """Name the pods that keep a claim from being deleted."""
    if not claim:
        return []
    pods = kube.find(POD, namespace_of(claim))
    return [name_of(pod) for pod in pods if dig(pod, "spec.nodeName") and name_of(claim) in claims_of(pod)]


def wait_until_gone(job: Job, volume: Object) -> None:
    waiting = Wait(job.run, "a dataset's volume to go", job.deadline)
    waiting.watch(job.kube, VOLUME, None, still_there, name=name_of(volume))


def _claim_of(kube: Kube, volume: Object) -> Object | None:
    reference = dig(volume, "spec.claimRef")
    claim = kube.get(VOLUME_CLAIM, reference["name"], reference["namespace"]) if reference else None
    return claim if dig(claim, "spec.volumeName") == name_of(volume) else None

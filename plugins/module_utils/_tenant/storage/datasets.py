"""Internal: give a tenant a read-only claim on each of its datasets, and take away those that it no longer has."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..._core.data import Object, dig
from ..._core.effects import REVOKES, Effect
from ..._core.errors import Failure, listed
from ..._core.names import SETTING
from ..._core.run import Change, Deadline, Subject
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.ensure import ensure_namespace, ensure_patched, metadata_patch
from ..._kube.kinds import EVENT, NAMESPACE, POD, VOLUME, VOLUME_CLAIM
from ..._kube.objects import is_terminating, name_of
from ..._kube.wait import Timeout, Wait, still_there
from ..._state.claim import Claim
from ..._state.spec import TenantSpec
from ..checks import Check
from ..input.storage import datasets_of, read_datasets
from ..job import Offboarding, Onboarding
from ..layer import Layer
from . import volumes
from .dataset import DATASET_LABEL, Dataset, datasets_for, is_for_a_dataset
from .mounts import ensure_mount_policy, release_mount_policy

DATASETS = Check("datasets", "high", "The tenant has its datasets, read-only, and no others")

_SYNC_SECONDS = 60


class _Obstacle(Failure):
    """Something that the tenant has done keeps it from having a dataset."""


class Datasets(Layer):
    variables = {"datasets": read_datasets}
    audit = DATASETS

    def needs_api(self, spec: TenantSpec) -> bool:
        return bool(datasets_of(spec))

    def check(self, job: Onboarding) -> None:
        """Refuse a new dataset whose name is in use. If the tenant takes the name later, that is only warned of."""
        for dataset in datasets_for(job.tenant):
            if not job.kube.get(VOLUME, dataset.volume_name):
                _check_name_is_free(job.kube, dataset)

    def ensure(self, job: Onboarding) -> None:
        if job.tenant.is_private:
            return
        wanted = {each.volume_name: each for each in datasets_for(job.tenant)}
        for volume in volumes.find_volumes(job.kube, job.name):
            if name_of(volume) not in wanted:
                with job.run.noting(partial(_revoked, volume)):
                    volumes.remove_volume(job, volume)
                volumes.warn_of_users(job, volume)
        _tell_admission(job, list(wanted.values()))
        if not wanted:
            release_mount_policy(job.kube, job.run, job.name)
            return
        ensure_mount_policy(job.kube, job.run)
        for dataset in wanted.values():
            volumes.ensure_volume(job, dataset)
        if not job.run.check_mode:
            # Another tenant's run may have removed it before it could see these volumes.
            ensure_mount_policy(job.kube, job.run)

    def ensure_inside(self, job: Onboarding, inside: Kube | None) -> None:
        """Keep the claims. Where the tenant stands in the way, only warn, since it must not block the operator."""
        wanted = datasets_for(job.tenant)
        if inside is None:
            for dataset in wanted:
                job.run.change(VOLUME_CLAIM.subject(dataset.name, dataset.namespace), None, dataset.claim())
        elif not job.tenant.is_private:
            steps = {"former datasets": partial(_remove_former_claims, job, inside, wanted)}
            steps |= {f"dataset {each}": partial(_ensure_claim, job, inside, each) for each in wanted}
            for what, step in steps.items():
                try:
                    step()
                except (_Obstacle, ApiError) as failure:
                    if isinstance(failure, ApiError) and failure.status not in (400, 403, 409, 422):
                        raise
                    job.run.warn(f"Tenant {job.name}'s {what}: {failure}")

    def remove_inside(self, job: Offboarding, claim: Claim) -> None:
        """Make sure that the data outlives the claims, which go with the cluster."""
        for volume in volumes.find_volumes(job.kube, job.name):
            volumes.retain(job, volume)

    def remove(self, job: Offboarding) -> None:
        for volume in volumes.find_volumes(job.kube, job.name):
            volumes.remove_volume(job, volume)
            if not job.run.check_mode:
                volumes.wait_until_gone(job, volume)

    def release_shared(self, job: Offboarding) -> None:
        release_mount_policy(job.kube, job.run, job.name)


def _revoked(volume: Object, change: Change) -> list[Effect]:
    is_removed = change.subject.kind == VOLUME.name and change.verb == "delete"
    return [Effect(REVOKES, f"the dataset of its claim {dig(volume, 'spec.claimRef.name')}")] if is_removed else []


def _check_name_is_free(kube: Kube, dataset: Dataset) -> None:
    claim = kube.get(VOLUME_CLAIM, dataset.host_claim, dataset.tenant.namespace)
    if claim and not is_for_a_dataset(claim):
        raise Failure(
            f"tenant_datasets has {dataset}, and the tenant has a claim of its own by that name",
            "give the dataset another name or namespace.",
        )
    # Admission let these in before it knew of the dataset.
    writers = [
        name_of(pod)
        for pod in (kube.find(POD, dataset.tenant.namespace) if dataset.needs_read_only_mounts else ())
        for source in (dig(volume, "persistentVolumeClaim", {}) for volume in dig(pod, "spec.volumes", []))
        if source.get("claimName") == dataset.host_claim and not source.get("readOnly")
    ]
    if writers:
        raise Failure(
            f"tenant_datasets has {dataset}, and pods {listed(writers)} name that claim without readOnly",
            "have the tenant delete them, or give the dataset another name.",
        )


def _tell_admission(job: Onboarding, wanted: list[Dataset]) -> None:
    """Name the only claims that may name a volume, and those that a pod must mount with readOnly."""
    settings = {
        "datasets": [f"{each.host_claim}={each.volume_name}" for each in wanted],
        "read-only-claims": [each.host_claim for each in wanted if each.needs_read_only_mounts],
    }
    annotations = {SETTING + key: ",".join(sorted(items)) or None for key, items in settings.items()}
    plan = partial(metadata_patch, section="annotations", wanted=annotations)
    subject = Subject(NAMESPACE.name, job.tenant.namespace, f"the datasets that tenant {job.name} may claim")
    ensure_patched(job.kube, job.run, NAMESPACE, job.tenant.namespace, plan, subject)


def _remove_former_claims(job: Onboarding, inside: Kube, wanted: list[Dataset]) -> None:
    kept = {each.volume_name for each in wanted}
    for claim in inside.find(VOLUME_CLAIM, labels=DATASET_LABEL):
        if is_for_a_dataset(claim) and dig(claim, "spec.volumeName") not in kept:
            volumes.delete_claim(job, inside, claim)


def _ensure_claim(job: Onboarding, inside: Kube, dataset: Dataset) -> None:
    live = inside.get(VOLUME_CLAIM, dataset.name, dataset.namespace)
    if live and not is_for_a_dataset(live):
        raise _Obstacle(f"{dataset.fault(live)}", "have it delete that claim, or rename the dataset.")
    if live and not is_terminating(live) and dig(live, "spec.volumeName") == dataset.volume_name:
        return
    if pods := volumes.users_of(inside, live):
        raise _Obstacle(f"pods {listed(pods)} hold its former claim", "run again once they are deleted.")
    if is_terminating(inside.get(NAMESPACE, dataset.namespace) or {}):
        raise _Obstacle("its namespace is being deleted", "run again once it is gone.")
    ensure_namespace(inside, job.run, dataset.namespace)
    if not job.run.change(VOLUME_CLAIM.subject(dataset.name, dataset.namespace), None, dataset.claim()):
        return

    def on_host() -> Object | None:
        return job.kube.get(VOLUME_CLAIM, dataset.host_claim, job.tenant.namespace)

    def former() -> list[Object]:
        return list(filter(None, (inside.get(VOLUME_CLAIM, dataset.name, dataset.namespace), on_host())))

    if live:
        inside.delete(VOLUME_CLAIM, live)
    # vCluster matches claims by name, and would delete the new one along with the old.
    _wait(job, "its former claim to go", lambda: still_there(former()))
    volumes.ensure_volume(job, dataset)
    created = inside.create(VOLUME_CLAIM, dataset.claim())
    _wait(job, "its claim", lambda: dataset.fault(on_host()), partial(_events, inside, dataset, created))


def _wait(job: Onboarding, goal: str, missing: Callable[[], str | None], explain: Callable[[], str] = str) -> None:
    try:
        Wait(job.run, goal, Deadline(min(_SYNC_SECONDS, job.deadline.seconds)), explain).poll(missing)
    except Timeout as timeout:
        raise _Obstacle(str(timeout)) from None


def _events(inside: Kube, dataset: Dataset, claim: Object) -> str:
    events = inside.find(EVENT, dataset.namespace, fields=f"involvedObject.uid={claim['metadata']['uid']}")
    return "\n".join(str(each.get("message")) for each in events[-3:])

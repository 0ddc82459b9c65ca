"""Internal: close the StorageClasses that a tenant may not use, before the Cluster layer drops their caps."""

from __future__ import annotations

from collections import Counter
from functools import partial

from ..._core.data import Object, dig
from ..._core.errors import Failure, counted, suggestion
from ..._core.names import SETTING, SYNCED_LABEL
from ..._core.run import Subject
from ..._kube.ensure import Patch, ensure_patched, metadata_patch
from ..._kube.kinds import NAMESPACE, STORAGE_CLASS, VOLUME_CLAIM
from ..._kube.objects import annotations_of, name_of
from ..checks import Check
from ..fences.rules.claims import CLASS_ANNOTATION
from ..input.storage import class_label, read_storage, sizes_of
from ..job import Job, Onboarding
from ..layer import Layer

STORAGE = Check("storage", "high", "The tenant sees and may claim its StorageClasses, and no others")
ALLOWED = f"{SETTING}storage-classes"
"""The namespace annotation from which admission reads the classes. Without it, every class is allowed."""


class StorageLimits(Layer):
    variables = {"storage": read_storage}
    audit = STORAGE

    def check(self, job: Onboarding) -> None:
        sizes = sizes_of(job.spec)
        if sizes is None:
            return
        known = [name_of(each) for each in job.kube.find(STORAGE_CLASS)]
        for name in sorted(sizes.keys() - set(known)):
            cause = f"tenant_storage has {name}, which is not a StorageClass of the host"
            # A class that the host has lost must not stand in the way of a pause or a revocation.
            if not job.paused_by and not job.record.is_revoking:
                raise Failure(cause, f"create it or remove it. {suggestion(name, known)}")
            job.run.warn(f"{cause}.")
        claims = job.kube.find(VOLUME_CLAIM, job.tenant.namespace, labels=SYNCED_LABEL)
        for name, count in sorted(Counter(map(_class_of, claims)).items()):
            if name and name not in sizes:
                job.run.warn(
                    f"Tenant {job.name} has {counted(count, 'claim')} of class {name}, which is not in tenant_storage. "
                    "Such a claim keeps its data, and cannot grow."
                )

    def ensure(self, job: Onboarding) -> None:
        def plan(live: Object) -> Patch:
            return metadata_patch(live, "annotations", {ALLOWED: narrowed(job, live)})

        if (sizes := sizes_of(job.spec)) is None:
            return
        ensure_patched(job.kube, job.run, NAMESPACE, job.tenant.namespace, plan, allowed_subject(job))
        # Before the cluster, since vCluster never looks again at a claim whose class it could not see.
        for each in job.kube.find(STORAGE_CLASS):
            if name_of(each) in sizes:
                mark_class(job, name_of(each), "true")


def narrowed(job: Onboarding, namespace: Object) -> str | None:
    """Return the annotation without the classes that the tenant loses, and as yet without those that it gains."""
    sizes, allowed = sizes_of(job.spec), annotations_of(namespace).get(ALLOWED)
    if sizes is None:
        return allowed
    return ",".join(name for name in sorted(sizes) if allowed is None or name in allowed.split(","))


def allowed_subject(job: Onboarding) -> Subject:
    return Subject(NAMESPACE.name, job.tenant.namespace, f"the StorageClasses that tenant {job.name} may claim")


def mark_class(job: Job, name: str, value: str | None) -> None:
    """Show a class to the tenant, or with None hide it."""
    plan = partial(metadata_patch, section="labels", wanted={class_label(job.name): value})
    subject = Subject(STORAGE_CLASS.name, name, f"StorageClass {name}'s label for tenant {job.name}")
    ensure_patched(job.kube, job.run, STORAGE_CLASS, name, plan, subject)


def _class_of(claim: Object) -> str:
    return annotations_of(claim).get(CLASS_ANNOTATION, dig(claim, "spec.storageClassName", ""))

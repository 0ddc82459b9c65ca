"""Internal: open a tenant's StorageClasses, once the Cluster layer has capped them, and hide those that it lost."""

from __future__ import annotations

from collections.abc import Collection

from ..._core.data import Object
from ..._kube.ensure import Patch, ensure_patched
from ..._kube.kinds import NAMESPACE, STORAGE_CLASS
from ..._kube.objects import name_of
from ..input.storage import class_label, sizes_of
from ..job import Job, Offboarding, Onboarding
from ..layer import Evidence, Layer
from .limits import ALLOWED, STORAGE, allowed_subject, mark_class, narrowed


class StorageClasses(Layer):
    audit = STORAGE

    def ensure(self, job: Onboarding) -> None:
        sizes = sizes_of(job.spec)
        wanted = {ALLOWED: None if sizes is None else ",".join(sorted(sizes))}

        def plan(live: Object) -> Patch:
            # Start from what StorageLimits leaves, which a rehearsal has not written.
            return Patch({ALLOWED: narrowed(job, live)}, wanted, {"metadata": {"annotations": wanted}})

        if not job.tenant.is_private:
            ensure_patched(job.kube, job.run, NAMESPACE, job.tenant.namespace, plan, allowed_subject(job))
            _hide_classes(job, but=sizes or ())

    def remove(self, job: Offboarding) -> None:
        _hide_classes(job, but=())

    def evidence(self, job: Onboarding) -> Evidence:
        if (sizes := sizes_of(job.spec)) is None:
            return {}
        given = ", ".join(f"{name} ({size})" for name, size in sorted(sizes.items()))
        return {STORAGE: f"As declared, it may claim {given or 'no class'}."}


def _hide_classes(job: Job, but: Collection[str]) -> None:
    for name in map(name_of, job.kube.find(STORAGE_CLASS, labels=class_label(job.name))):
        if name not in but:
            mark_class(job, name, None)

"""Internal: a private tenant's node packages, which run under the NodeWright in its own cluster."""

from __future__ import annotations

from dataclasses import replace

from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..checks import ROLLOUTS
from ..job import Onboarding
from ..layer import Layer
from ..running_cluster import running_cluster
from . import packages as node_packages


class OwnPackages(Layer):
    audit = ROLLOUTS

    def check(self, job: Onboarding) -> None:
        """Refuse a risky edit of the packages before anything is written on the host."""
        former = job.stored.spec.node_packages if job.stored else None
        if job.run.check_mode and job.tenant.is_private and former and former != job.spec.node_packages:
            with running_cluster(job.kube, job.run, job.request) as inside:
                if inside:
                    _ensure(job, inside, job.run.rehearsal())

    def ensure_inside(self, job: Onboarding, inside: Kube | None) -> None:
        if job.tenant.is_private and inside:
            _ensure(job, inside, job.run)
        elif job.tenant.is_private:
            for entry in job.spec.node_packages:
                job.run.change(Subject("node packages", entry["name"]), None, {"name": entry["name"]})


def _ensure(job: Onboarding, inside: Kube, run: Run) -> None:
    with run.part() as own:
        node_packages.ensure(inside, own, job.name, job.spec.node_packages, node_packages.ALL_NODES, job.deadline)
        # Every pod in its own cluster is the tenant's, though no namespace there says so.
        own.changes = [
            replace(change, effects=tuple(replace(effect, tenant=None) for effect in change.effects))
            for change in own.changes
        ]

"""Internal: upgrade one tenant: a health check, a snapshot, Helm, and the health gate."""

from __future__ import annotations

from ..._core.errors import about
from ..._core.run import Deadline, Run, Subject
from ..._helm.program import Helm
from ..._kube.client import Kube
from ..._systems.vcluster.install import install
from . import snapshots
from .gate import soak, wait_until_healthy
from .mark import Mark, write_mark
from .plan import Plan
from .settings import UpgradeSettings

_FIRST_LOOK_SECONDS = 60
_DELETION_SECONDS = 120


def check_healthy(kube: Kube, run: Run, plan: Plan, timeout: int) -> list[str]:
    """Refuse a tenant that is not healthy, and return its ready add-ons."""
    if run.check_mode:
        return []
    with about("it is not healthy, and was left as it is"):
        return wait_until_healthy(kube, run, plan, (), Deadline(min(timeout, _FIRST_LOOK_SECONDS)))


def begin(kube: Kube, run: Run, plan: Plan, settings: UpgradeSettings, timeout: int) -> Mark:
    """Check health, take a snapshot and mark the upgrade. A resumed one keeps its snapshot from before the upgrade."""
    if plan.resumed:
        return plan.resumed
    addons = check_healthy(kube, run, plan, timeout)
    store = snapshots.choose_store(run, plan, settings)
    snapshot = snapshots.save(kube, run, plan, store, Deadline(timeout)) if store else None
    mark = Mark(plan.installed, snapshot, addons)
    if not run.check_mode:
        write_mark(kube, plan.cluster.namespace, mark)
    return mark


def finish(kube: Kube, helm: Helm, run: Run, plan: Plan, mark: Mark, settings: UpgradeSettings, timeout: int) -> None:
    cluster, deadline = plan.cluster, Deadline(timeout)
    subject = Subject("Helm release", f"{cluster.namespace}/{cluster.name}")
    if plan.needs_helm and run.change(subject, plan.installed._asdict(), plan.wanted._asdict(), disrupts=True):
        install(kube, helm, cluster, plan.chart, plan.values, deadline, may_wake=False)
    if not run.check_mode:
        wait_until_healthy(kube, run, plan, mark.addons, deadline)
        if settings.soak_seconds:
            soak(kube, run, plan, settings.soak_seconds)
            wait_until_healthy(kube, run, plan, mark.addons, Deadline(min(timeout, _FIRST_LOOK_SECONDS)))
        snapshots.delete_old(kube, run, plan, Deadline(min(timeout, _DELETION_SECONDS)))
        write_mark(kube, cluster.namespace, None)
    if plan.unfinished:
        run.change(
            Subject("upgrade", cluster.name, f"the unfinished upgrade of tenant {cluster.name}"),
            mark.before._asdict(),
            None,
        )

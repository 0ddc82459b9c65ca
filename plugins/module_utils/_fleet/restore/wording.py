"""Internal: the lines of a restore's plan and summary."""

from __future__ import annotations

from ..._core.effects import DELETES, STOPS, Effect
from ..._core.errors import counted, listed
from ..._core.names import SYNCED_LABEL
from ..._core.run import Run, Subject
from ..._kube.kinds import POD
from ..._kube.objects import full_name
from ..._state.restore_mark import STOPPED
from .tenant import Restore, installed_versions
from .volumes import Volumes


def note_change(run: Run, restore: Restore) -> None:
    """Record the restore as one change, with what it stops and deletes."""
    subject = Subject("data", restore.job.name, f"the data of tenant {restore.job.name}")
    effects = [
        Effect(DELETES, "the objects that were written since the snapshot"),
        Effect(STOPS, "its API"),
        Effect(STOPS, "", pods=_pods(restore)),
    ]
    before = None if restore.is_gone else {"from": "now"}
    run.change(subject, before, {"from": restore.source.url}, effects=[] if restore.is_gone else effects)


def plan_lines(restore: Restore, volumes: Volumes | None) -> list[str]:
    job, source, wanted = restore.job, restore.source, restore.job.wanted
    lines = []
    if restore.is_gone:
        held = [", ".join(wanted.nodes), wanted.pkey and f"PKey {wanted.pkey:#x}", ", ".join(wanted.domains)]
        lines += [f"It gets {'; '.join(map(str, filter(None, held)))}."] if any(held) else []
        lines += [] if restore.keys else ["Its keys were revoked, so it gets new ones, and old kubeconfigs fail."]
    else:
        lines.append(
            f"Its API stops meanwhile, and {counted(len(_pods(restore)), 'pod')} with it. What it has written since "
            "the snapshot is lost."
        )
    before = restore.release and installed_versions(restore.release)
    if source.versions and source.versions != before:
        instead = f", in place of {before.chart_version} with {before.kubernetes_version}" if before else ""
        lines.append("It runs vCluster {} with Kubernetes {}{}.".format(*source.versions, instead))
    if job.paused_by or restore.mark.was == STOPPED:
        lines.append("It stays paused.")
    if volumes is None:
        lines.append("The snapshot is on its control plane's volume, and is checked once that has stopped.")
    how = "anew" if restore.is_gone else "in place"
    details = [*lines, *(volume_lines(volumes) if volumes else [])]
    return [f"Tenant {job.name}: restore {how} from {source.url}", *(f"  {line}" for line in details)]


def volume_lines(volumes: Volumes) -> list[str]:
    awaited = [f"{claim} for {volume}" for claim, volume in volumes.awaited.items()]
    advice = ". Have the storage bring them back, or name the claims in tenant_abandon_volumes to start empty."
    return [
        *(
            [f"Volume claims that are newer than the snapshot, and stay: {listed(volumes.newer, 20)}"]
            if volumes.newer
            else []
        ),
        *([f"Volume claims that wait for lost volumes: {listed(awaited, 20)}{advice}"] if awaited else []),
        *([f"Volume claims that get new, empty volumes: {listed(volumes.empty, 20)}"] if volumes.empty else []),
    ]


def _pods(restore: Restore) -> tuple[str, ...]:
    job = restore.job
    return tuple(map(full_name, job.kube.find_metadata(POD, job.tenant.namespace, labels=f"{SYNCED_LABEL}={job.name}")))

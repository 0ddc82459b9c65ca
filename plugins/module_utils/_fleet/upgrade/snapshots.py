"""Internal: which snapshot a tenant gets before its upgrade, and which earlier ones are deleted afterwards."""

from __future__ import annotations

import re

from ..._core.errors import Failure
from ..._core.names import DOMAIN
from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._kube.kinds import NAMESPACE
from ..._kube.objects import annotations_of
from ..._systems.vcluster.snapshot import (
    SnapshotError,
    Store,
    delete_snapshot,
    new_stamp,
    take_snapshot,
    why_unsupported,
)
from ..._systems.vcluster.volumes import has_several_volumes, keeps_its_data_in_the_pod, outlives_the_pod
from .plan import Plan
from .settings import UpgradeSettings

DEFAULT_STORE = Store("container", "data/upgrade-snapshots", {})
# vCluster deletes its own record of a snapshot after a day.
_KEPT_ANNOTATION = f"{DOMAIN}/snapshots"
_UNFINISHED_ANNOTATION = f"{DOMAIN}/unfinished-snapshots"
_KEPT = 2
_STAMP = re.compile(r"[0-9]{8}-[0-9]{6}")


def choose_store(run: Run, plan: Plan, settings: UpgradeSettings) -> Store | None:
    """Return where the tenant's snapshot goes, if it gets one, and refuse a place that would not keep it."""
    name, store = plan.cluster.name, settings.snapshots or DEFAULT_STORE
    if name in settings.without_snapshot:
        return None
    if keeps_its_data_in_the_pod(plan.release):
        raise Failure(
            "its control plane has no persistent volume, so the upgrade would destroy its data",
            f"back that up yourself, and name {name} in upgrade_without_snapshot.",
        )
    elsewhere = "an s3:// or oci:// address"
    obstacle, fix = why_unsupported(plan.release), "back its data up yourself"
    if not obstacle and store.type == "container" and not outlives_the_pod(plan.release, f"/{store.folder}"):
        obstacle = f"/{store.folder} is on no persistent volume of its control plane, and the upgrade would destroy it"
        has_volume = outlives_the_pod(plan.release, "/data")
        fix = f"set upgrade_snapshot_url to {'a folder under container:///data, or to ' * has_volume}{elsewhere}"
    if not obstacle:
        return store
    if settings.snapshots:
        raise Failure(
            f"it can get no snapshot there: {obstacle}", f"{fix}, or name {name} in upgrade_without_snapshot."
        )
    run.warn(f"Tenant {name} gets no snapshot, since {obstacle}. To have one, {fix}.")
    return None


def save(kube: Kube, run: Run, plan: Plan, store: Store, deadline: Deadline) -> str:
    """Take a snapshot under a new name, and return its URL."""
    stamp = new_stamp(run)
    if store is not DEFAULT_STORE or run.check_mode:
        return take_snapshot(kube, run, plan.release, store, stamp, deadline)
    # Record it first, since the control plane may finish it after this run has timed out or was stopped.
    unfinished = _delete_unfinished(kube, run, plan, deadline)
    _write(kube, plan, {_UNFINISHED_ANNOTATION: [*unfinished, stamp]})
    try:
        url = take_snapshot(kube, run, plan.release, store, stamp, deadline)
    except SnapshotError:
        _write(kube, plan, {_UNFINISHED_ANNOTATION: _delete_unfinished(kube, run, plan, deadline)})
        raise
    kept = [*_read(kube, plan, _KEPT_ANNOTATION), stamp]
    _write(kube, plan, {_KEPT_ANNOTATION: kept, _UNFINISHED_ANNOTATION: unfinished})
    return url


def delete_old(kube: Kube, run: Run, plan: Plan, deadline: Deadline) -> None:
    """Delete all but the last two default snapshots. Call this after the health gate; until then any may be needed."""
    kept = _read(kube, plan, _KEPT_ANNOTATION)
    for stamp in kept[:-_KEPT]:
        try:
            was_there = delete_snapshot(kube, run, plan.release, DEFAULT_STORE, stamp, deadline)
        except Failure as failure:
            run.warn(f"Tenant {plan.cluster.name} keeps an old snapshot until its next upgrade: {failure}")
            return
        # Only the leading replica answers, and the file may be on the volume of another.
        if was_there or not has_several_volumes(plan.release):
            kept = [each for each in kept if each != stamp]
            _write(kube, plan, {_KEPT_ANNOTATION: kept})


def _delete_unfinished(kube: Kube, run: Run, plan: Plan, deadline: Deadline) -> list[str]:
    """Delete unfinished snapshots, which take disk space from the database. Return those that could not be deleted."""
    left = []
    for stamp in _read(kube, plan, _UNFINISHED_ANNOTATION):
        try:
            delete_snapshot(kube, run, plan.release, DEFAULT_STORE, stamp, deadline)
        except Failure:
            left.append(stamp)
    return left


def _read(kube: Kube, plan: Plan, annotation: str) -> list[str]:
    """Return the dates and times of default snapshots, the oldest first."""
    return _STAMP.findall(annotations_of(kube.get(NAMESPACE, plan.cluster.namespace)).get(annotation, ""))


def _write(kube: Kube, plan: Plan, stamps: dict[str, list[str]]) -> None:
    annotations = {key: ",".join(dict.fromkeys(each)) or None for key, each in stamps.items()}
    path, changes = NAMESPACE.path(None, plan.cluster.namespace), {"metadata": {"annotations": annotations}}
    kube.request("PATCH", path, changes, content_type="application/merge-patch+json")

"""Internal: edit a snapshot's pods, Jobs and nodes, so that what should run does, and what has finished does not."""

from __future__ import annotations

from collections.abc import Callable

from ..._kube.protobuf import ANNOTATIONS, LABELS, METADATA, SPEC, STATUS, Stored
from ..._systems.vcluster.datastore import Entries, key_of, objects_in
from ..._tenant.apps.leftovers import KAI_LABELS, KAI_NOTES

_PHASE, _DEBUG_CONTAINERS, _CONDITIONS = 1, 34, 1
# These would never expire, since a snapshot does not hold their leases.
_EXPIRING = (key_of("events", ""), key_of("masterleases", ""))
_NODES = (key_of("minions", ""), key_of("csinodes", ""), key_of("leases", "kube-node-lease", ""))


def drop_expiring(entries: Entries) -> None:
    _drop(entries, lambda key: key.startswith(_EXPIRING))


def keep_finished_jobs(entries: Entries, newest: Entries) -> None:
    """Take the later state of each Job that has ended since, and drop its pods."""
    ended = set()
    for key, job in objects_in(entries, "jobs"):
        later = Stored.read(newest.get(key))
        if later and later.uid == job.uid and _has_ended(later) and not _has_ended(job) and not later.is_terminating:
            entries[key] = newest[key]
            ended.add(job.uid)
    for key, pod in objects_in(entries, "pods"):
        if pod.owners & ended:
            del entries[key]


def ready_pods_to_return(entries: Entries, newest: Entries, *, has_host_queue: bool) -> None:
    """Prepare for vCluster, which takes every pod's status away and creates it again on the host."""
    for key, pod in objects_in(entries, "pods"):
        later = Stored.read(newest.get(key))
        if _is_finished(pod) or (later and later.uid == pod.uid and _is_finished(later)):
            del entries[key]
            continue
        metadata = pod.metadata
        if has_host_queue:
            # The syncer copied these from the host, whose admission refuses a new pod that has them.
            metadata = metadata.without(ANNOTATIONS, lambda entry: entry.text(1) in KAI_NOTES)
            metadata = metadata.without(LABELS, lambda entry: entry.text(1).startswith(KAI_LABELS))
        spec = pod.body.at(SPEC).without(_DEBUG_CONTAINERS)
        entries[key] = bytes(pod.with_part(METADATA, metadata).with_part(SPEC, spec))


def follow_machines(entries: Entries, newest: Entries) -> None:
    """Give a private tenant the nodes that it last had. A machine with a Node counts as joined."""
    _drop(entries, lambda key: key.startswith(_NODES))
    entries.update({key: value for key, value in newest.items() if key.startswith(_NODES)})


def _drop(entries: Entries, is_dropped: Callable[[str], bool]) -> None:
    for key in list(filter(is_dropped, entries)):
        del entries[key]


def _is_finished(pod: Stored) -> bool:
    return pod.body.text(STATUS, _PHASE) in ("Succeeded", "Failed")


def _has_ended(job: Stored) -> bool:
    conditions = {(each.text(1), each.text(2)) for each in job.body.at(STATUS).all(_CONDITIONS)}
    return bool(conditions & {("Complete", "True"), ("Failed", "True")})

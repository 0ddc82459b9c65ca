"""Internal: read from a cluster's events which pods were refused. vCluster reports its host's refusals no other way."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from .._core.data import Object, dig
from .._kube.objects import condition, is_terminating

_SYNC_REASONS = ("SyncError", "SyncWarning")
_SYNC_REFUSAL = re.compile(
    r"to host cluster: create object: .*?(denied (the )?request|is forbidden|is invalid)"
    r"|^Pod \S+ is forbidden: |^did not sync pod .*(does not match the selector|not found)",
    re.DOTALL,
)
_ADMISSION_REFUSAL = re.compile(r"denied (the )?request|violates PodSecurity")
# The API server answers "forbidden" to these too, but they end without a change to the pod.
_TRANSIENT = re.compile(
    r'exceeded quota|status unknown for quota|error looking up service account|User ".*" cannot '
    r"|not yet ready to handle|failed calling webhook"
)


class Report(NamedTuple):
    """Holds the last failure that was reported of a pod, or of the object that was to create one."""

    time: str
    """When it last happened, by the cluster's clock, as text that sorts."""
    refusal: str
    """The reason if the pod was refused, or an empty string if the failure can mend itself."""


def last_reports(events: Iterable[Object]) -> dict[str, Report]:
    """Return the syncer's last report on each object, by the object's UID."""
    reports = [
        (dig(event, "involvedObject.uid"), Report(_time_of(event), _sync_refusal(event.get("message", ""))))
        for event in events
        if event.get("reason") in _SYNC_REASONS
    ]
    return dict(sorted(reports, key=lambda each: each[1].time))


def failed_creators(events: Iterable[Object]) -> list[tuple[Object, Report]]:
    """Return a reference to each workload whose pods the cluster's own admission has refused, with the report."""
    refused = {
        dig(event, "involvedObject.uid"): (event["involvedObject"], Report(_time_of(event), reason))
        for event in sorted(events, key=_time_of)
        if event.get("reason") == "FailedCreate" and (reason := admission_refusal(event.get("message", "")))
    }
    return list(refused.values())


def admission_refusal(message: str) -> str:
    """Return the reason if an API server's error is an admission policy's refusal, or else an empty string."""
    return _reason(message) if _ADMISSION_REFUSAL.search(message) and not _TRANSIENT.search(message) else ""


def may_be_unsynced(pod: Object) -> bool:
    """Say whether a pod shows no sign of having reached the host, nor of waiting for a scheduler."""
    is_waiting = condition(pod, "PodScheduled").get("status") == "False"
    is_pending = dig(pod, "status.phase") == "Pending" and not dig(pod, "status.startTime")
    return is_pending and not is_waiting and not is_terminating(pod)


def _sync_refusal(message: str) -> str:
    return _reason(message) if _SYNC_REFUSAL.search(message) and not _TRANSIENT.search(message) else ""


def _reason(message: str) -> str:
    return re.split(r"create object: |is forbidden: |denied request: ", message)[-1].strip().rstrip(".")


def _time_of(event: Object) -> str:
    time = dig(event, "series.lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime") or ""
    # Without the zone, a whole second sorts before its fractions.
    return str(time).removesuffix("Z")

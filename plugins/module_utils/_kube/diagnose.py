"""Internal: the state, events and log lines that explain why a workload is not ready."""

from __future__ import annotations

from collections.abc import Iterator

from .._core.data import Object, dig
from .api_error import ApiError
from .client import Kube
from .kinds import EVENT, POD
from .objects import condition, name_of, namespace_of, selector
from .rollout import rollout_pending

_MOST_PODS = 3
_MOST_EVENTS = 8
_LOG_LINES = 15
_GOES_ON = "The operator goes on by itself; run again once the cause is removed."


def diagnose(kube: Kube, namespace: str, name: str, pod_labels: str | None) -> str:
    """Return the warning events of objects whose names start with this one, and the logs of their unready pods."""
    try:
        pods = kube.find(POD, namespace, labels=pod_labels) if pod_labels else []
        unready = [pod for pod in pods if condition(pod, "Ready").get("status") != "True"][:_MOST_PODS]
        return "\n".join([*_events(kube, namespace, name), *(line for pod in unready for line in _pod(kube, pod))])
    except ApiError as error:
        return f"Events and logs could not be read: {error}"


def _events(kube: Kube, namespace: str, name: str) -> list[str]:
    events = kube.find(EVENT, namespace, fields="type=Warning")
    events.sort(key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "")
    lines = [
        f"Event on {about.get('kind')} {about['name']}: {event.get('reason')}: {event.get('message')}"
        for event in events
        if (about := event["involvedObject"]).get("name", "").removeprefix("data-").startswith(name)
    ]
    return list(dict.fromkeys(lines))[-_MOST_EVENTS:]


def _pod(kube: Kube, pod: Object) -> Iterator[str]:
    unschedulable = condition(pod, "PodScheduled").get("message", "")
    yield f"Pod {name_of(pod)} is {dig(pod, 'status.phase')}. {unschedulable}".strip()
    for container in [*dig(pod, "status.initContainerStatuses", []), *dig(pod, "status.containerStatuses", [])]:
        if not container.get("ready") and dig(container, "state.terminated.exitCode") != 0:
            reason = dig(container, "state.waiting.reason") or dig(container, "state.terminated.reason", "not ready")
            yield f"Container {container['name']}: {reason}"
            yield from (f"  | {line}" for line in _log(kube, pod, container["name"]).splitlines())


def _log(kube: Kube, pod: Object, container: str) -> str:
    path = f"{POD.path(namespace_of(pod), name_of(pod))}/log"
    query = {"container": container, "tailLines": _LOG_LINES, "limitBytes": 8192}
    try:
        return str(kube.request("GET", path, query=query, retry=False))
    except ApiError:
        return ""


def explain_workloads(kube: Kube, namespace: str, workloads: list[Object], advice: str = _GOES_ON) -> str:
    reports = [
        diagnose(kube, namespace, name_of(each), selector(dig(each, "spec.selector.matchLabels", {})))
        for each in workloads
        if rollout_pending(each)
    ]
    return "\n".join([*filter(None, reports), advice])

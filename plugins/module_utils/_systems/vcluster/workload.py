"""Internal: a control plane's StatefulSet or Deployment, and pausing it the way vCluster's own tools do."""

from __future__ import annotations

from datetime import datetime, timezone

from ..._core.data import Object, dig
from ..._core.effects import STOPS, Effect
from ..._core.names import SYNCED_LABEL
from ..._core.run import Deadline, Run, Subject
from ..._kube.client import Kube
from ..._kube.conflicts import retry_conflicts
from ..._kube.drain import remove_dead_pods
from ..._kube.kinds import DEPLOYMENT, POD, STATEFUL_SET, Kind
from ..._kube.objects import annotations_of, full_name, is_terminating
from ..._kube.wait import Wait, still_there

_PAUSED, _REPLICAS, _DATE = "loft.sh/paused", "loft.sh/paused-replicas", "loft.sh/paused-date"
_POD_END_SECONDS = 120


def control_planes(kube: Kube, namespace: str | None) -> list[Object]:
    return [item for kind in (STATEFUL_SET, DEPLOYMENT) for item in kube.find(kind, namespace, labels="app=vcluster")]


def find_workload(kube: Kube, name: str, namespace: str) -> Object | None:
    workload = kube.get(STATEFUL_SET, name, namespace) or kube.get(DEPLOYMENT, name, namespace)
    return workload if dig(workload, "metadata.labels.app") == "vcluster" else None


def kind_of(workload: Object) -> Kind:
    return STATEFUL_SET if workload["kind"] == STATEFUL_SET.name else DEPLOYMENT


def own_pods(name: str) -> str:
    return f"app=vcluster,release={name},!{SYNCED_LABEL}"


def maintenance_pods(name: str) -> str:
    return f"app=vcluster-snapshot,release={name},!{SYNCED_LABEL}"


def is_paused(workload: Object | None) -> bool:
    return annotations_of(workload).get(_PAUSED) == "true"


def is_stopped(workload: Object | None) -> bool:
    """Say whether a workload is paused, or merely scaled to zero."""
    return is_paused(workload) or dig(workload, "spec.replicas") == 0


def pause(
    kube: Kube, run: Run, name: str, namespace: str, deadline: Deadline, grace_seconds: int | None = None
) -> None:
    """Stop the control plane, and then the tenant's pods, which it would otherwise create again."""
    stop_control_plane(kube, run, name, namespace, deadline)
    stop_pods(kube, run, name, namespace, deadline, grace_seconds)


def stop_control_plane(kube: Kube, run: Run, name: str, namespace: str, deadline: Deadline) -> None:
    """Stop the control plane and mark it as paused, while the tenant's pods run on. `resume` starts it again."""

    def scale_down() -> None:
        workload = find_workload(kube, name, namespace)
        if workload is None or (is_paused(workload) and not workload["spec"]["replicas"]):
            return
        date = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.000Z")
        marks = {_PAUSED: "true", _REPLICAS: str(workload["spec"]["replicas"] or 1), _DATE: date}
        _scale(kube, run, workload, 0, marks)

    retry_conflicts(scale_down)
    if not run.check_mode:
        _await_end(kube, Wait(run, "the control plane to stop", deadline), namespace, own_pods(name))


def resume(kube: Kube, run: Run, name: str, namespace: str) -> bool:
    """Scale a paused control plane up again, and return whether it was paused."""

    def scale_up() -> bool:
        workload = find_workload(kube, name, namespace)
        if workload is None or not is_paused(workload):
            return False
        # A killed run may have left one, and two servers must not share a database.
        if not run.check_mode:
            remove_maintenance_pods(kube, name, namespace)
        replicas = annotations_of(workload).get(_REPLICAS, "")
        _scale(
            kube, run, workload, int(replicas) if replicas.isdigit() else 1, dict.fromkeys((_PAUSED, _REPLICAS, _DATE))
        )
        return True

    return retry_conflicts(scale_up)


def remove_maintenance_pods(kube: Kube, name: str, namespace: str) -> None:
    if pods := kube.find(POD, namespace, labels=maintenance_pods(name)):
        for pod in pods:
            kube.delete(POD, pod)
        waiting = Wait(kube.run, "the maintenance pod to end", Deadline(_POD_END_SECONDS))
        _await_end(kube, waiting, namespace, maintenance_pods(name))


def _scale(kube: Kube, run: Run, workload: Object, replicas: int, annotations: Object) -> None:
    if not run.check_mode:
        kube.patch(
            kind_of(workload), workload, {"metadata": {"annotations": annotations}, "spec": {"replicas": replicas}}
        )
    before = {"paused": is_paused(workload), "replicas": workload["spec"]["replicas"]}
    run.change(
        Subject("control plane", full_name(workload), f"{workload['kind']} {full_name(workload)}"),
        before,
        {"paused": not replicas, "replicas": replicas},
        effects=[Effect(STOPS, "its API")] if before["replicas"] and not replicas else [],
    )


def stop_pods(kube: Kube, run: Run, name: str, namespace: str, deadline: Deadline, grace_seconds: int | None) -> None:
    labels = f"{SYNCED_LABEL}={name}"
    pods = kube.find(POD, namespace, labels=labels)
    if not pods:
        return
    states = {full_name(pod): "Terminating" if is_terminating(pod) else dig(pod, "status.phase") for pod in pods}
    subject = Subject("pods", namespace, f"the tenant's pods in {namespace}")
    if run.change(subject, states, None, effects=[Effect(STOPS, "", pods=tuple(sorted(states)))]):
        options = {"gracePeriodSeconds": grace_seconds}
        kube.request("DELETE", POD.path(namespace), options, query={"labelSelector": labels})
        _await_end(kube, Wait(run, "the tenant's pods to stop", deadline), namespace, labels)


def _await_end(kube: Kube, wait: Wait, namespace: str, labels: str) -> None:
    """Wait for these pods to go, unless a dead node would keep one. Those that had ended are gone without it."""
    remove_dead_pods(kube, kube.find(POD, namespace, labels=labels))
    wait.watch(kube, POD, namespace, still_there, labels=labels)

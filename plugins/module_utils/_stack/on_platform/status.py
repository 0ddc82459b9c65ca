"""Internal: a StackInstance's status and outputs, in the shape that the native engine gives."""

from __future__ import annotations

import contextlib

from ..._core.data import Object, dig
from ..._core.run import Run
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.objects import condition, name_of, namespace_of
from ..outputs import conceal
from ..report import Report, describe_task
from ..state import TaskState
from ..tasks import APP
from .objects import APP_INSTANCE, INSTANCE

_LOG_LINES = 15


def is_current(instance: Object) -> bool:
    return bool(dig(instance, "status.observedGeneration", 0) >= dig(instance, "metadata.generation", 1))


def ready_state(instance: Object) -> str:
    ready = condition(instance, "Ready")
    return ": ".join(dict.fromkeys(filter(None, [ready.get("reason"), ready.get("message")])))


def platform_report(kube: Kube, run: Run, instance: Object) -> Report:
    name, namespace = name_of(instance), str(namespace_of(instance))
    published = dig(kube.request("GET", f"{INSTANCE.path(namespace, name)}/outputs"), "outputs", [])
    conceal(run, (each.get("value", "") for each in published if each.get("sensitive")))
    phase = dig(instance, "status.phase", "Pending")
    orphans = [{**each, "name": each.get("taskName")} for each in dig(instance, "status.orphanedApplications", [])]
    return Report(
        name=name,
        phase="Progressing" if phase != "Deleting" and not is_current(instance) else phase,
        tasks=[_task(kube, run, namespace, each) for each in dig(instance, "status.tasks", [])],
        orphans=[_task(kube, run, namespace, each) for each in orphans],
        outputs={each["name"]: each.get("value", "") for each in published if each["state"] == "Available"},
        sensitive=[each["name"] for each in published if each.get("sensitive")],
        unknown=[each["name"] for each in published if each["state"] != "Available"],
    )


def _task(kube: Kube, run: Run, namespace: str, status: Object) -> Object:
    task = TaskState(
        name=status["name"],
        type=status.get("type", ""),
        depends_on=status.get("dependsOn") or [],
        application_name=status.get("applicationName", ""),
        namespace=namespace,
        phase=status.get("phase", "Unknown"),
        reason=status.get("reason", ""),
        message=status.get("message", ""),
    )
    if task.phase == "Failed" and task.type == APP and task.application_name:
        task.message = "\n".join(dict.fromkeys(filter(None, [task.message, *_child_lines(kube, task)])))
    task.message = run.redact(task.message)
    return describe_task(task)


def _child_lines(kube: Kube, task: TaskState) -> list[str]:
    """The Platform withholds a task's error if the Stack has a password, but the child still has it."""
    lines = []
    with contextlib.suppress(ApiError):
        child = kube.get(APP_INSTANCE, task.application_name, task.namespace)
        lines += [f"AppInstance {task.application_name}: {dig(child, 'status.message', dig(child, 'status.phase'))}"]
        log = kube.request("GET", f"{APP_INSTANCE.path(task.namespace, task.application_name)}/log", retry=False)
        lines += [f"  | {line}" for line in str(log).splitlines()[-_LOG_LINES:]]
    return lines

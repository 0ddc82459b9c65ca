"""Internal: health_checks for the platform engine, read from the destination through the Platform's proxy."""

from __future__ import annotations

import contextlib
from functools import partial
from urllib.parse import quote

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._kube.wait import Timeout, Wait
from ..health import check_gate
from ..report import Report
from ..stack import Stack
from ..tasks import APP
from .objects import APP_INSTANCE

_MANAGEMENT = "/kubernetes/management"


def check_can_check(kube: Kube, run: Run, stack: Stack, project: str | None) -> None:
    checked = {check["task"] for check in stack.request.health_checks}
    if checked and not (project and kube.configuration.host.endswith(_MANAGEMENT)):
        raise Failure(
            "health_checks reach the destination through the Platform",
            f"set project, and set host to the Platform's URL with {_MANAGEMENT}.",
        )
    for check in stack.request.health_checks:
        if stack.tasks[check["task"]].type != APP and not check.get("namespace"):
            raise Failure(
                f"the Platform does not tell where Argo CD task {check['task']} deploys",
                "give its health_checks a namespace, which a kind without one ignores.",
            )
    if early := [name for name, task in stack.tasks.items() if checked & set(task.depends_on)]:
        run.warn(f"The Platform starts {listed(early)} without waiting for health_checks; gate them with a hook Job.")


def await_checks(kube: Kube, run: Run, stack: Stack, report: Report, project: str, instance: Object) -> None:
    """For an instance that the Platform calls Healthy."""
    with contextlib.closing(kube.at(_destination_url(kube, project, instance["spec"]["destination"]))) as destination:
        for task in report.tasks:
            checks = [check for check in stack.request.health_checks if check["task"] == task["name"]]
            if not checks:
                continue
            child = kube.get(APP_INSTANCE, _child_name(instance, task["name"]), instance["metadata"]["namespace"])
            namespace = dig(child, "status.releaseNamespace") or stack.request.default_namespace
            seconds = stack.request.timeout or stack.tasks[task["name"]].timeout or stack.task_seconds
            wait = Wait(run, f"the health checks of task {task['name']}", Deadline(seconds))
            try:
                for check in checks:
                    wait.poll(partial(check_gate(check, namespace).pending, destination))
            except Timeout as timeout:
                task.update(phase="Failed", reason="Timeout", message=str(timeout))
                report.phase = "Degraded"
                raise report.failure() from None


def _child_name(instance: Object, task: str) -> str:
    return str(next(each["applicationName"] for each in instance["status"]["tasks"] if each["name"] == task))


def _destination_url(kube: Kube, project: str, destination: Object) -> str:
    platform = kube.configuration.host.removesuffix(_MANAGEMENT)
    if name := dig(destination, "virtualCluster.name"):
        return f"{platform}/kubernetes/project/{quote(project, '')}/virtualcluster/{quote(name, '')}"
    return f"{platform}/kubernetes/cluster/{quote(destination['cluster']['name'], '')}"

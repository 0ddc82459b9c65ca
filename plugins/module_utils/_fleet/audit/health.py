"""Internal: whether a cluster's Stacks and node rollouts are well now, whatever their last run recorded."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import Object
from ..._core.errors import listed
from ..._core.names import TENANT_LABEL
from ..._core.run import Run
from ..._helm.release import find_release
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import labels_of
from ..._stack.health import TaskFailure, object_gates
from ..._stack.state import Store, TaskState, instance_names
from ..._stack.tasks import APP
from ..._systems.nodewright.api import discover
from ..._systems.nodewright.describe import Report
from ..._systems.nodewright.fleet import Fleet
from ..._tenant.hardware.cleaning import CLEANING_LABEL
from .checks import FLEET, Result, failed, passed
from .drift import onboarding


def check_stacks(kube: Kube, run: Run, tenant: str) -> Iterator[Result]:
    states = [state for name in instance_names(kube) if (state := Store(kube, name).load())]
    faults = []
    for state in states:
        run.conceal(*state.secrets)
        faults += [
            f"task {task.name} of stack {state.name} ({fault})"
            for task in state.tasks.values()
            if (fault := _fault(kube, task))
        ]
    if faults:
        fix = f"Mend the cause, and run {onboarding(tenant) if tenant else 'site.yml'}."
        yield failed("stacks", tenant, f"Not healthy: {listed(faults, 3)}.", fix)
    elif states:
        yield passed("stacks", tenant, f"Healthy: {listed([state.name for state in states])}.")


def _fault(kube: Kube, task: TaskState) -> str | None:
    if task.phase != "Healthy":
        return ": ".join(filter(None, [task.phase, task.message.partition("\n")[0] or task.reason]))
    if task.type != APP:
        return None
    release = find_release(kube, task.application_name, task.namespace)
    if not release or release.status != "deployed":
        return f"its release is {release.status if release else 'gone'}"
    try:
        gates = object_gates(kube, release.manifests, task.namespace)
        return next(filter(None, (gate.pending(kube) for gate in gates)), None)
    except TaskFailure as failure:
        return str(failure)


def check_rollouts(kube: Kube, tenant: str, *, is_own_cluster: bool = False) -> Iterator[Result]:
    """Fail each rollout that is erroring or blocked. One that is under way or on hold passes."""
    api, resources = discover(kube)
    for resource in resources:
        if api and (is_own_cluster or labels_of(resource).get(TENANT_LABEL, FLEET) == tenant):
            report = Report(kube, Fleet(api, resource, kube.find(NODE)))
            evidence = f"Rollout {report.fleet.name} is {report.status.replace('_', ' ')}: {report.progress}."
            if report.status in ("erroring", "blocked"):
                yield failed("rollouts", tenant, evidence, _rollout_fix(report.status, resource, tenant))
            else:
                yield passed("rollouts", tenant, evidence)


def _rollout_fix(status: str, resource: Object, tenant: str) -> str:
    if status == "blocked":
        return "It goes on by itself once what blocks it has gone."
    if CLEANING_LABEL in labels_of(resource):
        return "Mend the cause, and repeat the run that was handing the node over."
    return f"Mend the cause, and run {onboarding(tenant) if tenant else 'patch-nodes.yml with reset: failed'}."

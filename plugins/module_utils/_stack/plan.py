"""Internal: the rehearsal of a run. It writes nothing, and finds each change and each refusal that can be known."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace

from .._core.data import Object
from .._core.effects import STOPS, Effect
from .._core.errors import Failure
from .._core.run import Run, Subject
from .._kube.client import Kube
from .argo_child import require_argo
from .graph import in_order, reversed_graph
from .health import TaskFailure
from .kept import held_by, review_kept
from .kept_tracker import uids_of
from .outputs import capture_gate, check_source, conceal
from .parameters import NOT_KNOWN
from .preview import Preview
from .refusals import reported_refusal
from .render import Renderer
from .report import overall_phase
from .resolve import Outputs, Resolved, resolve
from .stack import Stack
from .state import State, TaskState
from .steps import Steps, discreet
from .tasks import APP


@dataclass
class Plan:
    state: State
    """The instance as it is now, with no outputs from the tasks that will change."""
    namespaces: set[str]
    """Where the Stack deploys, and so may read outputs."""
    tasks: dict[str, Resolved] = field(default_factory=dict)
    notes: dict[str, Object] = field(default_factory=dict)
    previews: dict[str, Preview] = field(default_factory=dict)
    given_up: dict[str, str] = field(default_factory=dict)
    """The UID of each object with data that a task will drop, or that a pruned task has."""


def make_plan(steps: Steps, renderer: Renderer, run: Run, stack: Stack, stored: State) -> Plan:
    """Plan every task, and record the changes in the run, which must be a rehearsal."""
    assumed_outputs, assumed = _resolve_ahead(stack, renderer, stored)
    conceal(run, (secret for resolved in assumed.values() for secret in resolved.secrets))
    _check_together(steps.kube, assumed)
    plan = Plan(carried_over(stack, stored, assumed), {each.child.destination for each in assumed.values()})
    state = plan.state
    for name in in_order(reversed_graph({name: orphan.depends_on for name, orphan in state.orphans.items()})):
        plan.notes[name] = {"action": "prune" if stack.prunes else "retain"}
        if stack.prunes and steps.kube:
            plan.given_up.update(uids_of(held_by(steps.kube, state.name, state.orphans[name])))
            record_removal(run, state.orphans[name])
    for name in in_order(stack.graph):
        task, resolved = stack.tasks[name], assumed[name]
        if any(state.outputs.get(t, {}).get(o) != assumed_outputs.get(t, {}).get(o) for t, o in task.consumes):
            resolved = resolve(stack, renderer, [task], state.outputs)[name]
            conceal(run, resolved.secrets)
        plan.tasks[name] = resolved
        with _about(name):
            _plan_task(plan, steps, run, resolved)
    if steps.kube:
        state.kept.update(plan.given_up)
        staying = state.tasks if stack.prunes else state.installed
        review_kept(steps.kube, run, state, staying.values(), plan.previews, stack.request.confirm_delete)
    state.phase = overall_phase(state.tasks.values())
    return plan


def _resolve_ahead(stack: Stack, renderer: Renderer, stored: State) -> tuple[Outputs, dict[str, Resolved]]:
    """Resolve all tasks in one batch, with the stored outputs unless one is refused: this run may yet correct it."""
    tasks = list(stack.tasks.values())
    if stored.outputs:
        with contextlib.suppress(Failure):
            return stored.outputs, resolve(stack, renderer, tasks, stored.outputs)
    return {}, resolve(stack, renderer, tasks, {})


def _plan_task(plan: Plan, steps: Steps, run: Run, resolved: Resolved) -> None:
    name, state = resolved.task.name, plan.state
    step = steps.decide(resolved, state)
    run.changes += step.changes
    if steps.kube and step.preview:
        plan.previews[name] = step.preview
        plan.given_up.update(uids_of(step.preview.dropped(steps.kube)))
    if resolved.unused and step.action != "unchanged":
        fields = " and ".join(resolved.unused)
        run.warn(f"Task {name} sets {fields}, which only the Platform's own objects carry; nothing here gets them.")
    plan.notes[name] = {"action": step.action, "unknown_inputs": resolved.unknown}
    previous, captured = state.outputs.pop(name, {}), dict[str, str]()
    phase, reason, message = "Pending", "", ""
    if step.installed and step.action == "unchanged":
        plan.namespaces |= {resolved.child.destination, *step.installed.namespaces}
        unread = _read_outputs(steps, resolved, plan.namespaces, captured)
        message = steps.pending(steps.gates(resolved, step.installed)) or unread or ""
        if steps.kube and not message:
            message = reported_refusal(steps.kube, step.installed, resolved.child.destination) or ""
        phase = "Progressing" if message else "Healthy"
    elif any(state.tasks[each].phase != "Healthy" for each in resolved.task.depends_on):
        phase, reason = "Waiting", "WaitingForDependencies"
    conceal(run, (captured.get(output, "") for output in resolved.task.secret_outputs))
    if captured and captured.keys() == resolved.sources.keys():
        record_outputs(run, resolved, previous, captured)
        state.outputs[name] = captured
    state.tasks[name] = replace(
        state.tasks[name],
        application_name=resolved.child.name,
        namespace=resolved.child.namespace,
        phase=phase,
        reason=reason,
        message=run.redact(message),
    )


def _read_outputs(steps: Steps, resolved: Resolved, namespaces: set[str], captured: dict[str, str]) -> str | None:
    """Read a task's outputs into `captured`. Return why they cannot all be read now, or None."""
    try:
        for output, source in resolved.sources.items():
            check_source(steps.kube, output, source, namespaces)
    except TaskFailure as failure:
        return str(failure)
    return steps.pending([capture_gate(output, source, captured) for output, source in resolved.sources.items()])


def carried_over(stack: Stack, stored: State, resolved: dict[str, Resolved]) -> State:
    """Return a copy of the stored state, fitted to the current template."""
    stored = deepcopy(stored)
    installed = {name: task for name, task in stored.installed.items() if task.application_name}
    dropped = {
        (task.type, task.namespace, task.application_name): task
        for name, task in installed.items()
        if name not in stack.tasks
    }
    tasks, new_names = {}, {}
    for name, task in stack.tasks.items():
        # A renamed task takes over the record of the release that it keeps, which is then no orphan.
        release = (task.type, resolved[name].child.namespace, resolved[name].child.name)
        known = installed.get(name) or dropped.pop(release, None) or TaskState(name, task.type, [])
        new_names[known.name] = name
        tasks[name] = replace(
            known, name=name, depends_on=task.depends_on, secret_outputs=task.secret_outputs, leaving=[]
        )
    orphans = {
        task.name: replace(task, depends_on=[new_names.get(each, each) for each in task.depends_on])
        for task in dropped.values()
    }
    return replace(
        stored,
        tasks=tasks,
        orphans=orphans,
        accepted={new_names.get(name, name): digest for name, digest in stored.accepted.items()},
        published={name: asdict(each) for name, each in stack.published.items()},
        outputs={
            name: _without_former_secrets(values, stored.installed.get(name), tasks[name])
            for name, values in stored.outputs.items()
            if name in tasks and stack.tasks[name].outputs
        },
    )


def _without_former_secrets(outputs: dict[str, str], before: TaskState | None, after: TaskState) -> dict[str, str]:
    """Drop outputs that used to be secret, which would pass for public until they are read from their new source."""
    former = set(before.secret_outputs if before else outputs) - set(after.secret_outputs)
    return {name: value for name, value in outputs.items() if name not in former}


def record_outputs(run: Run, resolved: Resolved, before: dict[str, str], after: dict[str, str]) -> None:
    """Record changed outputs. One can change although its task has not, as when a Secret is rotated."""
    changed = {
        name: discreet(before.get(name), value, name in resolved.task.secret_outputs or resolved.sensitive)
        for name, value in after.items()
        if before.get(name) != value
    }
    if changed:
        old, new = ({name: sides[side] for name, sides in changed.items()} for side in (0, 1))
        run.change(Subject("outputs", resolved.task.name, f"outputs of task {resolved.task.name}"), old, new)


def record_removal(run: Run, task: TaskState) -> bool:
    application = f"{task.namespace}/{task.application_name}"
    effects = [Effect(STOPS, f"application {application}, by uninstalling it")]
    return run.change(Subject("task", task.name), {task.type: application}, None, effects=effects)


def _check_together(kube: Kube | None, tasks: dict[str, Resolved]) -> None:
    owners: dict[Subject, str] = {}
    namespaces = {each.child.destination for each in tasks.values()}
    # Argo CD tells where else it deploys only once it has synced.
    certain = all(each.task.type == APP for each in tasks.values()) and NOT_KNOWN not in "".join(namespaces)
    for name, resolved in tasks.items():
        subject = resolved.child.subject
        if owners.setdefault(subject, name) != name and NOT_KNOWN not in subject.name:
            raise Failure(f"tasks {owners[subject]} and {name} both install {subject}", "give one another releaseName.")
        with _about(name):
            if kube and resolved.task.type != APP and not resolved.task.depends_on:
                require_argo(kube)
            for output, source in resolved.sources.items():
                if NOT_KNOWN not in str(source):
                    check_source(kube, output, source, namespaces if certain else None)


@contextlib.contextmanager
def _about(task: str) -> Iterator[None]:
    try:
        yield
    except TaskFailure as failure:
        raise Failure(f"task {task} is refused ({failure.reason}): {failure.cause}", failure.fix) from None

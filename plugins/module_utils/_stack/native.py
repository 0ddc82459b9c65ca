"""Internal: the native engine. It plans, and only if something is to be done takes the lock and runs the tasks."""

from __future__ import annotations

from .._core.errors import Failure, about, listed
from .._core.run import Deadline, Run
from .._helm.program import Helm
from .._kube.client import Kube
from .._kube.lock import clear_abandoned, locked
from .._kube.wait import Timeout
from .accepted import JOBS_RUNNING, digests_of
from .child import DEFINITION_LABEL, OWNER_LABEL, Installed
from .graph import run_graph
from .health import JOB, TaskFailure
from .helm_child import HelmChild
from .kept import review_kept, warn_of_kept
from .kept_tracker import KeptTracker
from .outputs import capture_gate, check_source, conceal
from .plan import Plan, carried_over, make_plan, record_outputs
from .refusals import RefusalWatch, delete_refused_pods
from .removal import remove_tasks
from .render import Renderer
from .report import Report, describe_task, overall_phase, report_of
from .resolve import Resolved, resolve
from .stack import RETRY_ANNOTATION, Stack
from .state import State, Store, state_name
from .steps import Step, Steps
from .tasks import APP


def plan_new(helm: Helm, run: Run, stack: Stack) -> Report:
    conceal(run, stack.secrets)
    rehearsal = run.rehearsal()
    plan = make_plan(Steps(None, helm, stack), Renderer(helm, {}), rehearsal, stack, State(stack.name))
    run.changes += rehearsal.changes if run.check_mode else []
    return report_of(plan.state, plan.notes)


def ensure(kube: Kube, helm: Helm, run: Run, stack: Stack) -> Report:
    store = Store(kube, stack.name)
    stored = store.load() or State(stack.name)
    conceal(run, [*stack.secrets, *stored.secrets])
    steps = Steps(kube, helm, stack, is_upgrade=bool(stored.installed))
    renderer, rehearsal = Renderer(helm, stored.rendered), run.rehearsal()
    plan = make_plan(steps.for_plan(), renderer, rehearsal, stack, stored)
    if plan.state.orphans and not stack.prunes:
        names = listed(list(plan.state.orphans))
        run.warn(f"Stack {stack.name} keeps {names}, no longer in its template; prune_policy: prune removes them.")
    for name in set(stored.retry) - {"all", *stack.tasks}:
        run.warn(f"Stack {stack.name} has no task {name}, which its annotation {RETRY_ANNOTATION} names.")

    is_recorded = (plan.state.phase, plan.state.public()) == (stored.phase, stored.public()) and not stored.retry
    is_settled = is_recorded and stored.phase == "Healthy" and not rehearsal.changes
    if run.check_mode or is_settled:
        run.changes += rehearsal.changes
        warn_of_kept(run, plan.state)
        if is_settled:
            clear_abandoned(kube, run, state_name(stack.name))
        else:
            run.leave_open(f"stack {stack.name}")
        return report_of(plan.state, plan.notes)
    _fetch_charts(helm, plan)
    deadline = Deadline(stack.request.timeout or sum(task.seconds for task in plan.tasks.values()) + stack.task_seconds)
    with locked(kube, run, state_name(stack.name), deadline):
        return _Rollout(kube, helm, run, stack, store, steps, renderer, plan, deadline).perform()


def _fetch_charts(helm: Helm, plan: Plan) -> None:
    """Fetch the charts first, so that a wrong address, version or login stops the run before it installs anything."""
    for name, resolved in plan.tasks.items():
        child, is_needed = resolved.child, plan.notes[name]["action"] != "unchanged"
        if isinstance(child, HelmChild) and child.chart and is_needed and not resolved.task.chart_follows_outputs:
            with about(f"task {name}"):
                helm.fetch(child.chart)


class _Rollout:
    def __init__(
        self,
        kube: Kube,
        helm: Helm,
        run: Run,
        stack: Stack,
        store: Store,
        steps: Steps,
        renderer: Renderer,
        plan: Plan,
        deadline: Deadline,
    ) -> None:
        self._kube, self._helm, self._run, self._stack, self._deadline = kube, helm, run, stack, deadline
        self._store, self._steps, self._renderer, self._plan = store, steps, renderer, plan
        # Another run may have held the lock since the plan was made.
        stored = store.load() or State(stack.name)
        conceal(run, stored.secrets)
        self._state = carried_over(stack, stored, plan.tasks)
        # Record these from the start, so that a task can take over an object before its former task has run.
        self._state.kept.update(plan.given_up)
        self._tracker = KeptTracker(kube, store, self._state, stack.request.confirm_delete, steps.is_upgrade)
        self._notes = {name: {"action": "retain"} for name in self._state.orphans}
        self._notes.update({name: {"action": "skipped"} for name in stack.tasks})
        self._namespaces = {task.child.destination for task in plan.tasks.values()}

    def perform(self) -> Report:
        state, parallelism = self._state, self._stack.request.parallelism
        for name, planned in self._plan.state.tasks.items():
            task = state.tasks[name]
            task.phase, task.reason, task.message = planned.phase, planned.reason, planned.message
        state.phase = "Progressing"
        self._store.save(state)
        if state.retry:
            self._store.clear_retry()
        # Prune first, since a renamed task may want the objects that are still owned under its old name.
        pruned = dict(state.orphans) if self._stack.prunes else {}
        remove_tasks(
            self._kube, self._helm, self._run, self._store, state, pruned, self._deadline, parallelism, self._tracker
        )
        run_graph(self._stack.graph, self._run_task, parallelism)

        stuck = [orphan for name, orphan in state.orphans.items() if name in pruned]
        state.phase = overall_phase([*state.tasks.values(), *stuck])
        state.rendered = self._renderer.used
        # Only now is it certain that no task takes a kept object over.
        confirmed = self._tracker.confirmed if state.phase == "Healthy" else ()
        try:
            review_kept(self._kube, self._run, state, state.installed.values(), {}, confirmed)
        finally:
            self._store.save(state)
        warn_of_kept(self._run, state)
        report = report_of(state, self._notes)
        gone = [task for name, task in pruned.items() if name not in state.orphans]
        report.orphans += [{**describe_task(task), "phase": "Deleted", "action": "prune"} for task in gone]
        if state.phase != "Healthy":
            raise report.failure("Run again to resume; healthy tasks stay as they are.")
        return report

    def _run_task(self, name: str) -> bool:
        try:
            self._bring_up(name)
        except TaskFailure as failure:
            self._report(name, failure.phase, failure.reason, str(failure))
        except Timeout as timeout:
            self._report(name, "Failed", "Timeout", str(timeout))
        except Failure as failure:
            self._report(name, "Failed", "DeployFailed", str(failure))
        else:
            self._report(name, "Healthy")
        return self._state.tasks[name].phase == "Healthy"

    def _bring_up(self, name: str) -> None:
        resolved = self._plan.tasks[name]
        if resolved.task.consumes:
            resolved = resolve(self._stack, self._renderer, [resolved.task], self._state.outputs)[name]
            conceal(self._run, resolved.secrets)
        if not self._deadline.remaining:
            raise Timeout(f"the run's {self._deadline.seconds:g} s were over before it began", "raise timeout.")
        deadline = Deadline(min(resolved.seconds, round(self._deadline.remaining, 1)))
        record = self._state.tasks[name]
        step = self._steps.decide(resolved, self._state)
        self._notes[name] = {"action": step.action}
        # Recorded before it is installed, so that whatever a killed run leaves can be removed.
        with self._store.editing:
            record.application_name, record.namespace = resolved.child.name, resolved.child.namespace
            record.sensitive |= resolved.sensitive
        installed, watch = step.installed, RefusalWatch(self._kube, self._run, resolved.child)
        if step.action != "unchanged" or not installed:
            self._report(name, "Progressing", "Deploying")
            self._run.changes += step.changes
            installed = self._deploy(resolved, step, deadline, watch)
        gates = self._steps.gates(resolved, installed)
        is_waiting = bool(self._steps.pending(gates))
        if is_waiting:
            self._report(name, "Progressing", "WaitingForHealth")
            for gate in gates:
                gate.wait(self._kube, self._run, f"task {name}", deadline, watch.check)
        if (is_waiting and step.action != "unchanged") or self._state.accepted.get(name) == JOBS_RUNNING:
            self._accept_drift(name, installed)
        watch.settle(installed, deadline, is_new=step.action != "unchanged")
        self._capture(resolved, deadline, watch, record_changes=step.action == "unchanged")

    def _deploy(self, resolved: Resolved, step: Step, deadline: Deadline, watch: RefusalWatch) -> Installed:
        child, name = resolved.child, resolved.task.name
        labels = {OWNER_LABEL: self._stack.name, DEFINITION_LABEL: child.digest}
        if step.installed and step.accepted.digests:
            # A deployment that fails halfway must not end the acceptance of the fields that it left alone.
            digests = step.accepted.narrowed_to(step.installed.drift())
            with self._store.editing:
                self._state.accepted[name] = digests
                self._store.save(self._state)
        if step.installed and isinstance(child, HelmChild):
            delete_refused_pods(self._kube, step.installed, child.destination)
        try:
            child.deploy(
                self._kube,
                self._helm.checking(watch.check_hook),
                labels,
                deadline,
                retry=step.retry,
                is_accepted=step.accepted.accepts,
                tracker=self._tracker,
            )
        except Failure:
            # With nothing installed, the task is still free to get another namespace or name.
            if not child.observe(self._kube):
                self._state.tasks[name].application_name = ""
            raise
        installed = child.observe(self._kube)
        if not installed:
            raise Failure(f"{child.subject} was removed while it was being deployed", "run again.")
        self._state.tasks[name].sensitive = resolved.sensitive
        if any(gate.kind == JOB.name for gate in installed.gates):
            with self._store.editing:
                self._state.accepted[name] = JOBS_RUNNING
        else:
            self._accept_drift(name, installed)
        return installed

    def _accept_drift(self, name: str, installed: Installed) -> None:
        """Accept what a task's own Jobs, or webhooks, changed in its objects, or every run would deploy it again."""
        drift = installed.drift()
        with self._store.editing:
            self._state.accepted.pop(name, None)
            self._state.accepted.update({name: digests_of(drift)} if drift else {})

    def _capture(self, resolved: Resolved, deadline: Deadline, watch: RefusalWatch, *, record_changes: bool) -> None:
        name, captured = resolved.task.name, dict[str, str]()
        self._namespaces.add(resolved.child.destination)
        if resolved.task.type != APP and (synced := resolved.child.observe(self._kube)):
            self._namespaces.update(synced.namespaces)
        for output, source in resolved.sources.items():
            check_source(self._kube, output, source, set(self._namespaces))
            gate = capture_gate(output, source, captured)
            if self._steps.pending([gate]):
                self._report(name, "Progressing", "CapturingOutputs")
                gate.wait(self._kube, self._run, f"task {name}", deadline, watch.check)
                check_source(self._kube, output, source, None)
            conceal(self._run, [captured[output]] if "fromSecret" in source else [])
        if record_changes:
            record_outputs(self._run, resolved, self._state.outputs.get(name, {}), captured)
        with self._store.editing:
            self._state.outputs.update({name: captured} if captured else {})

    def _report(self, name: str, phase: str, reason: str = "", message: str = "") -> None:
        task = self._state.tasks[name]
        if (task.phase, task.reason) != (phase, reason):
            self._run.progress(f"task {name}: {phase}" + (f" ({reason})" if reason else ""))
        with self._store.editing:
            task.phase, task.reason, task.message = phase, reason, self._run.redact(message)
            self._state.phase = overall_phase(self._state.tasks.values())
            self._store.save(self._state)

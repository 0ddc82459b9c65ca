"""Internal: removing tasks in the reverse of their order, from the state alone."""

from __future__ import annotations

from collections.abc import Collection

from .._errors import Failure
from .._helm.program import Helm
from .._kube.client import Kube
from .._kube.lock import locked
from .._run import Deadline, Run
from .argo_child import remove_application
from .graph import in_order, reversed_graph, run_graph
from .helm_child import remove_release
from .outputs import conceal
from .plan import record_removal
from .report import report_of
from .state import State, Store, state_name
from .tasks import APP


def remove_instance(kube: Kube, helm: Helm, run: Run, name: str, deadline: Deadline, parallelism: int) -> None:
    store = Store(kube, name)
    state = store.load()
    if state and run.check_mode:
        tasks = state.installed
        for each in in_order(reversed_graph({task.name: task.depends_on for task in tasks.values()})):
            if tasks[each].application_name:
                record_removal(run, tasks[each])
        run.change(f"Stack {name}", {"phase": state.phase}, None)
    elif state:
        with locked(kube, run, state_name(name), deadline):
            _remove_under_lock(kube, helm, run, store, deadline, parallelism)


def _remove_under_lock(kube: Kube, helm: Helm, run: Run, store: Store, deadline: Deadline, parallelism: int) -> None:
    state = store.load()
    if not state:
        return
    conceal(run, state.secrets)
    phase, state.phase = state.phase, "Deleting"
    for task in state.installed.values():
        task.phase, task.reason, task.message = "Waiting", "Deleting", ""
    store.save(state)
    remove_tasks(kube, helm, run, store, state, list(state.installed), deadline, parallelism)
    if state.installed:
        raise report_of(state).failure("What these tasks depend on was kept. Run again to go on.")
    run.change(f"Stack {state.name}", {"phase": phase}, None)
    store.delete()


def remove_tasks(
    kube: Kube,
    helm: Helm,
    run: Run,
    store: Store,
    state: State,
    names: Collection[str],
    deadline: Deadline,
    parallelism: int,
) -> None:
    """A task that cannot be removed stays in the state as Failed, and so does all that it depends on."""
    tasks = {name: state.installed[name] for name in names}

    def remove(name: str) -> bool:
        task = tasks[name]
        try:
            if task.application_name:
                run.progress(f"task {name}: Deleting")
                record_removal(run, task)
                if task.type == APP:
                    remove_release(kube, helm, run, state.name, task.application_name, task.namespace, deadline)
                else:
                    remove_application(kube, run, state.name, task.application_name, task.namespace, deadline)
        except Failure as failure:
            with store.editing:
                task.phase, task.reason, task.message = "Failed", "DeleteFailed", run.redact(str(failure))
                store.save(state)
            return False
        with store.editing:
            state.forget(name)
            store.save(state)
        return True

    run_graph(reversed_graph({name: task.depends_on for name, task in tasks.items()}), remove, parallelism)

"""Internal: removing tasks in the reverse of their order, from the state alone."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import partial

from .._core.data import Object, dig
from .._core.errors import Failure
from .._core.run import Deadline, Run, Subject
from .._helm.program import Helm
from .._helm.release import Release, find_release, is_kept
from .._kube.client import Kube
from .._kube.kinds import POD
from .._kube.lock import clear_abandoned, locked
from .._kube.objects import labels_of, name_of, namespace_of
from .._kube.wait import Wait, still_there
from .argo_child import NOT_DELETED, add_options, remove_application
from .child import OWNER_LABEL
from .graph import in_order, reversed_graph, run_graph
from .health import WORKLOADS, pod_selector
from .helm_child import give_up
from .kept import held_by, review_kept
from .kept_tracker import KeptTracker
from .outputs import conceal
from .plan import record_removal
from .report import report_of
from .state import State, Store, TaskState, state_name
from .tasks import APP


def remove_instance(
    kube: Kube, helm: Helm, run: Run, name: str, deadline: Deadline, parallelism: int, confirmed: Collection[str]
) -> list[str]:
    """Remove an instance, and return the names of the objects that it had kept and that still stay."""
    store = Store(kube, name)
    state = store.load()
    if state and run.check_mode:
        tasks = state.installed
        for each in in_order(reversed_graph({task.name: task.depends_on for task in tasks.values()})):
            if tasks[each].application_name:
                record_removal(run, tasks[each])
        review_kept(kube, run, state, [], {}, confirmed)
        run.change(Subject("Stack", name), {"phase": state.phase}, None)
    elif state:
        with locked(kube, run, state_name(name), deadline):
            state = store.load()
            if state:
                _remove_under_lock(kube, helm, run, store, state, deadline, parallelism, confirmed)
    elif not run.check_mode:
        clear_abandoned(kube, run, state_name(name))
    return sorted(state.kept) if state else []


def _remove_under_lock(
    kube: Kube,
    helm: Helm,
    run: Run,
    store: Store,
    state: State,
    deadline: Deadline,
    parallelism: int,
    confirmed: Collection[str],
) -> None:
    conceal(run, state.secrets)
    phase, state.phase = state.phase, "Deleting"
    for task in state.installed.values():
        task.phase, task.reason, task.message = "Waiting", "Deleting", ""
    store.save(state)
    remove_tasks(kube, helm, run, store, state, list(state.installed), deadline, parallelism)
    if state.installed:
        raise report_of(state).failure("What these tasks depend on was kept. Run again to go on.")
    review_kept(kube, run, state, [], {}, confirmed)
    run.change(Subject("Stack", state.name), {"phase": phase}, None)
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
    tracker: KeptTracker | None = None,
) -> None:
    """Remove tasks. With a tracker, their objects that hold data are kept.

    A task that cannot be removed stays in the state as Failed, and so does all that it depends on.
    """
    tasks = {name: state.installed[name] for name in names}

    def remove_release(task: TaskState) -> None:
        release = find_release(kube, task.application_name, task.namespace)
        if release and labels_of(release.secret).get(OWNER_LABEL) == state.name:
            leaving = [_identity(item) for item in _objects_and_pods(kube, release)]
            # Helm forgets the release before its objects are gone, and a later run must still wait for them.
            with store.editing:
                task.leaving += [each for each in leaving if each not in task.leaving]
                store.save(state)
            helm.uninstall(release.name, release.namespace, deadline)
        wait = Wait(run, f"the objects of task {task.name} to go", deadline)
        for version, kind_name, namespace, name, uid in task.leaving:
            if kind := kube.kind(version, kind_name):
                wait.watch(kube, kind, namespace, partial(_remaining, uid), name=name)

    def remove(name: str) -> bool:
        task = tasks[name]
        try:
            if task.application_name:
                run.progress(f"task {name}: Deleting")
                record_removal(run, task)
                if tracker:
                    _leave_data(kube, tracker, task)
                if task.type == APP:
                    remove_release(task)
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


def _leave_data(kube: Kube, tracker: KeptTracker, task: TaskState) -> None:
    held = held_by(kube, tracker.state.name, task)
    tracker.keep(held)
    if task.type == APP:
        give_up(kube, task.application_name, task.namespace, held)
    else:
        add_options(kube, held, NOT_DELETED)


def _objects_and_pods(kube: Kube, release: Release) -> Iterator[Object]:
    """Yield a release's objects and their pods, which outlive it and may need an earlier task's network or runtime."""
    for manifest, _kind, live in release.live_objects(kube):
        if not live or is_kept(manifest):
            continue
        yield live
        labels = pod_selector(live) if (live["apiVersion"], live["kind"]) in WORKLOADS else None
        owner = re.escape(name_of(live)) + ("-[a-z0-9]+" if live["kind"] == "Deployment" else "")
        for pod in kube.find(POD, namespace_of(live), labels=labels) if labels else []:
            if any(re.fullmatch(owner, each["name"]) for each in dig(pod, "metadata.ownerReferences", [])):
                yield pod


def _identity(item: Object) -> list[str]:
    return [item["apiVersion"], item["kind"], namespace_of(item) or "", name_of(item), item["metadata"]["uid"]]


def _remaining(uid: str, items: list[Object]) -> str | None:
    return still_there([item for item in items if item["metadata"]["uid"] == uid])

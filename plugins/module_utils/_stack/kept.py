"""Internal: objects with data that no task has any more. They are kept and reported until confirm_delete names them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from .._core.data import Object, dig
from .._core.errors import Failure
from .._core.run import Run
from .._helm.release import find_release, is_kept, open_revisions
from .._kube.client import Kube
from .._kube.kinds import NAMESPACE
from .._kube.objects import labels_of, name_of, namespace_of
from .argo_child import APPLICATION, resources_of
from .child import OWNER_LABEL
from .data_objects import DEFINITION, KINDS, deletion_of, group_of, holding_data, references_of
from .kept_tracker import uids_of
from .parameters import NOT_KNOWN
from .preview import Preview
from .state import State, TaskState
from .tasks import APP


@dataclass(frozen=True)
class _Contents:
    """The objects that a task has, or will have after this run."""

    namespace: str
    objects: list[Object] = field(default_factory=list)
    destination: str = ""

    def goes_with(self, live: Object) -> bool:
        """Say whether deleting that Namespace or CRD would also delete some of the task's objects."""
        if live["kind"] == NAMESPACE.name:
            return name_of(live) in {self.namespace, self.destination, *map(namespace_of, self.objects)}
        defined = (dig(live, "spec.group"), dig(live, "spec.names.kind"))
        kinds = [(group_of(each["apiVersion"]), each["kind"]) for each in self.objects]
        return live["kind"] == DEFINITION.name and defined in kinds


def held_by(kube: Kube, owner: str, task: TaskState) -> dict[str, Object]:
    """Read the objects with data that removing a task of this Stack would delete."""
    if task.type != APP:
        app = _application(kube, task)
        manifests = resources_of(app) if app and labels_of(app).get(OWNER_LABEL) == owner else []
    else:
        revisions = open_revisions(kube, task.application_name, task.namespace)
        is_own = revisions and labels_of(revisions[-1].secret).get(OWNER_LABEL) == owner
        manifests = [each for release in revisions for each in release.manifests] if is_own else []
    return holding_data(kube, references_of(manifests, task.namespace))


def review_kept(
    kube: Kube,
    run: Run,
    state: State,
    staying: Collection[TaskState],
    previews: Mapping[str, Preview],
    confirmed: Collection[str],
) -> None:
    """Bring the list of kept objects up to date, and delete those of them that are confirmed."""
    for app in filter(None, (_application(kube, task) for task in staying)):
        state.kept.update(uids_of(holding_data(kube, references_of(resources_of(app, dropped=True), ""))))
    if not state.kept:
        return
    contents = {task.name: _contents(kube, task, previews.get(task.name)) for task in staying}
    declared = {name for each in contents.values() for name in references_of(each.objects, each.namespace)}
    found = holding_data(kube, state.kept.keys() - declared)
    kept = {name: found[name] for name, uid in uids_of(found).items() if uid == state.kept[name]}
    to_delete = {name: live for name, live in kept.items() if name in confirmed}
    for name, live in to_delete.items():
        for task in (task for task, each in contents.items() if each.goes_with(live)):
            fix = "drop and prune that task first, or take the name out of confirm_delete"
            raise Failure(f"confirm_delete names {name}, but objects of task {task} would go with it", f"{fix}.")
    for name, live in to_delete.items():
        run.changes.append(deletion_of(name))
        if not run.check_mode:
            kube.delete(KINDS[live["kind"]], live)
    # An object that is marked to be kept for good needs no reminder.
    state.kept = uids_of({name: live for name, live in kept.items() if name not in to_delete and not is_kept(live)})


def warn_of_kept(run: Run, state: State) -> None:
    if state.kept:
        run.warn(
            f"Stack {state.name} keeps {', '.join(sorted(state.kept))}, which no task has any more. Name each in "
            "confirm_delete, or delete it by hand, once its data may go. To keep one for good, annotate it with "
            "helm.sh/resource-policy=keep."
        )


def _contents(kube: Kube, task: TaskState, preview: Preview | None) -> _Contents:
    if app := _application(kube, task):
        destination = dig(app, "spec.destination.namespace", "")
        return _Contents(task.namespace, resources_of(app, dropped=False), destination)
    if preview:
        return _Contents(task.namespace, preview.upcoming.manifests)
    release = (
        find_release(kube, task.application_name, task.namespace) if task.type == APP and _is_named(task) else None
    )
    return _Contents(task.namespace, release.manifests if release else [])


def _application(kube: Kube, task: TaskState) -> Object | None:
    is_one = task.type != APP and _is_named(task)
    return kube.get(APPLICATION, task.application_name, task.namespace) if is_one else None


def _is_named(task: TaskState) -> bool:
    return bool(task.application_name) and NOT_KNOWN not in task.application_name + task.namespace

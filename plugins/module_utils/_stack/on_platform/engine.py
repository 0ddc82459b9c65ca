"""Internal: the platform engine, which hands the same files to vCluster Platform's controller and follows it."""

from __future__ import annotations

from dataclasses import replace

from ..._core.data import Object, dig, merge, nest
from ..._core.errors import Failure, listed
from ..._core.run import Deadline, Run, Subject
from ..._kube.client import Kube
from ..._kube.conflicts import retry_conflicts
from ..._kube.ensure import ensure_deleted
from ..._kube.objects import annotations_of, is_ours, labels_of, name_of, namespace_of
from ..._kube.wait import Timeout, Wait, still_there
from ..._systems.platform.project import project_namespace
from ..documents import Document, read_documents
from ..outputs import conceal
from ..render import digest_of
from ..report import Report, describe_task
from ..request import Request
from ..stack import RETRY_ANNOTATION, TEMPLATE_KINDS, Library, Stack, build_stack, check_references, choose_instance
from ..state import TaskState
from ..tasks import APP
from .health import await_checks, check_can_check
from .objects import INSTANCE, TEMPLATE_RESOURCES, ensure_object
from .status import is_current, platform_report, ready_state
from .variants import Variant, check_honoured, remove_copies, variant_of

PLATFORM_OPTIONS: Object = {
    "project": {"type": "str"},
    "destination": {
        "type": "dict",
        "options": {"virtual_cluster": {"type": "str"}, "cluster": {"type": "str"}},
        "mutually_exclusive": [["virtual_cluster", "cluster"]],
        "required_one_of": [["virtual_cluster", "cluster"]],
    },
}
_MOST_TASKS = 20
_ON_THE_PLATFORM = "on the Platform"
_CLEARS_UNAIDED = ("DestinationNotReady",)
# Editing a template changes no generation. An undeclared parameter does, and no task reads it.
_EDITION = "gpufleetTemplateEdition"


def ensure_on_platform(kube: Kube, run: Run, request: Request, project: str | None, destination: Object) -> Report:
    check_honoured(request)
    stack = _load(kube, request)
    conceal(run, stack.secrets)
    check_can_check(kube, run, stack, project)
    namespace = _namespace(kube, project, stack.instance)
    live = kube.get(INSTANCE, stack.name, namespace)

    rehearsal = run.rehearsal()
    _apply(kube, rehearsal, stack, namespace, destination, live)
    retried = _tasks_to_retry(run, stack, live)
    if run.check_mode:
        run.changes += rehearsal.changes
        report = platform_report(kube, run, live) if live else Report(stack.name, "Progressing")
        return _with_actions(_as_planned(report, stack) if run.changes else report, run, live)
    if rehearsal.changes:
        _apply(kube, run, stack, namespace, destination, live)
    seconds = sum(task.timeout or stack.task_seconds for task in stack.tasks.values()) + stack.task_seconds
    wait = Wait(run, INSTANCE.describe(stack.name, namespace), Deadline(request.timeout or seconds))
    for task in retried:
        _ask_for_retry(kube, wait, stack.name, namespace, task)
    report, instance = _follow(kube, run, wait, stack.name, namespace)
    if project and request.health_checks:
        await_checks(kube, run, stack, report, project, instance)
    if report.orphans:
        names = listed([str(orphan["name"]) for orphan in report.orphans])
        run.warn(f"Stack {stack.name} keeps {names}, no longer in its template; prune_policy: prune removes them.")
    return _with_actions(report, run, live)


def remove_from_platform(kube: Kube, run: Run, request: Request, project: str | None, deadline: Deadline) -> None:
    instance = None if project else choose_instance(request, Library(read_documents(request.src)))
    namespace = _namespace(kube, project, instance.body if instance else {})
    live = kube.get(INSTANCE, request.name, namespace)
    if live and not is_ours(live) and not request.adopt:
        raise Failure(f"{INSTANCE.describe(request.name, namespace)} is not ours", "set adopt: true to delete it.")
    ensure_deleted(kube, run, INSTANCE, live)
    if live and not run.check_mode:
        Wait(run, "the Platform to delete it", deadline).watch(
            kube, INSTANCE, namespace, still_there, name=request.name
        )
    remove_copies(kube, run, request.name, namespace)


def _load(kube: Kube, request: Request) -> Stack:
    """What the files refer to, but do not hold, is taken from the Platform, so that it is checked too."""
    if not request.src and not request.template_ref:
        raise Failure("it has no template", "set src to the Stack's file or folder, or set template_ref.")
    library = Library(read_documents(request.src))

    def with_stored(kind: str, name: str) -> Library:
        item = (
            None if not name or "{{" in name or library.find(kind, name) else kube.get(TEMPLATE_RESOURCES[kind], name)
        )
        return Library([*library.documents, Document(item, _ON_THE_PLATFORM)]) if item else library

    instance = choose_instance(request, library)
    library = with_stored(
        "StackTemplate", request.template_ref or dig(instance and instance.body, "spec.templateRef.name", "")
    )
    stack = build_stack(request, library)
    if len(stack.tasks) > _MOST_TASKS:
        raise Failure(f"it has {len(stack.tasks)} tasks, and the Platform takes {_MOST_TASKS}", "use engine: native.")
    for task in stack.tasks.values():
        library = with_stored(TEMPLATE_KINDS[task.type], dig(task.body, "templateRef.name", ""))
    stack = replace(stack, library=library)
    check_references(stack)
    return stack


def _namespace(kube: Kube, project: str | None, instance: Object) -> str:
    if project:
        return project_namespace(kube, project)
    if not dig(instance, "metadata.namespace"):
        raise Failure("engine: platform needs to know the project", "set project.")
    return str(namespace_of(instance))


def _apply(kube: Kube, run: Run, stack: Stack, namespace: str, destination: Object, live: Object | None) -> None:
    adopt, changes = stack.request.adopt, len(run.changes)
    documents = [
        stack.library.find(kind, name) for kind in TEMPLATE_KINDS.values() for name in stack.library.names(kind)
    ]
    variant = variant_of(stack, namespace)
    documents += [*variant.copies, stack.template]
    ours = [each for each in documents if each and each.origin != _ON_THE_PLATFORM]
    for document in (each for each in ours if each.kind != INSTANCE.name):
        wanted = {"metadata": document.body["metadata"] | {"namespace": None}, "spec": document.body.get("spec") or {}}
        ensure_object(kube, run, TEMPLATE_RESOURCES[document.kind], wanted, adopt=adopt)
    edition = dig(live, f"spec.parameters.{_EDITION}")
    if live and len(run.changes) > changes:
        edition = digest_of([live["metadata"].get("generation"), [each.body for each in ours]])[:12]
    instance = _instance(stack, variant, namespace, destination, live)
    instance["spec"]["parameters"].update({_EDITION: edition} if edition else {})
    ensure_object(kube, run, INSTANCE, instance, adopt=adopt, hide=bool(stack.sensitive))


def _instance(stack: Stack, variant: Variant, namespace: str, destination: Object, live: Object | None) -> Object:
    request, spec = stack.request, dict(dig(stack.instance, "spec", {}))
    if variant.template:
        spec.pop("templateRef", None)
        spec["template"] = variant.template
    elif stack.template.kind != INSTANCE.name:
        spec.pop("template", None)
        spec["templateRef"] = {"name": stack.template.name}
    given = [each.variable for each in stack.parameters if dig(stack.given, each.variable, "") != ""]
    spec["parameters"] = merge(stack.given, nest({variable: dig(stack.values, variable) for variable in given}))
    for option, key in (("virtual_cluster", "virtualCluster"), ("cluster", "cluster")):
        if destination.get(option):
            spec["destination"] = {key: {"name": destination[option]}}
    spec["destination"] = spec.get("destination") or dig(live, "spec.destination")
    if not spec["destination"]:
        raise Failure("engine: platform needs to know where to deploy", "set destination.")
    if request.prune_policy or dig(live, "spec.prunePolicy"):
        spec["prunePolicy"] = "Prune" if stack.prunes else "Retain"
    if request.task_timeout:
        spec["defaults"] = {"taskTimeout": request.task_timeout}
    annotations = {key: value for key, value in annotations_of(stack.instance).items() if key != RETRY_ANNOTATION}
    metadata = {"labels": labels_of(stack.instance), "annotations": annotations}
    return INSTANCE.new(stack.name, namespace, metadata=metadata, spec=spec)


def _tasks_to_retry(run: Run, stack: Stack, live: Object | None) -> list[str]:
    """The values for the annotation, which takes one name at a time."""
    tasks = {task["name"]: task for task in dig(live, "status.tasks", []) if task.get("applicationName")}
    unhealthy = {name for name, task in tasks.items() if task["phase"] != "Healthy"}
    unhealthy |= {"all"} if unhealthy else set()
    asked = [name for name in stack.request.retry if name in tasks or name in unhealthy]
    asked = list(dict.fromkeys([*asked, *(name for name in stack.annotated_retry if name in unhealthy)]))
    for name, task in tasks.items():
        if {name, "all"} & set(asked) and (task.get("type"), task.get("reason")) == (APP, "DeployFailed"):
            run.warn(f"The Platform does not retry failed app task {name}; change its parameters or its App.")
    if asked:
        run.change(Subject("retry", stack.name, f"retry of Stack {stack.name}"), None, {"tasks": asked})
    return asked


def _ask_for_retry(kube: Kube, wait: Wait, name: str, namespace: str, task: str) -> None:
    def annotate() -> None:
        live = kube.get(INSTANCE, name, namespace)
        if live:
            kube.patch(INSTANCE, live, {"metadata": {"annotations": {RETRY_ANNOTATION: task}}})

    def unhandled(items: list[Object]) -> str | None:
        return (
            f"the retry of {task} is not handled yet"
            if items and RETRY_ANNOTATION in annotations_of(items[0])
            else None
        )

    retry_conflicts(annotate)
    wait.watch(kube, INSTANCE, namespace, unhandled, name=name)


def _follow(kube: Kube, run: Run, wait: Wait, name: str, namespace: str) -> tuple[Report, Object]:
    seen: Object = {}
    phases: dict[str, str] = {}

    def unfinished(items: list[Object]) -> str | None:
        if not items:
            raise Failure("someone deleted the instance", "run again to create it.")
        seen.update(items[0])
        if not is_current(seen) or RETRY_ANNOTATION in annotations_of(seen):
            return "the Platform has not seen the change yet"
        if dig(seen, "status.phase") == "Healthy" and not phases:
            return None
        for task in dig(seen, "status.tasks", []):
            if phases.get(task["name"]) != task["phase"]:
                run.progress(f"task {task['name']}: {task['phase']}")
            phases[task["name"]] = task["phase"]
        return _still_moving(seen)

    try:
        wait.watch(kube, INSTANCE, namespace, unfinished, name=name)
    except Timeout as timeout:
        raise platform_report(kube, run, seen).failure(str(timeout)) from None
    report = platform_report(kube, run, seen)
    if report.phase != "Healthy":
        advice = "The Platform goes on by itself, so run again once the cause is removed."
        raise report.failure(
            f"{INSTANCE.describe(name_of(seen), namespace)} is {report.phase} ({ready_state(seen)}). {advice}"
        )
    return report, seen


def _still_moving(instance: Object) -> str | None:
    """None once nothing more will happen unless someone acts. Phases that we do not know are waited through."""
    phase, tasks = dig(instance, "status.phase", ""), dig(instance, "status.tasks", [])
    healthy = {task["name"] for task in tasks if task["phase"] == "Healthy"}
    moving = [
        task["name"]
        for task in tasks
        if task["phase"] == "Progressing"
        or task.get("reason") in _CLEARS_UNAIDED
        or (task["phase"] in ("Pending", "Waiting") and healthy >= set(task.get("dependsOn") or []))
    ]
    if phase == "Healthy" or (phase in ("Degraded", "Pending") and not moving):
        return None
    return f"{phase or 'no status yet'}, at {listed(moving)}" if moving else phase or "no status yet"


def _as_planned(report: Report, stack: Stack) -> Report:
    known = {task["name"]: task for task in report.tasks}
    tasks = [
        known.get(name) or describe_task(TaskState(name, task.type, task.depends_on))
        for name, task in stack.tasks.items()
    ]
    dropped = [task for name, task in known.items() if name not in stack.tasks]
    orphans = [{**task, "action": "prune" if stack.prunes else "retain"} for task in [*report.orphans, *dropped]]
    sensitive = [name for name, each in stack.published.items() if each.sensitive]
    return Report(stack.name, "Progressing", tasks, orphans, {}, sensitive, list(stack.published))


def _with_actions(report: Report, run: Run, before: Object | None) -> Report:
    """The Platform does not say which tasks a change redeploys."""
    existed = {task["name"] for task in dig(before, "status.tasks", []) if task.get("applicationName")}
    for task in report.tasks:
        task["action"] = "create" if task["name"] not in existed else "unknown" if run.changes else "unchanged"
    for orphan in report.orphans:
        orphan.setdefault("action", "retain")
    return report

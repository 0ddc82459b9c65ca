"""Internal: build one checked Stack, with its values, from options and files. It needs neither Helm nor a cluster."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from .._core.data import Object, dig, merge
from .._core.errors import Failure, suggestion
from .._core.operation import texts
from .._core.quantity import duration_seconds
from .._kube.objects import annotations_of
from .apps import read_app
from .documents import Document
from .fields import Fields, strings
from .go.references import check_values
from .graph import Graph
from .health import compile_condition
from .parameters import Parameter, bind, declared_parameters, nested
from .request import Request
from .tasks import APP, ARGO, Published, Task, read_published, read_tasks

RETRY_ANNOTATION = "platform.vcluster.com/stack-retry"
TEMPLATE_KINDS = {APP: "App", ARGO: "ArgoCDApplicationTemplate"}
_DEFAULT_TASK_SECONDS = 600
_TEMPLATE_FIELDS = "displayName description icon owner access parameters tasks publishedOutputs"
_INSTANCE_FIELDS = (
    "displayName description destination template templateRef parameters defaults prunePolicy owner access"
)


@dataclass(frozen=True)
class Library:
    """The documents that were read from the src option, looked up by kind and name."""

    documents: Sequence[Document]

    def names(self, kind: str) -> list[str]:
        return sorted({document.name for document in self.documents if document.kind == kind})

    def find(self, kind: str, name: str) -> Document | None:
        found = [each for each in self.documents if each.kind == kind and each.name == name]
        for other in found[1:]:
            if other.body.get("spec") != found[0].body.get("spec"):
                raise Failure(f"{found[0]} is defined again, differently, at {other.origin}", "keep one in src.")
        return next(iter(found), None)

    def require(self, kind: str, name: str, where: str) -> Document:
        document = self.find(kind, name)
        if not document:
            nearest = suggestion(name, self.names(kind))
            raise Failure(f"{where} names {kind} {name}, which was not found", f"add its file to src. {nearest}")
        return document


@dataclass(frozen=True)
class Stack:
    request: Request
    library: Library
    template: Document
    """The StackTemplate, or the StackInstance that holds the template inline."""
    instance: Object
    """The StackInstance from the files, if one applies."""
    parameters: list[Parameter]
    tasks: dict[str, Task]
    published: dict[str, Published]
    given: Object = field(repr=False)
    values: Object = field(repr=False)
    unknown: frozenset[str]
    sensitive: frozenset[str]
    own_values: Object = field(default_factory=dict, repr=False)
    """The Helm values that the calling role makes itself. A diff may show those fields."""

    @property
    def name(self) -> str:
        return self.request.name

    @property
    def graph(self) -> Graph:
        return {name: task.depends_on for name, task in self.tasks.items()}

    @property
    def secrets(self) -> list[str]:
        return [text for variable in self.sensitive for text in texts(dig(self.values, variable))]

    @property
    def prunes(self) -> bool:
        return (self.request.prune_policy or str(dig(self.instance, "spec.prunePolicy"))).lower() == "prune"

    @property
    def task_seconds(self) -> float:
        text = self.request.task_timeout or dig(self.instance, "spec.defaults.taskTimeout")
        return duration_seconds("defaults.taskTimeout", text) if text else _DEFAULT_TASK_SECONDS

    @property
    def annotated_retry(self) -> list[str]:
        return retry_names(annotations_of(self.instance).get(RETRY_ANNOTATION))


def retry_names(annotation: str | None) -> list[str]:
    return str(annotation or "").replace(",", " ").split()


def build_stack(
    request: Request, library: Library, unknown: Collection[str] = (), sensitive: Collection[str] = ()
) -> Stack:
    instance = choose_instance(request, library)
    template, spec = _choose_template(request, library, instance)
    parameters = [replace(p, secret=p.secret or p.variable in sensitive) for p in declared_parameters(spec)]
    tasks = read_tasks(spec)
    _check_spelling(parameters, nested(request.parameters))
    given = given_parameters(request, instance)
    mentioned = {path for task in tasks.values() for path in task.mentions if path}
    stack = Stack(
        request=request,
        library=library,
        template=template,
        instance=instance.body if instance else {},
        parameters=parameters,
        tasks=tasks,
        published=read_published(spec, tasks),
        given=given,
        # The Platform gives its templates .Values.loft; elsewhere the caller may.
        values=bind(parameters, given, {*mentioned, "loft"}, unknown),
        unknown=frozenset(unknown),
        sensitive=frozenset([*sensitive, *(each.variable for each in parameters if each.secret)]),
    )
    for task in tasks.values():
        for path, text in strings(task.templated):
            check_values(task.where + path, text, {**stack.values, "__image__": ""}, ("Values", "Outputs"))
        if task.type == APP and task.body.get("template"):
            read_app(Fields(task.body["template"], f"{task.where}app.template.").child("spec"))
    _check_options(stack)
    return stack


def _check_spelling(parameters: Sequence[Parameter], options: Object) -> None:
    for each in parameters:
        if each.type not in ("number", "boolean") and isinstance(dig(options, each.variable), float):
            raise Failure(f"parameter {each.variable} is text, and YAML reads an unquoted 1.10 as 1.1", "quote it.")


def given_parameters(request: Request, instance: Document | None) -> Object:
    return merge(nested(dig(instance and instance.body, "spec.parameters", {})), nested(request.parameters))


def choose_instance(request: Request, library: Library) -> Document | None:
    """Return the StackInstance that is plainly meant, if any. Published Stacks come with examples that are not."""
    instances = [each for each in library.documents if each.kind == "StackInstance" and each.distance <= 1]
    has_template = bool(library.names("StackTemplate"))
    meant = [each for each in instances if each.name == request.name]
    meant = meant or [each for each in instances if each.distance == 0 or not has_template]
    if not meant:
        return None
    if any(other != meant[0] for other in meant):
        raise Failure(f"src holds several instances: {', '.join(map(str, meant))}.", "Name one, or list only its file.")
    spec = _spec(meant[0]).only(_INSTANCE_FIELDS, strict=False)
    spec.one_of("template", "templateRef")
    spec.child("parameters")
    Fields(meant[0].body["metadata"], f"{meant[0]}: metadata.").child("annotations")
    if timeout := spec.child("defaults").only("taskTimeout", strict=False).text("taskTimeout"):
        duration_seconds(f"{spec.where}defaults.taskTimeout", timeout)
    if spec.text("prunePolicy") not in ("", "Retain", "Prune"):
        raise spec.fault("prunePolicy", "must be Retain or Prune.")
    if spec.child("destination").data:
        spec.child("destination").one_of("virtualCluster", "cluster")
    return meant[0]


def _spec(document: Document) -> Fields:
    return Fields(document.body.get("spec"), f"{document}: spec.")


def _choose_template(request: Request, library: Library, instance: Document | None) -> tuple[Document, Fields]:
    names = library.names("StackTemplate")
    if request.template_ref:
        template = library.require("StackTemplate", request.template_ref, "template_ref")
    elif instance and _spec(instance).data.get("template"):
        return instance, _spec(instance).child("template").only(_TEMPLATE_FIELDS, strict=False)
    elif instance:
        name = _spec(instance).child("templateRef").text("name", required=True)
        template = library.require("StackTemplate", name, str(instance))
    elif len(names) == 1:
        template = library.require("StackTemplate", names[0], "src")
    elif names:
        raise Failure(f"src holds several StackTemplates: {', '.join(names)}.", "Choose one with template_ref.")
    else:
        raise Failure(f"there is no StackTemplate in {', '.join(request.src)}", "check the path and the files' kind.")
    return template, _spec(template).only(_TEMPLATE_FIELDS, strict=False)


def check_references(stack: Stack) -> None:
    """Refuse a missing or malformed App, wherever its name is known without rendering."""
    for task in stack.tasks.values():
        name = str(dig(task.body, "templateRef.name", ""))
        if name and "{{" not in name:
            stack.library.require(TEMPLATE_KINDS[task.type], name, f"{task.where}{task.type}.templateRef")


def _check_options(stack: Stack) -> None:
    request = stack.request
    named = {
        "retry": [name for name in request.retry if name != "all"],
        RETRY_ANNOTATION: [name for name in stack.annotated_retry if name != "all"],
        "health_checks": [check["task"] for check in request.health_checks],
        "overrides": [override["task"] for override in request.overrides],
    }
    for option, names in named.items():
        for name in names:
            if name not in stack.tasks:
                raise Failure(f"{option} names the unknown task {name}.", suggestion(name, stack.tasks))
    for name in named["overrides"]:
        if stack.tasks[name].type != APP:
            raise Failure(f"overrides names {name}, which Argo CD deploys", "change its template instead.")
    for check in request.health_checks:
        compile_condition(check)

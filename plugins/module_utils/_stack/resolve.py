"""Internal: the stages of rendering, from a task as written to the child that it installs.

Parameters and outputs are filled in by one pass, so neither is ever read as a template. What an inline App leaves
for later stages is told apart from data by a mark that no data can contain.
"""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from .._core.data import Object, dig, merge, nest, to_quoted_yaml
from .._core.errors import Failure, about
from .._core.names import check_dns_label, check_dns_name
from .apps import App, app_values, read_app, referenced_app, with_blanks_filled
from .argo_child import ArgoChild
from .bash import bash_manifests
from .charts import chart_of, mirrored
from .child import Child
from .fields import Fields, map_strings, strings
from .go.references import as_template, check_values, value_paths, with_indexed_outputs, with_marked_escapes
from .helm_child import HelmChild, parse_values
from .parameters import NOT_KNOWN, Parameter, declared_parameters
from .render import Context, Job, Renderer, digest_of
from .stack import TEMPLATE_KINDS, Stack
from .tasks import APP, Task, check_resource_source

T = TypeVar("T")
Outputs = Mapping[str, Mapping[str, str]]
Staged = Generator[list[Job], list[str], T]
"""Yields the templates of each stage and is sent their results, so that many tasks share each run of Helm."""

_LONGEST_RELEASE = 53
_HELM_OBJECTS = ("Values", "Release", "Chart", "Capabilities", "Files", "Template", "Subcharts")
_RENDERED_AGAIN = [
    f"app.template.spec.{key}" for key in ("config.values", "config.manifests", "helm.values", "manifests")
]


@dataclass(frozen=True)
class Resolved:
    task: Task
    child: Child
    sources: dict[str, Object]
    seconds: float
    sensitive: bool
    """Whether a secret may be among the task's inputs."""
    is_free_form: bool
    """Whether that is only for its override's values, which no template has read, and so none has disguised."""
    secrets: list[str]
    unknown: list[str]
    """The parameters and outputs for which it was rendered with placeholders."""
    unused: list[str]
    """The labels and annotations that were set but are unused, since only the Platform's own objects carry them."""


def resolve(stack: Stack, renderer: Renderer, tasks: Sequence[Task], outputs: Outputs) -> dict[str, Resolved]:
    running = {task.name: _Resolution(stack, task, outputs).stages() for task in tasks}
    asked = {name: next(stages) for name, stages in running.items()}
    resolved: dict[str, Resolved] = {}
    while asked:
        results = iter(renderer.render([job for jobs in asked.values() for job in jobs]))
        for name, jobs in list(asked.items()):
            try:
                asked[name] = running[name].send([next(results) for __ in jobs])
            except StopIteration as stop:
                resolved[name] = stop.value
                del asked[name]
    return resolved


def child_name(instance: str, task: str) -> str:
    name = f"{instance}-{task}"
    return name if len(name) <= _LONGEST_RELEASE else f"{name[: _LONGEST_RELEASE - 7]}-{digest_of(name)[:6]}"


class _Resolution:
    def __init__(self, stack: Stack, task: Task, outputs: Outputs) -> None:
        self._stack, self._task, self._request = stack, task, stack.request
        self._known: Object = {}
        self._unknown = sorted(filter(self._mentions, stack.unknown))
        for producer, name in sorted(task.consumes):
            self._known.setdefault(producer, {})[name] = outputs.get(producer, {}).get(name, NOT_KNOWN)
            self._unknown += [] if name in outputs.get(producer, {}) else [f"{producer}.{name}"]
        self._seconds = task.timeout or stack.task_seconds
        self._secrets: list[str] = []
        self._unused: list[str] = []
        self._image = self._request.image_for(str(task.body))
        # Free-form values have no way to declare a password.
        self._has_values = task.type == APP and bool(self._request.override(task.name).get("values"))
        self._sensitive = any(map(self._mentions, stack.sensitive)) or any(
            name in stack.tasks[producer].secret_outputs for producer, name in task.consumes
        )

    def stages(self) -> Staged[Resolved]:
        task = self._task
        context = self._context(self._stack.values, Outputs=self._known)
        mark = f"mark{digest_of([context.key, task.templated])}"

        def prepared(path: str, text: str) -> str:
            return with_indexed_outputs(with_marked_escapes(text, mark) if path in _RENDERED_AGAIN else text)

        rendered = yield from _render(task.where, map_strings(task.templated, prepared), context)
        rendered = map_strings(rendered, lambda path, t: as_template(t, mark) if path in _RENDERED_AGAIN else t)
        body = Fields(rendered[task.type], f"{task.where}{task.type}.")
        child = yield from (self._helm_child(body) if task.type == APP else self._argo_child(body))
        for name, source in rendered["outputs"].items():
            if "fromResource" in source and NOT_KNOWN not in source["fromResource"]["jsonPath"]:
                check_resource_source(f"{task.where}outputs[{name}].fromResource", source["fromResource"])
        sources = rendered["outputs"]
        sensitive, is_free_form = self._sensitive or self._has_values, self._has_values and not self._sensitive
        return Resolved(
            task, child, sources, self._seconds, sensitive, is_free_form, self._secrets, self._unknown, self._unused
        )

    def _helm_child(self, body: Fields) -> Staged[Child]:
        reference = body.child("templateRef")
        if NOT_KNOWN in reference.text("name"):
            return HelmChild(child_name(self._stack.name, self._task.name), NOT_KNOWN, body.where, None, "", {}, ())
        if reference.data:
            document = self._stack.library.require("App", reference.text("name"), reference.where.rstrip("."))
            app = referenced_app(document, reference.text("version"))
        else:
            app = read_app(body.child("template").child("spec"))
        self._seconds = self._task.timeout or max(self._seconds, app.seconds if NOT_KNOWN not in app.timeout else 0)
        if reference.data:
            self._image = self._request.image_for(f"{app.manifests} {app.values} {app.bash}")
        metadata = body.child("template").child("metadata").data
        marks = {f"metadata.{key}": metadata.get(key) for key in ("labels", "annotations")}
        self._unused = [key for key, value in {**marks, "config.annotations": app.annotations}.items() if value]
        override = self._request.override(self._task.name)

        # A script often holds templates for kubectl, which are not ours to fill in.
        script = app.bash["script"] if reference.data and app.bash and any(value_paths(app.bash["script"])) else ""
        templates = {"values": app.values, "bash": {"script": script}}
        parameters = self._parameters(app.parameters, body, [app.values, script, app.manifests])
        rendered = yield from self._render_child(f"{app.where}config.", templates, app.parameters, parameters)
        values = [rendered["values"], app.extra_values, override.get("values") and to_quoted_yaml(override["values"])]
        if app.manifests and not (self._unknown and any(values)):
            visible = _visible(app.parameters, parameters)
            for text in filter(None, values):
                visible = merge(visible, parse_values(f"{app.where}config.values", text))
            check_values(f"{app.where}config.manifests", app.manifests, visible, _HELM_OBJECTS, bool(app.parameters))
        if "__image__" in app.manifests:
            parameters = {**parameters, "__image__": self._image}

        name, namespace = self._release(app, override)
        script = rendered["bash"]["script"] if script else app.bash.get("script", "")
        manifests = bash_manifests(name, namespace, app.bash, script, self._image) if app.bash else ""
        if "chart" in override and not app.chart:
            raise Failure(f"overrides gives task {self._task.name} a chart, but its App has none", "remove that.")
        chart = chart_of(app, override.get("chart", {}), self._request) if app.chart else None
        self._secrets += [chart.password] if chart else []
        return HelmChild(
            name=name,
            namespace=namespace,
            where=app.where,
            chart=chart,
            manifests=manifests or app.manifests,
            parameters=parameters,
            values=tuple(filter(None, values)),
            # Some Apps say wait: false because it takes a later task to make their pods ready.
            wait=bool(app.bash) or override.get("wait", app.wait) is not False,
            refresh_crds=override.get("refresh_crds", False),
            flags=("--disable-openapi-validation",) if override.get("disable_openapi_validation") else (),
        )

    def _release(self, app: App, override: Object) -> tuple[str, str]:
        name = override.get("release_name") or app.release_name or child_name(self._stack.name, self._task.name)
        namespace = override.get("namespace") or app.namespace or self._request.default_namespace
        if NOT_KNOWN not in name + namespace:
            check_dns_name(f"{app.where}releaseName", name, longest=_LONGEST_RELEASE)
            check_dns_label(f"{app.where}defaultNamespace", namespace)
        return name, namespace

    def _argo_child(self, body: Fields) -> Staged[Child]:
        template, reference = body.child("template"), body.child("templateRef")
        name = child_name(self._stack.name, self._task.name)
        if NOT_KNOWN in reference.text("name"):
            return ArgoChild(name, self._request.argocd_namespace, {"spec": {"destination": {"namespace": NOT_KNOWN}}})
        if reference.data:
            kind, where = TEMPLATE_KINDS[self._task.type], reference.where.rstrip(".")
            document = self._stack.library.require(kind, reference.text("name"), where)
            spec = Fields(document.body.get("spec"), f"{document}: spec.")
            declared, template = declared_parameters(spec), spec.child("template")
            parameters = self._parameters(declared, body, [text for __, text in strings(template.data)])
            rendered = yield from self._render_child(template.where, template.data, declared, parameters)
            template = Fields(rendered, template.where)
        template.child("metadata")
        template.child("spec").child("destination")
        template.child("spec").child("syncPolicy")
        template.child("spec").one_of("source", "sources", "sourceHydrator")
        data = map_strings(template.data, lambda p, t: mirrored(t, self._request) if p.endswith(".repoURL") else t)
        return ArgoChild(name, self._request.argocd_namespace, data)

    def _parameters(self, declared: Sequence[Parameter], body: Fields, templates: Sequence[str]) -> Object:
        given = body.child("parameters").data
        if self._task.type != APP:
            given = with_blanks_filled(declared, given)
        passwords = [dig(given, each.variable, each.default) for each in declared if each.type == "password"]
        self._secrets += [str(password) for password in passwords if password not in ("", NOT_KNOWN)]
        self._sensitive |= bool(self._secrets)
        with about(f"{body.where}parameters"):
            is_secret = self._sensitive or self._has_values
            values = app_values([replace(each, secret=is_secret) for each in declared], given, templates)
        shared = "loft" in self._stack.values and any(".Values.loft" in text for text in templates)
        return {"loft": self._stack.values["loft"], **values} if shared else values

    def _render_child(self, where: str, data: Object, declared: Sequence[Parameter], values: Object) -> Staged[Any]:
        for path, text in strings(data):
            check_values(where + path, text, _visible(declared, values), is_declared=bool(declared))
        return (yield from _render(where, data, self._context(values)))

    def _context(self, values: Object, **more: Object) -> Context:
        return Context({"Values": {**values, "__image__": self._image}, **more}, bool(self._unknown))

    def _mentions(self, variable: str) -> bool:
        paths = self._task.mentions
        return "" in paths or any(f"{a}.".startswith(f"{b}.") for p in paths for a, b in ((p, variable), (variable, p)))


def _visible(declared: Sequence[Parameter], values: Object) -> Object:
    """Return every value that an App's templates may refer to."""
    return merge({"__image__": "", **nest(dict.fromkeys(each.variable for each in declared))}, values)


def _render(where: str, data: Object, context: Context) -> Staged[Any]:
    results = iter((yield [Job(where + path, text, context) for path, text in strings(data)]))
    return map_strings(data, lambda _path, _text: next(results))

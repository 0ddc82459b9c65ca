"""Internal: the tasks of a StackTemplate, and the rules that hold between them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._core.data import Object, dig
from .._core.errors import Failure, about, suggestion
from .._core.names import check_dns_label
from .._core.quantity import duration_seconds
from .fields import Fields, check_unique, strings
from .go.jsonpath import JsonPath
from .go.references import output_references, value_paths
from .graph import ancestors

APP = "app"
ARGO = "argoCDApplication"
MOST_TASKS = 500
_SOURCE_FIELDS = {"fromSecret": "namespace name key", "fromResource": "apiVersion kind namespace name jsonPath"}


@dataclass(frozen=True)
class Task:
    """A task as it was written. Its body and its outputs' sources are still templates."""

    name: str
    where: str
    type: str
    depends_on: list[str]
    timeout: float | None
    body: Object
    outputs: dict[str, Object]
    consumes: set[tuple[str, str]]
    mentions: set[str]

    @property
    def templated(self) -> Object:
        return {self.type: self.body, "outputs": self.outputs}

    @property
    def chart_follows_outputs(self) -> bool:
        deciding = [self.body.get("templateRef"), dig(self.body, "template.spec.config.chart")]
        return any(output_references(self.where, text) for __, text in strings(deciding))

    @property
    def secret_outputs(self) -> list[str]:
        return [name for name, source in self.outputs.items() if "fromSecret" in source]


@dataclass(frozen=True)
class Published:
    task: str
    output: str
    sensitive: bool


def read_tasks(template: Fields) -> dict[str, Task]:
    entries = template.children("tasks")
    if not 1 <= len(entries) <= MOST_TASKS:
        raise template.fault("tasks", f"has {len(entries)} tasks; a Stack has from 1 to {MOST_TASKS}.")
    check_unique(f"{template.where}tasks", (entry.text("name", required=True) for entry in entries))
    tasks = {task.name: task for task in map(_task, entries)}
    for task in tasks.values():
        for name in task.depends_on:
            if name not in tasks:
                raise Failure(f"{task.where}dependsOn names the unknown task {name}.", suggestion(name, tasks))
    before = ancestors({name: task.depends_on for name, task in tasks.items()})
    for task in tasks.values():
        for producer, output in sorted(task.consumes):
            where = f"{task.where.rstrip('.')} uses .Outputs.{producer}.{output}"
            _check_declared(where, tasks, producer, output)
            if producer not in before[task.name]:
                raise Failure(f"{where}, but does not depend on {producer}", "add it to dependsOn.")
    return tasks


def read_published(template: Fields, tasks: dict[str, Task]) -> dict[str, Published]:
    entries = [entry.only("name fromTask", strict=False) for entry in template.children("publishedOutputs")]
    check_unique(f"{template.where}publishedOutputs", (entry.text("name", required=True) for entry in entries))
    published = {}
    for entry in entries:
        task, output = (entry.child("fromTask").text(key, required=True) for key in ("task", "output"))
        _check_declared(f"{entry.where}fromTask names {task}.{output}", tasks, task, output)
        published[entry.text("name")] = Published(task, output, output in tasks[task].secret_outputs)
    return published


def _check_declared(where: str, tasks: dict[str, Task], task: str, output: str) -> None:
    if task not in tasks:
        raise Failure(f"{where}, but there is no task {task}.", suggestion(task, tasks))
    if output not in tasks[task].outputs:
        raise Failure(f"{where}, but {task} has no output {output}.", suggestion(output, tasks[task].outputs))


def _task(fields: Fields) -> Task:
    fields.only(f"name dependsOn timeout outputs {APP} {ARGO}")
    name = check_dns_label(f"{fields.where}name", fields.text("name"))
    kind = fields.one_of(APP, ARGO)
    body = fields.child(kind).only("template templateRef parameters")
    if body.one_of("template", "templateRef") == "templateRef":
        body.child("templateRef").only("name version").text("name", required=True)
        body.child("parameters")
    elif body.data.get("parameters"):
        raise body.fault("parameters", "is allowed only beside templateRef; an inline template reads .Values itself.")
    else:
        _check_inline(body.child("template").only("metadata spec").child("spec"))

    entries = fields.children("outputs")
    check_unique(f"{fields.where}outputs", (entry.text("name", required=True) for entry in entries))
    outputs = {entry.text("name"): _output(entry) for entry in entries}
    if outputs and "-" in name:
        raise fields.fault("name", "has a hyphen, but a task with outputs is named in letters and digits; rename it.")
    texts = list(strings({kind: body.data, "outputs": outputs}))
    timeout = fields.text("timeout")
    return Task(
        name=name,
        where=fields.where,
        type=kind,
        depends_on=list(dict.fromkeys(fields.texts("dependsOn"))),
        timeout=duration_seconds(f"{fields.where}timeout", timeout) if timeout else None,
        body=body.data,
        outputs=outputs,
        consumes={each for path, text in texts for each in output_references(fields.where + path, text)},
        mentions={each for __, text in texts for each in value_paths(text)},
    )


def _check_inline(spec: Fields) -> None:
    if spec.text("releaseName") and not spec.text("defaultNamespace"):
        raise spec.fault("releaseName", "needs defaultNamespace beside it; add that.")
    for key in ("releaseName", "defaultNamespace"):
        if output_references(spec.where + key, spec.text(key)):
            raise spec.fault(key, "uses an output, but a release cannot move once it is installed; use a parameter.")


def _output(fields: Fields) -> Object:
    if not re.fullmatch("[a-z0-9]+", fields.only("name fromSecret fromResource").text("name")):
        raise fields.fault("name", "must be lower-case letters and digits; rename it.")
    kind = fields.one_of(*_SOURCE_FIELDS)
    source = fields.child(kind).only(_SOURCE_FIELDS[kind])
    values = {key: source.text(key, required=True) for key in _SOURCE_FIELDS[kind].split()}
    if kind == "fromResource" and not any("{{" in text for text in values.values()):
        check_resource_source(source.where.rstrip("."), values)
    return {kind: values}


def check_resource_source(where: str, source: Object) -> None:
    if (source["apiVersion"], source["kind"]) == ("v1", "Secret"):
        raise Failure(f"{where} reads a Secret", "use fromSecret, which keeps the value hidden.")
    with about(where):
        JsonPath(source["jsonPath"])

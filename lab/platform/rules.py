"""What the Platform defaults, normalises and refuses on a write."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from ..objects import Json, dig
from .store import ACCESS_KEYS, CLUSTERS, INSTANCES

USER = "admin"
MAX_TASKS = 20
TASK_TYPES = ("app", "argoCDApplication")
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_PART = r"(\d+(?:\.\d+)?)(ms|s|m|h)"


class Invalid(Exception):
    """The text names the field and the fault."""


def admit(plural: str, obj: Json, old: Json | None) -> None:
    """Complete an object in place, or raise Invalid."""
    spec = obj.setdefault("spec", {})
    faults: list[str] = []
    if plural == INSTANCES:
        spec["owner"] = spec.get("owner") or {"user": USER}
        _normalise(dig(spec, "defaults", {}), "taskTimeout")
        faults += _instance_faults(spec, dig(old, "spec"))
    if plural in (INSTANCES, "stacktemplates"):
        template = dig(spec, "template", {}) if plural == INSTANCES else spec
        for task in dig(template, "tasks", []):
            _normalise(task, "timeout")
        faults += _template_faults(template)
    if plural == CLUSTERS:
        spec["owner"] = spec.get("owner") or {"user": USER}
        faults += _one_of("spec", spec, "template", "templateRef")
        texts = {path: dig(spec, path, "") for path in ("parameters", "template.helmRelease.values")}
        faults += [f"spec.{path}: must be a string" for path, text in texts.items() if not isinstance(text, str)]
    if plural == ACCESS_KEYS:
        faults += _one_of("spec", spec, "user", "team")
    if faults:
        raise Invalid("; ".join(faults))


def seconds(duration: object) -> float:
    if not isinstance(duration, str) or not re.fullmatch(f"0|({_PART})+", duration):
        raise Invalid(f'time: invalid duration "{duration}"')
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, duration))


def in_order(tasks: list[Json]) -> list[Json]:
    """Each task after those that it depends on."""
    named = {task["name"]: task for task in tasks}
    sorter = TopologicalSorter({name: dig(task, "dependsOn", []) for name, task in named.items()})
    return [named[name] for name in sorter.static_order()]


def _normalise(holder: Json, field: str) -> None:
    """Rewrite a duration as Go prints it: 10m reads back as 10m0s."""
    if holder.get(field) is None:
        return
    total = seconds(holder[field])
    hours, minutes, rest = int(total // 3600), int(total % 3600 // 60), total % 60
    if 0 < total < 1:
        holder[field] = f"{total * 1000:g}ms"
    else:
        holder[field] = (f"{hours}h" if hours else "") + (f"{minutes}m" if hours or minutes else "") + f"{rest:g}s"


def _instance_faults(spec: Json, old: Json | None) -> Iterator[str]:
    yield from _one_of("spec", spec, "template", "templateRef")
    yield from _one_of("spec.destination", dig(spec, "destination", {}), "virtualCluster", "cluster")
    if not isinstance(dig(spec, "parameters", {}), dict):
        yield "spec.parameters: must be an object"
    if dig(spec, "prunePolicy", "") not in ("", "Retain", "Prune"):
        yield 'spec.prunePolicy: supported values: "Retain", "Prune"'
    for field in ("destination", "owner"):
        if old and old[field] != spec.get(field):
            yield f"spec.{field}: field is immutable"


def _template_faults(template: Json) -> Iterator[str]:
    tasks = dig(template, "tasks", [])
    if len(tasks) > MAX_TASKS:
        yield f"tasks: Too many: {len(tasks)}: must have at most {MAX_TASKS} items"
    names = [task.get("name", "") for task in tasks]
    yield from _unique("tasks", tasks)
    for task in tasks:
        yield from _task_faults(task)
    unknown = {name for task in tasks for name in dig(task, "dependsOn", [])} - set(names)
    yield from (f'tasks: depends on unknown task "{name}"' for name in sorted(unknown))
    if not unknown and all(names):
        try:
            in_order(tasks)
        except CycleError as cycle:
            yield f"tasks: dependency cycle: {' -> '.join(cycle.args[1])}"

    declared = {(task.get("name"), output.get("name")) for task in tasks for output in dig(task, "outputs", [])}
    yield from _unique("publishedOutputs", dig(template, "publishedOutputs", []))
    for published in dig(template, "publishedOutputs", []):
        if (dig(published, "fromTask.task"), dig(published, "fromTask.output")) not in declared:
            yield f"publishedOutputs[{published.get('name')}]: names no declared output"


def _task_faults(task: Json) -> Iterator[str]:
    name, outputs = task.get("name", ""), dig(task, "outputs", [])
    where = f"tasks[{name}]"
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        yield f"{where}.name: must be a DNS label"
    yield from _one_of(where, task, *TASK_TYPES)
    for kind in TASK_TYPES:
        if payload := task.get(kind):
            yield from _one_of(f"{where}.{kind}", payload, "template", "templateRef")
            if payload.get("parameters") and not payload.get("templateRef"):
                yield f"{where}.{kind}.parameters: allowed only with templateRef"
    yield from _unique(f"{where}.outputs", outputs)
    for output in outputs:
        yield from _one_of(f"{where}.outputs[{output.get('name')}]", output, "fromSecret", "fromResource")
        if not all(re.fullmatch("[a-z0-9]+", text) for text in (name, output.get("name", ""))):
            yield f"{where}: a task with outputs, and each output, must be named in lowercase letters and digits"


def _one_of(where: str, holder: Json, *fields: str) -> Iterator[str]:
    if sum(holder.get(field) is not None for field in fields) != 1:
        yield f"{where}: exactly one of {' and '.join(fields)} must be set"


def _unique(where: str, items: list[Json]) -> Iterator[str]:
    names = [item.get("name") for item in items]
    yield from (f'{where}: Duplicate value: "{name}"' for name in dict.fromkeys(names) if names.count(name) > 1)

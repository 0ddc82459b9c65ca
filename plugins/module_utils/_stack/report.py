"""Internal: the report on a Stack instance, which both engines return."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field

from .._core.data import Object
from .._core.errors import Failure, listed
from .state import State, TaskState

_MOST_FAILURES = 5
_INTERNAL = ("sensitive", "secret_outputs", "leaving")
_COLOURS = {"Healthy": "#c8e6c9", "Progressing": "#bbdefb", "Failed": "#ffcdd2", "Blocked": "#ffe0b2"}


@dataclass
class Report:
    name: str
    phase: str
    tasks: list[Object] = field(default_factory=list)
    orphans: list[Object] = field(default_factory=list)
    outputs: dict[str, str] = field(default_factory=dict, repr=False)
    """Every published output that is known, sensitive or not."""
    sensitive: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    """The published outputs that have no value yet."""
    kept: list[str] = field(default_factory=list)

    def result(self, *, include_sensitive: bool = False) -> Object:
        shown = {k: v for k, v in self.outputs.items() if include_sensitive or k not in self.sensitive}
        return {
            "phase": self.phase,
            "tasks": self.tasks,
            "orphans": self.orphans,
            "kept": self.kept,
            "outputs": shown,
            "sensitive_outputs": self.sensitive,
            "unknown_outputs": self.unknown,
        }

    def failure(self, summary: str = "") -> Failure:
        failed = [task for task in [*self.tasks, *self.orphans] if task["phase"] in ("Failed", "Blocked")]
        lines = [f"task {t['name']} is {t['phase']} ({t['reason']}): {t['message']}" for t in failed[:_MOST_FAILURES]]
        lines += [f"So are {listed([t['name'] for t in failed[_MOST_FAILURES:]])}."] if failed[_MOST_FAILURES:] else []
        waiting = [task["name"] for task in self.tasks if task["phase"] == "Waiting"]
        lines += [f"Not started: {listed(waiting)}."] if waiting and self.phase != "Deleting" else []
        return Failure("\n".join(filter(None, [*lines, summary])), result=self.result())

    def mermaid(self) -> str:
        """Draw the tasks as a Mermaid chart. Nodes are numbered, since a task may be named like a keyword (end)."""
        nodes = {task["name"]: f"t{number}" for number, task in enumerate(self.tasks)}
        lines = [f'{nodes[task["name"]]}["{task["name"]}: {task["phase"]}"]' for task in self.tasks]
        lines += [f"{nodes[d]} --> {nodes[t['name']]}" for t in self.tasks for d in t["depends_on"] if d in nodes]
        for phase, colour in _COLOURS.items():
            members = ",".join(nodes[task["name"]] for task in self.tasks if task["phase"] == phase)
            lines += [f"classDef {phase} fill:{colour},color:#000", f"class {members} {phase}"] if members else []
        return "flowchart LR\n" + "".join(f"  {line}\n" for line in lines)


def describe_task(task: TaskState) -> Object:
    return {key: value for key, value in asdict(task).items() if key not in _INTERNAL}


def report_of(state: State, notes: Mapping[str, Object] | None = None) -> Report:
    """Build the report of a state. `notes` adds to each task what this run did with it, or would do."""
    tasks, orphans = (
        [{**describe_task(task), **(notes or {}).get(name, {})} for name, task in group.items()]
        for group in (state.tasks, state.orphans)
    )
    values = {name: state.outputs.get(each["task"], {}).get(each["output"]) for name, each in state.published.items()}
    return Report(
        name=state.name,
        phase=state.phase,
        tasks=tasks,
        orphans=orphans,
        outputs={name: value for name, value in values.items() if value is not None},
        sensitive=[name for name, each in state.published.items() if each["sensitive"]],
        unknown=[name for name, value in values.items() if value is None],
        kept=sorted(state.kept),
    )


def overall_phase(tasks: Iterable[TaskState]) -> str:
    phases = {task.phase for task in tasks}
    if "Failed" in phases:
        return "Degraded"
    if "Blocked" in phases:
        return "Pending"
    return "Healthy" if phases == {"Healthy"} else "Progressing"

"""The StackInstance controller: runs tasks in order, and reports as the Platform does."""

import asyncio
import time
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field

from ..control import Controller
from ..objects import Json, Key, deleting, dig, key_of, now, steering, steering_seconds
from .rules import in_order
from .store import CLUSTER_KINDS, INSTANCES, Store
from .tasks import CHILDREN, Run, Task

RETRY = "platform.vcluster.com/stack-retry"
LAG_SECONDS = 0.3
"""How long the status of the previous generation stays in place."""


class Unresolved(Exception):
    """The instance cannot start. The arguments are a reason and a message."""


@dataclass
class Progress:
    runs: dict[str, Run] = field(default_factory=dict)
    noticed: tuple[int, bool] | None = None
    since: float = 0


class Stacks:
    def __init__(self, store: Store, tasks: asyncio.TaskGroup) -> None:
        self._store, self._controller = store, Controller(tasks, self._reconcile)
        self._progress: dict[Key, Progress] = {}
        store.listeners.append(self._notice)

    def outputs(self, instance: Json) -> Iterator[Json]:
        runs = self._progress.get(key_of(instance), Progress()).runs
        template = dig(self._template(instance), "spec", {})
        phases = {task["name"]: task["phase"] for task in dig(instance, "status.tasks", [])}
        for published in dig(template, "publishedOutputs", []):
            task, name = published["fromTask"]["task"], published["fromTask"]["output"]
            sources = [output for spec in template["tasks"] if spec["name"] == task for output in spec["outputs"]]
            sensitive = any(source["name"] == name and "fromSecret" in source for source in sources)
            failed: Json = {"reason": "TaskFailed"} if phases.get(task) == "Failed" else {}
            if task in runs and name in runs[task].outputs:
                state = {"state": "Available", "value": runs[task].outputs[name], **failed}
            else:
                state = {"state": "Failed", **failed} if failed else {"state": "Pending", "reason": "NotCaptured"}
            yield {"name": published["name"], "task": task, "sensitive": sensitive, **state}

    def log(self, child: Key) -> str:
        runs = (run for key, progress in self._progress.items() if key[0] == child[0] for run in progress.runs.values())
        return "".join(run.log for run in runs if run.child == child[1])

    def _notice(self, plural: str, obj: Json) -> None:
        if plural == INSTANCES:
            self._controller.poke(key_of(obj))
        elif plural in CLUSTER_KINDS:  # Templates have no revisions: an edit reaches every instance at once.
            for key in self._progress:
                self._controller.poke(key)

    async def _reconcile(self, key: Key) -> float | None:
        instance = self._store.get(INSTANCES, key)
        if not instance:
            return None
        progress = self._progress.setdefault(key, Progress())
        if progress.noticed != (subject := (instance["metadata"]["generation"], deleting(instance))):
            progress.noticed, progress.since = subject, time.monotonic()
        lag = LAG_SECONDS + steering_seconds(instance, "stop-seconds" if deleting(instance) else "observe-seconds")
        remaining = progress.since + lag - time.monotonic()

        if deleting(instance) and remaining <= 0:
            for run in self._progress.pop(key).runs.values():
                self._store.remove(CHILDREN[run.task.type], (key[0], run.child))
            self._store.remove(INSTANCES, key)
            return None
        if deleting(instance):
            self._report(instance, "Deleting", "Deleting", "", instance.get("status", {}))
        if remaining > 0:
            return remaining
        try:
            return self._advance(instance, progress.runs)
        except Unresolved as why:
            self._report(instance, "Pending", why.args[0], why.args[1], {})
            return None

    def _advance(self, instance: Json, runs: dict[str, Run]) -> float | None:
        template = self._resolve(instance)
        values = _values(template, instance)
        retried = dig(instance, "metadata.annotations", {}).pop(RETRY, None)
        secretive = any(parameter.get("type") == "password" for parameter in dig(template, "spec.parameters", []))
        statuses: dict[str, Json] = {}
        waits = []
        for spec in in_order(template["spec"]["tasks"]):
            task, needs = Task(self._store, spec, instance, template, values), dig(spec, "dependsOn", [])
            status: Json
            if any(statuses[name]["phase"] != "Healthy" for name in needs):
                status = {"phase": "Waiting", "reason": "WaitingForDependencies"}
            elif task.blocked:
                status = {"phase": "Blocked", "reason": task.blocked, "message": f"task {task.name}: {task.blocked}"}
            else:
                run = runs.setdefault(task.name, Run(task))
                status, wait = run.advance(task, retry=retried in ("all", task.name))
                run.publish(self._store)
                waits.append(wait)
                if task.type != "app":
                    status |= {"synced": True, "health": run.health}
                if secretive and status["phase"] == "Failed":
                    status["message"] = "details are withheld because the stack has a password parameter"
            child = {"applicationName": runs[task.name].child} if task.name in runs else {}
            statuses[task.name] = {"name": task.name, "type": task.type, "dependsOn": needs, **child, **status}

        tasks = [_dated(statuses[spec["name"]], instance) for spec in template["spec"]["tasks"]]
        orphans = list(self._orphans(instance, runs, set(statuses)))
        self._report(
            instance, *_summary(tasks), {"tasks": tasks} | ({"orphanedApplications": orphans} if orphans else {})
        )
        return min((wait for wait in waits if wait is not None), default=None)

    def _template(self, instance: Json) -> Json | None:
        inline = dig(instance, "spec.template")
        name = dig(instance, "spec.templateRef.name", "")
        return self._store.get("stacktemplates", ("", name)) if inline is None else {"spec": inline}

    def _resolve(self, instance: Json) -> Json:
        template = self._template(instance)
        if reason := steering(instance, "pending") or steering(template or {}, "pending"):
            raise Unresolved(reason, f"the stack cannot start: {reason}")
        for destination in filter(None, instance["spec"]["destination"].values()):
            if destination.get("name", "").startswith("missing"):
                raise Unresolved("DestinationNotFound", f"destination {destination['name']} was not found")
        if template is None:
            raise Unresolved(
                "TemplateNotFound", f"stack template {dig(instance, 'spec.templateRef.name')} was not found"
            )
        if not dig(template, "spec.tasks"):
            raise Unresolved("NoTasks", "the template has no tasks")
        return template

    def _orphans(self, instance: Json, runs: dict[str, Run], defined: set[str]) -> Iterator[Json]:
        for name in sorted(runs.keys() - defined):
            run = runs[name]
            if instance["spec"].get("prunePolicy") == "Prune":
                self._store.remove(CHILDREN[run.task.type], (key_of(instance)[0], runs.pop(name).child))
            else:
                needs = dig(run.task.spec, "dependsOn", [])
                yield {"applicationName": run.child, "type": run.task.type, "taskName": name, "dependsOn": needs}

    def _report(self, instance: Json, phase: str, reason: str, message: str, rest: Json) -> None:
        ready = {"type": "Ready", "status": str(phase == "Healthy")}
        if reason:
            ready |= {"reason": reason, "message": message}
        status = rest | {
            "phase": phase,
            "observedGeneration": instance["metadata"]["generation"],
            "conditions": [ready],
        }
        self._store.put(INSTANCES, instance | {"status": status})


def _values(template: Json, instance: Json) -> Json:
    values: Json = deepcopy(dig(instance, "spec.parameters", {}))
    for parameter in dig(template, "spec.parameters", []):
        variable = parameter.get("variable", "")
        if dig(values, variable, "") == "":
            if parameter.get("required") and not parameter.get("defaultValue"):
                raise Unresolved("TemplateInvalid", f"parameter {variable} is required")
            *parents, last = variable.split(".")
            holder = values
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[last] = parameter.get("defaultValue", "")
    return values


def _dated(status: Json, instance: Json) -> Json:
    before = [
        task
        for task in dig(instance, "status.tasks", [])
        if (task["name"], task["phase"]) == (status["name"], status["phase"])
    ]
    return status | {"lastTransitionTime": before[0]["lastTransitionTime"] if before else now()}


def _summary(tasks: list[Json]) -> tuple[str, str, str]:
    """The instance's phase, and the reason and message of its Ready condition."""
    first = {task["phase"]: task for task in reversed(tasks)}
    if "Failed" in first:
        return "Degraded", "Degraded", f"task {first['Failed']['name']} failed"
    if "Blocked" in first:
        return "Pending", first["Blocked"]["reason"], first["Blocked"]["message"]
    return ("Healthy", "", "") if set(first) == {"Healthy"} else ("Progressing", "Progressing", "tasks are running")

"""One simulated task of a StackInstance: its child object, its clock and its captured outputs."""

import json
import re
import secrets
import time
from dataclasses import dataclass, field

from ..objects import Json, dig, key_of, name_of, steering
from .rules import seconds
from .store import Store

CHILDREN = {"app": "appinstances", "argoCDApplication": "argocdapplications"}
TEMPLATES = {"app": "apps", "argoCDApplication": "argocdapplicationtemplates"}
DEPLOY_SECONDS = 0.2
SELF_RETRY_SECONDS = (60, 300, 900)


class Task:
    """A task as the instance and its template define it now."""

    def __init__(self, store: Store, spec: Json, instance: Json, template: Json, values: Json) -> None:
        self.spec, self.instance, self._template = spec, instance, template
        self.name = str(spec["name"])
        self.type = "app" if spec.get("app") else "argoCDApplication"
        self.timeout = seconds(spec.get("timeout") or dig(instance, "spec.defaults.taskTimeout", "10m"))
        payload = spec[self.type]
        reference = re.sub(
            r"\{\{-?\s*\.Values\.([\w.]+)\s*-?\}\}",
            lambda match: str(dig(values, match[1], "")),
            dig(payload, "templateRef.name", ""),
        )
        # The lab evaluates no Go templates, so it takes a name that needs more than a look-up to exist.
        self.app: Json | None = {} if "{{" in reference else payload.get("template")
        if self.app is None:
            self.app = store.get(TEMPLATES[self.type], ("", reference))
        text = json.dumps(payload, sort_keys=True)
        used = [dig(values, path) for path in re.findall(r"\.Values\.([\w.]+)", text)]
        self.definition = json.dumps([text, used, dig(self.app, "spec")], sort_keys=True)

    def steering(self, name: str) -> str | None:
        """The most specific annotation: for this task by name, on its App, or for all tasks."""
        stack = (self.instance, self._template)
        found = [steering(obj, f"{name}.{self.name}") for obj in stack]
        found += [steering(obj, name) for obj in (self.app or {}, *stack)]
        return next((value for value in found if value is not None), None)

    @property
    def blocked(self) -> str | None:
        missing = "AppNotFound" if self.type == "app" else "TemplateNotFound"
        return missing if self.app is None else self.steering("blocked")


@dataclass
class Run:
    """A task's child, from the moment that it is first deployed."""

    task: Task
    suffix: str = field(default_factory=lambda: secrets.token_hex(3))
    attempts: int = 0
    definition: str = ""
    deadline: float = 0
    ends: float = 0
    failure: str | None = None
    outputs: dict[str, str] = field(default_factory=dict)
    captured_from: list[Json] | None = None

    @property
    def child(self) -> str:
        return f"{name_of(self.task.instance)}-{self.task.name}"[:56] + f"-{self.suffix}"

    def advance(self, task: Task, *, retry: bool = False) -> tuple[Json, float | None]:
        """The task's phase and reason, and the seconds until they next change."""
        self.task = task
        if task.definition != self.definition:
            self.attempts = 0
            self._deploy()
        elif retry:
            self._retry()
        clock = time.monotonic()
        if clock < self.ends:
            if clock < self.deadline:
                return {"phase": "Progressing"}, min(self.ends, self.deadline) - clock
            return {"phase": "Failed", "reason": "Timeout", "message": "the task timed out"}, self.ends - clock
        if self.failure is None:
            self._capture()
            return {"phase": "Healthy"}, None

        wait = None
        if task.type == "app" and self.attempts <= len(SELF_RETRY_SECONDS):
            wait = self.ends + SELF_RETRY_SECONDS[self.attempts - 1] - clock
            if wait <= 0:
                self._deploy()
                return self.advance(task)
        reason = "DeployFailed" if task.type == "app" else "Degraded"
        return {"phase": "Failed", "reason": reason, "message": self.failure}, wait

    def publish(self, store: Store) -> None:
        task, running = self.task, time.monotonic() < self.ends
        metadata = {
            "namespace": key_of(task.instance)[0],
            "name": self.child,
            "labels": {"platform.vcluster.com/stack": name_of(task.instance)},
            "annotations": {"platform.vcluster.com/stack-task": task.name},
        }
        status: Json
        if task.type == "app":
            status = {
                "phase": "Pending" if running else "Ready" if self.failure is None else "Failed",
                "releaseName": dig(task.app, "spec.releaseName") or self.child,
                "releaseNamespace": dig(task.app, "spec.defaultNamespace", "default"),
                "deployAttempts": self.attempts,
            }
            if status["phase"] == "Failed":
                status |= {"reason": "DeployFailed", "message": self.failure}
            ready = str(status["phase"] == "Ready")
            status["conditions"] = [{"type": kind, "status": ready} for kind in ("Synced", "Deployed")]
        else:
            status = {"application": {"sync": {"status": "Synced"}, "health": {"status": self.health}}}
        store.put(CHILDREN[task.type], {"metadata": metadata, "spec": task.spec[task.type], "status": status})

    @property
    def health(self) -> str:
        return "Progressing" if time.monotonic() < self.ends else "Healthy" if self.failure is None else "Degraded"

    @property
    def log(self) -> str:
        lines = (f"Deploying {self.child}", self.task.steering("log"), self.failure)
        return "".join(f"{line}\n" for line in lines if line)

    def _deploy(self) -> None:
        # The outcome is settled now: health is not checked again later.
        self.definition, self.failure = self.task.definition, self.task.steering("fail")
        self.attempts += 1
        self.ends = time.monotonic() + float(self.task.steering("start-seconds") or DEPLOY_SECONDS)
        self.deadline = time.monotonic() + self.task.timeout
        self.captured_from = None

    def _retry(self) -> None:
        """Honour the retry annotation, which does nothing for an app task that has failed."""
        self.deadline = time.monotonic() + self.task.timeout
        self.captured_from = None
        if self.task.type != "app":
            self._deploy()

    def _capture(self) -> None:
        """A healthy task does not read its sources again, so its outputs can go stale."""
        sources = dig(self.task.spec, "outputs", [])
        if sources != self.captured_from:
            self.captured_from = sources
            values = {source["name"]: self.task.steering(f"output-{source['name']}") for source in sources}
            self.outputs = {
                name: f"{self.task.name}-{name}" if value is None else value for name, value in values.items()
            }

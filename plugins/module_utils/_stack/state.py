"""Internal: an instance's state in its cluster. Phases are in a ConfigMap, and all that may be secret in a Secret."""

from __future__ import annotations

import base64
import gzip
import json
import threading
from dataclasses import dataclass, field

from .._core.data import Object
from .._core.names import OURS, STATE_NAMESPACE
from .._core.stored import Format, known_fields
from .._kube.client import Kube
from .._kube.kinds import CONFIG_MAP, SECRET
from .._kube.objects import annotations_of, labels_of, secret_data
from .._kube.stored_object import StoredObject
from .child import OWNER_LABEL
from .stack import RETRY_ANNOTATION, retry_names

# An object holds 1 MiB.
_MOST_REMEMBERED_BYTES = 512 * 1024
_MOST_MESSAGE_CHARACTERS = 400_000
_PRIVATE = {"outputs": "outputs", "rendered": "rendered", "settled": "accepted"}
"""Maps each key of the Secret to its field of State."""


def _with_kept(data: Object) -> Object:
    """Migrate a state to format 2, which lists the objects that upgrades have kept. Format 1 deleted them."""
    return {**data, "status": json.dumps({**json.loads(data["status"]), "kept": {}})}


FORMAT = Format(_with_kept)


@dataclass
class TaskState:
    name: str
    type: str
    depends_on: list[str]
    application_name: str = ""
    """The name of the release or the Application; empty until the task has begun to install it."""
    namespace: str = ""
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    sensitive: bool = False
    """Whether a secret was among the inputs of what is installed."""
    secret_outputs: list[str] = field(default_factory=list)
    leaving: list[list[str]] = field(default_factory=list)
    """During its removal, the objects that must be gone before the tasks that it depends on may go."""


@dataclass
class State:
    name: str
    phase: str = "Pending"
    tasks: dict[str, TaskState] = field(default_factory=dict)
    orphans: dict[str, TaskState] = field(default_factory=dict)
    published: dict[str, Object] = field(default_factory=dict)
    outputs: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)
    rendered: dict[str, str] = field(default_factory=dict, repr=False)
    accepted: dict[str, str] = field(default_factory=dict)
    """For each task, digests of how its objects differed from their manifests just after they were deployed."""
    retry: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    """The UID of each object with data that no task has any more, by its name in confirm_delete."""

    @property
    def installed(self) -> dict[str, TaskState]:
        return {**self.orphans, **self.tasks}

    @property
    def secrets(self) -> list[str]:
        return [
            self.outputs.get(task.name, {}).get(name, "")
            for task in self.installed.values()
            for name in task.secret_outputs
        ]

    def public(self) -> Object:
        longest = _MOST_MESSAGE_CHARACTERS // max(100, len(self.installed))
        tasks, orphans = (
            [{**vars(task), "message": task.message[:longest]} for task in group.values()]
            for group in (self.tasks, self.orphans)
        )
        return {"tasks": tasks, "orphans": orphans, "published": self.published, "kept": self.kept}

    def forget(self, task: str) -> None:
        for by_task in (self.tasks, self.orphans, self.outputs, self.accepted):
            by_task.pop(task, None)


def state_name(instance: str) -> str:
    return f"stack-{instance}"


def instance_names(kube: Kube) -> list[str]:
    return sorted(labels_of(item)[OWNER_LABEL] for item in kube.find(CONFIG_MAP, STATE_NAMESPACE, labels=OWNER_LABEL))


class Store:
    """Loads an instance's state, and saves what has changed. Hold `editing` to change the state that threads share."""

    def __init__(self, kube: Kube, instance: str) -> None:
        self._kube, self._instance, self._name = kube, instance, state_name(instance)
        fix = "restore it and its Secret, or delete both and run with state: present, which finds the releases"
        self._public = StoredObject(CONFIG_MAP, self._name, fix, FORMAT, labels={OWNER_LABEL: instance})
        self._written: dict[str, object] = {}
        self.editing = threading.RLock()

    def load(self) -> State | None:
        public = self._public.get(self._kube)
        if not public:
            return None
        where = str(self._public.subject)
        packed = secret_data(self._kube.get(SECRET, self._name, STATE_NAMESPACE))
        with self._public.opened(public, ("phase", "status")) as data:
            status = known_fields(where, json.loads(data["status"]), ("tasks", "orphans", "published", "kept"))
            private = {key: json.loads(gzip.decompress(each)) for key, each in packed.items()}
            return State(
                self._instance,
                data["phase"],
                _read_tasks(where, status["tasks"]),
                _read_tasks(where, status["orphans"]),
                dict(status["published"]),
                retry=retry_names(annotations_of(public).get(RETRY_ANNOTATION)),
                kept=dict(status["kept"]),
                **{_PRIVATE[key]: value for key, value in known_fields(where, private, _PRIVATE).items()},
            )

    def save(self, state: State) -> None:
        with self.editing:
            private = {key: json.dumps(getattr(state, name)) for key, name in _PRIVATE.items()}
            public = {"phase": state.phase, "status": json.dumps(state.public())}
            metadata = {"labels": {**OURS, OWNER_LABEL: self._instance}}
            # The Secret goes first, so that no task is Healthy without its outputs.
            if self._written.get("private") != private:
                self._kube.apply(
                    SECRET, SECRET.new(self._name, STATE_NAMESPACE, metadata=metadata, data=_packed(private))
                )
            if self._written.get("public") != public:
                self._public.save(self._kube, public)
            self._written = {"private": private, "public": public}

    def clear_retry(self) -> None:
        changes = {"metadata": {"annotations": {RETRY_ANNOTATION: None}}}
        self._kube.edit(CONFIG_MAP, self._name, STATE_NAMESPACE, lambda _live: changes)

    def delete(self) -> None:
        for kind in (SECRET, CONFIG_MAP):
            self._kube.delete(kind, kind.new(self._name, STATE_NAMESPACE))


def _read_tasks(where: str, stored: list[Object]) -> dict[str, TaskState]:
    return {each["name"]: TaskState(**known_fields(where, each, TaskState.__annotations__)) for each in stored}


def _packed(private: dict[str, str]) -> dict[str, str]:
    packed = {key: gzip.compress(text.encode(), compresslevel=1, mtime=0) for key, text in private.items()}
    if len(packed["rendered"]) > _MOST_REMEMBERED_BYTES:
        del packed["rendered"]
    return {key: base64.b64encode(data).decode() for key, data in packed.items()}

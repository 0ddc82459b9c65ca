"""Internal: what one task may do, and the record of what it did."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Callable

from .data import to_yaml
from .effects import DELETES, Effect

HIDDEN = "(hidden)"
CHANGED = "(hidden, changed)"


@dataclass(frozen=True)
class Subject:
    """Names the thing that a change is about. Code compares its kind and name, and never its wording."""

    kind: str
    """A Kubernetes kind, or a noun of our own, such as claim."""
    name: str
    wording: str = ""
    """The text to show to people, where the kind and the name would not be clear."""
    release: str = ""
    """The Helm release that has the object, as NAMESPACE/NAME."""

    def __str__(self) -> str:
        return self.wording or f"{self.kind} {self.name}"


@dataclass(frozen=True)
class Change:
    """Holds one difference between what exists and what should. None stands for an object that is absent."""

    subject: Subject
    before: Any
    after: Any
    disrupts: bool = False
    """Whether the change stops or restarts something that is running, or takes access away."""
    destroys: bool = False
    """Whether the change deletes data."""
    layer: str = field(default="", compare=False)
    """The tenant layer that found the change, if any."""
    effects: tuple[Effect, ...] = ()
    """How it disrupts or destroys, where the subject would not say enough."""

    def causing(self, effects: Iterable[Effect]) -> Change:
        """Return the change with these effects added, and with `disrupts` and `destroys` to match."""
        added = tuple(effects)
        if not added:
            return self
        return replace(
            self,
            effects=(*self.effects, *added),
            disrupts=self.disrupts or any(effect.kind != DELETES for effect in added),
            destroys=self.destroys or any(effect.kind == DELETES for effect in added),
        )

    @property
    def verb(self) -> str:
        return "create" if self.before is None else "delete" if self.after is None else "update"


@dataclass
class Run:
    check_mode: bool = False
    show: Callable[[str], None] = lambda line: None
    changes: list[Change] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """Each kind of subject that a rehearsal could not compare, with the reason."""
    left_open: set[str] = field(default_factory=set)
    """What a real run would still see to, though a rehearsal found no difference in it."""
    secrets: set[str] = field(default_factory=set)
    shared_folder: Path | None = None
    """A private folder that the tasks of one playbook run share, and that goes away with it."""
    task: str = ""
    """The ID of the Ansible task, which its forks for all hosts have in common."""

    def change(
        self,
        subject: Subject,
        before: Any,
        after: Any,
        *,
        disrupts: bool = False,
        destroys: bool = False,
        effects: Iterable[Effect] = (),
    ) -> bool:
        """Record a difference, and say whether to make the write that removes it."""
        self.changes.append(Change(subject, before, after, disrupts, destroys).causing(effects))
        return not self.check_mode

    @contextlib.contextmanager
    def noting(self, effects_of: Callable[[Change], Iterable[Effect]]) -> Iterator[None]:
        """Add its effects to each change that the block finds, for helpers that cannot know what an object is for."""
        start = len(self.changes)
        try:
            yield
        finally:
            self.changes[start:] = [change.causing(effects_of(change)) for change in self.changes[start:]]

    @contextlib.contextmanager
    def part(self) -> Iterator[Run]:
        """Yield a run with its own list of changes, for a step that must tell them from earlier ones."""
        own = replace(self, changes=[])
        try:
            yield own
        finally:
            self.changes += own.changes

    @contextlib.contextmanager
    def in_layer(self, layer: str) -> Iterator[None]:
        """Note the layer on each change that the block finds."""
        start = len(self.changes)
        try:
            yield
        finally:
            self.changes[start:] = [replace(change, layer=layer) for change in self.changes[start:]]

    def rehearsal(self) -> Run:
        """Return a check-mode copy of this run, which finds the same changes and refusals and writes nothing."""
        return replace(self, check_mode=True, changes=[])

    def progress(self, line: str) -> None:
        self.show(self.redact(line))

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def skip(self, kind: str, reason: str) -> None:
        self.skipped[kind] = reason
        self.warn(reason)

    def leave_open(self, what: str) -> None:
        """Note work that is no change, such as a wait, so that the fleet's plan does not skip the real run."""
        self.left_open.add(what)

    def conceal(self, *secrets: str | None) -> None:
        """Keep these values out of every message, warning and diff."""
        self.secrets.update(secret for secret in secrets if secret)

    def redact(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            return {key: self.redact(value) for key, value in data.items()}
        if isinstance(data, (list, tuple)):
            return [self.redact(item) for item in data]
        if isinstance(data, str):
            for secret in sorted(self.secrets, key=len, reverse=True):
                data = data.replace(secret, "********")
        return data

    def diff(self) -> list[dict[str, str]]:
        def text(side: Any) -> str:
            # Redact again after formatting, in case a secret is a mapping's key.
            return "" if side is None else str(self.redact(_readable(self.redact(side))))

        return [
            {"before_header": title, "after_header": title, "before": text(change.before), "after": text(change.after)}
            for change in self.changes
            for title in [str(change.subject)]
        ]


def _readable(data: Any) -> str:
    """Format data as YAML, or as JSON on a server that has only Python's standard library."""
    return to_yaml(data) if importlib.util.find_spec("yaml") else json.dumps(data, indent=2, sort_keys=True) + "\n"


def masked(before: Any, after: Any) -> tuple[Any, Any]:
    """Return both sides of a diff with their text hidden. Keys, numbers, booleans and the fact of a change show."""
    if isinstance(before, Mapping) or isinstance(after, Mapping):
        old, new = (side if isinstance(side, Mapping) else {} for side in (before, after))
        pairs = {key: masked(old.get(key), new.get(key)) for key in {**old, **new}}
        return (
            {key: pairs[key][0] for key in old} if old is before else _hide(before, HIDDEN),
            {key: pairs[key][1] for key in new} if new is after else _hide(after, HIDDEN),
        )
    return _hide(before, HIDDEN), _hide(after, HIDDEN if before in (after, None) else CHANGED)


def _hide(value: Any, placeholder: str) -> Any:
    return placeholder if value and isinstance(value, (str, list)) else value


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds

    @property
    def remaining(self) -> float:
        return max(0.0, self._end - time.monotonic())

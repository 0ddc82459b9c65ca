"""Internal: compare a task with the cluster to get its action and diff, for the plan and the run alike."""

from __future__ import annotations

import copy
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Callable

from .._core.data import Object
from .._core.errors import Failure
from .._core.run import Change, Subject, masked
from .._core.secrecy import SECRET_NAME, looks_secret, screened
from .._helm.program import Helm
from .._kube.client import Kube
from .._kube.view import View
from .accepted import Accepted
from .child import DEFINITION_LABEL, OWNER_LABEL, Installed
from .data_objects import deletion_of
from .health import Gate, TaskFailure, check_gate
from .parameters import NOT_KNOWN
from .preview import Preview
from .render import SyntaxFault
from .resolve import Resolved
from .stack import Stack
from .state import State

_UNKNOWN = "inputs not known yet"

Printer = Callable[[Any, Any], tuple[Any, Any]]
"""Turns the two sides of a diff into what may be shown of them."""


@dataclass(frozen=True)
class Step:
    action: str
    installed: Installed | None
    changes: list[Change] = field(default_factory=list)
    retry: bool = False
    preview: Preview | None = None
    accepted: Accepted = field(default_factory=Accepted)


class Steps:
    def __init__(self, kube: Kube | None, helm: Helm, stack: Stack, *, is_upgrade: bool = False) -> None:
        self.kube, self._helm, self._stack, self.is_upgrade = kube, helm, stack, is_upgrade
        self._views: dict[tuple[str, str], Object] = {}
        self._previews: dict[tuple[str, str], Preview] = {}

    def for_plan(self) -> Steps:
        """Return a copy that caches reads, so that one read of an object serves its drift, health and outputs."""
        steps = copy.copy(self)
        steps.kube = self.kube and View(self.kube)
        return steps

    def decide(self, resolved: Resolved, state: State) -> Step:
        child, name = resolved.child, resolved.task.name
        installed = self._observe(resolved, state)
        before = state.installed.get(name)
        printer = self._printer(resolved, hide=resolved.sensitive or bool(before and before.sensitive))
        subject = Subject("task", name, f"task {name} ({child.subject})")
        if not installed:
            changes = [Change(subject, *_sides(None, self._view(resolved), printer))]
            preview = self._preview(resolved) if self.is_upgrade else None
            return Step("create", None, changes + self._replaced_hooks(preview), preview=preview)

        retry, drift = self._is_retried(resolved, installed, state.retry), installed.drift()
        # A retry runs the Jobs again, which then fill in what they did before.
        accepted = Accepted("" if retry else state.accepted.get(name, ""))
        definition = {OWNER_LABEL: self._stack.name, DEFINITION_LABEL: child.digest}
        changes, shows_objects = [], False
        if resolved.unknown or not definition.items() <= installed.labels.items():
            # Without a record of it, there is no telling what went into what is installed.
            printer = printer if before and before.application_name else self._printer(resolved, hide=True)
            old, new = _sides(installed.view(), self._view(resolved), printer)
            new = new if new != old else {**new, "redeployed because": "its definition or its owner changed"}
            changes, shows_objects = [Change(subject, old, new)], bool(new.get("objects"))
        elif retry or installed.fault:
            changes = [Change(subject, {}, {"redeployed because": installed.fault or "a retry was asked for"})]
        elif not accepted.needs_repair(drift):
            return Step("unchanged", installed)
        changes += [Change(c.subject, *printer(c.before, c.after)) for c in accepted.undone(drift)]
        preview = self._preview(resolved)
        if self.kube and preview and not shows_objects and any(sides := preview.changed_fields(self.kube)):
            # A chart may put a secret value into any field.
            hidden = self._printer(resolved, hide=True)(*sides)
            changes.append(Change(Subject("task", name, f"objects of {subject}"), *hidden))
        if changes and preview and preview.revisions:
            changes[0] = changes[0].causing(preview.effects())
        return Step("update", installed, changes + self._replaced_hooks(preview), retry, preview, accepted)

    def gates(self, resolved: Resolved, installed: Installed) -> list[Gate]:
        checks = [check for check in self._stack.request.health_checks if check["task"] == resolved.task.name]
        return [*installed.gates, *(check_gate(check, resolved.child.destination) for check in checks)]

    def pending(self, gates: Collection[Gate]) -> str | None:
        """Describe what the first closed gate lacks, or return None if all are open."""
        try:
            return next(filter(None, (gate.pending(self.kube) for gate in gates if self.kube)), None)
        except TaskFailure as failure:
            return str(failure)

    def _printer(self, resolved: Resolved, *, hide: bool) -> Printer:
        if resolved.is_free_form:
            return partial(screened, ours={"values": self._stack.own_values})
        return partial(discreet, hide=hide)

    def _observe(self, resolved: Resolved, state: State) -> Installed | None:
        child, before = resolved.child, state.installed.get(resolved.task.name)
        if not self.kube or NOT_KNOWN in child.name + child.namespace:
            return None
        was = before and before.application_name and (before.type, before.namespace, before.application_name)
        if was and was != (resolved.task.type, child.namespace, child.name):
            fix = "put that back, or give the task a new name and prune the old one"
            message = f"it is installed as {was[1]}/{was[2]} and would become {child.subject}; {fix}."
            raise TaskFailure("ReleaseIdentityChanged", message)
        installed = child.observe(self.kube)
        owner = installed and installed.labels.get(OWNER_LABEL)
        if installed and owner != self._stack.name and not self._stack.request.adopt:
            whose = f"belongs to Stack {owner}" if owner else "exists, and no Stack installed it"
            raise TaskFailure("ReleaseConflict", f"{child.subject} {whose}; use another name, or set adopt: true.")
        return installed

    def _is_retried(self, resolved: Resolved, installed: Installed, annotated: list[str]) -> bool:
        """Say whether to redeploy a task: always if named, only if unhealthy for `all` or a file (read each run)."""
        name, asked = resolved.task.name, [*self._stack.request.retry, *annotated]
        if name in asked:
            return True
        wanted = {"all", name} & {*asked, *self._stack.annotated_retry}
        return bool(wanted and (installed.fault or self.pending(self.gates(resolved, installed))))

    def _preview(self, resolved: Resolved) -> Preview | None:
        key = (resolved.task.name, resolved.child.digest)
        is_wanted = key not in self._previews and not resolved.unknown
        if self.kube and is_wanted and (preview := resolved.child.preview(self.kube, self._helm)):
            self._previews[key] = preview
        return self._previews.get(key)

    def _replaced_hooks(self, preview: Preview | None) -> list[Change]:
        names = preview.replaced_hooks(self.kube, self._stack.request.confirm_delete) if self.kube and preview else []
        return list(map(deletion_of, names))

    def _view(self, resolved: Resolved) -> Object:
        key = (resolved.task.name, resolved.child.digest)
        try:
            if key not in self._views:
                self._views[key] = resolved.child.view(self._helm)
        except Failure as failure:
            # The placeholders for unknown inputs may be the cause.
            if not resolved.unknown or isinstance(failure, SyntaxFault):
                raise
        unknown = {_UNKNOWN: resolved.unknown} if resolved.unknown else {}
        return {**self._views.get(key, {}), **unknown}


def _sides(before: Object | None, after: Object, printer: Printer) -> tuple[Any, Any]:
    old, new = printer(before, after)
    for shown, view in ((old, before or {}), (new, after)):
        for key in view.keys() & {"chart", "version", _UNKNOWN}:
            shown[key] = view[key]
    return old, new


def discreet(before: Any, after: Any, hide: bool) -> tuple[Any, Any]:
    """Return both sides of a diff with secrets masked. `hide` masks it all, since a template can disguise a secret."""
    if hide or looks_secret(before) or looks_secret(after):
        return masked(_as_text(before), _as_text(after))
    old, new = _entries(before), _entries(after)
    pairs = {key: discreet(old.get(key), new.get(key), _looks_secret(key, old, new)) for key in {**old, **new}}
    return _refilled(before, [pairs[key][0] for key in old]), _refilled(after, [pairs[key][1] for key in new])


def _entries(data: Any) -> dict[Any, Any]:
    return data if isinstance(data, dict) else dict(enumerate(data)) if isinstance(data, list) else {}


def _refilled(data: Any, values: list[Any]) -> Any:
    return dict(zip(data, values)) if isinstance(data, dict) else values if isinstance(data, list) else data


def _looks_secret(key: Any, *holders: Object) -> bool:
    """Guess whether a value is secret from its key or, for an environment variable or parameter, its name or type."""
    named = key in ("value", "defaultValue")
    labels = [holder.get(label) for holder in holders for label in ("name", "type")] if named else [key]
    return any(str(label).startswith("Secret ") or SECRET_NAME.search(str(label)) for label in labels)


def _as_text(data: Any) -> Any:
    """Turn numbers into text, so that they get masked: YAML reads a secret made of digits as a number."""
    if isinstance(data, dict):
        return {key: _as_text(value) for key, value in data.items()}
    return str(data) if isinstance(data, (int, float)) and not isinstance(data, bool) else data

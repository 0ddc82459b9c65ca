"""Internal: drift that is a task's own work, such as a value that its Job filled in, and so is never repaired."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from .._core.run import Change
from .._kube.fields import FieldPath, differing_fields, field_at, without_fields
from .render import digest_of

JOBS_RUNNING = "unsettled"
"""Stored in place of the digests until a run has seen the task's Jobs finish."""


@dataclass(frozen=True)
class Drift:
    """How one object differs from its manifest."""

    change: Change
    placeholders: Collection[FieldPath] = ()

    @property
    def paths(self) -> list[FieldPath]:
        return differing_fields(self.change.before, self.change.after)

    def is_filled(self, path: FieldPath) -> bool:
        return field_at(self.change.before, path) is not None


@dataclass(frozen=True)
class Accepted:
    """The drift that a task had when it came up, as digests of single fields or of whole objects."""

    digests: str = ""

    def accepts(self, change: Change, path: FieldPath) -> bool:
        # A Job may have filled in its objects after the last run ended. A repair would not run it again.
        if self.digests == JOBS_RUNNING:
            return change.before is not None
        return _field_digest(change, path) in self.digests or _format_1_digest(change) in self.digests

    def needs_repair(self, drift: Iterable[Drift]) -> bool:
        return any(not self._spares(each, path) for each in drift for path in each.paths)

    def undone(self, drift: Iterable[Drift]) -> list[Change]:
        """List what a deployment puts back. That includes a missing field, even if its absence was accepted."""
        changes = []
        for each in drift:
            kept = [path for path in each.paths if each.is_filled(path) and self._spares(each, path)]
            if kept != each.paths:
                before, after = (without_fields(side, kept) for side in (each.change.before, each.change.after))
                changes.append(replace(each.change, before=before, after=after))
        return changes

    def narrowed_to(self, drift: Iterable[Drift]) -> str:
        """Return the digests of the accepted fields, which stay valid even if the rest of their objects changes."""
        accepted = [(each.change, path) for each in drift for path in each.paths if self.accepts(each.change, path)]
        return JOBS_RUNNING if self.digests == JOBS_RUNNING else " ".join(_field_digest(*each) for each in accepted)

    def _spares(self, drift: Drift, path: FieldPath) -> bool:
        return (path in drift.placeholders and drift.is_filled(path)) or self.accepts(drift.change, path)


def digests_of(drift: Iterable[Drift]) -> str:
    return " ".join(_field_digest(each.change, path) for each in drift for path in each.paths)


def _field_digest(change: Change, path: FieldPath) -> str:
    return digest_of([change.subject.kind, change.subject.name, path, field_at(change.before, path)])


def _format_1_digest(change: Change) -> str:
    """Hash a whole object under the key that format 1 stored, which no rewording may change."""
    subject = change.subject
    release = f" of release {subject.release}" if subject.release else ""
    return digest_of([f"{subject.kind} {subject.name}{release}", change.before])

"""Internal: bounded waits that show progress, and explain themselves when time runs out."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import Callable

from .._core.data import Object
from .._core.errors import Failure, listed
from .._core.run import Deadline, Run
from .client import Kube
from .kinds import Kind
from .objects import full_name

_REMINDER_SECONDS = 30


class Timeout(Failure):
    pass


class Wait:
    """One wait for one goal. Its checks return what is still missing, or None once the goal is reached."""

    def __init__(self, run: Run, goal: str, deadline: Deadline, explain: Callable[[], str] = str) -> None:
        self._run, self._goal, self._deadline, self._explain = run, goal, deadline, explain
        self._shown = ""
        self._reminder = Deadline(0)

    def watch(
        self,
        kube: Kube,
        kind: Kind,
        namespace: str | None,
        missing: Callable[[list[Object]], str | None],
        *,
        name: str = "",
        labels: str = "",
        fields: str = "",
        longest_pause: float = _REMINDER_SECONDS,
    ) -> list[Object]:
        """Check the matching objects whenever one changes or a pause ends, and return them as they were at the end."""
        fields = f"metadata.name={name}" if name else fields
        while True:
            items, version = kube.snapshot(kind, namespace, labels=labels, fields=fields)
            if self._is_over(missing(items)):
                return items
            known = {full_name(item): item for item in items}
            seconds = math.ceil(min(self._deadline.remaining + 0.01, longest_pause))
            for event in kube.watch(kind, namespace, labels=labels, fields=fields, since=version, seconds=seconds):
                known[full_name(event["object"])] = event["object"]
                if event["type"] == "DELETED":
                    del known[full_name(event["object"])]
                if self._is_over(missing(list(known.values()))):
                    return list(known.values())
            # A watch that breaks at once must not turn into a busy loop.
            time.sleep(min(0.2, self._deadline.remaining))

    def poll(self, missing: Callable[[], str | None], *, longest_pause: float = 2) -> None:
        """Repeat a check until it passes, for what no watch reports, such as whether an endpoint answers."""
        pause = 0.1
        while not self._is_over(missing()):
            time.sleep(min(pause, self._deadline.remaining))
            pause = min(pause * 1.5, longest_pause)

    def _is_over(self, state: str | None) -> bool:
        if state is None:
            return True
        if not self._deadline.remaining:
            summary = f"gave up waiting for {self._goal} after {self._deadline.seconds:g} s: {state.rstrip('.')}."
            raise Timeout(f"{summary}\n{self._explain()}".strip())
        if state != self._shown or not self._reminder.remaining:
            self._run.progress(f"waiting for {self._goal}: {state}")
            self._shown, self._reminder = state, Deadline(_REMINDER_SECONDS)
        return False


def still_there(items: Sequence[Object]) -> str | None:
    """Name the objects that still exist, or return None. Use it as the check of a wait for their deletion."""
    return f"{listed([full_name(item) for item in items])} still there" if items else None

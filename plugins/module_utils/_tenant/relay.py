"""Internal: steps that run on other machines, and that the role therefore takes between two calls of the module."""

from __future__ import annotations

from .._data import Object
from .._run import Run

FABRIC_CHECK = "fabric_check"
PARTITION = "partition"
MACHINES = "machines"


class Handoff(Exception):
    """The module can go no further until the role has taken a step."""


class Relay:
    def __init__(self, done: Object) -> None:
        self.done = done
        self.pending: Object = {}

    def needs(self, run: Run, step: str, detail: Object) -> None:
        """Stop unless exactly this step was taken. A run that writes nothing notes it and plans on."""
        if self.done.get(step) != detail:
            self.pending[step] = detail
            if not run.check_mode:
                raise Handoff

    def result(self) -> Object:
        return {"pending": self.pending, "resume": {**self.done, **self.pending}}

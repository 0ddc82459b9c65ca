"""Internal: steps that run on other machines, and that the role therefore takes between two calls of the module."""

from __future__ import annotations

from .._core.data import Object
from .._core.run import Run

FABRIC_CHECK = "fabric_check"
PARTITION = "partition"
PARTITIONS = "partitions"
POOL_PARTITION = "pool_partition"
MACHINES = "machines"

REMOTE_OPTIONS: Object = {
    "fabric": {"type": "dict", "options": {"backend": {"type": "str"}, "pkey_range": {"type": "raw", "no_log": False}}},
    "resume": {"type": "dict"},
}


class StepPending(Exception):
    """Raised when the module can go no further until the role has taken a step."""


class RemoteSteps:
    def __init__(self, done: Object) -> None:
        self.done = done
        self.pending: Object = {}

    def needs(self, run: Run, step: str, detail: Object) -> None:
        """Raise StepPending unless the role has taken exactly this step. In check mode, note it and go on."""
        if self.done.get(step) != detail:
            self.pending[step] = detail
            if not run.check_mode:
                raise StepPending

    def reads(self, step: str) -> None:
        """Raise StepPending unless the role has fetched this data, which even check mode needs."""
        if not self.done.get(step):
            self.pending = {step: {}}
            raise StepPending

    def is_underway(self, run: Run) -> bool:
        """Say whether the role will call the module again, so that there is no outcome to report yet."""
        return PARTITIONS in self.pending or (bool(self.pending) and not run.check_mode)

    def check_fabric_first(self) -> None:
        """Hand over a fabric check that the rehearsal asked for, so the fabric can refuse before the first write."""
        if FABRIC_CHECK in self.pending:
            self.pending = {FABRIC_CHECK: self.pending[FABRIC_CHECK]}
            raise StepPending

    def result(self) -> Object:
        return {"pending": self.pending, "resume": {**self.done, **self.pending}}

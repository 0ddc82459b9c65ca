"""Internal: an operation on a server, where there may be only Python's standard library."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..._core.data import Object
from ..._core.operation import Operation
from ..._core.run import Run


@dataclass(frozen=True)
class MachineOperation(Operation):
    libraries: Sequence[str] = ()

    def perform(self, params: Object, run: Run, *, diff: bool) -> Object:
        try:
            return super().perform(params, run, diff=diff)
        except OSError as error:
            fault = f"{error}. Check that the task runs as root and that the disk has room, and run again."
            return {"failed": True, "changed": bool(run.changes), "msg": run.redact(fault)}

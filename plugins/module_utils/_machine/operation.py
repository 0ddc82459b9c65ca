"""Internal: an operation on a server, where there may be only Python's standard library."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._data import Object
from .._operation import Operation
from .._run import Run


@dataclass(frozen=True)
class MachineOperation(Operation):
    libraries: Sequence[str] = ()

    def perform(self, params: Object, run: Run, *, diff: bool) -> Object:
        def text(side: Any) -> str:
            return "" if side is None else json.dumps(run.redact(side), indent=2, sort_keys=True) + "\n"

        try:
            result = super().perform(params, run, diff=False)
        except OSError as error:
            fault = f"{error}. Check that the task runs as root and that the disk has room, and run again."
            return {"failed": True, "changed": bool(run.changes), "msg": run.redact(fault)}
        if diff and run.changes:
            result["diff"] = [
                {
                    "before_header": c.subject,
                    "after_header": c.subject,
                    "before": text(c.before),
                    "after": text(c.after),
                }
                for c in run.changes
            ]
        return result

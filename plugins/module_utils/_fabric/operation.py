"""Internal: an operation that can run on a fabric manager's host, which may have only Python's standard library."""

from __future__ import annotations

import importlib.util
import json
from collections.abc import Sequence
from dataclasses import dataclass

from .._data import Object
from .._operation import Operation
from .._run import Run


@dataclass(frozen=True)
class HostOperation(Operation):
    libraries: Sequence[str] = ()

    def perform(self, params: Object, run: Run, *, diff: bool) -> Object:
        as_yaml = importlib.util.find_spec("yaml") is not None
        result = super().perform(params, run, diff=diff and as_yaml)
        if diff and run.changes and not as_yaml:
            result["diff"] = [
                {
                    "before_header": change.subject,
                    "after_header": change.subject,
                    "before": _as_json(run.redact(change.before)),
                    "after": _as_json(run.redact(change.after)),
                }
                for change in run.changes
            ]
        return result


def _as_json(side: object) -> str:
    return "" if side is None else json.dumps(side, indent=2, sort_keys=True) + "\n"

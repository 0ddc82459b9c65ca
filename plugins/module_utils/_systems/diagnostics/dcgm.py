"""Internal: run `dcgmi diag`, and judge the JSON of DCGM 3 and 4."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ..._core.data import Object, dig
from ..._core.errors import letters, listed
from .diagnostic import FAILED, NO_VERDICT, PASSED, Diagnostic, Finding, ended_badly, quoted

_ROOTS = ("DCGM Diagnostic", "DCGM GPU Diagnostic")
_SKIPPED = ("skip", "notrun")
# The tests that show that a level was really run. They have a result for each GPU.
_ADDED_AT_LEVEL = {2: ("memory", "pcie"), 3: ("diagnostic",), 4: ("memtest",)}


@dataclass(frozen=True)
class Dcgm(Diagnostic):
    gpus: int
    level: int
    may_skip: Collection[str] = ()

    name = "dcgm"
    # The report is printed last and in one piece, so that no message lands inside it.
    script = """\
report=$(dcgmi diag -r "$1" -j)
code=$?
printf '%s\\n' "$report"
exit "$code"
"""

    @property
    def arguments(self) -> list[object]:
        return [self.level]

    def judge(self, exit_code: int, log: str) -> Finding:
        with contextlib.suppress(AttributeError, LookupError, TypeError):
            report = _last_report(log)
            if error := report.get("runtime_error"):
                return Finding(NO_VERDICT, reason=f"DCGM could not run: {quoted(error)}")
            tests = [test for category in report["test_categories"] for test in category["tests"]]
            if failures := list(dict.fromkeys(failure for test in tests for failure in _failures(test))):
                return Finding(FAILED, reason=listed(failures, most=3))
            if gaps := list(self._gaps(tests)):
                return Finding(NO_VERDICT, reason=listed(gaps, most=3))
            if not exit_code and any(set(_statuses(test)) == {"pass"} for test in tests):
                return Finding(PASSED, f"level {self.level}")
        return ended_badly("dcgmi", exit_code, log)

    def _gaps(self, tests: list[Object]) -> Iterator[str]:
        """Yield what the report leaves untested."""
        excused = set(map(_plain, self.may_skip))
        by_name = {_plain(test["name"]): test for test in tests}
        skipped = [test["name"] for test in tests if set(_statuses(test)) != {"pass"}]
        if unexcused := [quoted(name) for name in skipped if _plain(name) not in excused]:
            yield f"DCGM skipped {listed(unexcused)} (list in dcgm_may_skip what this product cannot run)"
        for name in (name for level, names in _ADDED_AT_LEVEL.items() if level <= self.level for name in names):
            gpus = set(map(_gpu, dig(by_name, f"{name}.results", []))) - {""}
            if name not in by_name and name not in excused:
                yield f"DCGM did not run {name}"
            elif 0 < len(gpus) < self.gpus and name not in excused:
                yield f"DCGM ran {quoted(by_name[name]['name'])} on {len(gpus)} of {self.gpus} GPUs"


def _last_report(log: str) -> Object:
    """Find the report among whatever else the container has printed. Return {} if there is no whole one."""
    for start in reversed([found.start() for found in re.finditer(r"(?m)^\{", log)]):
        with contextlib.suppress(ValueError, RecursionError):
            document = json.JSONDecoder().raw_decode(log, start)[0]
            for root in filter(document.__contains__, _ROOTS):
                return dict(document[root])
    return {}


def _plain(name: str) -> str:
    """Give both versions' names one spelling, such as memory for GPU Memory."""
    return letters(name).removeprefix("gpu")


def _verdicts(test: Object) -> list[Object]:
    return [*dig(test, "results", []), *filter(None, [test.get("test_summary")])]


def _statuses(test: Object) -> list[str]:
    return [letters(each["status"]) for each in _verdicts(test)]


def _gpu(result: Object) -> str:
    is_gpu = result.get("entity_group", "GPU") == "GPU"
    return str(dig(result, "entity_id", dig(result, "gpu_id", ""))) if is_gpu else ""


def _failures(test: Object) -> Iterator[str]:
    """Describe each result that is neither a pass nor a skip. The summary counts only if no result says more."""
    bad = [each for each in _verdicts(test) if letters(each["status"]) not in ("pass", *_SKIPPED)]
    for result in [each for each in bad if each is not test.get("test_summary")] or bad:
        where, why = f" on GPU {_gpu(result)}" if _gpu(result) else "", _warning(result.get("warnings"))
        yield quoted(f"{test['name']} failed{where}" + (f": {why}" if why else ""))


def _warning(warnings: object) -> str:
    """Return the first warning's text. Version 3 spells its key in two ways."""
    first = warnings[0] if isinstance(warnings, list) and warnings else warnings
    return str((first.get("warning") or first.get("warnings") if isinstance(first, dict) else first) or "")

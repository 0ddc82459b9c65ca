"""Internal: what all tests of a node have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from ..._core.errors import printable

PASSED, FAILED, NO_VERDICT, NOT_RUN = "passed", "failed", "no verdict", "not run"

_LONGEST_QUOTE = 200


@dataclass(frozen=True)
class Finding:
    """What one test found. It has no verdict if the program did not do its work, which is no pass either."""

    verdict: str
    figure: str = ""
    reason: str = ""


class Diagnostic(ABC):
    """One program with its pass mark. Its script takes all values as arguments, so the shell runs none of them."""

    name: ClassVar[str]
    script: ClassVar[str]

    @property
    def arguments(self) -> list[object]:
        return []

    @property
    def command(self) -> list[str]:
        # With a single stream, the log has the lines in the order in which they were written.
        return ["sh", "-c", f"exec 2>&1\n{self.script}", self.name, *map(str, self.arguments)]

    @abstractmethod
    def judge(self, exit_code: int, log: str) -> Finding:
        """Judge a finished run. Only an exit code of 0 together with a whole, good report passes."""


def quoted(text: object) -> str:
    """Make a program's words fit for one line of a terminal, of XML and of the ledger."""
    line = printable(str(text).strip()).rstrip(".")
    return line if len(line) <= _LONGEST_QUOTE else f"{line[: _LONGEST_QUOTE - 3]}..."


def ended_badly(program: str, exit_code: int, log: str) -> Finding:
    """Describe a run that exited with an error or left no whole report."""
    last = next((line for line in reversed(log.splitlines()) if line.strip("# \t")), "")
    what = f"exited with {exit_code}" if exit_code else "left no whole report"
    return Finding(NO_VERDICT, reason=f"{program} {what}" + (f"; its last line is: {quoted(last)}" if last else ""))

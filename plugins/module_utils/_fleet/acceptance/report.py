"""Internal: the results as a table and as JUnit, and the folder that keeps them with each test's log."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from ..._core.errors import counted
from ..._systems.diagnostics.diagnostic import FAILED, NO_VERDICT, NOT_RUN, PASSED
from ..reports import aligned, check_writable, junit_document, unwritable, write_texts
from .results import HEALTH, NodeResult
from .suite import TESTS

Results = Mapping[str, NodeResult]

_FILES = {"junit": "junit.xml", "table": "acceptance.txt"}
_VARIABLE = "accept_output_dir"
_JUNIT_TAGS = {FAILED: "failure", NO_VERDICT: "error", NOT_RUN: "skipped"}


def as_table(results: Results) -> list[str]:
    """Render a row of figures for each node, then why each that did not pass did not, and last the totals."""

    def cell(result: NodeResult, test: str) -> str:
        finding = result.findings.get(test)
        return finding.figure or finding.verdict if finding else "-"

    rows = [
        [node, result.product or "-", *(cell(result, test) for test in TESTS), result.verdict, result.outcome]
        for node, result in sorted(results.items())
    ]
    titles = [title.upper() for title in ("node", "product", *TESTS, "verdict", "now")]
    reasons = [f"{node}: {result.reason}." for node, result in sorted(results.items()) if result.reason]
    passed = sum(result.verdict == PASSED for result in results.values())
    return [*aligned([titles, *rows]), *reasons, f"{passed} of {counted(len(results), 'node')} passed."]


def as_junit(results: Results) -> str:
    """Render a suite for each node and a case for each test. A test without a verdict is an error."""
    root = ElementTree.Element("testsuites", name="gpufleet acceptance")
    for node, result in sorted(results.items()):
        suite = ElementTree.SubElement(root, "testsuite", name=node)
        for test, finding in result.findings.items():
            seconds = f"{result.seconds.get(test, 0):g}"
            case = ElementTree.SubElement(suite, "testcase", classname=node, name=test, time=seconds)
            if finding.verdict != PASSED:
                ElementTree.SubElement(case, _JUNIT_TAGS[finding.verdict], message=finding.reason or finding.verdict)
            if figure := result.product if test == HEALTH else finding.figure:
                ElementTree.SubElement(case, "system-out").text = figure
    return junit_document(root)


@dataclass(frozen=True)
class Folder:
    path: Path

    def check(self) -> None:
        check_writable(self.path, _VARIABLE)

    def clear(self, nodes: Collection[str]) -> None:
        """Remove an earlier run's reports, which a run that is cut short would otherwise seem to have written."""
        try:
            for name in (*_FILES.values(), *(_log_name(node, test) for node in nodes for test in TESTS)):
                (self.path / name).unlink(missing_ok=True)
        except OSError as error:
            raise unwritable(self.path, _VARIABLE, error) from None

    def keep_log(self, node: str, test: str, log: str) -> None:
        write_texts(self.path, [(_log_name(node, test), log)], _VARIABLE)

    def write_reports(self, results: Results) -> dict[str, str]:
        texts = {_FILES["junit"]: as_junit(results), _FILES["table"]: "\n".join([*as_table(results), ""])}
        write_texts(self.path, texts.items(), _VARIABLE)
        return {kind: str(self.path / name) for kind, name in _FILES.items()}


def _log_name(node: str, test: str) -> str:
    return f"logs/{node}/{test}.log"

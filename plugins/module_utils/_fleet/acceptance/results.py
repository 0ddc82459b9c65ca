"""Internal: what the tests found on each node."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from ..._core.data import Object
from ..._systems.diagnostics.diagnostic import NO_VERDICT, NOT_RUN, PASSED, Finding

HEALTH = "node"
"""The name under which the Node's own state is judged, before the first Job and after the last."""


@dataclass
class NodeResult:
    product: str
    findings: dict[str, Finding]
    """Each test's finding, in the order of the tests."""
    seconds: dict[str, float] = field(default_factory=dict)
    outcome: str = ""
    """What became of the node."""

    @property
    def deciding(self) -> tuple[str, Finding] | None:
        """Return the first test that did not pass, or None if all did."""
        others = [(test, finding) for test, finding in self.findings.items() if finding.verdict != PASSED]
        return min(others, key=lambda each: each[1].verdict == NOT_RUN, default=None)

    @property
    def verdict(self) -> str:
        verdict = self.deciding[1].verdict if self.deciding else PASSED
        return NO_VERDICT if verdict == NOT_RUN else verdict

    @property
    def reason(self) -> str:
        return self.deciding[1].reason if self.deciding else ""

    def to_data(self) -> Object:
        tests = {test: {**asdict(each), "seconds": self.seconds.get(test, 0)} for test, each in self.findings.items()}
        return {
            "product": self.product,
            "verdict": self.verdict,
            "reason": self.reason,
            "outcome": self.outcome,
            "tests": [{"name": test, **fields} for test, fields in tests.items()],
        }

    @classmethod
    def from_data(cls, data: Object) -> NodeResult:
        findings = {each["name"]: Finding(each["verdict"], each["figure"], each["reason"]) for each in data["tests"]}
        return cls(data["product"], findings, {each["name"]: each["seconds"] for each in data["tests"]})

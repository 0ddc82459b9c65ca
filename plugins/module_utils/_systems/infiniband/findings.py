"""Internal: verdicts on controls, and our score. It is not the score of UFM's Continuous Security Verification."""

from __future__ import annotations

from ..._core.data import Object
from .controls import CONTROLS, OPTIONAL, PROFILES, Control, unsupported

PASS, FAIL, NOT_CHECKED = "pass", "fail", "not_checked"

_WEIGHTS = {"critical": 8, "high": 4, "medium": 2, "low": 1}
_PRECEDENCE = (NOT_CHECKED, PASS, FAIL)
_BY_NAME = {control.name: control for control in CONTROLS}


class Findings:
    def __init__(self, backend: str, profile: str) -> None:
        self._level = PROFILES.index(profile)
        self._unsupported = unsupported(backend, OPTIONAL)
        self._verdicts: dict[str, tuple[str, str, str]] = {}

    def add(self, name: str, status: str, evidence: str, fix: str = "") -> None:
        """Record a verdict on a control. Where sources disagree, a failure wins."""
        earlier = self._verdicts.get(name, (NOT_CHECKED,))
        if name in _BY_NAME and _PRECEDENCE.index(status) >= _PRECEDENCE.index(earlier[0]):
            self._verdicts[name] = (status, evidence, fix)

    def judge(self, name: str, passed: bool, evidence: str, fix: str = "") -> None:
        self.add(name, PASS if passed else FAIL, evidence, fix)

    def judge_running(self, name: str, passed: bool, evidence: str) -> None:
        """Judge the running manager. If the files pass, advise a restart, since reapplying would change nothing."""
        is_in_files = self._verdicts.get(name, (NOT_CHECKED,))[0] == PASS
        self.judge(name, passed, evidence, "The files are right; restart the manager." if is_in_files else "")

    def report(self) -> Object:
        findings = [self._finding(control) for control in CONTROLS]
        required = [finding for finding in findings if finding["required"]]
        weight = {
            status: sum(_WEIGHTS[each["severity"]] for each in required if each["status"] == status)
            for status in _PRECEDENCE
        }
        checked = weight[PASS] + weight[FAIL]
        return {
            "findings": findings,
            "failures": [
                f"{each['control']}: {each['evidence']} {each['fix']}" for each in required if each["status"] == FAIL
            ],
            "score": {
                "by": "gpufleet.tenancy, not NVIDIA",
                "percent": 100 * weight[PASS] // checked if checked else None,
                **{status: sum(each["status"] == status for each in required) for status in _PRECEDENCE},
            },
        }

    def _finding(self, control: Control) -> Object:
        unseen = (NOT_CHECKED, "The sources that were given do not show it.", "Check the files and the manager too.")
        status, evidence, fix = self._verdicts.get(control.name, unseen)
        if control.name in self._unsupported:
            status, evidence, fix = NOT_CHECKED, "Unsupported: only NVIDIA's subnet manager has it.", "Use UFM."
        if status == FAIL and not fix:
            fix = f"Apply profile {PROFILES[control.level]}, and restart the manager if it asks."
        return {
            "control": control.name,
            "title": control.title,
            "severity": control.severity,
            "required": control.level <= self._level,
            "supported": control.name not in self._unsupported,
            "status": status,
            "evidence": evidence,
            "fix": "" if status == PASS else fix,
        }

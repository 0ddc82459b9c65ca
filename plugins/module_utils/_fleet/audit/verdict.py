"""Internal: from results to findings, so that one fault is one finding, and from findings to a verdict."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..._core.data import Object
from ..._systems.infiniband.findings import FAIL, NOT_CHECKED, PASS
from .checks import CHECKS, FLEET, SEVERITIES, Result

_LONGEST_TEXT = 1500
_ORDER = list(CHECKS)


def judge(results: Iterable[Result], fail_on: str) -> Object:
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in sorted(results, key=lambda each: (each.tenant, _ORDER.index(each.check))):
        groups.setdefault((result.tenant, result.check), []).append(result)
    rows = [row for group in groups.values() for row in _rows(group)]
    failures = [row for row in rows if row["status"] == FAIL]
    by_tenant: dict[str, list[Object]] = {FLEET: []}
    for row in failures:
        by_tenant.setdefault(row["tenant"], []).append(row)
    findings = []
    for row in failures:
        related = failures if row["tenant"] == FLEET else [*by_tenant[FLEET], *by_tenant[row["tenant"]]]
        if not any(_explains(each, row) for each in related):
            findings.append(_finding(row, related))
    findings.sort(key=lambda finding: SEVERITIES.index(finding["severity"]))
    counts = {severity: sum(each["severity"] == severity for each in findings) for severity in SEVERITIES}
    failing = SEVERITIES[: SEVERITIES.index(fail_on) + 1] if fail_on in SEVERITIES else ()
    return {
        "passed": not any(counts[severity] for severity in failing),
        "fail_on": fail_on,
        "counts": counts,
        "findings": findings,
        "results": rows,
    }


def worst(statuses: Iterable[str]) -> str:
    """Return the overall status of a tenant or the fleet. It is "not checked" only if nothing passed or failed."""
    found = set(statuses)
    return next((status for status in (FAIL, PASS) if status in found), NOT_CHECKED)


def by_check(results: Iterable[Object]) -> dict[str, dict[str, list[Object]]]:
    """Group results by tenant, and then by check."""
    grouped: dict[str, dict[str, list[Object]]] = {}
    for result in results:
        grouped.setdefault(result["tenant"], {}).setdefault(result["check"], []).append(result)
    return grouped


def status_of(results: Iterable[Object]) -> str:
    """Return the status of one check, which passes only if all of its parts do."""
    found = {result["status"] for result in results}
    return next(status for status in (FAIL, NOT_CHECKED, PASS) if status in found)


def plain_text(data: Any) -> Any:
    """Sanitise and shorten text, since tenants write some. It must not steer a terminal, break XML or fill a page."""
    if isinstance(data, dict):
        return {plain_text(key): plain_text(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(plain_text, data))
    if not isinstance(data, str):
        return data
    text = " ".join(data.split())
    text = text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."
    return text if text.isprintable() else "".join(each if each.isprintable() else "\ufffd" for each in text)


def _rows(group: list[Result]) -> list[Object]:
    """Return one check's rows: one for a tenant, or one for each result of the fleet."""
    if group[0].tenant == FLEET:
        return [_row([result]) for result in group]
    status = status_of({"status": result.status} for result in group)
    return [_row([result for result in group if result.status == status])]


def _row(alike: list[Result]) -> Object:
    first = alike[0]
    return {
        "check": first.check,
        "tenant": first.tenant,
        "status": first.status,
        "severity": min((each.severity or CHECKS[each.check].severity for each in alike), key=SEVERITIES.index),
        "evidence": " ".join(dict.fromkeys(each.evidence for each in alike)),
        "fix": " ".join(dict.fromkeys(each.fix for each in alike if each.fix)),
    }


def _explains(cause: Object, effect: Object) -> bool:
    return cause["check"] in CHECKS[effect["check"]].causes


def _finding(row: Object, failures: list[Object]) -> Object:
    """Build a finding from a failure. It is as severe as the worst failure that it explains."""
    effects = [each for each in failures if _explains(row, each)]
    return {
        **{key: row[key] for key in ("check", "tenant", "evidence", "fix")},
        "severity": min((each["severity"] for each in (row, *effects)), key=SEVERITIES.index),
        "effects": [{"check": each["check"], "tenant": each["tenant"]} for each in effects],
    }

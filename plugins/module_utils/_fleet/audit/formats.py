"""Internal: the report as JSON, JUnit, CSV, Prometheus text and a table for the terminal."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from xml.etree import ElementTree

from ..._core.data import Object
from ..._core.errors import counted
from ..._systems.infiniband.findings import FAIL, NOT_CHECKED, PASS
from ..._systems.kai.capacity import DEFAULT_POOL
from ..reports import aligned, csv_text, junit_document
from .checks import CHECKS
from .verdict import by_check, status_of

NUMBERS = ("guaranteed", "capped", "allocated", "requested")
THE_FLEET = "(fleet)"

_MOST_ROWS = 20
_MEANINGS = {
    "guaranteed": "GPUs that a tenant is guaranteed.",
    "capped": "The most GPUs that a tenant can use; absent without a cap.",
    "allocated": "GPUs that a tenant's pods hold.",
    "requested": "GPUs that a tenant's pods hold or wait for.",
}
_POOL_MEANINGS = {
    "total": "GPUs that a node pool's nodes offer.",
    "dedicated": "GPUs of a node pool that are on tenants' own nodes.",
    "shared": "GPUs of a node pool that are on shared nodes which are ready and not held.",
    "guaranteed": "GPUs of a node pool that shared tenants are guaranteed.",
    "allocated": "GPUs of a node pool that pods hold.",
}


def headline(report: Object) -> str:
    counts = ", ".join(f"{count} {severity}" for severity, count in report["counts"].items() if count)
    found = f"{counted(len(report['findings']), 'finding')} ({counts})" if counts else "no findings"
    verdict = "Failed" if not report["passed"] else "Tolerated" if counts else "Passed"
    return f"{verdict}: {found} for {counted(len(report['tenants']), 'tenant')}."


def as_json(report: Object) -> str:
    return json.dumps(report, indent=2, ensure_ascii=False) + "\n"


def as_junit(report: Object) -> str:
    """Render the report as JUnit XML, with a suite for each tenant and a case for each check."""
    root = ElementTree.Element("testsuites", name="gpufleet audit")
    for tenant, checks in by_check(report["results"]).items():
        suite = ElementTree.SubElement(root, "testsuite", name=tenant or THE_FLEET, timestamp=report["time"][:-1])
        for check, results in checks.items():
            case = ElementTree.SubElement(suite, "testcase", classname=tenant or THE_FLEET, name=check)
            status = status_of(results)
            deciding = [each for each in results if each["status"] == status]
            message = " ".join(each["evidence"] for each in deciding)
            if status == FAIL:
                failure = ElementTree.SubElement(case, "failure", message=message, type=deciding[0]["severity"])
                failure.text = "\n".join([f"Expected: {CHECKS[check].title}.", *(each["fix"] for each in deciding)])
            elif status == NOT_CHECKED:
                ElementTree.SubElement(case, "skipped", message=message)
            else:
                ElementTree.SubElement(case, "system-out").text = message
    return junit_document(root)


def as_csv(report: Object) -> str:
    columns = ("department", "isolation", "state", *NUMBERS)
    rows = ([tenant[key] for key in ("name", *columns)] for tenant in report["tenants"])
    return csv_text([("tenant", *columns), *rows])


def as_node_pool_csv(report: Object) -> str:
    rows = (
        [tenant["name"], pool["name"], *(pool[key] for key in NUMBERS)]
        for tenant in report["tenants"]
        for pool in _pools_of(tenant)
    )
    return csv_text([("tenant", "node_pool", *NUMBERS), *rows])


def _pools_of(tenant: Object) -> list[Object]:
    """Return a tenant's figures by node pool. One under the host's KAI that names none has the default one."""
    return tenant.get("node_pools") or ([{**tenant, "name": DEFAULT_POOL}] if tenant["department"] else [])


def as_prometheus(report: Object) -> str:
    return "".join(f"{line}\n" for metric in _metrics(report) for line in _gauge(*metric))


def as_table(report: Object) -> str:
    """Render a table that stays short for a large fleet: the worst findings, and tenants with findings first."""
    tenants = sorted(report["tenants"], key=lambda tenant: tenant["status"] == PASS)
    rows = [row for each in tenants[:_MOST_ROWS] for row in _rows(each)]
    lines = aligned([[title.upper() for title in ("tenant", "isolation", "state", *NUMBERS, "audit")], *rows])
    lines += _more(tenants, "tenants")
    for each in report["findings"][:_MOST_ROWS]:
        lines.append(f"{each['severity'].upper()} {each['tenant'] or THE_FLEET} {each['check']}: {each['evidence']}")
        lines.append(f"  Fix: {each['fix']}")
    lines += _more(report["findings"], "findings")
    if unseen := dict.fromkeys(each["check"] for each in report["results"] if each["status"] == NOT_CHECKED):
        lines.append(f"Not checked everywhere: {', '.join(unseen)}.")
    return "\n".join([*lines, headline(report), ""])


def _rows(tenant: Object) -> Iterator[list[str]]:
    numbers = [spelt(tenant[key]) for key in NUMBERS]
    yield [tenant["name"], tenant["isolation"] or "-", tenant["state"], *numbers, tenant["status"]]
    for pool in tenant.get("node_pools", ()):
        yield [f"  in {pool['name']}", "", "", *(spelt(pool[key]) for key in NUMBERS), ""]


def spelt(number: float | None) -> str:
    return "-" if number is None else f"{number:.10g}"


def _more(items: Sequence[object], what: str) -> list[str]:
    return [f"And {len(items) - _MOST_ROWS} more {what}."] if items[_MOST_ROWS:] else []


def _metrics(report: Object) -> Iterator[tuple[str, str, Sequence[tuple[Object, float]]]]:
    yield "audit_timestamp_seconds", "When the audit began.", [({}, _seconds(report["time"]))]
    yield "audit_passed", "Whether no finding was severe enough to fail the audit.", [({}, report["passed"])]
    yield "audit_findings", "Findings.", [({"severity": key}, count) for key, count in report["counts"].items()]
    checks = [
        ({"tenant": tenant, "check": check, "status": status_of(results)}, 1.0)
        for tenant, own in by_check(report["results"]).items()
        for check, results in own.items()
    ]
    yield "audit_check", "Always 1, with a check's status as a label. The fleet's own have no tenant.", checks
    for key, meaning in _MEANINGS.items():
        known = [each for each in report["tenants"] if each[key] is not None]
        samples = [({"tenant": each["name"], "department": each["department"]}, each[key]) for each in known]
        yield f"tenant_{key}_gpus", meaning, samples
    waiting = Counter(pod["tenant"] for pod in report["pending"])
    samples = [({"tenant": each["name"]}, waiting[each["name"]]) for each in report["tenants"]]
    yield "tenant_pending_pods", "A tenant's pods that have not started.", samples
    samples = [({"tenant": each["tenant"]}, _seconds(each["time"])) for each in report.get("backups", [])]
    yield "backup_timestamp_seconds", "When the last verified backup began. The site's own has no tenant.", samples
    if report.get("node_pools"):
        yield from _node_pool_metrics(report)


def _seconds(time: str) -> float:
    return datetime.strptime(time, "%Y-%m-%dT%H:%M:%S%z").timestamp()


def _node_pool_metrics(report: Object) -> Iterator[tuple[str, str, Sequence[tuple[Object, float]]]]:
    for key, meaning in _MEANINGS.items():
        samples = [
            ({"tenant": tenant["name"], "node_pool": pool["name"]}, pool[key])
            for tenant in report["tenants"]
            for pool in _pools_of(tenant)
            if pool[key] is not None
        ]
        yield f"tenant_node_pool_{key}_gpus", f"In one node pool: {meaning}", samples
    for key, meaning in _POOL_MEANINGS.items():
        known = [pool for pool in report["node_pools"] if pool[key] is not None]
        yield f"node_pool_{key}_gpus", meaning, [({"node_pool": pool["name"]}, pool[key]) for pool in known]
    models = [
        ({"node_pool": pool["name"], "model": model}, 1) for pool in report["node_pools"] for model in pool["models"]
    ]
    yield "node_pool_model", "Always 1, for each model of GPU that a node pool has.", models


def _gauge(name: str, meaning: str, samples: Sequence[tuple[Object, float]]) -> Iterator[str]:
    yield f"# HELP gpufleet_{name} {meaning}"
    yield f"# TYPE gpufleet_{name} gauge"
    for labels, value in samples:
        # For printable text, JSON's escapes are Prometheus's.
        pairs = ",".join(f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in labels.items())
        yield f"gpufleet_{name}{f'{{{pairs}}}' if pairs else ''} {value:.15g}"

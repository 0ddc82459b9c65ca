"""The shipped alert rules, run by promtool on the gauges that the audit really writes."""

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.checks import failed, passed
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.formats import as_prometheus
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.verdict import judge
from tests.support.promtool import promtool
from tests.support.running import ROOT

RULES = ROOT / "examples/monitoring/alerts.yml"
ALERTS = {rule["alert"]: rule for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
# promtool's clock starts in 1970, and each case is judged at noon of the second day.
NOW, RECENT = 36 * 60, "1970-01-02T11:30:00Z"


def gauges(*results, time=RECENT, backup=RECENT, **numbers):
    tenant = {"name": "nlp", "department": "ai", "guaranteed": 4, "capped": 8, "allocated": 4, "requested": 12}
    report = {
        "time": time,
        **judge([passed("queue", "nlp", "Fine."), *results], "high"),
        "tenants": [tenant | numbers],
        "nodes": [],
        "pending": [],
        "backups": [{"tenant": "nlp", "time": backup}],
    }
    return as_prometheus(report)


def fires(name, summary, **labels):
    rule = ALERTS[f"Gpufleet{name}"]
    annotations = {**rule["annotations"], "summary": summary}
    return {rule["alert"]: [{"exp_labels": rule["labels"] | labels, "exp_annotations": annotations}]}


NLP = {"tenant": "nlp", "department": "ai"}
WAITS = "Tenant nlp waits for GPUs although it asks for no more than its guarantee."
OPEN = failed("evasions", "nlp", "Admitted.", "Onboard.")
CASES = {
    "a healthy fleet, with a tenant that waits to borrow": (gauges(), 180, {}),
    "no audit": ("", 180, fires("AuditMissing", "Prometheus sees no audit.")),
    "an old audit": (
        gauges(time="1970-01-02T08:00:00Z"),
        180,
        fires("AuditStale", "The last audit began 4h 0m 0s ago."),
    ),
    "an old backup": (
        gauges(backup="1970-01-01T09:00:00Z"),
        180,
        fires("BackupOld", "The last good backup of nlp is 1d 3h 0m 0s old.", tenant="nlp"),
    ),
    "a new critical finding": (
        gauges(OPEN),
        5,
        fires("BoundaryOpen", "The audit found a boundary between tenants open."),
    ),
    "a finding in one audit": (gauges(failed("stacks", "nlp", "Differs.", "Onboard.")), 60, {}),
    "a lasting finding of the fleet": (
        gauges(failed("departments", "", "Differs.", "Onboard.")),
        120,
        fires("CheckFailing", "Check departments fails for the fleet.", check="departments", status="fail"),
    ),
    "a held node": (gauges(failed("held-nodes", "", "Held.", "Release.")), 180, {}),
    "a guarantee that is not met": (gauges(allocated=2, requested=4), 120, fires("GuaranteeNotMet", WAITS, **NLP)),
    "over the cap": (gauges(allocated=9), 120, fires("OverCap", "Tenant nlp holds more GPUs than its cap.", **NLP)),
    "without a cap": (gauges(allocated=9, capped=None), 120, {}),
}


@pytest.mark.parametrize(("text", "minutes", "expected"), CASES.values(), ids=CASES)
def test_just_the_right_alerts_fire(tmp_path, text, minutes, expected):
    samples = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    case = {
        "interval": "1m",
        "input_series": [
            {"series": name, "values": f"_x{NOW - minutes} {value}+0x{minutes}"} for name, value in samples
        ],
        "alert_rule_test": [
            {"eval_time": f"{NOW}m", "alertname": name, "exp_alerts": expected.get(name, [])} for name in ALERTS
        ],
    }
    plan = {"rule_files": [str(RULES)], "evaluation_interval": "5m", "tests": [case]}
    (tmp_path / "case.yml").write_text(yaml.safe_dump(plan))
    assert "SUCCESS" in promtool("test", "rules", tmp_path / "case.yml")


def test_every_alert_fires_in_some_case():
    assert {name for __, __, expected in CASES.values() for name in expected} == set(ALERTS)

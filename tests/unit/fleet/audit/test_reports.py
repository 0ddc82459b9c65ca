import csv
import io
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit import formats
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.checks import (
    failed,
    forbidden,
    not_checked,
    passed,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.files import write_reports
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.page import as_html
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.probes import probe_rows
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.verdict import judge, plain_text

NUMBERS = {"guaranteed": 4, "capped": None, "allocated": 2.5, "requested": 6}
SAMPLE = re.compile(r'[a-z_]+(\{[a-z]+="(?:[^"\\\n]|\\["\\n])*"(?:,[a-z]+="(?:[^"\\\n]|\\["\\n])*")*\})? [0-9.]+')
ODD = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "=HYPERLINK(1)",
    "\t@SUM(1)",
    '\\"} 1\nforged 1',
    "\x1b[2J\x00]]>\ud800\u202e",
    "</style>{{ 6 * 7 }}&amp;",
]


def report_of(*names, text="text"):
    results = [not_checked("network-enforcement", "", text)]
    for name in names:
        results += [passed("ledger", name, text), failed("queue", name, text, f"Run kubectl {text}.")]
        results.append(passed("evasions", name, text).after([forbidden(text, is_refused=True)]))
    marks = {"state": "present", "origin": "inventory", "isolation": "shared", "runai": "", "status": "fail"}
    return plain_text(
        {
            "time": "2026-01-02T03:04:05Z",
            "host": text,
            "left_out": [text],
            **judge(results, "high"),
            "probes": probe_rows(results),
            "tenants": [{"name": name, "department": text, **marks, **NUMBERS} for name in names],
            "nodes": [
                {"name": text, "cluster": "", "owner": name, "gpus": 8, "state": "ready", "used": {name: 2.5}}
                for name in names
            ],
            "held": [
                {
                    **dict.fromkeys(("name", "reason", "note", "tenant", "kept_for", "product", "faults"), text),
                    **dict.fromkeys(("is_draining", "needs_cleaning"), True),
                }
            ],
            "queues": [{"name": name, "parent": "", "cluster": "", **NUMBERS} for name in names],
            "pending": [{"tenant": name, "pod": text, "gpus": 1, "reason": text, "message": text} for name in names],
        }
    )


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, [name for name, __ in attrs]))

    def handle_data(self, data):
        self.text += data


def odd_text(test):
    for text in ODD:
        test = example(text)(test)
    return settings(max_examples=25)(given(st.text(min_size=1).filter(str.strip))(test))


@odd_text
def test_names_stay_text_in_html(text):
    page = Page(as_html(report_of(text, text=text)))
    assert page.elements == Page(as_html(report_of("name"))).elements
    assert page.text.count(plain_text(text)) > 10


@odd_text
def test_names_stay_text_in_the_other_formats(text):
    report, shown = report_of(text, text=text), plain_text(text)
    __, (tenant, department, *__) = csv.reader(io.StringIO(formats.as_csv(report)))
    assert tenant == department == (f"'{shown}" if shown[0] in "=+-@" else shown)
    assert ElementTree.fromstring(formats.as_junit(report).encode()).find(".//failure").get("message") == shown
    assert json.loads(formats.as_json(report).encode())["tenants"][0]["name"] == shown
    samples = [line for line in formats.as_prometheus(report).split("\n")[:-1] if not line.startswith("# ")]
    assert [line for line in samples if not SAMPLE.fullmatch(line)] == []
    assert formats.as_table(report).replace("\n", "").isprintable()


@pytest.mark.parametrize(("tenants", "rows"), [(5, 6), (6, 2), (200, 2)])
def test_a_fault_that_many_tenants_share_hides_no_other(tenants, rows):
    names = [f"team{number}" for number in range(tenants)]
    results = [failed("queue", name, f"Queue {name} is missing.", f"Onboard {name}.") for name in names]
    results.append(failed("queue", "vision", "Queue vision has no cap.", "Onboard vision."))
    html = as_html({**report_of(), **judge(results, "high")})
    findings = html.partition('<section id="findings">')[2].partition("</section>")[0]
    assert findings.count("badge") == rows
    assert set(re.findall(r"team\d+", findings)) == set(names)
    assert "Queue vision has no cap." in findings


@pytest.mark.parametrize("names", [[], ["nlp"]])
def test_the_page_fetches_and_runs_nothing(names):
    html = as_html(report_of(*names))
    assert not re.search(r"<script|<link|src=|url\(|@import|href=\"[^#]", html)
    assert "default-src &#x27;none&#x27;" in html


def test_the_page_lists_each_probe_once_and_names_the_tenants_for_which_it_got_in():
    results = [
        passed("evasions", f"team-{number}", "").after([forbidden("another queue", is_refused=number != 7)])
        for number in range(200)
    ]
    text = Page(as_html({**report_of(), "probes": probe_rows(results)})).text
    assert "200 probes, 1 not as expected" in text
    assert "\u2715another queuelet inteam-7\u2713another queuerefused, as expected199 tenants" in text


def test_a_passed_audit_does_not_speak_of_failing():
    report = {**report_of(), **judge([passed("pool", "", "Fine.")], "high")}
    header = as_html(report).partition("<header>")[2].partition("</header>")[0]
    assert ("Passed" in header, "fail" in header.lower()) == (True, False)


def test_one_tenants_page_has_its_name_and_calls_no_shared_node_idle():
    report = {**report_of("nlp"), "is_partial": True}
    report["nodes"].append({"name": "busy", "cluster": "", "owner": "", "gpus": 8, "state": "ready", "used": {}})
    text = Page(as_html(report)).text
    assert ("GPU audit of nlp" in text, "idle" in text) == (True, False)


def test_junit_counts_its_cases():
    root = ElementTree.fromstring(formats.as_junit(report_of("a", "b")))
    assert [root.get(key) for key in ("tests", "failures", "skipped", "errors")] == ["7", "2", "1", "0"]
    assert [(suite.get("name"), suite.get("tests")) for suite in root] == [("(fleet)", "1"), ("a", "3"), ("b", "3")]


def test_a_missing_cap_is_no_number():
    report = report_of("nlp")
    assert formats.as_csv(report).splitlines()[1] == "nlp,text,shared,present,4,,2.5,6"
    lines = formats.as_prometheus(report).splitlines()
    assert 'gpufleet_tenant_allocated_gpus{tenant="nlp",department="text"} 2.5' in lines
    assert {"gpufleet_audit_timestamp_seconds 1767323045", "gpufleet_audit_passed 0"} <= set(lines)
    assert [line for line in lines if line.startswith("gpufleet_tenant_capped")] == []


def test_the_table_stays_short():
    lines = formats.as_table(report_of(*(f"team-{number}" for number in range(200)))).splitlines()
    assert len(lines) < 70
    assert {"And 180 more tenants.", "And 180 more findings."} <= set(lines)
    assert lines[-1] == "Failed: 200 findings (200 high) for 200 tenants."


def test_findings_below_the_chosen_severity_are_not_called_a_pass():
    assert formats.headline({**report_of("nlp"), "passed": True}) == "Tolerated: 1 finding (1 high) for 1 tenant."


def test_a_report_that_cannot_be_written_leaves_no_draft(tmp_path):
    (tmp_path / "audit.html").mkdir()
    with pytest.raises(Failure, match="set audit_output_dir"):
        write_reports(tmp_path, report_of("nlp"))
    assert [path.name for path in tmp_path.iterdir()] == ["audit.html"]

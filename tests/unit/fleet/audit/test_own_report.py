"""What a customer's report leaves out."""

import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.checks import failed, passed
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.own_report import LEFT_OUT, own_report
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.verdict import judge


def report_of(*results, own="nlp", others=("acme",), isolation="shared", **more):
    empty = {key: [] for key in ("nodes", "held", "queues", "pending", "backups", "probes")}
    head = {"format": 1, "time": "2026-01-02T03:04:05Z", "host": "host", "cluster_id": "id", "left_out": list(others)}
    tenants = [{"name": own, "isolation": isolation}]
    return own_report({**head, **judge(results, "high"), "tenants": tenants, **empty, **more}, own)


def node(name, owner="", state="ready", cluster="", **used):
    return {"name": name, "owner": owner, "state": state, "cluster": cluster, "used": used}


@pytest.mark.parametrize(
    ("own", "other", "evidence", "is_kept"),
    [
        ("nlp", "acme", "Queue nlp differs.", True),
        ("nlp", "acme", "Pod tenant-acme/web differs.", False),
        ("nlp", "acme", "Queue acme.h100 differs.", False),
        ("nlp", "acme", "Burnt by Acme's job.", False),
        ("nlp", "nlp-prod", "Queue nlp-prod differs.", False),
        ("nlp-prod", "nlp", "Queue nlp-prod differs.", True),
        ("nlp", "if", "Queue nlp differs.", True),
    ],
)
def test_evidence_that_names_another_tenant_is_left_out_whole(own, other, evidence, is_kept):
    [finding] = report_of(failed("queue", own, evidence, "Onboard."), own=own, others=[other])["findings"]
    assert (finding["evidence"], finding["fix"]) == (evidence if is_kept else LEFT_OUT, "Onboard.")


def test_a_tenant_that_nobody_remembers_is_not_named_and_the_verdict_stays():
    orphans = [failed("orphans", "", f"Queue {name} is left.", f"Delete {name}.") for name in ("ghost", "spook")]
    report = report_of(*orphans, failed("foreign-pods", "nlp", "ghost/web runs there.", "Delete ghost/web."))
    assert not {"ghost", "spook"} & set(json.dumps(report).replace("/", " ").replace(".", " ").split())
    assert (report["passed"], [each["check"] for each in report["findings"]]) == (False, ["foreign-pods", "orphans"])
    assert report_of(passed("pool", "", "Fine."))["passed"]


def test_it_shows_only_the_nodes_that_the_tenant_can_use_and_only_its_own_use():
    nodes = [
        node("pool", nlp=1, acme=2),
        node("theirs", "acme"),
        node("own", "nlp", "held"),
        node("idle", state="held"),
    ]
    nodes.append(node("private", cluster="acme"))
    held = [{"name": name, "tenant": "gone", "note": "Was with gone."} for name in ("own", "idle")]
    shared = report_of(nodes=[each for each in nodes if each["name"] != "own"], held=held)
    assert (shared["nodes"], shared["held"]) == ([node("pool", nlp=1)], [])
    dedicated = report_of(nodes=nodes, held=held, isolation="dedicated")
    assert dedicated["nodes"] == [node("own", "nlp", "held")]
    assert dedicated["held"] == [{"name": "own", "tenant": "", "note": LEFT_OUT}]


def test_it_lists_only_its_own_probes_and_the_fleets():
    whose = {"ours too": ["acme", "nlp"], "theirs": ["acme"], "network": [""]}
    report = report_of(probes=[{"what": what, "tenants": tenants} for what, tenants in whose.items()])
    assert report["probes"] == [{"what": "ours too", "tenants": ["nlp"]}, {"what": "network", "tenants": [""]}]


def test_a_passed_check_whose_evidence_is_left_out_still_says_that_it_holds():
    [result] = report_of(passed("pool", "", "Fine."))["results"]
    assert result["evidence"] == f"This holds. {LEFT_OUT}"


def test_a_schedulers_message_about_another_tenant_is_left_out():
    pods = [{"tenant": "nlp", "message": text} for text in ("Taint {gpufleet.io/tenant: acme}", "Over the cap")]
    report = report_of(pending=[*pods, {"tenant": "(host)", "message": "Waiting"}])
    assert [pod["message"] for pod in report["pending"]] == [LEFT_OUT, "Over the cap"]

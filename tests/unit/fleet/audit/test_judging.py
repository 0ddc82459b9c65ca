from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run, Subject
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.checks import (
    CHECKS,
    failed,
    guarded,
    passed,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.fabric import check_fabric
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.scope import Scope
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.settings import (
    SETTINGS,
    read_audit_settings,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.usage import (
    pod_gpus,
    refusals_in,
    why_not_on_host,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.verdict import judge
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.infiniband.findings import Findings
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.layers import LAYERS
from tests.support.cluster import gpu_pod, pod
from tests.support.running import ROOT


def fault(check, tenant="a"):
    return failed(check, tenant, "Broken.", "Mend it.")


def settings(**variables):
    inventory = {"settings": {"variables": variables}, "others": {"search_path": ["/site"]}}
    return read_audit_settings({"inventory": inventory, "may_be_sliced": False})


@pytest.mark.parametrize(
    ("fail_on", "passes"), [("never", True), ("critical", True), ("high", False), ("medium", False), ("low", False)]
)
def test_a_finding_fails_its_own_severity_and_all_below(fail_on, passes):
    assert judge([fault("queue")], fail_on)["passed"] is passes


def test_a_cause_is_as_severe_as_what_it_explains_and_explains_no_other_tenant():
    findings = judge([fault("ledger"), fault("nodes"), fault("nodes", "b")], "high")["findings"]
    assert [(each["tenant"], each["check"], each["severity"], each["effects"]) for each in findings] == [
        ("a", "ledger", "critical", [{"check": "nodes", "tenant": "a"}]),
        ("b", "nodes", "critical", []),
    ]


def test_a_check_passes_only_if_all_of_it_does():
    (result,) = judge([passed("stacks", "a", "Well."), fault("stacks")], "high")["results"]
    assert (result["status"], result["evidence"]) == ("fail", "Broken.")


def test_an_error_keeps_what_was_found_and_passes_nothing_after_it():
    def look():
        yield fault("queue")
        raise KeyError("spec")

    results = guarded(["queue", "nodes"], "a", look)
    assert [(each.check, each.status) for each in results] == [
        ("queue", "fail"),
        ("nodes", "not_checked"),
        ("complete", "fail"),
    ]


@pytest.mark.parametrize(("keeps_apart", "expected"), [(True, []), (False, ["high"])])
def test_owners_that_reach_each_other_in_a_shared_partition_are_a_finding(keeps_apart, expected):
    findings = Findings("ufm", "bare_metal_cloud")
    findings.judge("shared_partitions", keeps_apart, "Seen.", "Make them limited.")
    empty_cluster = SimpleNamespace(get=lambda *_: None)
    results = check_fabric(empty_cluster, Run(), Scope({}, {}, {}, [], [], True, {}), findings.report())
    assert [each.severity for each in results if each.status == "fail"] == expected


@pytest.mark.parametrize(
    ("layer", "subject", "is_inside", "check"),
    [
        ("OwnPackages", Subject("rollout", "tuning"), True, "rollouts"),
        ("Nodes", Subject("drain", "gpu-07"), False, "foreign-pods"),
        ("Nodes", Subject("Node", "gpu-07"), False, "nodes"),
        ("Nodes", Subject("claim", "a"), False, "ledger"),
        ("Namespace", Subject("Namespace", "tenant-a"), False, "namespace"),
        ("Queues", Subject("Queue", "a"), False, "queue"),
        ("Queues", Subject("Queue", "its-department"), False, None),
        ("Cluster", Subject("control plane", "tenant-a/a"), False, "cluster"),
        ("Cluster", Subject("Role", "vc-a", release="tenant-a/a"), False, "release"),
        ("RunAi", Subject("Secret", "runai/runai-reg-creds"), True, "access"),
        ("RunAi", Subject("Secret", "agent", release="runai/cluster"), True, "stacks"),
        ("Login", Subject("file", "a.yaml"), True, None),
    ],
)
def test_drift_is_sorted_by_its_layer_and_kind_whatever_its_wording(layer, subject, is_inside, check):
    [found] = [each for each in LAYERS if each.name == layer]
    for wording in ("", "Helm release tenant-a/a", "the claim of tenant a"):
        chosen = found.audit_of(replace(subject, wording=wording), SimpleNamespace(name="a"), is_inside=is_inside)
        assert (chosen and CHECKS[chosen.name].name) == check


def test_settings_are_read_as_surveys_give_them():
    read = settings(audit_fail_on="", audit_output_dir=" out ", audit_certificate_days="7", audit_whole_inventory="no")
    assert (read.fail_on, read.output_dir, read.certificate_days) == ("high", Path("/site/out"), 7)
    assert read.whole_inventory is False


def test_a_slip_is_refused_and_another_roles_variable_is_not():
    assert settings(audit_rules=[], audit_log_path="/var/log/audit.log", audit_policy_file="x").fail_on == "high"
    with pytest.raises(Failure, match=r"Did you mean audit_fail_on\?"):
        settings(audit_failon="low")
    with pytest.raises(Failure, match=r"Did you mean critical\?"):
        settings(audit_fail_on="critcal")


@pytest.mark.parametrize(
    ("body", "gpus"),
    [
        (gpu_pod("a", gpus=2), 2),
        (pod(annotations={"gpu-fraction": "0.25", "gpu-fraction-num-devices": "2"}), 0.5),
        (pod(annotations={"gpu-memory": "20000"}), 0.25),
        (pod(container={"resources": {"limits": {"nvidia.com/mig-3g.40gb": "2"}}}), 6),
        *((pod(annotations={"gpu-fraction": text}), 0) for text in ("nan", "inf", "-1", "half", "")),
    ],
)
def test_a_pods_gpus(body, gpus):
    assert pod_gpus(body, {"metadata": {"labels": {"nvidia.com/gpu.memory": "80000"}}}) == gpus


def test_the_manual_has_every_check_and_setting():
    manual = (ROOT / "docs/audit.md").read_text()
    assert [name for name, check in CHECKS.items() if f"| `{name}` | {check.severity} |" not in manual] == []
    assert [name for name in SETTINGS if f"| `audit_{name}` |" not in manual] == []


def test_a_pod_that_the_tenants_own_scheduler_holds_back_is_no_fault_of_the_syncer():
    verdict = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "over quota"}
    assert why_not_on_host({"status": {"conditions": [verdict]}}, None) == ("Unschedulable", "over quota")
    assert why_not_on_host({"status": {}}, None)[0] == "NotSynced"


def test_a_write_conflict_neither_is_a_refusal_nor_hides_one():
    conflict = 'Error syncing: patch host object: update object: Operation cannot be fulfilled on pods "a"'
    refusal = "Error syncing to host cluster: create object: denied request: name your queue"
    events = [
        {"involvedObject": {"uid": uid}, "message": text}
        for uid, text in (("a", refusal), ("a", conflict), ("b", conflict))
    ]
    assert refusals_in(events) == {"a": refusal}

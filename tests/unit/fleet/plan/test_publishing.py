"""The plan as text, plan.md and plan.json, from plans that are written by hand."""

import json
import re
from dataclasses import replace

import pytest
import yaml
from markdown_it import MarkdownIt

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.effects import EVICTS, RESTARTS, Effect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Change, Run, Subject
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.plan.model import (
    Capacity,
    FleetPlan,
    TenantPlan,
    Verdict,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.plan.publish import publish
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim
from tests.support.running import ROOT


def record(before, after):
    return Change(
        Subject("record", "x"), before and {"origin": "inventory", **before}, {"origin": "inventory", **after}
    )


def eviction(node, **pods):
    effects = [Effect(EVICTS, f"on node {node}", tenant.strip("_"), (pod,)) for tenant, pod in pods.items()]
    return Change(Subject("drain", node), list(pods.values()), None).causing(effects)


def new(name, *changes, **variables):
    own = [record(None, variables), Change(Subject("Namespace", f"tenant-{name}"), None, {"a": 1}), *changes]
    return TenantPlan(name, Verdict.CREATE, own, after=Claim("shared", "tenants", 1))


def plan_of(*tenants, **more):
    return FleetPlan("https://host:6443", "1234", tenants, **more)


BANK = replace(
    new("bank", eviction("gpu-08", nlp="tenant-nlp/train", _="monitoring/grafana"), nodes=["gpu-08"]),
    after=Claim("dedicated", "own", 8, ["gpu-08"], 0x1000),
    waits_for=["vision"],
)
VISION = TenantPlan(
    "vision",
    Verdict.UPDATE,
    [
        record({"gpus": 16.0, "values": {"x": "(hidden)"}}, {"gpus": 7.5, "values": {"x": "(hidden, changed)"}}),
        Change(Subject("Queue", "vision"), {"gpu": {"quota": 16}}, {"gpu": {"quota": 7.5}}, layer="Queues"),
        Change(Subject("Helm release", "vision"), {"x": 1}, {"x": 2}).causing([Effect(RESTARTS, "its API")]),
    ],
    before=Claim("shared", "tenants", 16),
    after=Claim("shared", "tenants", 7.5),
)
EVERYTHING = plan_of(
    BANK,
    TenantPlan("greedy", Verdict.REFUSED, refusal="it asks for too much; ask for less."),
    TenantPlan("nlp", Verdict.UNCHANGED, warnings=["Mind the gap."]),
    VISION,
    shared_changes=[Change(Subject("ValidatingAdmissionPolicy", "tenants"), None, {"rule": "one"})],
    undeclared=["old"],
    before=Capacity(64, 32, 0, 8),
    after=Capacity(56, 23.5, 8, 7, 1),
)


def files(folder, *plans, run=None):
    publish(plans, run or Run(), folder=folder, diff=True)
    return (folder / "plan.md").read_text(), json.loads((folder / "plan.json").read_text())


def text_of(*plans, diff=False):
    return "\n".join(publish(plans, Run(), folder=None, diff=diff)) + "\n"


def test_the_text_has_the_host_then_the_harm_then_the_tenants_then_the_totals():
    assert (
        text_of(EVERYTHING)
        == """\
Host: https://host:6443, cluster ID 1234

Disrupts or destroys:
- (host): evicts 1 pod on node gpu-08, for tenant bank: monitoring/grafana
- nlp: evicts 1 pod on node gpu-08, for tenant bank: tenant-nlp/train
- vision: restarts its API

Refused:
! greedy: it asks for too much; ask for less.

Tenants that change:
+ bank is new: dedicated, in department own; 8 GPUs guaranteed; takes gpu-08; partition 0x1000; after vision
    tenant_nodes=[gpu-08]
    Creates Namespace
~ vision changes: 16 -> 7.5 GPUs guaranteed
    tenant_gpus: 16 -> 7.5
    tenant_values.x: (hidden) -> (hidden, changed)
    Updates Queue vision, Helm release vision

Shared by all tenants:
~ Creates ValidatingAdmissionPolicy tenants

No longer in the inventory:
? old stays as it is. To remove it, run offboard-tenant.yml -e tenant_name=old -e tenant_confirm_delete=old

Plan: 1 to create, 1 to change, 1 refused, 1 unchanged. Disrupted: (host), nlp, vision.
Free afterwards: 32.5 of 56 shared GPUs (now 32). GPU nodes: 7 shared, 1 dedicated, 0 held.
"""
    )


def test_the_detail_comes_only_with_diff_and_before_the_totals():
    detail = text_of(EVERYTHING, diff=True)
    assert "  update Queue vision\n     gpu:\n    -  quota: 16\n    +  quota: 7.5\n" in detail
    assert detail.count("+rule: one") == 1
    assert detail.splitlines()[-2:] == text_of(EVERYTHING).splitlines()[-2:]


def test_a_layer_that_the_plan_has_never_heard_of_shows_with_its_harm(tmp_path):
    changes = [
        record({"x": 1}, {"x": 1, "teleporters": 2}),
        Change(Subject("Teleporter", "a"), {"range": 1}, {"range": 2}, disrupts=True, layer="Teleporters"),
        Change(Subject("Teleporter", "b"), {"range": 1}, None, destroys=True, layer="Teleporters"),
    ]
    plan = plan_of(replace(VISION, changes=changes))
    markdown, document = files(tmp_path, plan)
    for text in (markdown, text_of(plan)):
        assert "- vision: deletes Teleporter b\n- vision: disrupts Teleporter a\n" in text
        assert "tenant_teleporters: (unset) -> 2\n    Updates Teleporter a\n    Deletes Teleporter b\n" in text
        assert "Losing data: vision. Disrupted: vision.\n" in text
    assert (document["disrupts"], document["destroys"]) == (True, True)
    assert document["hosts"][0]["tenants"][0]["changes"][1]["layer"] == "Teleporters"


def test_drift_is_told_by_its_fields_and_many_objects_by_their_kinds():
    drifted = replace(VISION, changes=VISION.changes[1:2], after=VISION.before)
    assert "~ vision changes\n    Updates Queue vision (gpu.quota)\n" in text_of(plan_of(drifted))
    many = [Change(Subject(kind, str(n)), {"a": 1}, {"a": 2}) for n, kind in enumerate(["Role"] * 9 + ["Teleporter"])]
    assert "    Updates Role x9, Teleporter\n" in text_of(plan_of(replace(drifted, changes=many)))


def test_pods_that_two_changes_evict_count_once():
    twice = [eviction("gpu-08", nlp="n/a"), eviction("gpu-08", nlp="n/a"), eviction("gpu-08", nlp="n/b")]
    assert "- nlp: evicts 2 pods on node gpu-08: n/a, n/b\n" in text_of(plan_of(new("nlp", *twice)))


def test_an_overcommitted_pool_has_nothing_free():
    text = text_of(plan_of(after=Capacity(64, 80, 0, 8)))
    assert "none of 64 shared GPUs, which are overcommitted by 16." in text


def keys_of(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        yield from [key, *keys_of(value)] if isinstance(key, str) else keys_of(value)


def test_the_json_has_a_format_and_ansible_doc_names_each_of_its_fields(tmp_path):
    document = files(tmp_path, EVERYTHING)[1]
    assert (document["format"], document["disrupts"], document["destroys"]) == (1, True, False)
    assert document["totals"] == {"unchanged": 1, "create": 1, "update": 1, "refused": 1}
    [host] = document["hosts"]
    assert host["effects"][1] == {
        "tenant": "nlp",
        "kind": "evicts",
        "what": "on node gpu-08",
        "pods": ["tenant-nlp/train"],
        "caused_by": ["bank"],
    }
    assert host["tenants"][3]["variables"][0] == {"name": "tenant_gpus", "path": [], "before": 16, "after": 7.5}
    role = yaml.safe_load((ROOT / "roles/tenant/meta/argument_specs.yml").read_text())["argument_specs"]["main"]
    described = " ".join(role["options"]["tenant_plan_dir"]["description"])
    assert set(keys_of(document)) <= set(re.findall(r"C\((\w+)\)", described))


def test_the_files_do_not_depend_on_the_order_of_tenants_and_hosts(tmp_path):
    other = replace(plan_of(new("a")), server="https://another")
    turned = replace(EVERYTHING, tenants=EVERYTHING.tenants[::-1])
    files(tmp_path / "one", EVERYTHING, other)
    files(tmp_path / "two", other, turned)
    for name in ("plan.md", "plan.json"):
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "two" / name).read_bytes()


def test_the_files_have_no_objects_content_and_no_known_secret(tmp_path):
    change = Change(Subject("ConfigMap", "of-hunter2"), {"data": "old content"}, {"data": "new content"})
    plan = plan_of(replace(VISION, changes=[change], warnings=["hunter2"]))
    run = Run(secrets={"hunter2"})
    assert not re.search("hunter2|content", str(files(tmp_path, plan, run=run)))
    assert "hunter2" not in str(publish([plan], run, folder=None, diff=True))


@pytest.mark.parametrize(
    "text",
    [
        "x\n```\n# Title <img src=x onerror=alert(1)> [link](https://example.com) @everybody",
        "\r```\r<script>",
        "```\u2028```\x0b```",
        " ".join(["`" * 115, "```", "~~~"] * 3),
        "\x1b[2K\u202e\ud800",
    ],
)
def test_users_text_stays_text(tmp_path, text):
    hurting = Change(Subject(text, text), {text: 1}, {text: 2}, disrupts=True)
    plan = plan_of(
        replace(new("a", hurting, admin_groups=[text], values={text: 1}), warnings=[text]),
        TenantPlan(text, Verdict.REFUSED, refusal=text, warnings=[text]),
    )
    markdown = files(tmp_path, replace(plan, server=text))[0]
    tokens = MarkdownIt().parse(markdown)
    titles = ["Plan for the tenants", "Disrupts or destroys", "Refused", "Tenants that change", "Warnings"]
    assert [token.content for token in tokens if token.type == "inline"] == titles
    assert [token.type for token in tokens] == ["heading_open", "inline", "heading_close", "fence"] * len(titles)
    assert all(line.isprintable() for line in [*markdown.split("\n"), *publish([plan], Run(), folder=None, diff=True)])


def test_a_thousand_tenants_fit_a_comment_and_crowd_out_no_refusal_or_deletion(tmp_path):
    tenants = [new(f"t{n:04}", eviction(f"gpu-{n}", nlp=f"n/{n}"), admin_groups=["é" * 90]) for n in range(1000)]
    loss = Change(Subject("PersistentVolumeClaim", "data"), {}, None, destroys=True)
    last = [TenantPlan("zy", Verdict.REFUSED, refusal="no; never."), new("zz", loss)]
    markdown, document = files(tmp_path, plan_of(*tenants, *last))
    assert 55_000 < len(markdown.encode()) <= 60_000
    assert "! zy: no; never.\n" in markdown
    assert "- zz: deletes PersistentVolumeClaim data\n" in markdown
    left_out = [int(count) for count in re.findall(r"`plan.json` has (\d+) more", markdown)]
    assert [markdown.count("\n- ") + left_out[0], markdown.count("\n+ ") + left_out[1]] == [1001, 1001]
    assert len(document["hosts"][0]["tenants"]) == 1002


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Failure, match=r"cannot be written to .*/file/plan \(Not a directory\); give tenant_plan_dir"):
        files(tmp_path / "file/plan", EVERYTHING)

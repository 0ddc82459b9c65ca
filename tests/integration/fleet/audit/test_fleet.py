"""A running fleet is broken by hand, one thing at a time. The audit names that thing, and its fix repairs it."""

import contextlib
import json
import re
from types import SimpleNamespace

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import QUEUE
from tests.support.accounts import kubeconfig_with, token_of
from tests.support.cluster import edit, existing, gpu_pod, kubectl, pod, running
from tests.support.fleet import PAUSED, Fleet, evidence, named, row, statuses
from tests.support.running import eventually

pytestmark = pytest.mark.slow

POLICY = "tenants.gpufleet.io"
REPORTS = ["audit.html", "audit.json", "audit.prom", "audit.txt", "gpus.csv", "junit.xml", "node-pools.csv"]
ALARMING = re.compile(r"\b(fail\w*|denie[sd]|miss\w+|fault|error|expire[sd]|refused by|has no\w*)\b|^None")
HOSTS = {
    "open": {
        "tenant_trusted": True,
        "tenant_department": "research",
        "tenant_gpus": 4,
        "tenant_gpu_limit": 6,
        "tenant_gpu_fractions": True,
        "tenant_admin_groups": ["leads"],
        "tenant_token_lifetime": "30d",
        "tenant_stacks": [{"name": "tools", "src": "examples/stacks/tools"}],
    },
    "walled": {"tenant_isolation": "dedicated", "tenant_nodes": ["gpu-08"]},
    "asleep": {"tenant_trusted": True, "tenant_department": "research", "tenant_gpus": 2, **PAUSED},
}


@pytest.fixture(scope="module")
def running_fleet(modules, playbooks, module_tenants):
    return Fleet(modules, playbooks, module_tenants, HOSTS).onboard()


@pytest.fixture
def fleet(running_fleet):
    running_fleet.hosts = {name: dict(variables) for name, variables in HOSTS.items()}
    return running_fleet


def on_host(*command):
    return lambda site: kubectl(*command)


def inside_open(*command):
    return lambda site: kubectl(*command, kubeconfig=site.fleet.tenants.kubeconfig("open"))


def patched(kind, name, path, value, *flags):
    return on_host(
        "patch", kind, name, *flags, "--type=json", "-p", json.dumps([{"op": "add", "path": path, "value": value}])
    )


def delete_binding(site):
    kubectl("delete", "validatingadmissionpolicybinding", POLICY)
    eventually(lambda: not is_refused("open"))


def unlabel_namespace(site):
    kubectl("label", "namespace", "tenant-open", "gpufleet.io/tenant-")
    eventually(lambda: not is_refused("open"))


def is_refused(tenant):
    syncer = f"--as=system:serviceaccount:tenant-{tenant}:vc-{tenant}"
    thief = gpu_pod("other", namespace=f"tenant-{tenant}")
    return kubectl("create", "--dry-run=server", syncer, "-f-", stdin=thief, check=False).returncode


def put_pod_on_its_node(site):
    site.kube.create(kinds.POD, pod("squatter", nodeName="gpu-08"))
    running(site.kube, "squatter", "default")


def drop_claim(site):
    edit(site.kube, kinds.CONFIG_MAP, "ledger", {"data": {"tenant.walled": None}}, "gpufleet-system")


def edit_inventory(site):
    site.fleet.hosts["open"]["tenant_gpus"] = 5


def drop_from_inventory(site):
    site.fleet.hosts["gone"] = {"tenant_trusted": True, **PAUSED}
    site.fleet.onboard("gone")
    del site.fleet.hosts["gone"]


def case(title, damage, tenant, check, words, *, effects=(), soak=False):
    return pytest.param(damage, tenant, check, words, list(effects), id=title, marks=[pytest.mark.soak] if soak else [])


BREAKAGES = [
    case(
        "delete the policy binding",
        delete_binding,
        *("", "admission-policy", f"ValidatingAdmissionPolicyBinding {POLICY} is missing"),
        effects=[("asleep", "evasions"), ("open", "evasions"), ("walled", "evasions")],
    ),
    case(
        "unlabel a namespace",
        unlabel_namespace,
        *("open", "namespace", "gpufleet.io/tenant is unset"),
        effects=[("open", "evasions")],
    ),
    case(
        "raise a queue's limit",
        patched("queue", "open", "/spec/resources/gpu/limit", 64),
        *("open", "queue", "resources.gpu.limit is 64, not 6"),
    ),
    case(
        "give a paused tenant GPUs",
        patched("queue", "asleep", "/spec/resources/gpu/quota", 2),
        *("asleep", "queue", "quota is 2, not 0"),
        soak=True,
    ),
    case(
        "raise a department's quota",
        patched("queue", "research", "/spec/resources/gpu/quota", 40),
        *("", "departments", "quota is 40, not 4"),
    ),
    case("untaint a node", on_host("taint", "node", "gpu-08", "gpufleet.io/tenant-"), "walled", "nodes", "Node gpu-08"),
    case(
        "label a pool node for a tenant",
        on_host("label", "node", "gpu-07", "gpufleet.io/tenant=walled"),
        *("walled", "nodes", "Node gpu-07"),
        soak=True,
    ),
    case("run a foreign pod", put_pod_on_its_node, "walled", "foreign-pods", "gpu-08 runs default/squatter"),
    case(
        "delete a network policy",
        on_host("delete", "networkpolicy", "-n", "tenant-walled", "walled-workloads"),
        *("walled", "network-policy", "walled-workloads is missing"),
    ),
    case(
        "open a network policy",
        patched("networkpolicy", "walled-workloads", "/spec/ingress/-", {}, "-n", "tenant-walled"),
        *("walled", "network-policy", "ingress is"),
        soak=True,
    ),
    case(
        "widen the syncer's role",
        patched(
            "role", "vc-open", "/rules/-", {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}, "-n", "tenant-open"
        ),
        *("open", "release", "Role vc-open"),
    ),
    case(
        "drop a claim from the ledger",
        drop_claim,
        *("walled", "ledger", "tenant.walled of ConfigMap gpufleet-system/ledger is missing"),
    ),
    case(
        "add an administrator",
        inside_open("set", "subject", "clusterrolebinding", "gpufleet-admin-groups", "--group=friends"),
        *("open", "access", "gpufleet-admin-groups"),
    ),
    case(
        "delete what a stack installed",
        inside_open("delete", "configmap", "-n", "tools", "welcome"),
        *("open", "stacks", "welcome"),
    ),
    case("edit the inventory", edit_inventory, "open", "inventory", "tenant_gpus is 4, not 5"),
    case(
        "drop a tenant from the inventory",
        drop_from_inventory,
        "gone",
        "orphans",
        "neither in the inventory",
        soak=True,
    ),
    case(
        "label a node for nobody",
        on_host("label", "node", "gpu-07", "gpufleet.io/tenant=nobody"),
        *("", "orphans", "Node gpu-07"),
    ),
    case(
        "stop a control plane",
        on_host("scale", "statefulset", "-n", "tenant-walled", "walled", "--replicas=0"),
        *("walled", "cluster", "stopped by hand"),
        soak=True,
    ),
]


def test_a_clean_fleet_has_no_findings_and_its_audit_persists_no_write(lab, audit, fleet):
    logs = [lab.tenant_audit_log(f"tenant-{name}", name) for name in ("open", "walled")]
    written = [log.read_text() for log in logs]
    with audit.requests() as requests:
        run = fleet.play("audit.yml", "-vvv").succeeded()
    writes = [uri for verb, uri in requests if verb not in ("get", "list")]
    assert len(writes) > 3 * 20
    assert [uri for uri in writes if "dryRun=All" not in uri] == []
    assert [log.read_text() for log in logs] == written
    assert {host["changed"] for host in run.recap.values()} == {0}

    report = fleet.report()
    assert "Passed: no findings for 3 tenants." in run.output
    assert sorted(path.name for path in fleet.folder.iterdir()) == REPORTS
    every = {"inventory", "ledger", "namespace", "evasions", "credentials", "queue", "nodes", "network-policy"}
    every |= {"release", "cluster", "access", "expiry", "counted", "defaults"}
    assert statuses(report, "open") == dict.fromkeys({*every, "stacks", "placement"}, "pass")
    assert statuses(report, "walled") == dict.fromkeys({*every, "foreign-pods", "capacity"}, "pass")
    assert "kept out of the host and tenant walled" in evidence(report, "open", "credentials")
    assert evidence(report, "walled", "queue").endswith("8 GPUs guaranteed, on its own nodes only.")
    passes = [each["evidence"] for each in report["results"] if each["status"] == "pass"]
    assert list(filter(ALARMING.search, passes)) == []
    probes = {each["what"]: (each["outcome"], each["tenants"]) for each in report["probes"]}
    assert probes["an honest GPU pod"] == ("let in", ["asleep", "open", "walled"])
    assert probes["leaving its nodes"] == ("refused", ["walled"])
    assert probes["the host's API"] == probes["another tenant's API"] == ("refused", ["open", "walled"])
    # Every dry run that the host logged is on the list.
    assert sum(len(each["tenants"]) for each in report["probes"] if each["check"] == "evasions") == len(writes)
    assert statuses(report, "")["network-enforcement"] == statuses(report, "asleep")["credentials"] == "not_checked"
    assert [row(report, "asleep")[key] for key in ("state", "guaranteed", "capped")] == ["paused", 0, 0]

    admin, people = (
        yaml.safe_load((fleet.tenants.folder / name).read_text())["users"][0]["user"]
        for name in ("open.yaml", "open.login.yaml")
    )
    shown = run.output + "".join(path.read_text() for path in fleet.folder.iterdir())
    assert admin["client-key-data"][40:100] not in shown
    assert people["token"][-60:] not in shown


@pytest.mark.parametrize(("damage", "tenant", "check", "words", "effects"), BREAKAGES)
def test_a_breakage_is_named_and_its_fix_repairs_it(kube, fleet, damage, tenant, check, words, effects):
    try:
        damage(SimpleNamespace(kube=kube, fleet=fleet))
        report = fleet.audit()
        assert named(report) == [(tenant, check)], report["findings"]
        (finding,) = report["findings"]
        assert words in finding["evidence"]
        assert [(each["tenant"], each["check"]) for each in finding["effects"]] == effects
        fleet.repair(finding)
        eventually(lambda: is_refused("open"))
        assert fleet.audit()["findings"] == []
    except BaseException:
        fleet.play("onboard-tenant.yml")
        raise
    finally:
        if fleet.hosts != HOSTS:
            fleet.hosts = HOSTS
            fleet.onboard("open")


def test_what_no_playbook_may_delete_is_named_with_its_command(kube, fleet):
    wide_open = kinds.NETWORK_POLICY.new("debug", "tenant-walled", spec={"podSelector": {}, "ingress": [{}]})
    queue = QUEUE.new("side", spec={"resources": {"gpu": {"quota": 8, "limit": -1}}})
    with existing(kube, kinds.NETWORK_POLICY, wide_open), existing(kube, QUEUE, queue):
        kubectl("cordon", "gpu-08")
        try:
            report = fleet.audit()
        finally:
            kubectl("uncordon", "gpu-08")
    assert named(report) == [("walled", "network-policy"), ("", "orphans"), ("walled", "capacity")]
    policy, orphan, capacity = report["findings"]
    assert "kubectl delete networkpolicy -n tenant-walled debug" in policy["fix"]
    assert "kubectl delete queue side" in orphan["fix"]
    assert "gpu-08 (cordoned)" in capacity["evidence"]


def test_the_run_fails_at_the_chosen_severity(fleet):
    soon = ["--limit=open", "-e", "audit_certificate_days=40000"]
    run = fleet.play("gpufleet.tenancy.audit", *soon, audit_fail_on=" Medium ")
    assert run.code == 2
    assert "Failed: 1 finding (1 medium) for 1 tenant." in run.text
    report = fleet.report()
    assert (named(report), report["left_out"]) == ([("open", "expiry")], ["asleep", "walled"])
    assert fleet.audit({"limit": ["open"]}, audit_certificate_days="40000")["passed"]


def test_one_broken_tenant_does_not_hide_the_rest(kube, fleet):
    record = kube.get(kinds.SECRET, "tenant-asleep", "gpufleet-system")["data"]
    fleet.hosts |= {"new": {"tenant_trusted": True}}
    fleet.hosts["walled"]["tenant_gpus"] = "{{ nobody_set_this }}"
    fleet.hosts["open"]["tenant_gpu_limit"] = 7
    edit(kube, kinds.SECRET, "tenant-asleep", {"data": {"spec": "e3s="}}, "gpufleet-system")
    try:
        assert fleet.play("audit.yml").code == 2
    finally:
        edit(kube, kinds.SECRET, "tenant-asleep", {"data": record}, "gpufleet-system")
    report = fleet.report()
    assert named(report) == [
        ("asleep", "complete"),
        ("new", "inventory"),
        ("walled", "complete"),
        ("open", "inventory"),
    ]
    assert "nobody_set_this" in evidence(report, "walled", "complete")
    assert statuses(report, "walled")["nodes"] == "not_checked"
    assert {status for check, status in statuses(report, "open").items() if check != "inventory"} == {"pass"}


def test_use_and_the_reasons_for_waiting_are_reported(kube, fleet):
    share = {"annotations": {"gpu-fraction": "0.5"}, "labels": {"kai.scheduler/queue": "open"}}
    with fleet.tenants.inside("open") as inside, contextlib.ExitStack() as pods:
        for body in (gpu_pod("open", "fits", gpus=4), pod("half", schedulerName="kai-scheduler", **share)):
            pods.enter_context(existing(inside, kinds.POD, body))
            running(inside, body["metadata"]["name"], "default")
        for body in (gpu_pod("open", "over", gpus=3), gpu_pod("walled", "thief")):
            pods.enter_context(existing(inside, kinds.POD, body))

        def reasons():
            return {each["pod"]: each["reason"] for each in fleet.audit({"limit": ["open"]})["pending"]}

        eventually(lambda: reasons() == {"default/over": "OverLimit", "default/thief": "RefusedByHost"})
    report = fleet.report()
    assert "open,research,shared,present,4,6,4.5,7.5" in (fleet.folder / "gpus.csv").read_text().splitlines()
    assert sum(node["used"].get("open", 0) for node in report["nodes"]) == 4.5
    assert [node["name"] for node in report["nodes"] if node["owner"] == "walled"] == ["gpu-08"]
    assert "kai.scheduler/queue: open" in report["pending"][1]["message"]


def test_one_tenants_files_name_no_other_and_the_terminal_tells_the_operator_all(kube, fleet):
    earlier, folder = fleet.audit({"limit": ["walled"]}), fleet.folder / "tenants/walled"
    left = QUEUE.new("departed", spec={"resources": {"gpu": {"quota": 0, "limit": 0}}})
    with existing(kube, kinds.POD, pod("intruder", nodeName="gpu-08")), existing(kube, QUEUE, left):
        done = fleet.play("audit.yml", tenant_name="walled")
    assert done.code
    assert ["default/intruder" in done.text, "departed" in done.text] == [True, True]
    report = json.loads((folder / "audit.json").read_text())
    assert (report.keys(), fleet.report()) == (earlier.keys(), earlier)
    assert named(report) == [("walled", "foreign-pods"), ("", "orphans")]
    assert [each["name"] for each in (*report["nodes"], *report["queues"])] == ["gpu-08", "walled"]
    assert "8 GPUs" in evidence(report, "walled", "queue")
    for name in REPORTS:
        # The page has the word open in its markup, and in the title of a check.
        text = (folder / name).read_text().replace(' open="open"', "").replace("credentials open no", "")
        assert not re.findall(r"\b(?:open|asleep|research|departed|intruder)\b", text), name


def test_the_example_role_is_enough(lab, kube, fleet):
    token = token_of(lab, "audit")
    try:
        account = "--serviceaccount=gpufleet-system:gpufleet-audit"
        kubectl("create", "rolebinding", "probe", "-n", "tenant-open", "--clusterrole=gpufleet-audit-probe", account)
        report = fleet.audit({"kubeconfig": kubeconfig_with(lab, token)})
    finally:
        kubectl("delete", "-f", "examples/audit-rbac.yaml")
        kubectl("delete", "rolebinding", "probe", "-n", "tenant-open")
    assert report["findings"] == []
    assert set(statuses(report, "open").values()) == {"pass"}
    assert "may not impersonate" in evidence(report, "walled", "evasions")


def test_check_mode_writes_no_report_and_a_slice_finds_no_orphans(modules, fleet, tmp_path):
    del fleet.hosts["open"], fleet.hosts["walled"]
    options = fleet.options(audit_output_dir=tmp_path / "reports")
    result = modules.run("tenant_audit", check_mode=True, may_be_sliced=True, **options)
    assert (result["audit"]["tenants"], result["audit"]["findings"]) == ({"asleep": "pass"}, [])
    assert not (tmp_path / "reports").exists()


@pytest.mark.parametrize(
    ("settings", "shared", "message"),
    [
        ({}, {"tenant_name": "wallet"}, "no such tenant. Did you mean walled?"),
        ({"audit_output_dir": "README.md/reports"}, {}, "set audit_output_dir to a folder"),
    ],
)
def test_bad_input_is_refused(modules, fleet, monkeypatch, settings, shared, message):
    monkeypatch.setattr(fleet, "shared", shared)
    assert message in modules.refusal("tenant_audit", **fleet.options(**settings))

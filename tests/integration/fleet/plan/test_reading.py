"""The plan as an operator gets it: with Ansible's default settings, and from the example workflow as its account."""

import json
import os
import re
import subprocess

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.modules.tenant import OPERATION
from tests.support.accounts import kubeconfig_with, token_of
from tests.support.cluster import NEVER_STARTS, edit, existing, gpu_pod, kubectl, pod, ready_for_pods, running
from tests.support.marks import with_a_provider
from tests.support.running import ROOT, Finished, call, eventually
from tests.support.stacks import inline, parameter, template, write
from tests.support.tenants import TenantPlaybooks

pytestmark = pytest.mark.slow

WORKFLOW = yaml.safe_load((ROOT / "examples/plan-workflow.yml").read_text())
NODE, TRAIN = "gpu-08", "train-x-default-x-nlp"
SECRET = re.compile("hunter|4815162")
WEB = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "example.invalid/web:1", args: ["--login={{ .Values.login }}"]}]}
"""


def nlp(folder, edition):
    """A tenant's variables, with a secret of this edition in each place that does not declare one."""
    values = {
        "controlPlane.statefulSet.env": [{"name": "LOGIN", "value": f"hunter-env-{edition}"}],
        "controlPlane.statefulSet.annotations.pin": f"4815162{edition}",
        "controlPlane.statefulSet.resources.limits.memory": f"{edition}Gi",
        "controlPlane.distro.k8s.apiServer.extraArgs": [f"--service-account-jwks-uri=https://x/hunter-{edition}"],
    }
    write(folder, template(inline("web", WEB), parameters=[parameter("login")]))
    return {
        "trusted": True,
        "gpus": 8,
        "admin_groups": ["leads", "interns"],
        "values": nest(values),
        "stacks": [{"name": "app", "src": str(folder), "parameters": {"login": f"hunter-login-{edition}"}}],
        "datasets": [{"name": "images", "nfs": "nfs.example.invalid:/images"}],
    }


def prefixed(variables):
    return {f"tenant_{name}": value for name, value in variables.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("stack")


@pytest.fixture(scope="module")
def site(module_tenants, modules, kube, folder):
    """Tenant nlp runs a pod on the node. The others have no running cluster."""
    module_tenants.onboard("nlp", started=True, **nlp(folder, 1))
    for name, origin in (("idle", "inventory"), ("old", "inventory"), ("asked", "survey")):
        modules.run("tenant", origin=origin, **module_tenants.options(name))
    with module_tenants.inside("nlp") as inside:
        ready_for_pods(inside, "default")
        inside.create(kinds.POD, gpu_pod("nlp", nodeSelector={"kubernetes.io/hostname": NODE}))
    running(kube, TRAIN, "tenant-nlp")
    return module_tenants


@pytest.fixture
def play(playbooks, module_tenants, tmp_path):
    """Runs a playbook of the collection from a folder without an ansible.cfg."""

    def play(name, hosts, *arguments):
        inventory = TenantPlaybooks(playbooks, module_tenants).inventory(hosts)
        return playbooks.run(f"gpufleet.tenancy.{name}", "--inventory", inventory, *arguments, cwd=tmp_path)

    return play


def effects(tenants, name, **variables):
    """What the tenant module's own changes say of their harm, and the diff."""
    params = ArgumentSpecValidator(OPERATION.options).validate(tenants.options(name, **variables)).validated_parameters
    result = OPERATION.perform(params, run := Run(check_mode=True), diff=True)
    assert not result.get("failed"), result["msg"]
    assert all(bool(change.effects) == (change.disrupts or change.destroys) for change in run.changes)
    found = {" ".join([each.kind, each.what, *each.pods]) for change in run.changes for each in change.effects}
    return found, json.dumps(result.get("diff"))


def test_three_new_tenants_fit_in_80_lines_of_the_whole_output(play, audit):
    hosts = yaml.safe_load((ROOT / "inventories/lab/hosts.yml").read_text())["tenants"]["hosts"]
    hosts["nlp"]["tenant_stacks"][0]["src"] = str(ROOT / "examples/stacks/tools")
    with audit.no_writes():
        output = play("onboard_tenant", hosts, "--check").succeeded().output
    assert len(output.splitlines()) <= 80, output
    assert re.findall(r"^\+ (\w+) is new", output, re.MULTILINE) == ["nlp", "recommender", "vision"]
    assert "\nPlan: 3 to create, 0 to change, 0 refused, 0 unchanged. Nothing is disrupted or destroyed.\n" in output
    assert "\nFree afterwards: 32 of 64 shared GPUs (now 64)." in output


def test_the_diff_has_what_tenants_share_once(play):
    hosts = {name: {"tenant_trusted": True, "tenant_gpus": 1, "tenant_department": "lone"} for name in ("a", "b")}
    output = play("onboard_tenant", hosts, "--check", "--diff").succeeded().output
    titles = re.findall(r"^  (?:create|update) (.*)", output, re.MULTILINE)
    assert [titles.count(f"Queue {name}") for name in ("lone", "a", "b")] == [1, 1, 1]
    assert output.count("    +    quota: 2\n") == 1


def test_the_workflow_plans_as_its_account_fails_on_a_refusal_and_shows_no_secret(
    site, lab, kube, playbooks, audit, folder, tmp_path
):
    edited = {**nlp(folder, 2), "admin_groups": ["leads"], "token_serial": 2, "datasets": [], "gpus": 4}
    strict = [parameter(each, validation="^[0-9]*$") for each in ("apiToken", "login")]
    source = str(write(tmp_path, template(inline("web"), parameters=strict)))
    rejected = {
        "typo": {"name": "monitoring", "src": source, "parameters": {"apiToken": "hunter-in-an-error"}},
        "vague": {"name": "monitoring", "src": source, "parameters": {"login": "may-be-secret"}},
    }
    hosts = {
        "nlp": prefixed(edited),
        "idle": {"tenant_trusted": True, "tenant_wait": False, "tenant_values": NEVER_STARTS},
        "bank": {"tenant_isolation": "dedicated", "tenant_nodes": [NODE], "tenant_cleaning_package": False},
        "greedy": {"tenant_trusted": True, "tenant_gpus": 80},
        **{name: {"tenant_trusted": True, "tenant_stacks": [stack]} for name, stack in rejected.items()},
    }
    (tmp_path / "inventory").mkdir()
    TenantPlaybooks(playbooks, site).inventory(hosts).rename(tmp_path / "inventory/hosts.yml")
    token_of(lab, "audit")
    [step] = (step for step in WORKFLOW["jobs"]["plan"]["steps"] if "PLAN_KUBECONFIG" in step.get("env", {}))
    account = json.dumps(kubeconfig_with(lab, token_of(lab, "plan")))
    runner = tmp_path / "runner temp"
    runner.mkdir()
    with existing(kube, kinds.POD, pod("dashboard", nodeName=NODE)), audit.no_writes():
        done = subprocess.run(
            ["bash", "-e", "-c", step["run"]],
            cwd=tmp_path,
            env={**os.environ, "RUNNER_TEMP": str(runner), "PLAN_KUBECONFIG": account},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
    run = Finished(done.returncode, done.stdout + done.stderr)
    assert run.code == 2, run.output
    assert [path.name for path in runner.iterdir()] == ["plan"]
    markdown, text = ((runner / "plan" / name).read_text() for name in ("plan.md", "plan.json"))
    [host] = json.loads(text)["hosts"]

    verdicts = {"bank": "create", "greedy": "refused", "idle": "unchanged", "nlp": "update"}
    verdicts |= dict.fromkeys(rejected, "refused")
    assert {tenant["name"]: tenant["verdict"] for tenant in host["tenants"]} == verdicts, run.output
    assert host["undeclared"] == ["old"]
    assert [(each["tenant"], each["kind"], each["what"]) for each in host["effects"]] == [
        (None, "evicts", f"on node {NODE}"),
        ("nlp", "evicts", f"on node {NODE}"),
        ("nlp", "restarts", "Deployment demo/web"),
        ("nlp", "restarts", "its API"),
        ("nlp", "revokes", "every token that was handed out"),
        ("nlp", "revokes", "role cluster-admin of group interns"),
        ("nlp", "revokes", "the dataset of its claim images-x-default-x-nlp"),
    ]
    assert f"tenant-nlp/{TRAIN}" in host["effects"][1]["pods"]
    assert host["effects"][1]["caused_by"] == ["bank"]
    for shown in (run.output, markdown):
        assert "\n! greedy: " in shown
        assert "tenant_values.controlPlane.statefulSet.resources.limits.memory: 1Gi -> 2Gi\n" in shown
        assert "tenant_stacks.app.parameters.login: (hidden) -> (hidden, changed)\n" in shown
    assert [SECRET.findall(each) for each in (run.output, markdown, text)] == [[], [], []]
    assert ["may-be-secret" in each for each in (run.output, markdown, text)] == [False, False, False]
    assert "! vague: stack monitoring of tenant_stacks: parameter login is '********'" in markdown


def test_the_plans_account_may_only_read(site, lab):
    token_of(lab, "audit")
    token_of(lab, "plan")
    rights = kubectl("auth", "can-i", "--list", "--as=system:serviceaccount:gpufleet-system:gpufleet-plan").stdout
    beyond = [line for line in rights.splitlines()[1:] if not re.search(r"\[(get|get list)\]$", line)]
    assert [line for line in beyond if not line.startswith("selfsubject")] == []


def test_the_workflow_puts_no_expression_in_a_script_and_no_secret_beside_the_right_to_write():
    jobs = WORKFLOW["jobs"]
    assert (WORKFLOW["on"], WORKFLOW["permissions"]) == ("pull_request", {})
    assert [step for job in jobs.values() for step in job["steps"] if "${{" in step.get("run", "")] == []
    assert jobs["plan"]["permissions"] == {"contents": "read"}
    assert not re.search(r"secrets\.|checkout", str(jobs["comment"]))


def test_a_run_for_some_tenants_takes_none_for_dropped(site, play, folder):
    hosts = {"nlp": prefixed(nlp(folder, 1)), "idle": {}, "old": {}}
    output = play("onboard_tenant", hosts, "--check", "--limit=nlp").succeeded().output
    assert "Plan: 0 to create, 0 to change, 0 refused, 1 unchanged." in output
    assert "No longer in the inventory" not in output


def test_the_audits_table_has_a_line_for_each_tenant(site, play, folder):
    output = play("audit", {"nlp": prefixed(nlp(folder, 1))}, "--check", "--limit=nlp").output
    assert re.search(r"^TENANT +ISOLATION .* AUDIT\nnlp +shared +\w+ +8 ", output, re.MULTILINE), output


def test_a_pause_stops_the_api_and_the_pods(site, folder):
    api, pods = sorted(effects(site, "nlp", started=True, **nlp(folder, 1), state="paused")[0], reverse=True)
    assert (api, pods.startswith("stops "), f"tenant-nlp/{TRAIN}" in pods) == ("stops its API", True, True)


def test_a_new_guarantee_or_group_harms_nothing(site, folder):
    more = {**nlp(folder, 1), "gpus": 9, "admin_groups": ["leads", "interns", "others"]}
    found, diff = effects(site, "nlp", started=True, **more)
    assert (found, "others" in diff) == (set(), True)


def test_a_revocation_shows_also_while_the_tenants_api_is_down(tenants):
    tenants.onboard("down", viewer_groups=["staff", "guests"])
    assert effects(tenants, "down", viewer_groups=["staff"], token_serial=2)[0] == {"revokes role view of group guests"}


@with_a_provider
def test_a_group_or_a_client_that_loses_its_login_shows(tenants):
    oidc = {"oidc": {"issuer_url": "https://127.0.0.1:1"}}
    tenants.onboard("open", **oidc, member_groups=["staff", "guests"])
    assert effects(tenants, "open", **oidc, member_groups=["staff"])[0] == {"revokes the login of group guests"}
    assert effects(tenants, "open", **oidc, member_groups=["staff", "guests"], oidc_client_id="other")[0] == {
        "revokes every login through its former OIDC provider or client"
    }


def test_the_repair_of_a_control_plane_restarts_it_and_shows_no_secret(tenants, kube):
    values = nest({"controlPlane.statefulSet.pods.annotations.login": "hunter-note"})
    tenants.onboard("edited", values=values)
    eventually(lambda: dig(kube.get(kinds.STATEFUL_SET, "edited", "tenant-edited"), "status.observedGeneration"))
    edit(kube, kinds.STATEFUL_SET, "edited", nest({"spec.template.metadata.annotations.login": "x"}), "tenant-edited")
    found, diff = effects(tenants, "edited", values=values)
    assert (found, SECRET.findall(diff)) == ({"restarts its API"}, [])


def test_awx_gets_each_line_of_a_table_as_it_is(tmp_path):
    lines = ["TENANT  AUDIT", ['a "b"   pass', "its detail"]]
    play = {"hosts": "localhost", "gather_facts": False, "tasks": [{"gpufleet.tenancy.show": {"lines": lines}}]}
    (tmp_path / "project").mkdir()
    (tmp_path / "project/play.yml").write_text(yaml.safe_dump([play]))
    call("ansible-runner", "run", tmp_path, "--playbook=play.yml", "--ident=job", cwd=tmp_path)
    events = [json.loads(path.read_text()) for path in tmp_path.glob("artifacts/job/job_events/*.json")]
    printed = "\n".join(event["stdout"] for event in sorted(events, key=lambda event: event["counter"]))
    assert '\nTENANT  AUDIT\na "b"   pass\n  its detail\n' in printed.replace("\r", "")

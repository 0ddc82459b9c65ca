"""The playbooks, as users run them."""

import re
import stat

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import QUEUE
from tests.support.cluster import kubectl
from tests.support.running import ROOT
from tests.support.tenants import UNSTARTED


def widget_crd(version):
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    metadata = {"name": "widgets.example.com"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": spec,
    }


def borrowed_login(owner, target, tmp_path):
    """What the target answers to the owner's credentials."""
    config = yaml.safe_load(target.read_text())
    config["users"][0]["user"] = yaml.safe_load(owner.read_text())["users"][0]["user"]
    (tmp_path / "borrowed").write_text(yaml.safe_dump(config))
    return kubectl("get", "--raw=/api/v1/namespaces", kubeconfig=tmp_path / "borrowed", check=False).stderr


def test_tenants_from_plan_to_removal(lab, kube, audit, plays, tenants, tmp_path):
    hosts = {
        "red": {"tenant_gpus": 4, "tenant_gpu_limit": 8, "tenant_admin_groups": ["red leads"]},
        "blue": {
            "tenant_trusted": False,
            "tenant_isolation": "dedicated",
            "tenant_nodes": ["gpu-07"],
            "tenant_gpus": 0.5,
            "tenant_department": "blues",
        },
    }
    secret = {"controlPlane": {"statefulSet": {"env": [{"name": "KEY", "value": "hunter2"}]}}}
    inventory = plays.inventory(hosts, tenant_department="colours", tenant_trusted=True, tenant_values=secret)
    red, blue = tenants.kubeconfig("red"), tenants.kubeconfig("blue")

    with audit.no_writes():
        plan = plays.onboard(inventory, "--check", "--diff").succeeded()
    for subject in (
        "the claim of tenant red",
        "Queue colours",
        "Queue red",
        "Node gpu-07",
        "Helm release tenant-blue/blue",
    ):
        assert re.search(f"^  (create|update) {subject}$", plan.output, re.MULTILINE), plan.output
    assert not tenants.folder.exists()

    first = plays.onboard(inventory, "-vvv", "--diff", env={"ANSIBLE_SHOW_CUSTOM_STATS": "1"}).succeeded()
    assert "GPUs: 4 guaranteed, at most 8, in department colours" in first.text
    artifacts = first.output.partition("CUSTOM STATS")[2]
    assert "red-kubeconfig" in artifacts
    assert "blue-kubeconfig" in artifacts
    key = yaml.safe_load(red.read_text())["users"][0]["user"]["client-key-data"]
    assert key[40:80] not in first.output
    assert "hunter2" not in first.output
    assert stat.S_IMODE(red.stat().st_mode) == 0o600
    assert [kube.get(QUEUE, each)["spec"]["resources"]["gpu"]["quota"] for each in ("colours", "blues")] == [4, 0.5]

    inside_writes = lab.tenant_audit_log("tenant-red", "red").read_text()
    with audit.no_writes():
        second = plays.onboard(inventory).succeeded()
    assert sorted(second.recap) == ["localhost"]
    assert not second.changed
    assert lab.tenant_audit_log("tenant-red", "red").read_text() == inside_writes

    for kubeconfig, version in ((red, "v1"), (blue, "v2")):
        kubectl("create", "--filename=-", stdin=widget_crd(version), kubeconfig=kubeconfig)
    versions = ["get", "crd", "widgets.example.com", "--output=jsonpath={.spec.versions[*].name}"]
    assert [kubectl(*versions, kubeconfig=kubeconfig).stdout for kubeconfig in (red, blue)] == ["v1", "v2"]
    assert "NotFound" in kubectl(*versions, check=False).stderr
    for target in (blue, lab.kubeconfig):
        assert "You must be logged in" in borrowed_login(red, target, tmp_path)
    assert borrowed_login(red, red, tmp_path) == ""
    may = ["auth", "can-i", "delete", "nodes", "--as=ann", "--as-group=red leads"]
    assert [kubectl(*may, kubeconfig=each, check=False).stdout for each in (red, blue)] == ["yes\n", "no\n"]

    with audit.no_writes():
        assert "Name the tenant to delete" in plays.offboard(inventory, tenant_confirm_delete="red").text
        wrong = plays.offboard(inventory, tenant_name="red", tenant_confirm_delete="blue")
        assert "add -e tenant_confirm_delete=red" in wrong.text
    old = tmp_path / "old"
    old.write_text(red.read_text())
    said = plays.offboard(inventory, tenant_name="red", tenant_confirm_delete="red").succeeded().text
    assert "nothing of it was found afterwards" in said
    assert "Tenant red is still in the inventory" in said
    assert (kube.get(kinds.NAMESPACE, "tenant-red"), kube.get(QUEUE, "red"), red.exists()) == (None, None, False)
    assert kube.get(QUEUE, "colours") is None
    assert kube.get(QUEUE, "blues")["spec"]["resources"]["gpu"]["quota"] == 0.5
    with audit.no_writes():
        assert (
            plays.offboard(inventory, "--limit=red", tenant_confirm_delete="red").succeeded().recap["red"]["changed"]
            == 0
        )

    # A later tenant of the same name inherits nothing.
    plays.onboard(plays.inventory({"red": {"tenant_trusted": True}})).succeeded()
    assert "NotFound" in kubectl(*versions, kubeconfig=red, check=False).stderr
    assert kubectl(*may, kubeconfig=red, check=False).stdout == "no\n"
    assert "You must be logged in" in borrowed_login(old, red, tmp_path)
    assert tenants.info("red")["gpus"] == 0


def test_two_runs_that_race_for_a_node_leave_it_one_owner(kube, playbooks, plays, tenants):
    wants = {"tenant_isolation": "dedicated", "tenant_nodes": ["gpu-08"], **UNSTARTED}
    names = ("hare", "tortoise")
    racing = [plays.start("onboard-tenant.yml", plays.inventory({name: wants})) for name in names]
    runs = dict(zip(names, map(playbooks.finish, racing), strict=True))

    [winner] = [name for name in names if runs[name].code == 0]
    [loser] = set(names) - {winner}
    assert f"tenant_nodes has gpu-08, which tenant {winner} owns" in runs[loser].text
    assert kube.get(kinds.NODE, "gpu-08")["metadata"]["labels"]["gpufleet.io/tenant"] == winner
    assert (tenants.info(loser), kube.get(kinds.NAMESPACE, f"tenant-{loser}")) == (None, None)


def test_one_tenants_failure_does_not_stop_the_others(plays, tenants):
    hosts = {"typo": {"tenant_gpu": 4}, "Bad_Name": {}, "fine": {"tenant_gpus": 1}}
    run = plays.onboard(plays.inventory(hosts, tenant_trusted=True, **UNSTARTED))
    assert {host: counts["failed"] for host, counts in run.recap.items()} == {
        "localhost": 0,
        "typo": 1,
        "Bad_Name": 1,
        "fine": 0,
    }
    assert "Tenant typo: tenant_gpu is not a known variable. Did you mean tenant_gpus?" in run.text
    assert tenants.info("fine")["gpus"] == 1


def test_a_survey_onboards_one_tenant_and_blanks_keep_what_is_stored(plays, tenants):
    inventory = plays.inventory(
        {"listed": {"tenant_gpus": 1}}, tenant_trusted=True, tenant_department="group", **UNSTARTED
    )
    first = plays.onboard(
        inventory, tenant_name="walk-in", tenant_gpus="4", tenant_department="own", tenant_gpu_limit=""
    ).succeeded()
    assert sorted(first.recap) == ["localhost", "walk-in"]
    assert tenants.info("listed") is None

    plays.onboard(inventory, tenant_name="walk-in", tenant_gpus="", tenant_gpu_limit=6.0, tenant_nodes=None).succeeded()
    stored = tenants.info("walk-in")
    assert (stored["origin"], stored["gpus"], stored["department"]) == ("survey", 4, "own")
    assert stored["variables"]["tenant_gpu_limit"] == 6

    assert "would hide what the inventory says" in plays.onboard(inventory, tenant_name="listed", tenant_gpus="").text
    assert sorted(plays.onboard(inventory, tenant_name="listed").succeeded().recap) == ["listed", "localhost"]
    unchanged = plays.onboard(inventory, tenant_name="listed", tenant_gpus="").succeeded()
    assert (unchanged.changed, "GPUs: 1 guaranteed" in unchanged.text) == (set(), True)
    assert tenants.info("listed")["origin"] == "inventory"
    # With the name blank too the run covers the inventory, whose tenants must not all lose their guarantees.
    assert not plays.onboard(inventory, tenant_name="", tenant_gpus="").succeeded().changed


@pytest.mark.parametrize("pattern", ["tenants,listed", "l*"])
def test_a_name_is_never_a_host_pattern(audit, plays, pattern):
    with audit.no_writes():
        run = plays.onboard(plays.inventory({"listed": {}}, tenant_trusted=True), tenant_name=pattern)
    assert "is not a valid name" in run.text
    assert "listed" not in run.recap


def test_a_run_that_reaches_no_tenant_fails(plays):
    run = plays.onboard(plays.inventory({}))
    assert run.code
    assert "No tenant is selected" in run.text


def test_an_ini_inventory_and_relative_paths_mean_what_they_say(lab, playbooks, tenants, tmp_path):
    tenants.names.add("ini")
    (tmp_path / "host.yaml").write_text(lab.kubeconfig.read_text())
    (tmp_path / "hosts").write_text(
        '[tenants]\r\nini tenant_gpus="4"\r\n[all:vars]\r\nansible_connection=ssh\r\nansible_become=true\r\n'
        "[tenants:vars]\r\ntenant_trusted=false\r\ntenant_isolation=Dedicated\r\ntenant_nodes=gpu-07, gpu-08\r\n"
        "tenant_network_policy_enforced=yes\r\n"
        f"tenant_chart={{repo_url: '{lab.charts_url}', ca_cert: '{lab.ca_file}'}}\r\n"
    )
    playbooks.run(
        ROOT / "onboard-tenant.yml", "-i", "hosts", cwd=tmp_path, env={"KUBECONFIG": "host.yaml", "PWD": str(tmp_path)}
    ).succeeded()
    stored = tenants.info("ini")
    assert (stored["gpus"], stored["nodes"], stored["variables"]["tenant_trusted"]) == (4, ["gpu-07", "gpu-08"], False)
    assert (tmp_path / "kubeconfigs/ini.yaml").is_file()

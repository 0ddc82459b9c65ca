"""The templates in awx/, run by ansible-runner from the image's collection, with only what AWX injects."""

import re
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import secret_data
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import QUEUE
from lab.fabric import Fabric
from lab.prometheus import pod, serving
from tests.support.accounts import token_of
from tests.support.awx import DEFINITIONS, Awx
from tests.support.cluster import kubectl, lab_chart
from tests.support.fabric import start
from tests.support.marks import licensed
from tests.support.nodewright import Site, on, remove_all_traces, tuning
from tests.support.restores import Restorable
from tests.support.running import call, eventually
from tests.support.tenants import UNSTARTED
from tests.support.usage import GPU, always_there, backfill

pytestmark = pytest.mark.slow

WORKFLOW = "Onboard a tenant with approval"


@pytest.fixture(scope="module")
def token(lab, lab_environment):
    """One credential serves all templates, so its account has both shipped roles."""
    token = token_of(lab, "onboard")
    token_of(lab, "audit")
    account = "--serviceaccount=gpufleet-system:gpufleet-onboard"
    kubectl("create", "clusterrolebinding", "awx", "--clusterrole=gpufleet-audit", account)
    yield token
    kubectl("delete", "clusterrolebinding", "awx", "gpufleet-onboard", "gpufleet-audit")


@pytest.fixture
def awx(lab, kube, token, image_collections, tmp_path):
    authority = Path(kube.configuration.ssl_ca_cert).read_text()
    awx = Awx(tmp_path, image_collections, kube.configuration.host, token, authority)
    awx.variables = {"tenant_chart": lab_chart(lab), "tenant_network_policy_enforced": True}
    # The cluster was built by site.yml, whose kubeconfigs/host.yaml is on another machine.
    awx.groups = {"control_plane": {"server-1": {}}, "tenants": {}}
    return awx


def changes(job):
    return sum(counts["changed"] for counts in job.succeeded().recap.values())


def test_a_tenant_from_survey_to_removal(lab, kube, awx, token, tenants, name, tmp_path):
    tenants.names.add(name)
    awx.groups["tenants"] = {"neighbour": {"tenant_trusted": True, "tenant_gpus": 1}}
    awx.variables["tenant_stacks"] = [{"name": "tools", "src": "examples/stacks/tools"}]
    key = lab.platform_key
    awx.credentials["vCluster Platform"] = {
        "host": urlsplit(lab.platform_url).netloc,
        "access_key": key,
        "ca_cert": lab.ca_file.read_text(),
    }

    def approve(jobs):
        assert f"create Helm release tenant-{name}/{name}" in jobs["preview"].output
        assert (tenants.info(name), kube.get(kinds.NAMESPACE, f"tenant-{name}")) == (None, None)
        return True

    jobs = awx.launch_workflow(
        WORKFLOW,
        approve,
        tenant_name=f" {name} ",
        tenant_isolation="dedicated",
        tenant_trusted="false",
        tenant_department="",
        tenant_gpus="4.5",
        tenant_gpu_limit=" ",
        tenant_nodes="gpu-07\r\ngpu-08\r\n",
        tenant_admin_groups="{{ 6 * 7 }} leads",
        tenant_token_lifetime="30d",
    )
    assert [node for node, job in jobs.items() if job.succeeded()] == ["preview", "onboard", "audit"]
    stored = tenants.info(name)
    assert (stored["gpus"], stored["nodes"], tenants.info("neighbour")) == (4.5, ["gpu-07", "gpu-08"], None)
    assert stored["variables"]["tenant_admin_groups"] == ["{{ 6 * 7 }} leads"]
    licence = secret_data(kube.get(kinds.SECRET, "vcluster-platform-api-key", f"tenant-{name}"))
    assert (licence["accessKey"], licence["project"]) == (key.encode(), b"default")
    assert licence["certificateAuthorityData"] == lab.ca_file.read_bytes()

    assert jobs["preview"].artifacts == {}
    published = jobs["onboard"].artifacts["gpufleet_tenants"][name]
    assert (published["kubeconfig_path"], published["login"]["kubeconfig_path"]) == (None, None)
    assert published["stacks"]["tools"]["phase"] == "Healthy"
    assert jobs["audit"].artifacts["gpufleet_audit"]["tenants"] == {name: "pass"}
    assert jobs["onboard"].left_on_disk == set()

    for pattern in (rf"Log in: (.*?KUBECONFIG={name}.login.yaml)", rf"be revoked: (.*?KUBECONFIG={name}.yaml)"):
        log_in = re.search(pattern, jobs["onboard"].text)[1]
        assert "welcome" in call("sh", "-c", f"{log_in} && kubectl get configmaps --namespace tools", cwd=tmp_path)
    login = secret_data(kube.get(kinds.SECRET, published["login"]["kubeconfig_secret"], published["namespace"]))
    admin, people = (
        yaml.safe_load(text)["users"][0]["user"] for text in ((tmp_path / f"{name}.yaml").read_text(), login["config"])
    )
    for secret in (token, key, admin["client-key-data"][40:100], people["token"]):
        assert [node for node, job in jobs.items() if secret in job.output + job.events] == []

    assert changes(awx.launch("Onboard a tenant", tenant_name=name, tenant_gpus="", tenant_nodes="")) == 0

    scheduled = awx.launch("Audit the fleet")
    verdict = scheduled.artifacts["gpufleet_audit"]
    assert (scheduled.code, verdict["passed"], verdict["tenants"][name]) == (2, False, "pass")
    assert {finding["tenant"] for finding in verdict["findings"]} >= {"neighbour"}

    assert "to go ahead" in awx.launch("Offboard a tenant", tenant_name=name, tenant_confirm_delete="neighbour").text
    awx.launch("Offboard a tenant", tenant_name=name, tenant_confirm_delete=f"{name} ").succeeded()
    assert (tenants.info(name), kube.get(kinds.NAMESPACE, f"tenant-{name}")) == (None, None)


def test_a_refused_preview_is_never_put_up_for_approval(awx, name):
    jobs = awx.launch_workflow(WORKFLOW, pytest.fail, tenant_name=name, tenant_trusted="true", tenant_gpus="four")
    assert (list(jobs), jobs["preview"].code) == (["preview"], 2)
    assert "tenant_gpus" in jobs["preview"].text


@pytest.mark.soak
def test_three_slices_at_once_share_one_ledger_and_one_may_be_empty(kube, awx, tenants):
    # Dealt out by name, the third slice gets only the two servers.
    wanted = {"ant": 1, "bee": 2, "dog": 4, "eel": 8}
    tenants.names.update(wanted)
    awx.groups = {
        "tenants": {name: {"tenant_gpus": gpus} for name, gpus in wanted.items()},
        "workers": {"cpu-1": {}, "gpu-1": {}},
    }
    awx.variables |= {"tenant_trusted": True, "tenant_department": "sliced", **UNSTARTED}

    jobs = [job.succeeded() for job in awx.launch_sliced("Onboard the inventory", 3)]
    assert [sorted(job.artifacts.get("gpufleet_tenants", [])) for job in jobs] == [["ant", "dog"], ["bee", "eel"], []]
    assert {name: tenants.info(name)["gpus"] for name in wanted} == wanted
    assert dig(kube.get(QUEUE, "sliced"), "spec.resources.gpu.quota") == 15

    awx.groups = {"tennants": {"ant": {}}}
    assert "No tenant is selected" in awx.launch_sliced("Onboard the inventory", 1)[0].text


@pytest.mark.soak
def test_the_ufm_credential_moves_a_tenants_ports(kube, awx, tenants, name, tmp_path):
    fabric, ports = start(tmp_path, "ufm"), Fabric.guids("gpu-07")
    site = {"url": fabric.options["ufm_url"], "ca_cert": Path(fabric.options["ufm_ca_cert"]).read_text()}
    awx.variables |= {"ib_fabric_backend": "ufm", "ib_fabric_node_guids": {"gpu-07": ports}, **UNSTARTED}
    try:
        awx.credentials["NVIDIA UFM"] = {**site, **{key: fabric.login[key] for key in ("username", "password")}}
        first = awx.launch("Onboard a tenant", tenant_name=name, tenant_isolation="dedicated", tenant_nodes="gpu-07")
        member = int(first.succeeded().artifacts["gpufleet_tenants"][name]["pkey"], 16) | 0x8000
        assert eventually(lambda: member in fabric.table(ports[0]))
        assert fabric.login["password"] not in first.output + first.events
    finally:
        awx.credentials["NVIDIA UFM"] = {**site, "token": fabric.login["token"]}
        last = awx.launch("Offboard a tenant", tenant_name=name, tenant_confirm_delete=name)
        try:
            assert fabric.login["token"] not in last.succeeded().output + last.events
            assert eventually(lambda: not [pkey for pkey in fabric.table(ports[0]) if pkey >= 0x9000])
        finally:
            fabric.down()
            kube.delete(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("fabric", "gpufleet-system"))


def test_the_patch_survey_chooses_among_the_inventorys_entries(kube, modules, awx):
    awx.variables |= {
        "ansible_connection": "ssh",
        "ansible_become": True,
        "node_packages": [{"name": name, **on("gpu-01"), "packages": tuning()} for name in ("kernel", "agent")],
    }
    site = Site(kube, modules, "nodewright")
    try:
        site.install()
        refused = awx.launch("Patch nodes", node_package_names="kernel, agnet")
        assert "node_package_names has agnet; choose from kernel, agent" in refused.text
        assert kube.find(site.kind) == []

        site.steer("gpu-01", fail="broken")
        assert "gpu-01 failed in tuning" in awx.launch("Patch nodes", node_package_names=" agent,").text
        site.steer("gpu-01", fail=None)
        awx.launch("Patch nodes", node_package_names="agent", patch_retry_failed="true").succeeded()
        assert (dig(site.resource("agent"), "status.status"), site.resource("kernel")) == ("complete", None)
    finally:
        site.clear()
        remove_all_traces(kube)


@pytest.mark.soak
def test_the_move_and_upgrade_surveys_reach_a_tenant_that_only_the_ledger_knows(awx, tenants, name):
    awx.variables |= {"tenant_isolation": "dedicated", "tenant_gpus": 4, **UNSTARTED}
    tenants.names.add(name)
    awx.launch("Onboard a tenant", tenant_name=name, tenant_nodes="gpu-07").succeeded()

    awx.launch("Move a node", move_node_name=" gpu-08", move_node_to=f"{name} ").succeeded()
    assert tenants.info(name)["nodes"] == ["gpu-07", "gpu-08"]

    upgrade = awx.launch("Upgrade tenants", tenant_name="")
    assert changes(upgrade) == 0
    assert name in str(upgrade.artifacts["gpufleet_upgrade"])


@licensed
def test_a_private_tenants_kubeconfig_is_on_disk_only_while_its_machines_need_it(lab, modules, tenants, name):
    private = {"isolation": "private", "nodes": ["metal-01"], "kubeconfig_delivery": "secret", "confirm_delete": name}
    licence = {"host": urlsplit(lab.platform_url).netloc, "access_key": lab.platform_key, "ca_cert": str(lab.ca_file)}
    options = {**tenants.options(name, started=True, licence=licence, **private), "machines": ["metal-01"]}
    try:
        [machine] = modules.run("tenant", **options)["machines"]
        assert "default" in kubectl("get", "namespaces", kubeconfig=machine["kubeconfig"]).stdout

        Path(machine["kubeconfig"]).unlink()
        next_job = modules.run("tenant", state="absent", **options)
        assert "default" in kubectl("get", "namespaces", kubeconfig=next_job["machines"][0]["kubeconfig"]).stdout
        modules.run("tenant", state="absent", resume=next_job["resume"], **options)
        assert (tenants.info(name), list(tenants.folder.iterdir())) == (None, [])
    finally:
        tenants.offboard(name, abandon_nodes=["metal-01"])


def test_the_schedules_of_usage_bill_yesterday_and_the_last_month(awx, kube, tmp_path):
    today = int(time.time()) // 86400 * 86400
    train = pod("tenant-nlp/train", "h1", (today - 7200, today - 3600), {GPU: 2})
    backfill(tmp_path / "prometheus", [*always_there((today - 86400, today)), *train])
    daily, monthly = DEFINITIONS["job_templates"]["Count usage"]["related"]["schedules"]
    with serving(tmp_path / "prometheus") as url:
        host = kube.get(kinds.NAMESPACE, "kube-system")["metadata"]["uid"]
        awx.variables |= {"usage_prometheus_url": url, "site_cluster_id": host}
        day, month = (awx.launch("Count usage", **each.get("extra_data", {})) for each in (daily, monthly))
    kubectl("delete", "configmaps", "--namespace=gpufleet-system", "--selector=gpufleet.io/archive=usage")
    rows = day.succeeded().artifacts["gpufleet_usage"]["rows"]
    assert [row["gpu_hours"] for row in rows if row["model"]] == ["2.0000"]
    billed = month.artifacts["gpufleet_usage"]
    assert (month.code, billed["rows"], billed["end"]) == (2, [], time.strftime("%Y-%m-01T00:00:00Z", time.gmtime()))


@pytest.mark.soak
def test_a_restore_from_its_survey(awx, modules, s3, tenants, name):
    tenant = Restorable(modules, tenants, s3, name)
    modules.run("tenant", origin="survey", **tenants.options(name, started=True))
    tenant.write("early")
    tenant.back_up()
    tenant.write("late")
    store = {"folder": tenant.store["backup_url"], "passphrase": tenant.store["backup_passphrase"], **s3.options}
    awx.credentials["gpufleet Backup"] = {**store, "region": "", "ca_cert": ""}
    blank = dict.fromkeys(("restore_from", "restore_skip", "restore_without_undo", "tenant_abandon_volumes"), "")
    job = awx.launch("Restore from a backup", tenant_name=f" {name}", tenant_confirm_restore=f"{name} ", **blank)
    assert (job.succeeded().left_on_disk, tenant.written()) == (set(), ["early"])
    for secret in (store["passphrase"], store["secret_access_key"]):
        assert secret not in job.output + job.events

"""From the inventory's topology to a tenant's page, and from that page to running pods."""

import contextlib
import os
import subprocess
from types import SimpleNamespace

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, merge
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import labels_of, name_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.health import JOB
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.guide.published import NAME, NAMESPACE
from tests.support.accounts import kubeconfig_with, token_of
from tests.support.cluster import edit, existing, kubectl, scratch_namespace, subjects
from tests.support.fleet import Fleet, evidence, statuses
from tests.support.guide import commands, manifests
from tests.support.roles import KAI_OF_THE_LAB, Role
from tests.support.running import ROOT, eventually
from tests.support.workloads import group_of

pytestmark = pytest.mark.slow

TENANT, OTHER = "reader", "neighbour"
ROW, RACK, CAGE = (f"example.com/{level}" for level in ("row", "rack", "cage"))
HALL = {
    "name": "hall",
    "levels": [ROW, RACK, "kubernetes.io/hostname"],
    "nodes": {ROW: {"a": "gpu-[01:07]"}, RACK: {"r1": "gpu-[01:04]", "r2": "gpu-[05:07]"}},
}
OTHERS_CAGE = {"name": f"{OTHER}-cage", "levels": [CAGE], "nodes": {CAGE: {"c1": "gpu-08"}}}
INGRESS_CLASS = kinds.Kind("networking.k8s.io/v1", "IngressClass", "ingressclasses", namespaced=False)
GIVEN = {
    "gpus": 16,
    "gpu_limit": 24,
    "ingress": {"class": "guide", "controller_namespace": "guide-edge", "domains": ["reader.example.test"]},
}


@pytest.fixture(scope="module")
def kai(lab, modules, kube):
    role = Role(lab, modules, "kai_scheduler", **KAI_OF_THE_LAB)
    role.run()
    yield role
    role.run(topologies=[{"name": each["name"], "state": "absent"} for each in (HALL, OTHERS_CAGE)])
    role.erase()


@pytest.fixture(scope="module")
def site(lab, kai, kube, modules, playbooks, module_tenants):
    kai.run(topologies=[HALL, OTHERS_CAGE])
    account = {"kubeconfig": kubeconfig_with(lab, token_of(lab, "onboard"))}

    def onboard(check_mode=False, **more):
        options = module_tenants.options(TENANT, started=True, **{**GIVEN, **more})
        return modules.run("tenant", check_mode=check_mode, **options, **account)

    with contextlib.ExitStack() as exits:
        exits.enter_context(scratch_namespace(kube, "guide-edge"))
        exits.enter_context(existing(kube, INGRESS_CLASS, INGRESS_CLASS.new("guide", spec={"controller": "a.test/b"})))
        module_tenants.onboard(OTHER, nodes=["gpu-08"])
        file = module_tenants.folder / f"{TENANT}.md"
        plan, was_written = onboard(check_mode=True), file.exists()
        first = onboard()
        inside = exits.enter_context(module_tenants.inside(TENANT))
        hosts = {TENANT: {f"tenant_{key}": value for key, value in {**GIVEN, "trusted": True}.items()}}
        fleet = Fleet(modules, playbooks, module_tenants, hosts)
        yield SimpleNamespace(
            onboard=onboard, plan=plan, first=first, was_written=was_written, file=file, inside=inside, fleet=fleet
        )


def levels(kube, level):
    return {name_of(node): labels_of(node)[level] for node in kube.find(kinds.NODE, labels=level)}


def test_nodes_get_their_levels_and_lose_only_ours(kai, kube, audit):
    def hall(nodes):
        return [{**HALL, "nodes": nodes}]

    kubectl("label", "node", "gpu-01", f"{RACK}=r1", "example.com/other=theirs")
    kubectl("label", "node", "gpu-02", f"{RACK}=theirs")
    assert f"someone else has labelled node gpu-02 {RACK}=theirs" in kai.refusal(topologies=[HALL])
    assert "Did you mean gpu-08?" in kai.refusal(topologies=hall({ROW: {"a": "gpu-[01:07], gpu-8"}}))
    with audit.no_writes():
        assert "topology labels of gpu-07" in subjects(kai.run(topologies=[HALL], adopt=True, check_mode=True))

    kai.run(topologies=[HALL], adopt=True)
    assert levels(kube, RACK) == {f"gpu-0{number}": "r1" if number < 5 else "r2" for number in range(1, 8)}
    with audit.no_writes():
        assert not kai.run(topologies=[HALL])["changed"]
        assert not kai.run()["changed"]

    moved = kai.run(topologies=hall({RACK: {"r2": "gpu-02", "r3": "to-join"}}))
    assert "names to-join, which this cluster does not have" in str(moved["warnings"])
    assert (levels(kube, ROW), levels(kube, RACK)) == ({}, {"gpu-01": "r1", "gpu-02": "r2"})
    kai.run(topologies=[{"name": "hall", "state": "absent"}])
    assert (levels(kube, RACK), levels(kube, "example.com/other")) == ({"gpu-01": "r1"}, {"gpu-01": "theirs"})
    assert "topology-labels" not in str([node["metadata"].get("annotations") for node in kube.find(kinds.NODE)])
    kubectl("label", "node", "gpu-01", f"{RACK}-", "example.com/other-")


def test_the_page_is_planned_and_then_written_once(site, lab, audit):
    for result in (site.plan, site.first):
        assert {f"file {site.file}", "the page in its own cluster"} <= set(subjects(result))
    assert not site.was_written
    assert any(str(site.file) in line for line in site.first["summary"])
    written, log = site.file.stat().st_mtime_ns, lab.tenant_audit_log(f"tenant-{TENANT}", TENANT)
    writes = log.read_text()
    with audit.no_writes():
        assert not site.onboard()["changed"]
    assert (site.file.stat().st_mtime_ns, log.read_text()) == (written, writes)


def test_a_tenant_learns_of_its_own_topologies_and_of_no_secret_or_other_tenant(site, module_tenants):
    page, data = site.file.read_text(), site.inside.get(kinds.CONFIG_MAP, NAME, NAMESPACE)["data"]
    assert (data["page"], yaml.safe_load(data["topologies"])) == (page, {"hall": HALL["levels"]})
    assert f"`hall`, widest level first: `{ROW}`, `{RACK}`" in page
    assert eventually(lambda: levels(site.inside, RACK).get("gpu-05")) == "r2"
    [user] = yaml.safe_load(site.file.with_suffix(".login.yaml").read_text())["users"]
    assert not any(word in page for word in (OTHER, "gpu-08", user["user"]["token"]))

    planned = str(module_tenants.onboard(OTHER, check_mode=True, nodes=["gpu-08"], wait=True)["diff"])
    assert (f"{OTHER}-cage" in planned, "hall" in planned) == (True, False)


def test_all_that_the_page_offers_to_paste_runs(site, kube):
    page, namespace = site.file.read_text(), f"tenant-{TENANT}"
    environment = {key: value for key, value in os.environ.items() if key != "KUBECONFIG"}
    script = "".join(commands(page))
    assert script.startswith("export KUBECONFIG=")
    subprocess.run(["bash", "-ec", script], cwd=site.file.parent, env=environment, check=True, timeout=180)

    placement = yaml.safe_load(page.partition("```yaml\n")[2].partition("```")[0])
    placed = {"metadata": {"name": "placed"}, "spec": {"template": {"metadata": {"annotations": placement}}}}
    site.inside.create(
        JOB, merge(merge(manifests(page)["Job/hello-gang"], placed), {"metadata": {"namespace": "default"}})
    )
    for job, pods in (("hello", 1), ("hello-gang", 2), ("placed", 2)):
        eventually(lambda job=job, pods=pods: dig(site.inside.get(JOB, job, "default"), "status.succeeded") == pods)
    group = group_of(kube, TENANT, site.inside.find(kinds.POD, "default", labels="job-name=placed")[0])
    assert (group["queue"], group["minMember"]) == (TENANT, 2)
    [ingress] = eventually(lambda: kube.find(kinds.INGRESS, namespace))
    assert ingress["spec"]["rules"][0]["host"] == "hello.reader.example.test"
    kubectl("delete", "jobs,deployments", "--all", kubeconfig=site.file.with_suffix(".yaml"))


def test_the_demo_shows_a_plain_deployment_and_a_gang(site):
    done = subprocess.run(
        [ROOT / "lab/demo.sh", site.file.with_suffix(".login.yaml")], capture_output=True, text=True, check=True
    )
    rows = [line.split() for line in done.stdout.splitlines() if line.startswith(("gang-", "serve-"))]
    assert [(row[1], row[2][:4], *row[3:]) for row in rows] == [
        *[("Succeeded", "gpu-", "8", TENANT, "gang")] * 2,
        *[("Running", "gpu-", "1", TENANT, "<none>")] * 2,
    ]


def test_the_audit_names_a_node_without_a_level_and_an_edited_page(site, lab, kai, kube):
    def audited():
        account = {"kubeconfig": kubeconfig_with(lab, token_of(lab, "audit"))}
        return site.fleet.audit(account, audit_fail_on="never", audit_whole_inventory=False)

    kubectl("label", "node", "gpu-03", f"{RACK}-")
    edit(site.inside, kinds.CONFIG_MAP, NAME, {"data": {"page": "edited"}}, NAMESPACE)
    report = audited()
    assert f"In topology hall, {RACK} is missing on gpu-03." in evidence(report, "", "topology")
    assert "page in its own cluster" in evidence(report, TENANT, "defaults")

    kai.run(topologies=[HALL, OTHERS_CAGE])
    site.onboard()
    report = audited()
    assert [each["status"] for each in report["results"] if each["check"] == "topology"] == ["pass"] * 2
    assert statuses(report, TENANT)["defaults"] == "pass"


def test_the_page_follows_the_tenant_spares_anothers_file_and_goes_with_offboarding(site, kai, module_tenants):
    kai.run(topologies=[{"name": "hall", "state": "absent"}])
    site.onboard(gpu_limit=32)
    assert ("up to 32" in site.file.read_text(), "hall" in site.file.read_text()) == (True, False)
    assert list(site.inside.get(kinds.CONFIG_MAP, NAME, NAMESPACE)["data"]) == ["page"]

    page = site.file.read_text()
    site.file.write_text("My notes")
    assert "is someone else's file" in str(site.onboard(gpu_limit=32)["warnings"])
    assert f"file {site.file}" not in subjects(module_tenants.offboard(TENANT, check_mode=True))
    assert site.file.read_text() == "My notes"

    site.file.write_text(page)
    module_tenants.offboard(TENANT)
    assert not site.file.exists()

"""Acceptance with the real API server, Job controller and scheduler. The lab's kubelet makes up the logs."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.client import Kube
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import is_terminating, labels_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.health import JOB
from lab.fabric import Fabric
from tests.support import fabric
from tests.support.acceptance import H100, NAMESPACE, accept_options, offering, steered
from tests.support.accounts import kubeconfig_with, token_of
from tests.support.cluster import edit, existing, kubectl, pod, running
from tests.support.nodes import register_again, taints
from tests.support.nodewright import installed  # noqa: F401
from tests.support.running import ROOT, eventually
from tests.support.tenants import TenantPlaybooks

pytestmark = pytest.mark.slow

HELD, SHARED, OWNER = "gpufleet.io/held", "gpufleet.io/shared", "gpufleet.io/tenant"
NODES = ["gpu-05", "gpu-06", "gpu-07", "gpu-08"]
NODE, RDMA = NODES[-1], {"rdma/ib": "63"}
SCRUB = {"packages": {"scrub": {"image": "example.invalid/scrub", "version": "1.0.0"}}}


class Site:
    """One shared tenant, and an account with the rights that examples/ gives."""

    def __init__(self, kube, modules, tenants, folder, account):
        self.kube, self.modules, self.tenants, self.folder, self.account = kube, modules, tenants, folder, account

    def options(self, *nodes, **settings):
        return {**accept_options(self.tenants, self.folder, *nodes, **settings), "kubeconfig": self.account}

    def accept(self, *nodes, check_mode=False, **settings):
        return self.modules.run("node_accept", check_mode=check_mode, **self.options(*nodes, **settings))

    def outcome(self, node, **settings):
        found = self.accept(node, **settings)["acceptance"]["nodes"][node]
        return found["verdict"], found["outcome"], found["reason"]

    def refusal(self, *nodes, **settings):
        return self.modules.refusal("node_accept", **self.options(*nodes, **settings))

    def is_open(self, node):
        return SHARED in labels_of(self.kube.get(kinds.NODE, node)) and not taints(self.kube, node)

    def tests_under_way(self):
        pods = self.kube.find(kinds.POD, NAMESPACE, fields="status.phase=Running")
        return sorted((each["spec"]["nodeName"], each["spec"]["containers"][0]["name"]) for each in pods)


@pytest.fixture(scope="module")
def fleet(lab, kube, modules, module_tenants, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        for node in NODES:
            stack.enter_context(steered(kube, node, H100))
        module_tenants.onboard("sharer", gpus=16)
        # As a site does for its pull Secrets, on a cluster that enforces baseline by default.
        labels = {"pod-security.kubernetes.io/enforce": "baseline"}
        kube.apply(kinds.NAMESPACE, kinds.NAMESPACE.new(NAMESPACE, metadata={"labels": labels}))
        account = kubeconfig_with(lab, token_of(lab, "onboard"))
        yield Site(kube, modules, module_tenants, tmp_path_factory.mktemp("reports"), account)


@pytest.fixture
def site(fleet):
    yield fleet
    if held := fleet.tenants.holds():
        fleet.tenants.release(*held, despite_faults=held, untested=held)


def test_the_playbook_releases_only_what_passes_and_reports_all(site, kube, playbooks, tmp_path):
    plays = TenantPlaybooks(playbooks, site.tenants)
    answers = ["-e", "accept_node_names=gpu-[05:07],gpu-08", "-e", f"accept_output_dir={tmp_path}"]
    with (
        offering(kube, "gpu-05", RDMA),
        steered(kube, "gpu-06", all_reduce=212.65),
        steered(kube, "gpu-07", dcgm="skip"),
        steered(kube, "gpu-08", "NVIDIA-B200"),
    ):
        run = playbooks.finish(plays.start("accept-nodes.yml", plays.inventory({}), *answers))
    assert run.code == 2, run.output
    for row in (
        f"gpu-05 {H100} 8 level 2 478.2 GB/s 392.4 Gb/s passed released",
        f"gpu-06 {H100} 8 level 2 212.65 GB/s - failed held (quarantined)",
        f"gpu-07 {H100} 8 no verdict not run - no verdict held (awaiting acceptance)",
        "gpu-08 NVIDIA-B200 - - - - no verdict held (awaiting acceptance)",
        "gpu-07: DCGM skipped memory (list in dcgm_may_skip",
        "1 of 4 nodes passed.",
    ):
        assert row in run.text
        assert row in " ".join((tmp_path / "acceptance.txt").read_text().split())
    assert run.text.index("gpu-08 cannot pass: NVIDIA-B200 has no thresholds") < run.text.index("gpu-05: gpus: passed")
    junit = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert [junit.get(total) for total in ("tests", "failures", "errors", "skipped")] == ["14", "1", "2", "1"]
    assert "below 460 GB/s" in junit.find("testsuite[@name='gpu-06']/testcase/failure").get("message")
    assert "212.65" in (tmp_path / "logs/gpu-06/all-reduce.log").read_text()
    assert [node for node in NODES if site.is_open(node)] == ["gpu-05"]
    assert "failed its acceptance: the bus bandwidth is 212.65 GB/s" in site.tenants.holds()["gpu-06"].note
    assert kube.find(JOB, NAMESPACE) == []

    release = site.tenants.release_options("gpu-06")
    assert "add -e release_node_untested=gpu-06" in site.modules.refusal("node_release", **release)
    assert "run accept-nodes.yml" in site.tenants.refusal("next", nodes=["gpu-07"])
    # Without names, a node that has failed is not tried again.
    assert sorted(site.accept()["acceptance"]["nodes"]) == ["gpu-07", "gpu-08"]
    assert "level 3" in site.accept("gpu-06")["summary"][2]
    assert all(map(site.is_open, NODES))


def test_what_is_in_use_or_wrongly_written_is_refused_before_any_write(site, kube, audit):
    work = pod("work", labels={"vcluster.loft.sh/managed-by": "sharer"}, nodeName="gpu-05")
    with existing(kube, kinds.POD, work), audit.no_writes():
        assert "gpu-05 runs default/work; first run hold-node.yml" in site.refusal("gpu-05")
        assert "Did you mean gpu-08?" in site.refusal("gpu-8")
        assert "cpu-01 offers no GPU" in site.refusal("cpu-01")
        assert "not a number with a unit" in site.refusal(
            NODE, thresholds=[{"product": "*", "gpus": 8, "all_reduce": 9}]
        )
        assert "set accept_output_dir" in site.refusal(NODE, output_dir="/dev/null/reports")
        preview = site.accept(NODE, check_mode=True)
        assert f"Node {NODE} would be held, and tested by gpus, dcgm, all-reduce." in preview["summary"]
        assert preview["changed"]
        assert not site.accept()["changed"]
    eventually(lambda: not kube.get(kinds.POD, "work", "default"))
    with steered(kube, NODE, f"{H100}-MIG-1g.10gb"), audit.no_writes():
        assert "MIG splits the GPUs of gpu-08, so it could not pass" in site.refusal(NODE)
    with audit.no_writes():
        assert "test fewer at once" in site.refusal("gpu-[01:07]")


def test_nodes_are_tested_at_once_and_a_quarantine_meanwhile_voids_a_pass(site, kube):
    with steered(kube, "gpu-07", test_seconds=1), steered(kube, NODE, test_seconds=1), ThreadPoolExecutor() as pool:
        run, seen = pool.submit(site.accept, "gpu-07", NODE), []
        eventually(lambda: len(site.tests_under_way()) == 2)
        assert taints(kube, NODE) == {HELD: "awaiting-acceptance"}
        assert "under way on gpu-0" in site.accept(check_mode=True)["warnings"][0]
        site.tenants.hold(NODE)
        while not run.done():
            seen.append(site.tests_under_way())
            time.sleep(0.1)
    assert all(len(tests) == len(dict(tests)) for tests in seen)
    order = [line.split(": ")[1] for line in run.result()["progress"] if line.startswith("gpu-07: ")]
    assert order == ["gpus", "dcgm", "all-reduce"]
    assert "another run changed its hold" in run.result()["acceptance"]["nodes"][NODE]["reason"]
    assert (site.is_open("gpu-07"), taints(kube, NODE)) == (True, {HELD: "quarantined"})


def test_a_missing_image_ends_the_wait_at_once_and_a_hanging_test_at_its_limit(site, kube):
    verdict, _, reason = site.outcome(NODE, shared={"image_registry": "no-such-image.example.com"})
    assert verdict == "no verdict"
    assert "image no-such-image.example.com/coreweave/nccl-tests" in reason
    assert "cannot be pulled" in reason
    with steered(kube, "gpu-07", test_seconds=600), existing(kube, kinds.POD, pod("dns", nodeName="gpu-07")):
        assert "did not end within accept_timeout (1 s)" in site.outcome("gpu-07", timeout=1)[2]
        # The cluster's own pods are left running, since all its nodes may be under test.
        assert not is_terminating(kube.get(kinds.POD, "dns", "default"))
    assert (kube.find(JOB, NAMESPACE), site.is_open(NODE)) == ([], False)


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_at(monkeypatch, kube, is_last):
    """Let no request but the test's own through, from the first write that `is_last` picks."""
    request, dead = Kube.request, []

    def dying(self, method, path, *arguments, **options):
        is_step = self is not kube and "/leases" not in path
        if is_step and (dead or (method != "GET" and is_last(method, path))):
            dead.append(path)
            raise Killed
        return request(self, method, path, *arguments, **options)

    with monkeypatch.context() as patch, contextlib.suppress(Killed):
        patch.setattr(Kube, "request", dying)
        yield dead


def test_what_a_killed_run_left_passes_no_node(site, kube, monkeypatch):
    with killed_at(monkeypatch, kube, lambda method, path: method == "DELETE" and "all-reduce" in path):
        site.accept(NODE)
    [left] = kube.find(JOB, NAMESPACE)
    eventually(lambda: dig(kube.get(JOB, left["metadata"]["name"], NAMESPACE), "status.succeeded"))
    assert not site.is_open(NODE)
    with steered(kube, NODE, all_reduce=300):
        assert site.outcome(NODE)[:2] == ("failed", "held (quarantined)")
    assert kube.find(JOB, NAMESPACE) == []


@pytest.mark.soak
def test_a_run_killed_at_any_write_leaves_a_bad_node_closed_and_a_rerun_finishes(site, kube, monkeypatch):
    for stop in range(1, 40):
        writes = iter(range(1, 99))
        with steered(kube, NODE, dcgm="fail"), killed_at(monkeypatch, kube, lambda *_: next(writes) > stop) as bad:  # noqa: B023
            site.accept(NODE)
        assert site.tenants.holds()[NODE].needs_acceptance
        writes = iter(range(1, 99))
        with killed_at(monkeypatch, kube, lambda *_: next(writes) > stop) as good:  # noqa: B023
            site.accept(NODE)
        assert not good or site.outcome(NODE)[:2] == ("passed", "released")
        assert site.is_open(NODE)
        if not bad and not good:
            return
    pytest.fail("the runs never got through")


def test_a_pass_returns_a_node_to_its_tenant_keeps_a_spare_and_skips_no_cleaning(site, kube, audit, installed):  # noqa: F811
    tenants, unset = site.tenants, {"cleaning_package": None}
    tenants.onboard("acme", nodes=["gpu-06", "gpu-07", NODE])
    with audit.no_writes():
        assert "gpu-07 is a working node of tenant acme" in site.refusal("gpu-07")
    tenants.onboard("acme", nodes=["gpu-06", "gpu-07"], **unset)
    tenants.hold("gpu-07")
    tenants.hold("gpu-05", reason="spare")
    with offering(kube, "gpu-05", {"nvidia.com/gpu": "1"}), steered(kube, "gpu-05", "NVIDIA-L4"):
        result = site.accept("gpu-05", "gpu-07", NODE, shared=unset, thresholds=[{"product": "*L4", "gpus": 1}])
    assert result["acceptance"]["passed"]
    outcomes = {node: each["outcome"] for node, each in result["acceptance"]["nodes"].items()}
    assert outcomes == {"gpu-05": "held (spare)", "gpu-07": "back with acme", NODE: "held (awaiting cleaning)"}
    assert (labels_of(kube.get(kinds.NODE, "gpu-07"))[OWNER], taints(kube, "gpu-07")) == ("acme", {OWNER: "acme"})
    assert tenants.holds()["gpu-05"].may_be_taken(decides_cleaning=False)
    assert site.outcome(NODE, shared={"cleaning_package": SCRUB})[:2] == ("passed", "cleaned and released")
    tenants.offboard("acme")


@contextlib.contextmanager
def joined(kube, name, **labels):
    """A node like the lab's last one, which registers as a kubelet does."""
    model = kube.get(kinds.NODE, NODE)
    own = {key: value for key, value in labels_of(model).items() if not key.startswith("gpufleet.io/")}
    metadata = {"labels": {**own, "kubernetes.io/hostname": name, **labels}}
    with existing(kube, kinds.NODE, kinds.NODE.new(name, metadata=metadata, status=model["status"])):
        yield


def is_refused(write):
    try:
        write()
    except ApiError as error:
        return "acceptance" in str(error) or "accept-nodes.yml" in str(error)
    return False


def try_to_join(kube, **labels):
    body = kinds.NODE.new("trial", metadata={"labels": labels})
    return kube.request("POST", kinds.NODE.path(), body, query={"dryRun": "All"})


@pytest.fixture
def required(site):
    def joins_with_its_label():
        with contextlib.suppress(ApiError):
            return SHARED in labels_of(try_to_join(site.kube, **{SHARED: "true"}))

    yield
    site.modules.run("node_accept", run_tests=False, **site.options(required=False))
    kubectl("label", "nodes", "--all", "gpufleet.io/accepted-")
    eventually(joins_with_its_label)


def test_a_site_can_require_it_of_every_new_node(site, kube, audit, required):
    def pool():
        return site.tenants.refusal("next", gpus=999).partition("shared GPUs")[0]

    before = pool()
    with audit.no_writes():
        assert site.accept(required=True, check_mode=True)["changed"]
    assert "leaves out 9 present nodes" in site.accept(required=True)["summary"][1]
    assert (site.tenants.holds(), pool(), all(map(site.is_open, NODES))) == ({}, before, True)
    with audit.no_writes():
        assert not site.accept(required=True)["changed"]
        assert not site.tenants.onboard("sharer", gpus=16)["changed"]
    eventually(lambda: dig(try_to_join(kube), "spec.taints", [{}])[-1].get("key") == HELD)

    # It brings the pool's label along, as an autoscaler's nodes do.
    with joined(kube, "gpu-09", **{SHARED: "true", "gpufleet.io/accepted": "copied"}):
        selector = {SHARED: "true", "kubernetes.io/hostname": "gpu-09"}
        with existing(kube, kinds.POD, pod("work", nodeSelector=selector)):
            assert (taints(kube, "gpu-09")[HELD], pool()) == ("awaiting-acceptance", before)
            for label in (SHARED, OWNER, "gpufleet.io/accepted"):
                change = {"metadata": {"labels": {label: "true"}}}
                eventually(lambda change=change: is_refused(lambda: edit(kube, kinds.NODE, "gpu-09", change)))
            assert "run accept-nodes.yml" in site.tenants.refusal("next", nodes=["gpu-09"])
            assert site.tenants.onboard("sharer", gpus=16)["warnings"] == []
            site.tenants.hold("gpu-09", reason="spare")
            assert "must pass its tests" in site.modules.refusal(
                "node_release", **site.tenants.release_options("gpu-09")
            )
            site.tenants.hold("gpu-09")
            assert "nodeName" not in kube.get(kinds.POD, "work", "default")["spec"]
            assert site.outcome("gpu-09")[:2] == ("passed", "released")
            assert running(kube, "work", "default")["spec"]["nodeName"] == "gpu-09"
            assert pool() != before
        eventually(lambda: not kube.get(kinds.POD, "work", "default"))

        # The requirement outlives the ledger, and a machine that registers again is new.
        kube.delete(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("ledger", "gpufleet-system"))
        register_again(kube, "gpu-09")
        site.tenants.onboard("sharer", gpus=16)
        assert (list(site.tenants.holds()), site.is_open("gpu-09")) == (["gpu-09"], False)
        site.tenants.release("gpu-09", untested=["gpu-09"])
        assert (site.tenants.holds(), site.is_open("gpu-09")) == ({}, True)

    # A cluster without mutating policies refuses such a node instead.
    kubectl("delete", "mutatingadmissionpolicybinding", "new-nodes.gpufleet.io")
    eventually(lambda: is_refused(lambda: try_to_join(kube, **{SHARED: "true"})))
    assert try_to_join(kube)


@pytest.mark.soak
def test_a_tenants_node_that_registers_again_waits_for_its_acceptance(site, kube, required):
    site.tenants.onboard("acme", nodes=["gpu-07", NODE])
    site.accept(required=True)
    eventually(lambda: dig(try_to_join(kube), "spec.taints", [{}])[-1].get("key") == HELD)
    register_again(kube, NODE)
    site.tenants.onboard("acme", nodes=["gpu-07", NODE])
    assert OWNER not in labels_of(kube.get(kinds.NODE, NODE))
    assert site.accept()["acceptance"]["nodes"][NODE]["outcome"] == "back with acme"
    assert not site.tenants.onboard("acme", nodes=["gpu-07", NODE])["changed"]
    site.tenants.offboard("acme")


def test_ports_have_a_partition_only_for_their_test_and_site_yml_sets_the_requirement(
    site, kube, playbooks, required, tmp_path
):
    subnet, plays = fabric.start(tmp_path, "ufm"), TenantPlaybooks(playbooks, site.tenants)
    arguments = [plays.inventory({}), "--inventory=inventories/lab-fabric", f"--extra-vars=lab_fabric_dir={subnet.dir}"]
    try:
        with offering(kube, "gpu-07", RDMA), offering(kube, NODE, RDMA):
            site.tenants.hold("gpu-07", NODE)
            steps = [{"import_playbook": f"{ROOT}/playbooks/steps/{step}.yml"} for step in ("fabric", "acceptance")]
            playbooks.finish(plays.start(playbooks.write(steps), *arguments, accept_required=True)).succeeded()
            assert "gpufleet.io/accepted" in labels_of(kube.get(kinds.NODE, "gpu-01"))
            fabric.wait_for_tables(subnet, gpu_07=None, gpu_08=None)
            with steered(kube, NODE, ib_write_bw=196.31, test_seconds=0.5):
                answers = {"accept_node_names": ["gpu-07", NODE], "accept_output_dir": str(tmp_path)}
                process = plays.start("gpufleet.tenancy.accept_nodes", *arguments, **answers)
                fabric.wait_for_tables(subnet, gpu_07=0xFFF, gpu_08=0xFFF)
                assert taints(kube, NODE) == {HELD: "quarantined"}
                run = playbooks.finish(process)
        assert "mlx5_1 to mlx5_0 reaches 196.31 Gb/s" in run.text, run.output
        assert (run.code, site.is_open("gpu-07")) == (2, True)
        fabric.wait_for_tables(subnet, gpu_07=0xFFF, gpu_08=None)
    finally:
        Fabric(tmp_path).down()
        kube.delete(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("fabric", "gpufleet-system"))


def test_a_tenants_remains_never_join_the_pools_partition(site, kube, modules, installed, tmp_path):  # noqa: F811
    site.tenants.onboard("acme", nodes=[NODE])
    site.tenants.offboard("acme", cleaning_package=None)
    subnet, seen = fabric.start(tmp_path, "opensm"), []

    def look():
        is_in_pool = any(entry & 0x7FFF == 0xFFF for guid in subnet.guids(NODE) for entry in subnet.table(guid))
        seen.append((is_in_pool, site.tenants.holds()[NODE].is_dirty))

    def accept(package):
        options = site.options(NODE, shared={"cleaning_package": package})
        return fabric.relay(modules, subnet, "node_accept", options, look)

    try:
        fabric.sync_ports(modules, subnet)
        with offering(kube, NODE, RDMA):
            assert "must be cleaned before its ports join" in accept(None)["acceptance"]["nodes"][NODE]["reason"]
            assert set(seen) == {(False, True)}
            result = accept(SCRUB)
        assert f"Node {NODE} was cleaned first." in result["summary"]
        assert (result["acceptance"]["passed"], site.is_open(NODE)) == (True, True)
        assert ((True, False) in seen, (True, True) in seen) == (True, False)
    finally:
        Fabric(tmp_path).down()
        kube.delete(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("fabric", "gpufleet-system"))

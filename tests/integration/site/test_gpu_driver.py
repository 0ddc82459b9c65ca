"""Driver upgrades, on three nodes. Each test starts from the driver that the one before it left."""

import contextlib
import itertools
import threading

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import DEPLOYMENT, NODE, POD, Kind
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import labels_of, name_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.gpu_operator import steps, values
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.gpu_operator.health import CLUSTER_POLICY
from lab.upstream.systems import is_real
from tests.support.budgets import Guarded
from tests.support.cluster import edit, existing, gpu_pod, kubectl, pod, ready_for_pods, running
from tests.support.fleet import Fleet, evidence, statuses
from tests.support.gpu_operator import NODES, marked, without_operands
from tests.support.roles import Role
from tests.support.running import eventually

pytestmark = pytest.mark.slow

THREE = NODES[:3]
STATE, SKIP = "nvidia.com/gpu-driver-upgrade-state", "nvidia.com/gpu-driver-upgrade.skip"
ONE_GPU = {"resources": {"limits": {"nvidia.com/gpu": "1"}}}
CLAIM = Kind("resource.k8s.io/v1", "ResourceClaim", "resourceclaims")
USUAL = {"settle_seconds": 0, "toolkit": "preinstalled", "timeout": 240}
VERSIONS = (f"600.1.{number}" for number in itertools.count(1))


@contextlib.contextmanager
def hurried(kube):
    """The real controller does not watch pods, and looks again after two minutes or when a skip label changes."""
    stop = threading.Event()

    def nudge():
        for value in itertools.cycle(("false", None)):
            if stop.wait(2):
                return
            if kube.find(NODE, labels=f"{STATE},{STATE}!=upgrade-done,{SKIP}!=true"):
                edit(kube, NODE, "cpu-01", {"metadata": {"labels": {SKIP: value}}})

    thread = threading.Thread(target=nudge)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


OF_1_0_0 = [
    {"key": key, "operator": "Exists", "effect": "NoSchedule"}
    for key in ("nvidia.com/gpu", "gpufleet.io/tenant", "gpufleet.io/releasing", "gpufleet.io/control-planes")
]
"""The tolerations of the DaemonSets that release 1.0.0 installed."""


@pytest.fixture(scope="module")
def installed(lab, modules, kube):
    """As 1.0.0 installed it, which did not know held nodes."""
    role = Role(lab, modules, "gpu_operator", **USUAL)
    with without_operands(kube, NODES[3:]), hurried(kube) if is_real("gpu_operator") else contextlib.nullcontext():
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(steps, "helm_values", lambda given, **_: values.helm_values(given, on_held_nodes=False))
                role.run()
            yield
        finally:
            role.erase()


@pytest.fixture
def gpu(installed, lab, modules, kube):
    """The role, with the driver that is installed."""
    return Role(lab, modules, "gpu_operator", **USUAL, driver_version=dig(policy(kube), "spec.driver.version"))


@pytest.fixture
def findings(modules, playbooks, tenants):
    return lambda: Fleet(modules, playbooks, tenants, {}).audit(audit_fail_on="never")


def policy(kube):
    return kube.get(CLUSTER_POLICY, "cluster-policy")


def driver_pods(kube):
    pods = kube.find(POD, "gpu-operator", labels="app=nvidia-driver-daemonset")
    return {each["spec"].get("nodeName"): each for each in pods}


def versions(kube):
    images = {node: each["spec"]["containers"][0]["image"] for node, each in driver_pods(kube).items()}
    return {node: image.rpartition(":")[2].removesuffix("-ubuntu24.04") for node, image in images.items()}


def cordoned(kube):
    return [name_of(node) for node in kube.find(NODE) if dig(node, "spec.unschedulable")]


def state(kube, node):
    return labels_of(kube.get(NODE, node)).get(STATE)


@contextlib.contextmanager
def working(kube, body):
    """Gives a check of whether this very pod still runs."""
    name = name_of(body)
    with existing(kube, POD, body):
        before = running(kube, name, "default")["metadata"]["uid"]
        yield lambda: dig(kube.get(POD, name, "default"), "metadata.uid") == before
    eventually(lambda: not kube.get(POD, name, "default"))


def test_an_unchanged_inventory_passes_and_what_restarts_drivers_under_a_fraction_is_refused(gpu, kube, audit):
    causes = {
        "changing driver.version": {"driver_version": "600.0.1"},
        "changing driver.rdma.enabled": {"rdma": "peermem"},
        "changing daemonsets.tolerations": {"tolerations": [{"key": "new"}]},
        "changing driver.env": {"values": {"driver": {"env": [{"name": "A", "value": "1"}]}}},
        "changing the chart's version": {"version": "v26.7.1"},
    }
    with working(kube, pod("half", nodeName="gpu-02", annotations={"gpu-fraction": "0.5"})), audit.no_writes():
        assert not gpu.run()["changed"]
        assert dig(policy(kube), "spec.daemonsets.tolerations") == OF_1_0_0
        asked = gpu.refusal(tolerations=[{"key": "gpufleet.io/held", "operator": "Exists"}])
        assert "changing daemonsets.tolerations restarts the driver" in asked
        for cause, given in causes.items():
            refusal = gpu.refusal(**given)
            assert f"{cause} restarts the driver under the GPU pods default/half" in refusal
            assert "gpu_operator_confirm_evict=true" in refusal
        assert "off all nodes at once" in gpu.refusal(driver="preinstalled", confirm_evict=True)
        assert gpu.run(check_mode=True, time_slicing_replicas=2, driver_parallel_upgrades=2)["warnings"] == []
        preview = gpu.run(check_mode=True, driver_version="600.0.1", confirm_evict=True)
    assert preview["changed"]
    assert "may evict the GPU pods default/half" in preview["warnings"][0]


def test_a_pod_with_a_claim_counts_only_if_that_holds_a_gpu(gpu, kube):
    def claim(name, driver):
        request = {"name": "main", "exactly": {"deviceClassName": driver}}
        return CLAIM.new(name, "default", spec={"devices": {"requests": [request]}})

    def user(name):
        return pod(name, nodeName="gpu-02", resourceClaims=[{"name": "main", "resourceClaimName": name}])

    drivers = {"card": "gpu.nvidia.com", "port": "dra.net"}
    with contextlib.ExitStack() as exits:
        for name, driver in drivers.items():
            exits.enter_context(existing(kube, CLAIM, claim(name, driver)))
            device = {"request": "main", "driver": driver, "pool": "gpu-02", "device": "first"}
            status = nest({"status.allocation.devices.results": [device]})
            kube.request("PUT", f"{CLAIM.path('default', name)}/status", kube.get(CLAIM, name, "default") | status)
            exits.enter_context(working(kube, user(name)))
        assert "under the GPU pods default/card;" in gpu.refusal(driver_version="600.0.1")
        assert "while default/card use its GPUs" in gpu.refusal(mig_nodes={"gpu-02": "all-1g.10gb"})


def test_with_consent_it_passes_a_tenants_budget_a_held_node_and_a_cordon(gpu, kube, tenants, name):
    tenants.onboard(name, started=True, gpus=1)
    scratch = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
    template = gpu_pod(
        name, labels={"app": "train"}, volumes=scratch, nodeSelector={"kubernetes.io/hostname": "gpu-02"}
    )
    spec = {
        "selector": {"matchLabels": {"app": "train"}},
        "template": {"metadata": {"labels": labels_of(template)}, "spec": template["spec"]},
    }

    def training():
        found = kube.find(POD, f"tenant-{name}", fields="spec.nodeName=gpu-02,status.phase=Running")
        return [name_of(each) for each in found if name_of(each).startswith("train")]

    with tenants.inside(name) as inside:
        ready_for_pods(inside, "default")
        inside.create(DEPLOYMENT, DEPLOYMENT.new("train", "default", spec=spec))
        # The host's copy of this budget allows no eviction, not even a forced one.
        Guarded(kube, inside, name).budget("default", "train", spec["selector"], maxUnavailable=1)
    before, new = eventually(training), next(VERSIONS)
    assert f"under the GPU pods of tenant {name};" in gpu.refusal(driver_version=new)

    kubectl("taint", "node", "gpu-03", "gpufleet.io/held=spare:NoSchedule")
    kubectl("cordon", "gpu-01")
    # Or the cordoned node would be all that may be unavailable.
    roomy = nest({"driver.upgradePolicy.maxUnavailable": "100%"})
    try:
        assert gpu.run(driver_version=new, confirm_evict=True, values=roomy)["healthy"]
        assert (versions(kube), cordoned(kube)) == (dict.fromkeys(THREE, new), ["gpu-01"])
    finally:
        kubectl("taint", "node", "gpu-03", "gpufleet.io/held-")
        kubectl("uncordon", "gpu-01")
    assert eventually(training) != before
    assert [each["key"] for each in dig(policy(kube), "spec.daemonsets.tolerations")[4:]] == ["gpufleet.io/held"]
    rules = dig(policy(kube), "spec.driver.upgradePolicy.podDeletion")
    assert (rules["force"], rules["deleteEmptyDir"]) == (False, False)
    assert not gpu.run(driver_version=new, values=roomy)["changed"]


def test_a_failed_upgrade_is_reported_at_once_and_a_rerun_recovers(gpu, kube, modules, audit, findings):
    old, new = versions(kube)["gpu-01"], next(VERSIONS)
    with working(kube, pod("bare", nodeName="gpu-01", container=ONE_GPU)) as is_running:
        # A change that no run has checked, as under 1.0.0.
        edit(kube, CLUSTER_POLICY, "cluster-policy", {"spec": {"driver": {"version": new}}})
        eventually(lambda: state(kube, "gpu-01") == "upgrade-failed", 180)
        assert "changing driver.version restarts the driver" in gpu.refusal()
        failure = gpu.failure(driver_version=new)
        assert "stopped at gpu-01 (upgrade-failed)" in failure
        assert "would evict the GPU pods default/bare" in failure
        assert (is_running(), cordoned(kube), versions(kube)["gpu-01"]) == (True, ["gpu-01"], old)

        seen = modules.run("gpu_operator_info")
        assert (seen["healthy"], seen["state"]) == (False, "notReady")
        assert "the driver upgrade is not done on gpu-01 (upgrade-failed)" in seen["problems"][-1]
        assert "gpu-01" in evidence(findings(), "", "gpu-driver")
        kubectl("uncordon", "gpu-01")
        with audit.no_writes():
            assert gpu.run(driver_version=new, confirm_evict=True, check_mode=True)["changed"]
        recovered = gpu.run(driver_version=new, confirm_evict=True)
        assert recovered["healthy"]
        steps_taken = [each["after_header"] for each in recovered["diff"] if "node gpu-01" in each["after_header"]]
        assert steps_taken[:2] == ["cordon of node gpu-01", "pods on node gpu-01, by eviction"]
        assert not is_running()
    assert (versions(kube), cordoned(kube)) == (dict.fromkeys(THREE, new), [])
    assert statuses(findings(), "")["gpu-driver"] == "pass"


@pytest.mark.soak
@pytest.mark.parametrize("way_out", ["the pod ends", "the node is skipped"])
def test_a_failed_node_needs_no_consent_once_nothing_is_to_be_evicted(gpu, kube, way_out):
    old, new = versions(kube)["gpu-01"], next(VERSIONS)
    with working(kube, pod("bare", nodeName="gpu-01", container=ONE_GPU)) as is_running:
        edit(kube, CLUSTER_POLICY, "cluster-policy", {"spec": {"driver": {"version": new}}})
        eventually(lambda: state(kube, "gpu-01") == "upgrade-failed", 180)
        if way_out == "the node is skipped":
            kubectl("label", "node", "gpu-01", f"{SKIP}=true")
            assert gpu.run(driver_version=new)["healthy"]
            assert (is_running(), cordoned(kube)) == (True, [])
            assert versions(kube) == dict.fromkeys(THREE, new) | {"gpu-01": old}
    kubectl("label", "node", "gpu-01", f"{SKIP}-")
    assert gpu.run(driver_version=new)["healthy"]
    assert (versions(kube), cordoned(kube)) == (dict.fromkeys(THREE, new), [])


@pytest.mark.soak
def test_the_operator_itself_evicts_a_controllers_pod_unless_it_has_an_empty_dir(gpu, kube):
    def deployment(name, node, **more):
        spec = pod(nodeSelector={"kubernetes.io/hostname": node}, container=ONE_GPU, **more)["spec"]
        template = {"metadata": {"labels": {"serves": name}}, "spec": spec}
        return DEPLOYMENT.new(
            name, "default", spec={"selector": {"matchLabels": {"serves": name}}, "template": template}
        )

    def serving():
        pods = kube.find(POD, "default", labels="serves", fields="status.phase=Running")
        return {labels_of(each)["serves"]: name_of(each) for each in pods}

    new = next(VERSIONS)
    with (
        existing(kube, DEPLOYMENT, deployment("plain", "gpu-01")),
        existing(kube, DEPLOYMENT, deployment("scratch", "gpu-02", volumes=[{"name": "tmp", "emptyDir": {}}])),
    ):
        before = eventually(lambda: len(found := serving()) == 2 and found)
        upgrade = {"version": new, "upgradePolicy": {"maxParallelUpgrades": 0, "maxUnavailable": "100%"}}
        edit(kube, CLUSTER_POLICY, "cluster-policy", {"spec": {"driver": upgrade}})
        eventually(lambda: state(kube, "gpu-02") == "upgrade-failed" and versions(kube).get("gpu-01") == new, 180)
        assert serving()["scratch"] == before["scratch"]
        assert not kube.get(POD, before["plain"], "default")
    eventually(lambda: not kube.find(POD, "default", labels="serves"))
    assert gpu.run(driver_version=new)["healthy"]


def test_without_automatic_upgrades_every_run_passes_and_restarts_nothing(gpu, kube, modules, findings):
    old, manual = versions(kube), {"driver_version": next(VERSIONS), "driver_auto_upgrade": False}
    with working(kube, pod("bare", nodeName="gpu-01", container=ONE_GPU)) as is_running:
        assert gpu.run(**manual)["healthy"]
        eventually(lambda: dig(policy(kube), "status.state") == "notReady")
        again = gpu.run(**manual)
        assert (again["changed"], again["healthy"], is_running(), versions(kube)) == (False, True, True, old)
        assert "The previous driver still runs on 3 nodes" in again["warnings"][0]
        seen = modules.run("gpu_operator_info")
        assert (seen["healthy"], seen["state"], seen["concerns"]) == (True, "notReady", again["warnings"])
        assert [each["severity"] for each in findings()["findings"] if each["check"] == "gpu-driver"] == ["low"]
        refusal = gpu.refusal(**manual | {"driver_auto_upgrade": True})
        assert "turning gpu_operator_driver_auto_upgrade on restarts the driver" in refusal
    assert gpu.run(driver_version=old["gpu-01"])["warnings"] == [
        "The operator cordons each GPU node in turn, since changing driver.version restarts the driver."
    ]


def test_a_skipped_node_keeps_its_driver_and_pods_and_forced_eviction_clears_the_others(gpu, kube):
    old, new = versions(kube)["gpu-01"], next(VERSIONS)
    forced = {"maxUnavailable": "100%", "gpuPodDeletion": {"force": True, "deleteEmptyDir": True}}
    given = {"driver_version": new, "driver_parallel_upgrades": 3, "values": {"driver": {"upgradePolicy": forced}}}
    with (
        marked(kube, NODE, ["gpu-01"], "labels", SKIP, "true"),
        working(kube, pod("spared", nodeName="gpu-01", container=ONE_GPU)) as is_spared,
        working(kube, pod("bare", nodeName="gpu-02", container=ONE_GPU)) as is_running,
    ):
        assert "under the GPU pods default/bare;" in gpu.refusal(**given)
        first = gpu.run(**given, confirm_evict=True)
        assert not any("gpu-02" in each["after_header"] for each in first["diff"]), "the operator did not evict it"
        again = gpu.run(**given)
        assert (again["changed"], again["healthy"], is_spared(), is_running()) == (False, True, True, False)
        assert f"take the label {SKIP} off gpu-01" in again["warnings"][0]
        assert versions(kube) == dict.fromkeys(THREE, new) | {"gpu-01": old}
        assert dig(policy(kube), "status.state") == "notReady"
    eventually(lambda: versions(kube) == dict.fromkeys(THREE, new) and state(kube, "gpu-01") == "upgrade-done", 180)


def test_a_taint_that_stops_the_operator_is_named(gpu, kube):
    kubectl("taint", "node", "gpu-03", "example.com/repair=true:NoSchedule")
    try:
        old, new = versions(kube), next(VERSIONS)
        eventually(
            lambda: "1 node whose taints it does not tolerate" in gpu.failure(driver_version=new, health_seconds=3)
        )
        assert (versions(kube), cordoned(kube)) == (old, [])
    finally:
        kubectl("taint", "node", "gpu-03", "example.com/repair-")
    assert gpu.run(driver_version=new)["healthy"]

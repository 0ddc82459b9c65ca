"""What becomes of a shared tenant's pods between its own API, the syncer and the host's policy."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of, name_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import POD_GROUP
from tests.support.cluster import edit, existing, gpu_pod, kubectl, pod, ready_for_pods, running
from tests.support.fleet import Fleet, evidence
from tests.support.nodes import taints
from tests.support.running import eventually

pytestmark = pytest.mark.slow

NAME, NAMESPACE = "worker", "tenant-worker"
SPEC = {"started": True, "gpus": 2}


@pytest.fixture(scope="module")
def site(module_tenants):
    module_tenants.onboard(NAME, **SPEC)
    return module_tenants


@pytest.fixture
def inside(site):
    with site.inside(NAME) as client:
        ready_for_pods(client, "default")
        yield client


def on_host(name):
    return f"{name}-x-default-x-{NAME}"


def test_no_pod_reaches_a_control_plane_node_and_control_planes_tolerate_its_taint(kube, site, inside, name):
    site.onboard(name, control_plane_selector={"kubernetes.io/hostname": "cpu-01"})
    eventually(lambda: dig(kube.get(kinds.POD, f"{name}-0", f"tenant-{name}"), "spec.nodeName") == "cpu-01")
    assert "gpufleet.io/control-planes" in taints(kube, "cpu-01")
    with existing(inside, kinds.POD, pod("nosy", nodeSelector={"kubernetes.io/hostname": "cpu-01"})):
        eventually(lambda: "Unschedulable" in str(kube.get(kinds.POD, on_host("nosy"), NAMESPACE)))
        assert dig(kube.get(kinds.POD, on_host("nosy"), NAMESPACE), "spec.nodeName") is None


def test_a_debugged_gpu_pod_sees_no_gpu_and_still_reports_its_end(kube, site, inside):
    copy = on_host("debugged")
    with existing(inside, kinds.POD, gpu_pod(NAME, "debugged", runtimeClassName="nvidia", restartPolicy="Never")):
        running(inside, "debugged", "default")
        kubectl("debug", "debugged", "--image=example.invalid/shell", kubeconfig=site.kubeconfig(NAME))
        [added] = eventually(lambda: dig(kube.get(kinds.POD, copy, NAMESPACE), "spec.ephemeralContainers"))
        assert [each["value"] for each in added["env"] if each["name"] == "NVIDIA_VISIBLE_DEVICES"] == ["void"]
        edit(
            kube,
            kinds.POD,
            on_host("debugged"),
            {"metadata": {"annotations": {"lab.gpufleet.io/fail": "x"}}},
            NAMESPACE,
        )
        eventually(lambda: dig(inside.get(kinds.POD, "debugged", "default"), "status.phase") == "Failed")


def test_the_tokens_of_refused_pods_are_cleared_away(kube, site, inside):
    def tokens(name):
        return [each for each in map(name_of, kube.find(kinds.SECRET, NAMESPACE)) if each.startswith(name)]

    refused = {"labels": {"kai.scheduler/queue": "other"}}
    with existing(inside, kinds.POD, gpu_pod(NAME, "waiting", **refused)):
        for name in ("deleted", "owned"):
            with existing(inside, kinds.POD, gpu_pod(NAME, name, **refused)):
                eventually(lambda name=name: tokens(name) and tokens("waiting"))
            eventually(lambda name=name: not inside.get(kinds.POD, name, "default"))
        # With setOwner on, vCluster would have made its Service the owner.
        service = kube.get(kinds.SERVICE, NAME, NAMESPACE)["metadata"]
        owner = {"apiVersion": "v1", "kind": "Service", "name": NAME, "uid": service["uid"]}
        # The syncer replaces the Secret at each attempt, and the last may still be under way.
        [owned] = eventually(lambda: tokens("owned"))
        edit(kube, kinds.SECRET, owned, {"metadata": {"ownerReferences": [owner]}}, NAMESPACE)
        site.onboard(NAME, **SPEC)
        assert tokens("deleted") + tokens("owned") == []
        eventually(lambda: tokens("waiting"))


def test_the_audit_finds_gpus_that_the_queue_does_not_count(kube, modules, playbooks, site, inside):
    fleet = Fleet(modules, playbooks, site, {NAME: {"tenant_trusted": True, "tenant_gpus": 2}})
    slow = gpu_pod(NAME, "slow", annotations={"lab.gpufleet.io/stop-seconds": "9999"})
    inside.create(kinds.POD, slow)
    with existing(inside, kinds.POD, gpu_pod(NAME, "loose")):
        for name in ("slow", "loose"):
            running(inside, name, "default")
        group = annotations_of(kube.get(kinds.POD, on_host("loose"), NAMESPACE))["pod-group-name"]
        # As the cluster's administrator, whom the policy does not judge.
        edit(kube, POD_GROUP, group, {"spec": {"queue": "default-queue"}}, NAMESPACE)
        kubectl("delete", "pod", on_host("slow"), "-n", NAMESPACE, "--grace-period=86400", "--wait=false")
        found = evidence(fleet.audit(audit_fail_on="never"), NAME, "counted")
    kubectl("delete", "pod", on_host("slow"), "-n", NAMESPACE, "--force", "--grace-period=0")
    assert f"without a PodGroup in its queue hold 1 GPU: {on_host('loose')}" in found
    assert f"terminate for too long hold 1 GPU: {on_host('slow')}" in found


def test_fractions_follow_the_guarantee_and_never_go_off_unasked_under_a_live_pod(kube, audit, site, inside):
    def are_on():
        return annotations_of(kube.get(kinds.NAMESPACE, NAMESPACE))["gpufleet.io/gpu-fractions"] == "true"

    assert not are_on()
    site.onboard(NAME, **SPEC | {"gpus": 1.5})
    assert are_on()
    half = pod("half", labels={"kai.scheduler/queue": NAME}, annotations={"gpu-fraction": "0.5"})
    half["spec"]["schedulerName"] = "kai-scheduler"
    with existing(inside, kinds.POD, half):
        running(inside, "half", "default")
        with audit.no_writes():
            assert f"{on_host('half')} asks for one; set it to true" in site.refusal(NAME, **SPEC)
        site.onboard(NAME, **SPEC, token_serial=2)
        assert are_on()
        site.onboard(NAME, **SPEC, gpu_fractions=False)
        assert not are_on()
    eventually(lambda: not kube.get(kinds.POD, on_host("half"), NAMESPACE))


def test_a_pod_that_waited_before_a_pause_runs_after_it(site):
    with site.inside(NAME) as inside:
        site.onboard(NAME, **SPEC, gpu_limit=2)
        inside.create(kinds.POD, gpu_pod(NAME, "patient", gpus=4))
        eventually(lambda: "pod-group-name" in annotations_of(inside.get(kinds.POD, "patient", "default")))
    site.onboard(NAME, **SPEC, state="paused")
    site.onboard(NAME, **SPEC, state="present")
    with site.inside(NAME) as inside:
        running(inside, "patient", "default")

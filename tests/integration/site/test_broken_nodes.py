"""A quarantined node whose pods never start holds up no installer. The DaemonSet controller is the real one."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.broken_nodes import move_rollouts_on
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import condition
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.hold import QUARANTINED, SPARE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.network_plugin.probe import ready_nodes
from tests.support.cluster import existing, kubectl, pod
from tests.support.gpu_operator import NODES, marked, without_operands
from tests.support.roles import Role
from tests.support.running import eventually

pytestmark = pytest.mark.slow

SICK, HELD, FAIL = "gpu-01", "gpufleet.io/held", "lab.gpufleet.io/fail"


def held(kube, reason):
    return marked(kube, kinds.NODE, [SICK], "labels", HELD, reason)


def pods_of(kube, namespace, daemon_set):
    pods = [each for each in kube.find(kinds.POD, namespace) if each["metadata"]["name"].startswith(daemon_set)]
    return {each["spec"].get("nodeName"): each for each in pods}


def crash(kube, namespace, daemon_set):
    sick = eventually(lambda: pods_of(kube, namespace, daemon_set).get(SICK))
    kubectl("annotate", "pod", "-n", namespace, sick["metadata"]["name"], f"{FAIL}=no devices")
    eventually(lambda: condition(pods_of(kube, namespace, daemon_set)[SICK], "Ready")["status"] == "False")


@pytest.fixture
def role(request, lab, modules):
    options = {"toolkit": "preinstalled"} if request.param == "gpu_operator" else {}
    role = Role(lab, modules, request.param, settle_seconds=0, **options)
    yield role
    role.erase()


@pytest.mark.parametrize(
    ("role", "namespace", "daemon_set"),
    [
        ("gpu_operator", "gpu-operator", "nvidia-operator-validator"),
        pytest.param("network_operator", "network-operator", "rdma-shared-dp-ds", marks=pytest.mark.soak),
    ],
    indirect=["role"],
)
def test_a_gate_waits_for_a_spare_and_not_for_a_quarantined_node(audit, kube, role, namespace, daemon_set):
    with without_operands(kube, NODES[3:]):
        role.run()
        crash(kube, namespace, daemon_set)
        with held(kube, SPARE):
            eventually(lambda: not role.run(check_mode=True)["healthy"])
            assert "pods ready" in role.failure(health_seconds=1)
            assert SICK in ready_nodes(kube)
        with held(kube, QUARANTINED), audit.no_writes():
            assert role.run(health_seconds=5)["healthy"]
            assert SICK not in ready_nodes(kube)


def test_a_rolling_update_goes_on_past_a_new_pod_that_never_starts(kube):
    def versions():
        return {node: each["metadata"]["annotations"]["v"] for node, each in pods_of(kube, "default", "agent").items()}

    def step():
        move_rollouts_on(kube, Run(), "default")
        return versions() == dict.fromkeys(NODES[:3], "2")

    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": NODES[:3]}]}
    where = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    template = {
        "metadata": {"labels": {"app": "agent"}, "annotations": {"v": "1"}},
        "spec": pod(affinity=where, terminationGracePeriodSeconds=0)["spec"],
    }
    spec = {"selector": {"matchLabels": {"app": "agent"}}, "template": template}
    with existing(kube, kinds.DAEMON_SET, kinds.DAEMON_SET.new("agent", "default", spec=spec)):

        def status():
            return kube.get(kinds.DAEMON_SET, "agent", "default")["status"]

        def change(annotations):
            body = {"spec": {"template": {"metadata": {"annotations": annotations}}}}
            kubectl("patch", "daemonset", "agent", "--type=merge", "--patch-file=/dev/stdin", stdin=body)

        eventually(lambda: status().get("numberAvailable") == 3)
        crash(kube, "default", "agent")
        # Kubernetes replaces the unready pod first. The new ones fail until the test mends them.
        change({"v": "2", FAIL: "no devices"})
        stalled = {**dict.fromkeys(NODES[:3], "1"), SICK: "2"}
        eventually(lambda: versions() == stalled and status().get("updatedNumberScheduled") == 1)
        assert not step()
        assert versions() == stalled
        with held(kube, QUARANTINED):
            eventually(lambda: not step() and versions().get(NODES[1]) == "2")
            assert not step()
            assert versions()[NODES[2]] == "1"
            kubectl("annotate", "pod", pods_of(kube, "default", "agent")[NODES[1]]["metadata"]["name"], f"{FAIL}-")
            eventually(step)

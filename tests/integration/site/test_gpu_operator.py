import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import DAEMON_SET, NAMESPACE, NODE, POD, Kind
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import labels_of, name_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.health import JOB
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.gpu_operator.health import CLUSTER_POLICY
from tests.support.cluster import edit, existing, kubectl, pod, running
from tests.support.fleet import Fleet, named
from tests.support.gpu_operator import NODES, WHOLE, marked, without_operands
from tests.support.roles import Role
from tests.support.running import eventually

RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", namespaced=False)
DISCOVERY = "gpu-operator-node-feature-discovery-worker"


@pytest.fixture(scope="module")
def installed(lab, modules, kube):
    role = Role(lab, modules, "gpu_operator", settle_seconds=0, toolkit="preinstalled")
    yield role
    role.erase()
    eventually(lambda: modules.run("gpu_operator_info")["nodes"] == WHOLE)


@pytest.fixture
def gpu(installed, modules):
    """Healthy, with the usual settings. A previous test's steering may take a moment to wear off."""
    eventually(lambda: installed.run()["nodes"] == WHOLE)
    return installed


@pytest.fixture
def seen(modules):
    """The info module's result, once one of its problems has this text."""

    def seen(text, **options):
        def look():
            result = modules.run("gpu_operator_info", **options)
            return result if any(text in problem for problem in result["problems"]) else None

        return eventually(look)

    return seen


def steered(kube, kind, name, key, value):
    return marked(kube, kind, [name], "annotations", f"lab.gpufleet.io/{key}", value)


@pytest.fixture
def mig_node(kube, gpu):
    yield "gpu-08"
    edit(kube, NODE, "gpu-08", {"metadata": {"labels": {"nvidia.com/mig.config": None}}})


def test_nvidias_as_the_default_runtime_is_refused_and_found(gpu, audit, kube, modules, playbooks, tenants, name):
    with audit.no_writes():
        refusal = gpu.failure(toolkit="managed", cdi=False, toolkit_env={"CONTAINERD_SET_AS_DEFAULT": "true"})
    assert "NVIDIA's is the default runtime, since toolkit.env sets CONTAINERD_SET_AS_DEFAULT" in refusal
    [policy] = kube.find(CLUSTER_POLICY)
    by_hand = {"enabled": True, "env": [{"name": "NVIDIA_RUNTIME_SET_AS_DEFAULT", "value": "true"}]}
    edit(kube, CLUSTER_POLICY, name_of(policy), {"spec": {"toolkit": by_hand}})
    try:
        with audit.no_writes():
            assert "any image can take its node's GPUs" in tenants.refusal(name)
        report = Fleet(modules, playbooks, tenants, {}).audit(audit_fail_on="never")
    finally:
        edit(kube, CLUSTER_POLICY, name_of(policy), {"spec": {"toolkit": {"env": None, **policy["spec"]["toolkit"]}}})
    assert ("", "default-runtime") in named(report)


def test_a_second_run_writes_nothing(gpu, audit, kube):
    with audit.no_writes():
        result = gpu.run()
    assert (result["changed"], result["healthy"], result["warnings"]) == (False, True, [])
    assert labels_of(kube.get(NAMESPACE, "gpu-operator"))["pod-security.kubernetes.io/enforce"] == "privileged"


def test_check_mode_shows_a_new_driver_and_what_it_costs(gpu, audit):
    with audit.no_writes():
        own = {"driver": {"env": [{"name": "LOGIN", "value": "hunter2"}]}}
        result = gpu.run(check_mode=True, driver_version="600.1.2", mig_strategy="none", values=own)
    values, objects = (change["after"] for change in result["diff"])
    assert ("version: 600.1.2\n" in values, "strategy: none\n" in values) == (True, True)
    assert "spec.driver.version: 600.1.2\n" in objects
    assert "hunter2" not in str(result)
    assert "cordons each GPU node in turn" in result["warnings"][0]


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ({"state": "absent"}, "set gpu_operator_confirm_delete=gpu-operator"),
        ({"state": "absent", "confirm_delete": "yes"}, "needs a confirmation"),
        ({"mig_nodes": {"gpu-1": "all-1g.10gb"}}, "Did you mean gpu-01?"),
        ({"drivers": "preinstalled"}, "Did you mean gpu_operator_driver?"),
    ],
)
def test_refusals_come_before_any_write(gpu, audit, given, text):
    with audit.no_writes():
        assert text in gpu.refusal(**given)


def test_an_edited_cluster_policy_is_put_back(gpu, kube):
    edit(kube, CLUSTER_POLICY, "cluster-policy", {"spec": {"cdi": {"enabled": False}}})
    assert gpu.run()["changed"]
    assert dig(kube.get(CLUSTER_POLICY, "cluster-policy"), "spec.cdi.enabled") is True
    assert not gpu.run()["changed"]


def test_another_installation_is_left_alone(gpu, kube):
    other = CLUSTER_POLICY.new("theirs", spec=kube.get(CLUSTER_POLICY, "cluster-policy")["spec"])
    with existing(kube, CLUSTER_POLICY, other):
        assert "ClusterPolicy theirs belongs to another installation" in gpu.refusal()


def test_ready_without_node_feature_discovery_is_not_healthy(gpu, seen):
    assert "gave up waiting for working GPUs after 1 s" in gpu.failure(nfd=False, health_seconds=1, min_gpu_nodes=9)
    assert seen("no node has Node Feature Discovery's labels")["state"] == "ready"


def test_ready_without_gpu_nodes_passes_only_where_none_is_required(gpu, kube, seen):
    with steered(kube, CLUSTER_POLICY, "cluster-policy", "no-gpus", "true"):
        assert seen("no node with an NVIDIA GPU")["state"] == "ready"
        assert "it says ready, but" in gpu.failure(health_seconds=1)
        eventually(lambda: not kube.find(NODE, labels="nvidia.com/gpu.present=true"))
        assert gpu.run(min_gpu_nodes=0)["healthy"]


def test_ready_with_daemon_sets_that_want_no_pod_is_not_healthy(gpu, kube, seen):
    with without_operands(kube, NODES):
        eventually(lambda: seen("DaemonSet nvidia-device-plugin-daemonset wants no pod")["state"] == "ready")


def test_too_few_nodes_is_not_healthy(gpu):
    assert "8 nodes offer GPUs, and min_gpu_nodes is 9" in gpu.failure(min_gpu_nodes=9, health_seconds=1)


@pytest.mark.stand_in("gpu_operator", reason="holds the controller back")
def test_the_ready_of_the_previous_spec_does_not_count(gpu, kube):
    with steered(kube, CLUSTER_POLICY, "cluster-policy", "observe-seconds", "9999"):
        message = gpu.failure(driver_version="600.1.2", health_seconds=1)
        assert kube.get(CLUSTER_POLICY, "cluster-policy")["status"]["state"] == "ready"
        assert "does not have the new image nvcr.io/nvidia/driver:600.1.2 yet" in message
        result = gpu.run(settle_seconds=3)
    assert "waiting for working GPUs: it looks healthy, and must stay so for 3 s" in result["progress"]


def test_an_operator_that_never_gets_ready_shows_its_log(gpu):
    broken = {"operator": {"annotations": {"lab.gpufleet.io/fail": "cannot list nodes"}}}
    eventually(lambda: "| cannot list nodes" in gpu.failure(values=broken, health_seconds=1))
    assert "Deployment gpu-operator: 1 old pods still running" in gpu.failure(values=broken, health_seconds=1)


def test_the_toolkit_gets_its_preset_and_is_kept_from_being_the_default_runtime(gpu, kube):
    def environment():
        toolkit = kube.get(DAEMON_SET, "nvidia-container-toolkit-daemonset", "gpu-operator")
        return {each["name"]: each.get("value") for each in dig(toolkit, "spec.template.spec.containers")[0]["env"]}

    gpu.run(toolkit="managed", toolkit_preset="k0s", toolkit_env={"RUNTIME_CONFIG_SOURCE": "file"})
    found = environment()
    assert (found["RUNTIME_CONFIG_SOURCE"], found["NVIDIA_RUNTIME_SET_AS_DEFAULT"]) == ("file", "false")
    toolkit = dig(kube.get(CLUSTER_POLICY, "cluster-policy"), "spec.toolkit")
    assert toolkit["env"] == [
        {"name": "CONTAINERD_CONFIG", "value": "/etc/k0s/containerd.d/nvidia.toml"},
        {"name": "CONTAINERD_SOCKET", "value": "/run/k0s/containerd.sock"},
        {"name": "RUNTIME_CONFIG_SOURCE", "value": "file"},
    ]
    assert {name_of(each) for each in kube.find(DAEMON_SET, "gpu-operator")} == {
        *(f"nvidia-{name}-daemonset" for name in ("driver", "container-toolkit", "device-plugin")),
        *(f"nvidia-{name}" for name in ("device-plugin-mps-control-daemon", "dcgm-exporter", "mig-manager")),
        *("nvidia-operator-validator", "gpu-feature-discovery", DISCOVERY),
    }
    # This is why the role refuses to turn CDI off without that variable.
    edit(kube, CLUSTER_POLICY, "cluster-policy", {"spec": {"cdi": {"enabled": False}}})
    eventually(lambda: "NVIDIA_RUNTIME_SET_AS_DEFAULT" not in environment())


@pytest.mark.real("gpu_operator")
def test_gpudirect_storage_does_not_make_the_device_plugin_hand_out_rdma(gpu, kube):
    def environment():
        plugin = kube.get(DAEMON_SET, "nvidia-device-plugin-daemonset", "gpu-operator")
        return {each["name"]: each.get("value") for each in dig(plugin, "spec.template.spec.containers")[0]["env"]}

    gpu.run(driver="preinstalled", values={"gds": {"enabled": True}})
    eventually(lambda: environment().get("GDS_ENABLED") == "true")
    assert environment()["MOFED_ENABLED"] == "false"
    edit(kube, CLUSTER_POLICY, "cluster-policy", {"spec": {"devicePlugin": {"env": None}}})
    eventually(lambda: environment()["MOFED_ENABLED"] == "true")


def test_daemons_come_back_on_nodes_with_our_taints(gpu, kube):
    def daemons():
        found = kube.find(POD, "gpu-operator", fields="spec.nodeName=gpu-07,status.phase=Running")
        return {each["metadata"]["uid"]: each for each in found if "controller-revision-hash" in labels_of(each)}

    keys = ("tenant", "releasing", "control-planes", "held")
    taints = [{"key": f"gpufleet.io/{key}", "value": "acme", "effect": "NoSchedule"} for key in keys]
    edit(kube, NODE, "gpu-07", {"spec": {"taints": taints}})
    try:
        old = daemons()
        for each in old.values():
            kube.delete(POD, each)
        # The driver, the validator, the device plugin, the exporter, and the discovery of GPUs and of nodes.
        eventually(lambda: len(daemons().keys() - old.keys()) == 6)
    finally:
        edit(kube, NODE, "gpu-07", {"spec": {"taints": None}})


def test_time_slicing_reaches_the_nodes_and_so_does_a_change_of_it(gpu):
    for replicas in (4, 2):
        assert gpu.run(time_slicing_replicas=replicas)["nodes"]["gpu-01"] == {"nvidia.com/gpu": 8 * replicas}


def test_mig_layouts_are_confirmed_by_what_the_node_offers(gpu, mig_node):
    assert gpu.run(mig_nodes={mig_node: "all-1g.10gb"})["nodes"][mig_node] == {"nvidia.com/gpu": 56}
    mixed = {"mig_strategy": "mixed", "mig_nodes": {mig_node: "all-3g.40gb"}}
    assert gpu.run(**mixed)["nodes"][mig_node] == {"nvidia.com/mig-3g.40gb": 16}
    assert not gpu.run(**mixed)["changed"]
    assert gpu.run(mig_nodes={mig_node: "all-disabled"})["nodes"] == WHOLE


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("pending", "of gpu-08 is pending (paused-for-mig-change: nvidia.com/gpu.deploy.device-plugin)"),
        ("no-devices", "gpu-08 reports MIG layout all-1g.10gb as a success, but offers {'nvidia.com/gpu': 8}"),
        ("failed", "the MIG manager could not apply the layout of gpu-08"),
    ],
)
def test_mig_faults_are_named(gpu, kube, mig_node, fault, text):
    with steered(kube, NODE, mig_node, "mig", fault):
        eventually(lambda: text in gpu.failure(mig_nodes={mig_node: "all-1g.10gb"}, health_seconds=1))


def test_mig_does_not_change_under_a_gpu_pod(gpu, kube, mig_node, name):
    busy = pod(name, nodeName=mig_node, container={"resources": {"limits": {"nvidia.com/gpu": "1"}}})
    with existing(kube, POD, busy):
        running(kube, name, "default")
        assert f"while default/{name} use its GPUs" in gpu.refusal(mig_nodes={mig_node: "all-1g.10gb"})


def test_nor_is_its_layout_edited_or_dropped(gpu, kube, mig_node, name):
    def halves(count):
        return {"all-3g.40gb": [{"devices": "all", "mig-enabled": True, "mig-devices": {"3g.40gb": count}}]}

    chosen = {"mig_nodes": {mig_node: "all-3g.40gb"}}
    gpu.run(**chosen, mig_layouts=halves(2))
    busy = pod(name, nodeName=mig_node, container={"resources": {"limits": {"nvidia.com/gpu": "1"}}})
    with existing(kube, POD, busy):
        running(kube, name, "default")
        for layouts in (halves(1), {}):
            assert f"while default/{name} use its GPUs" in gpu.refusal(**chosen, mig_layouts=layouts)


def test_cuda_validation_runs_once_and_must_print_its_verdict(gpu, kube, audit):
    assert "CUDA validation did not pass" in gpu.failure(validate=True, validation_image="example.invalid/silent:1")
    assert gpu.run(validate=True)["changed"]
    assert kube.get(JOB, "cuda-validation", "gpu-operator")["status"]["succeeded"] == 1
    with audit.no_writes():
        assert not gpu.run(validate=True)["changed"]


def test_cuda_validation_does_not_wait_for_nodes_that_tenants_hold(gpu, kube):
    kubectl("taint", "nodes", *NODES, "gpufleet.io/tenant=acme:NoSchedule")
    try:
        result = gpu.run(validate=True, validation_image="example.invalid/other:1")
    finally:
        kubectl("taint", "nodes", *NODES, "gpufleet.io/tenant-")
    assert result["warnings"] == ["The CUDA validation did not run, since no node that it tolerates offers a GPU."]


def test_a_removal_takes_the_runtime_class_and_leaves_the_nodes_labels(gpu, kube, mig_node):
    gpu.run(mig_nodes={mig_node: "all-1g.10gb"})
    before = labels_of(kube.get(NODE, mig_node))
    assert kube.get(RUNTIME_CLASS, "nvidia")
    assert "gpu-08 keep their MIG layouts" in gpu.remove()["warnings"][0]
    assert not gpu.remove()["changed"]
    eventually(lambda: not kube.find(DAEMON_SET, "gpu-operator") and not kube.get(RUNTIME_CLASS, "nvidia"))
    assert labels_of(kube.get(NODE, mig_node)) == before
    assert before["nvidia.com/mig.config.state"] == "success"


def test_an_old_crd_that_drops_fields_is_caught_or_upgraded(gpu, kube, seen):
    gpu.remove()
    eventually(lambda: not kube.find(DAEMON_SET, "gpu-operator"))
    known = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    spec = {"type": "object", "properties": dict.fromkeys(("daemonsets", "driver", "toolkit", "validator"), known)}
    patch = [{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec", "value": spec}]
    kubectl("patch", "crd", "clusterpolicies.nvidia.com", "--type=json", "--patch-file=/dev/stdin", stdin=patch)

    gpu.failure(upgrade_crds=False, health_seconds=1)
    assert seen("Failed to reconcile state-device-plugin")["state"] == "notReady"
    seen("ClusterPolicy has no devicePlugin, as under an old CRD")
    seen("0 nodes offer GPUs")
    assert gpu.run()["nodes"] == WHOLE

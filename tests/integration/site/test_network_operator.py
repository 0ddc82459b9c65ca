"""Role network_operator. With UPSTREAM_DIR, the API server judges its policy by upstream's own CRD."""

import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.network_operator import devices
from tests.support.cluster import edit, existing, kubectl, pod, running
from tests.support.roles import Role
from tests.support.running import eventually

pytestmark = pytest.mark.slow

NODES = [f"gpu-0{number}" for number in range(1, 9)]
TAINTS = {"gpu-01": "tenant", "gpu-02": "held", "gpu-03": "releasing", "gpu-04": "control-planes"}


@pytest.fixture
def role(lab, modules):
    role = Role(lab, modules, "network_operator", settle_seconds=0)
    yield role
    role.erase()
    kubectl("annotate", "nodes", "--all", "lab.gpufleet.io/adapter-")
    for node, taint in TAINTS.items():
        kubectl("taint", "node", node, f"gpufleet.io/{taint}-", check=False)


def steer(adapter, *nodes):
    kubectl("annotate", "node", *nodes, "--overwrite", f"lab.gpufleet.io/adapter={adapter}")


def edit_policy(kube, changes):
    edit(kube, devices.NIC_POLICY, devices.POLICY_NAME, changes)


def test_install_gate_repair_and_remove(kube, audit, role):
    with audit.no_writes():
        assert "NicClusterPolicy nic-cluster-policy" in str(role.run(check_mode=True)["diff"])
    for node, taint in TAINTS.items():
        kubectl("taint", "node", node, f"gpufleet.io/{taint}=x:NoSchedule")

    # The operator calls this ready.
    steer("ether", *NODES)
    role.run(min_nodes=0)
    eventually(lambda: dig(kube.get(devices.NIC_POLICY, devices.POLICY_NAME), "status.state") == "ready")
    failure = role.failure(health_seconds=1)
    assert "rdma/ib is offered by 0 nodes, and network_operator_min_nodes is 1" in failure
    assert "Check network_operator_selectors" in failure

    steer("infiniband", *NODES[:7])
    result = role.run(min_nodes=7)
    assert (result["changed"], result["nodes"]) == (False, NODES[:7])
    assert "Nodes gpu-08 have an adapter, and do not offer rdma/ib" in result["warnings"][0]
    assert devices.site_resources(kube) == ["rdma/ib"]
    with audit.no_writes():
        assert role.run(min_nodes=7)["healthy"]

    edit_policy(kube, {"spec": {"rdmaSharedDevicePlugin": {"config": json.dumps({"configList": []})}}})
    assert role.run(min_nodes=7)["changed"]

    with existing(kube, kinds.POD, pod("trainer", container={"resources": {"limits": {"rdma/ib": "1"}}})):
        assert running(kube, "trainer", "default")["spec"]["nodeName"] in NODES[4:7]
        renamed = role.run(resource="rail", slots="8", min_nodes=7)
        assert "default/trainer ask for an RDMA resource that goes away" in renamed["warnings"][0]
    assert devices.rdma_devices(kube.get(kinds.NODE, "gpu-01")) == {"rdma/rail": 8}

    assert "network_operator_confirm_delete=network-operator" in role.refusal(state="absent")
    role.remove()
    assert devices.site_resources(kube) == []
    eventually(lambda: not any(map(devices.rdma_devices, kube.find(kinds.NODE))))


@pytest.mark.soak
def test_nodes_without_adapters_and_what_others_own(kube, role):
    steer("none", *NODES)
    role.run(min_nodes=0)
    assert f"no node has the label {devices.ADAPTER_LABEL}" in role.failure(health_seconds=1)

    driver = {"image": "doca-driver", "repository": "example.invalid/mellanox", "version": "1"}
    theirs = {"labels": {"app.kubernetes.io/managed-by": None}}
    edit_policy(kube, {"metadata": theirs, "spec": {"ofedDriver": driver}})
    assert "is someone else's" in role.refusal()
    assert "is someone else's" in role.refusal(state="absent", confirm_delete="network-operator")
    site_taint = [{"key": "example.com/pool", "operator": "Exists"}]
    assert "would unload on every node" in role.refusal(adopt=True, tolerations=site_taint)
    role.run(adopt=True, min_nodes=0)
    assert dig(kube.get(devices.NIC_POLICY, devices.POLICY_NAME), "spec.ofedDriver.image") == "doca-driver"
    assert "delete that policy" in role.refusal(state="absent", confirm_delete="network-operator")
    edit_policy(kube, {"spec": {"ofedDriver": None}})


@pytest.mark.soak
def test_upstreams_schema_judges_the_policy(upstream, kube, role):
    every_key = {"vendors": "15b3", "deviceIDs": ["1021"], "drivers": "mlx5_core", "ifNames": ["ib0"]}
    toleration = {"key": "example.com/pool", "value": "a", "effect": "NoExecute", "tolerationSeconds": 5}
    options = {"image_registry": "mirror.invalid:5000/x", "image_pull_secrets": ["pull"], "tolerations": [toleration]}
    assert role.run(selectors=every_key, **options, min_nodes=8)["nodes"] == NODES
    assert not role.run(selectors=every_key, **options)["changed"]
    with pytest.raises(ApiError, match="unknown field"):
        edit_policy(kube, {"spec": {"rdmaSharedDevicePlugin": {"invented": True}}})

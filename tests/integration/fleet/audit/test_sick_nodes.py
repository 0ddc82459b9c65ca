"""Failing nodes of the tenants that the host's scheduler does not serve: private ones, and those with Run:ai."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from tests.support.cluster import kubectl
from tests.support.fleet import Fleet, evidence, named, statuses
from tests.support.marks import licensed
from tests.support.runai_tenants import LICENCE, PRIVATE

pytestmark = [pytest.mark.slow, pytest.mark.soak, licensed]


def prefixed(variables):
    return {f"tenant_{key}": value for key, value in variables.items()}


def test_a_fault_inside_a_private_cluster_is_found(lab, modules, playbooks, tenants):
    fleet = Fleet(modules, playbooks, tenants, {"clinic": prefixed({**PRIVATE, "licence": LICENCE})})
    fleet.play("onboard-tenant.yml", "--inventory=inventories/lab", tenant_name="clinic").succeeded()
    conditions = [{"type": kind, "status": "True"} for kind in ("Ready", "GpuMemWatch")]
    sick = kinds.NODE.new("own-01", status={"allocatable": {"nvidia.com/gpu": "8"}, "conditions": conditions})
    kubectl("create", "--filename=-", stdin=sick, kubeconfig=lab.dir / "kubeconfigs/clinic.yaml")
    assert "own-01 is not healthy: GpuMemWatch is True" in evidence(fleet.audit(), "clinic", "gpu-health")


def test_a_runai_tenants_fences_are_probed_on_a_node_that_is_not_held(modules, playbooks, central, spec, tenants):
    nodes = ["gpu-07", "gpu-08"]
    acme = prefixed({"isolation": "dedicated", **spec, "nodes": nodes})
    fleet = Fleet(modules, playbooks, tenants, {"acme": acme}).onboard()
    try:
        tenants.hold(nodes[0])
        assert statuses(fleet.audit(), "acme")["evasions"] == "pass"
        tenants.hold(nodes[1])
        assert ("acme", "evasions") not in named(fleet.audit())
    finally:
        tenants.release(*nodes)

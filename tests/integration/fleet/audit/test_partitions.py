"""audit.yml on a fabric with a real subnet manager."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from lab.fabric import Fabric
from tests.support.fabric import start, wait_for_tables, writes
from tests.support.fleet import PAUSED, Fleet, evidence, named, statuses

pytestmark = pytest.mark.slow


@pytest.fixture(params=["ufm", pytest.param("opensm", marks=pytest.mark.soak)])
def fabric(request, kube, tmp_path):
    yield start(tmp_path, request.param)
    Fabric(tmp_path).down()
    kube.delete(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("fabric", "gpufleet-system"))


@pytest.fixture
def fleet(modules, playbooks, tenants, fabric):
    """The lab's fabric comes with a tenant, acme on gpu-06."""
    fleet = Fleet(modules, playbooks, tenants, {"acme": PAUSED})
    fleet.arguments = ["--inventory=inventories/lab-fabric", f"--extra-vars=lab_fabric_dir={fabric.dir}"]
    fleet.play("playbooks/steps/fabric.yml").succeeded()
    fleet.play("onboard-tenant.yml").succeeded()
    yield fleet
    fleet.play("offboard-tenant.yml", tenant_name="acme", tenant_confirm_delete="acme").succeeded()


def test_a_port_in_a_foreign_partition_is_named_and_put_back(modules, fabric, fleet):
    intruder = fabric.guids("gpu-01")[0]
    options = {**fabric.options, "shared_pkeys": ["0x1000"]}
    modules.run("ib_partition", pkey="0x1000", guids=[*fabric.guids("gpu-06"), intruder], **options)
    with fabric.requests() as requests:
        assert fleet.play("audit.yml").code == 2
    assert writes(requests) == []
    report = fleet.report()
    assert named(report) == [("acme", "partition")], report["findings"]
    assert "0002c90300000101 of gpu-01" in evidence(report, "acme", "partition")
    assert report["findings"][0]["fix"] == "Run site.yml."

    # The one play of site.yml that concerns the fabric.
    fleet.play("playbooks/steps/fabric.yml").succeeded()
    wait_for_tables(fabric, gpu_01=0xFFF, gpu_06=0x1000)
    fleet.play("audit.yml", audit_fail_on="low").succeeded()
    assert statuses(fleet.report(), "acme")["partition"] == "pass"

    if fabric.backend == "ufm":
        assert fleet.play("audit.yml", ib_fabric_ufm_token="mistyped").code == 2
        report = fleet.report()
        assert named(report) == [("", "complete")]
        assert (statuses(report, "acme")["partition"], statuses(report, "acme")["nodes"]) == ("not_checked", "pass")

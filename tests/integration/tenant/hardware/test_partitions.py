"""Ports follow nodes through onboard-tenant.yml, judged by a real subnet manager."""

from dataclasses import replace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from lab.fabric import Fabric
from tests.support.fabric import reaches, start, wait_for_tables
from tests.support.tenants import UNSTARTED

pytestmark = pytest.mark.slow

POOL = 0xFFF


class Site:
    def __init__(self, plays, fabric):
        self.plays, self.fabric = plays, fabric
        self.arguments = ["--inventory=inventories/lab-fabric", f"--extra-vars=lab_fabric_dir={fabric.dir}"]

    def inventory(self, name, nodes, **variables):
        return self.plays.inventory(
            {name: {"tenant_isolation": "dedicated", "tenant_nodes": nodes, **UNSTARTED, **variables}}
        )

    def start(self, name, nodes, *arguments, **variables):
        return self.plays.start(
            "onboard-tenant.yml",
            self.inventory(name, nodes, **variables),
            *self.arguments,
            *arguments,
            tenant_name=name,
        )

    def onboard(self, name, nodes, *arguments, **variables):
        return self.plays.onboard(
            self.inventory(name, nodes, **variables), *self.arguments, *arguments, tenant_name=name
        )

    def offboard(self, name, **answers):
        return self.plays.offboard(
            self.plays.inventory({}), *self.arguments, tenant_name=name, tenant_confirm_delete=name, **answers
        )


@pytest.fixture
def new_site(kube, plays, tenants, tmp_path):
    sites = []

    def make(backend, **options):
        sites.append(Site(plays, start(tmp_path, backend, **options)))
        return sites[0]

    yield make
    try:
        for name in [name for name in tenants.names if sites and tenants.info(name)]:
            sites[0].offboard(name).succeeded()
    finally:
        Fabric(tmp_path).down()
        kube.delete(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("fabric", "gpufleet-system"))


@pytest.mark.parametrize("backend", ["ufm", pytest.param("opensm", marks=pytest.mark.soak)])
def test_tenants_onboarded_at_once_get_partitions_that_follow_their_nodes(audit, playbooks, new_site, tenants, backend):
    site = new_site(backend)
    racing = [site.start("north", ["gpu-06", "gpu-07"]), site.start("south", ["gpu-08"])]
    for process in racing:
        playbooks.finish(process).succeeded()
    north, south = (int(tenants.info(name)["pkey"], 16) for name in ("north", "south"))
    assert {north, south} == {0x1000, 0x1001}
    wait_for_tables(site.fabric, gpu_06=north, gpu_07=north, gpu_08=south)
    assert reaches(site.fabric, "gpu-06", "gpu-07")
    assert not reaches(site.fabric, "gpu-07", "gpu-08")

    with audit.no_writes():
        assert not site.onboard("north", ["gpu-06", "gpu-07"]).succeeded().changed
        assert "0002c90300000501" in site.onboard("north", ["gpu-05", "gpu-06"], "--check", "--diff").succeeded().output
    site.onboard("north", ["gpu-05", "gpu-06"]).succeeded()
    wait_for_tables(site.fabric, gpu_05=north, gpu_06=north, gpu_07=POOL, gpu_08=south)

    site.offboard("north").succeeded()
    wait_for_tables(site.fabric, gpu_05=POOL, gpu_06=POOL, gpu_08=south)


@pytest.mark.soak
@pytest.mark.parametrize("backend", ["ufm", "opensm"])
def test_lost_claims_get_their_pkeys_from_the_partitions(kube, audit, playbooks, new_site, tenants, backend):
    site = new_site(backend)
    # Not in the order in which new PKeys would be given out.
    site.onboard("south", ["gpu-08"]).succeeded()
    site.onboard("north", ["gpu-07"]).succeeded()
    before = Ledger(kube, Run()).claims()
    kube.delete(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("ledger", "gpufleet-system"))
    with audit.no_writes():
        assert "only the fabric knows its PKey" in tenants.refusal("north", nodes=["gpu-07"])
        assert "only the fabric knows its PKey" in tenants.attempt_removal("north")["msg"]
        assert "which rebuilds it" in playbooks.run("playbooks/steps/fabric.yml", *site.arguments).text
        assert "pkey: 4097" in site.onboard("north", ["gpu-07"], "--check", "--diff").succeeded().output
    site.onboard("north", ["gpu-07"]).succeeded()
    assert Ledger(kube, Run()).claims() == before
    wait_for_tables(site.fabric, gpu_07=0x1001, gpu_08=0x1000)


def test_a_fabric_that_cannot_isolate_is_refused_before_any_write(audit, new_site):
    site = new_site("ufm", stock=True)
    with audit.no_writes():
        run = site.onboard("north", ["gpu-08"])
    assert run.code
    assert "default partition" in run.text


@pytest.mark.soak
def test_a_node_that_went_down_before_its_ports_moved_can_be_taken_out_again(kube, new_site, tenants):
    site = new_site("ufm")
    site.onboard("red", ["gpu-07"]).succeeded()
    Ledger(kube, Run()).amend("red", lambda claim: replace(claim, nodes=["gpu-07", "gpu-08"]))
    with site.fabric.steered(hidden_hosts=["gpu-08"]):
        assert "is not on the fabric" in site.onboard("red", ["gpu-07", "gpu-08"]).text
        site.onboard("red", ["gpu-07"]).succeeded()
    assert tenants.info("red")["nodes"] == ["gpu-07"]


@pytest.mark.soak
def test_an_unreachable_fabric_frees_no_claim(kube, modules, new_site, tenants):
    site = new_site("ufm")
    site.onboard("north", ["gpu-08"], tenant_ib_pkey="0x8010").succeeded()
    assert "0x10, which tenant north owns" in site.onboard("south", ["gpu-07"], tenant_ib_pkey=16).text
    assert "this site has InfiniBand partitions" in tenants.refusal("south", nodes=["gpu-07"])
    without_fabric = tenants.options("north", confirm_delete="north")
    assert "in InfiniBand partition 0x10" in modules.refusal("tenant", state="absent", **without_fabric)

    with site.fabric.steered(fail="."):
        assert site.offboard("north", ib_fabric_timeout=1).code
    assert (tenants.info("north")["pkey"], tenants.info("north")["nodes"]) == ("0x10", ["gpu-08"])
    assert dig(kube.get(kinds.NODE, "gpu-08"), "spec.taints")
    wait_for_tables(site.fabric, gpu_08=0x10)
    site.offboard("north").succeeded()
    wait_for_tables(site.fabric, gpu_08=POOL)

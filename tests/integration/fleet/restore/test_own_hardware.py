"""Restores of tenants that have a partition, or machines of their own."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import name_of
from lab.fabric import Fabric
from tests.support.backups import back_up
from tests.support.fabric import start, wait_for_tables
from tests.support.marks import licensed
from tests.support.restores import Restorable
from tests.support.tenants import UNSTARTED

pytestmark = [pytest.mark.slow, pytest.mark.soak]


def test_an_offboarded_tenant_gets_its_own_pkey_and_not_the_first_free_one(
    kube, modules, playbooks, plays, s3, tenants, tmp_path
):
    fabric, store = start(tmp_path, "ufm"), s3.variables()
    hosts = {"north": {"tenant_nodes": ["gpu-06"], **UNSTARTED}, "south": {"tenant_nodes": ["gpu-08"]}}
    inventory = plays.inventory(hosts, tenant_isolation="dedicated", **store)

    def run(playbook, name, *arguments, **answers):
        on_fabric = ["--inventory=inventories/lab-fabric", f"--extra-vars=lab_fabric_dir={fabric.dir}", *arguments]
        return playbooks.finish(plays.start(playbook, inventory, *on_fabric, tenant_name=name, **answers)).succeeded()

    def offboard_all():
        for name in filter(tenants.info, hosts):
            run("offboard-tenant.yml", name, tenant_confirm_delete=name)

    try:
        for name in hosts:
            run("onboard-tenant.yml", name)
        assert not back_up(modules, tenants, store, "south").get("failed")
        offboard_all()
        assert "It gets gpu-08; PKey 0x1001." in run("restore.yml", "south", "--check").text
        assert tenants.info("south") is None
        run("restore.yml", "south", tenant_confirm_restore="south")
        assert tenants.info("south")["pkey"] == "0x1001"
        wait_for_tables(fabric, gpu_08=0x1001)
    finally:
        offboard_all()
        Fabric(tmp_path).down()
        kube.delete(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("fabric", "gpufleet-system"))


@licensed
def test_a_private_tenant_keeps_the_machines_that_it_has_and_joins_them_again_after_offboarding(
    lab, modules, name, s3, tenants
):
    machines = ["metal-01", "metal-02"]
    licence = {"host": lab.env["LAB_PLATFORM_HOST"], "access_key": lab.platform_key, "ca_cert": lab.ca_file.read_text()}
    private = {"isolation": "private", "trusted": False, "licence": licence, "abandon_nodes": machines}
    tenant = Restorable(modules, tenants, s3, name, machines=machines, nodes=["metal-01"], **private)

    def to_join():
        return tenant.onboard()["pending"]["machines"]["join"]

    try:
        assert to_join() == ["metal-01"]
        with tenant.inside() as inside:
            first = inside.create(kinds.NODE, kinds.NODE.new("metal-01"))
            tenant.write("early")
            tenant.back_up()
            inside.delete(kinds.NODE, first)
            inside.create(kinds.NODE, kinds.NODE.new("metal-02"))
        tenant.onboard(nodes=["metal-02"])
        tenant.restore()
        with tenant.inside() as inside:
            assert list(map(name_of, inside.find(kinds.NODE))) == ["metal-02"]
        assert to_join() == []

        tenants.offboard(name, abandon_nodes=machines)
        tenants.release(*machines)
        tenant.restore()
        assert (tenant.written(), to_join()) == (["early"], ["metal-02"])
        with tenant.inside() as inside:
            assert inside.find(kinds.NODE) == []
    finally:
        tenants.offboard(name, abandon_nodes=machines)

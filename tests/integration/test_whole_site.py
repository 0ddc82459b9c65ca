"""site.yml, then one tenant of each isolation, on a lab of its own."""

import json
import os
import shutil

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kai.queue import QUEUE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._run import Run
from lab import Lab
from lab.fabric import Fabric
from lab.machines import Machines, unavailable
from tests.integration.fabric.conftest import start
from tests.support.cluster import gpu_pod, running
from tests.support.running import ROOT, eventually

TUNING = [{"name": "tuning", "packages": {"sysctl": {"image": "example.invalid/tuning", "version": "1.0.0"}}}]
TENANTS = {
    "team": {"tenant_trusted": True, "tenant_gpus": 4},
    "acme": {"tenant_node_packages": TUNING},
    "bank": {"tenant_isolation": "private", "tenant_nodes": ["metal-01"], "tenant_node_packages": TUNING},
}


@pytest.fixture
def own_lab(tmp_path):
    if reason := unavailable():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    lab = Lab(tmp_path / "lab").up()
    try:
        yield lab
    finally:
        Machines(lab).down()
        Fabric(lab.dir).down()
        lab.down()


def test_a_site_with_a_shared_a_dedicated_and_a_private_tenant(own_lab, playbooks, tmp_path):
    fabric, machines = start(own_lab.dir, "ufm"), Machines(own_lab).up("metal-01", "metal-02")
    nodes = [*(f"gpu-0{number}" for number in range(1, 9)), "metal-01", "metal-02"]
    variables = {
        "vcluster_platform_host": "platform.example.com",
        "vcluster_platform_admin_password": "a long password",
        "ib_fabric_node_guids": {node: Fabric.guids(node) for node in nodes},
    }
    # The lab's settings, without the demo's tenants.
    inventory = shutil.copytree(ROOT / "inventories/lab", tmp_path / "inventory")
    (inventory / "hosts.yml").write_text(json.dumps({"tenants": {"hosts": TENANTS}}))
    arguments = [f"--inventory={source}" for source in (inventory, "inventories/lab-fabric", machines.inventory_file)]

    def play(playbook, *more, **answers):
        return playbooks.run(playbook, *arguments, *more, "-e", json.dumps({**variables, **answers}), env=own_lab.env)

    def partitions_of(node):
        return [pkey for pkey in fabric.table(Fabric.guids(node)[0]) if pkey & 0x8000]

    def is_joined(name):
        return machines[name].run("systemctl is-active kubelet", check=False) == "active"

    unlicensed = play("onboard-tenant.yml", tenant_name="bank")
    assert "it needs a vCluster Platform licence" in unlicensed.text
    play("site.yml").succeeded()
    assert "+++ after: machine metal-01" in play("onboard-tenant.yml", "--check", "--diff").succeeded().output
    assert not is_joined("metal-01")
    play("onboard-tenant.yml").succeeded()
    for playbook in ("site.yml", "onboard-tenant.yml"):
        again = play(playbook, "--diff").succeeded()
        assert {counts["changed"] for counts in again.recap.values()} == {0}, again.output

    bank = {"kubeconfig": str(own_lab.dir / "kubeconfigs/bank.yaml")}
    with connect({"kubeconfig": str(own_lab.kubeconfig)}, Run()) as host, connect(bank, Run()) as inside:
        assert host.get(QUEUE, "bank") is None
        assert dig(inside.get(QUEUE, "bank"), "spec.resources.gpu.quota") == -1
        # KAI's stand-in binds pods only on the host.
        inside.create(kinds.POD, gpu_pod("bank", schedulerName="default-scheduler"))
        assert running(inside, "train", "default")["spec"]["nodeName"] == "metal-01"
        assert "bank-tuning" in json.dumps(inside.get(kinds.NODE, "metal-01")["metadata"])
        assert "acme-tuning" in json.dumps(host.get(kinds.NODE, "gpu-06")["metadata"])
        [pkey] = partitions_of("metal-01")
        assert [pkey] not in (partitions_of("gpu-06"), partitions_of("gpu-01"))

        play("onboard-tenant.yml", tenant_name="bank", tenant_nodes=["metal-02"]).succeeded()
        assert (is_joined("metal-01"), is_joined("metal-02")) == (False, True)
        assert eventually(lambda: (partitions_of("metal-01"), partitions_of("metal-02")) == ([], [pkey]))

        removal = {"tenant_name": "bank", "tenant_confirm_delete": "bank"}
        assert (
            "metal-02 failed, could not be reached"
            in play("offboard-tenant.yml", "--limit=localhost,bank", **removal).text
        )
        assert "metal-02" in host.get(kinds.CONFIG_MAP, "ledger", "gpufleet-system")["data"]["tenant.bank"]
        play("offboard-tenant.yml", **removal).succeeded()
        assert not is_joined("metal-02")
        assert eventually(lambda: partitions_of("metal-02") == [])
        assert "tenant.bank" not in host.get(kinds.CONFIG_MAP, "ledger", "gpufleet-system")["data"]

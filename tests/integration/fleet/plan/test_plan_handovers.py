"""Nodes pass between the tenants of one inventory in one run, judged by a real subnet manager."""

from pathlib import Path

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of, labels_of, name_of
from lab.fabric import Fabric
from tests.support.cluster import pod, protect, ready_for_pods, running
from tests.support.fabric import start, wait_for_tables
from tests.support.nodewright import Site, remove_all_traces
from tests.support.tenants import UNSTARTED

pytestmark = [pytest.mark.slow, pytest.mark.soak]

PKEYS = {"north": 0x10, "south": 0x20, "east": 0x30}
SCRUB = {"packages": {"scrub": {"image": "example.invalid/scrub", "version": "1.0.0"}}}
OWNER = "gpufleet.io/tenant"


@pytest.fixture
def site(kube, modules, plays, tenants, tmp_path):
    """Gives the fabric, and a function that onboards tenants with these nodes."""
    fabric, nodewright = start(tmp_path, "opensm"), Site(kube, modules, "nodewright")
    arguments = ["--inventory=inventories/lab-fabric", f"--extra-vars=lab_fabric_dir={fabric.dir}"]

    def onboard(nodes, *more, **shared):
        hosts = {name: {"tenant_nodes": own, "tenant_ib_pkey": PKEYS[name]} for name, own in nodes.items()}
        inventory = plays.inventory(hosts, tenant_isolation="dedicated", **UNSTARTED, **shared)
        # The fabric's inventory has a tenant of its own.
        return plays.onboard(inventory, *arguments, f"--limit=localhost,{','.join(nodes)}", *more)

    try:
        nodewright.install()
        onboard({"north": ["gpu-07"], "south": ["gpu-08"]}).succeeded()
        yield fabric, onboard
    finally:
        try:
            names = [name for name in PKEYS if tenants.info(name)]
            hosts = {name: {"tenant_confirm_delete": name} for name in names}
            plays.offboard(plays.inventory(hosts), *arguments, f"--limit={','.join(names)}").succeeded()
        finally:
            Fabric(tmp_path).down()
            kube.delete(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("fabric", "gpufleet-system"))
            nodewright.clear()
            remove_all_traces(kube)


def history(kube, since, node):
    """Whose new pods the node took, in turn, and the cleanings that ended on it."""
    now, open_to, cleanings = dig(kube.get(kinds.NODE, node), "metadata.resourceVersion"), [], set()
    for event in kube.watch(kinds.NODE, None, labels="", fields=f"metadata.name={node}", since=since, seconds=60):
        seen = event["object"]
        label, taints = labels_of(seen).get(OWNER), {each["key"] for each in dig(seen, "spec.taints", [])}
        who = "pool" if not taints else label if taints == {OWNER} else None
        open_to += [who] if [who] != open_to[-1:] else []
        cleanings |= {key for key, status in annotations_of(seen).items() if "/status_" in key and status == "complete"}
        if dig(seen, "metadata.resourceVersion") == now:
            break
    return [who for who in open_to if who], len(cleanings)


def train(kube, tenant, node):
    ready_for_pods(kube, f"tenant-{tenant}")
    kube.create(kinds.POD, pod("train", f"tenant-{tenant}", nodeName=node, labels={"job": "long"}))
    running(kube, "train", f"tenant-{tenant}")


def test_two_tenants_swap_their_only_nodes(kube, audit, site, tenants):
    (fabric, onboard), swapped = site, {"north": ["gpu-08"], "south": ["gpu-07"]}
    train(kube, "north", "gpu-07")
    with audit.no_writes():
        plan = onboard(swapped, "--check", tenant_cleaning_package=SCRUB).succeeded()
    assert plan.text.count("tenant-north/train") == 1, plan.output
    assert "north changes: gives back gpu-07; takes gpu-08; after south" in plan.text

    since = kube.snapshot(kinds.NODE, None, labels="", fields="")[1]
    onboard(swapped, tenant_cleaning_package=SCRUB).succeeded()
    wait_for_tables(fabric, gpu_07=PKEYS["south"], gpu_08=PKEYS["north"])
    assert kube.get(kinds.POD, "train", "tenant-north") is None
    for node, owner in (("gpu-07", "south"), ("gpu-08", "north")):
        open_to, cleanings = history(kube, since, node)
        assert (open_to[-1], "pool" in open_to, cleanings) == (owner, False, 1)
    assert (tenants.holds(), tenants.info("north")["nodes"]) == ({}, ["gpu-08"])
    with audit.no_writes():
        assert onboard(swapped, tenant_cleaning_package=SCRUB).succeeded().changed == set()

    # Nothing on the host shows that a port has left its partition.
    partitions, guid = Path(fabric.config_dir, "partitions.conf"), fabric.guids("gpu-08")[0]
    wanted = partitions.read_text()
    assert guid in wanted
    partitions.write_text(wanted.replace(guid, fabric.guids("gpu-01")[0]))
    assert "north" in onboard(swapped, tenant_cleaning_package=SCRUB).succeeded().changed
    assert guid in partitions.read_text()


def test_a_new_tenant_gets_a_node_only_once_its_giver_has_let_go(kube, site, tenants):
    (fabric, onboard), passed = site, {"east": ["gpu-07"], "north": ["gpu-06"], "south": ["gpu-08"]}
    train(kube, "north", "gpu-07")
    budget = protect(kube, "tenant-north", {"job": "long"})
    stopped = onboard(passed, tenant_timeout=3)
    assert "tenant-north/train is held" in stopped.text, stopped.output
    assert "Tenant east: the plan counted on what north would give back, which has failed" in stopped.text
    assert (tenants.info("east"), kube.get(kinds.NAMESPACE, "tenant-east")) == (None, None)

    kube.delete(kinds.DISRUPTION_BUDGET, budget)
    onboard(passed, "--check").succeeded()
    onboard(passed).succeeded()
    wait_for_tables(fabric, gpu_06=PKEYS["north"], gpu_07=PKEYS["east"])
    nodes = kube.find(kinds.NODE, labels=OWNER)
    assert {labels_of(node)[OWNER]: [name_of(node)] for node in nodes} == passed

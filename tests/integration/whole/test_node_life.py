"""A node's whole life: it fails under a dedicated tenant, is replaced, repaired and tested, and returns to the pool."""

import contextlib
import json
import threading

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.client import Kube
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import (
    annotations_of,
    labels_of,
    name_of,
    namespace_of,
)
from lab.fabric import Fabric
from tests.support.acceptance import accept_options, steered
from tests.support.budgets import Guarded, is_ready
from tests.support.cluster import pod, ready_for_pods, running
from tests.support.declared import declared
from tests.support.fabric import reaches, relay, start, sync_ports, wait_for_tables
from tests.support.node_models import H100, L40S, PRODUCT, label, mixed_fleet
from tests.support.nodes import register_again, reporting
from tests.support.nodewright import Site, remove_all_traces
from tests.support.running import eventually
from tests.support.tenants import UNSTARTED, TenantPlaybooks, removed_afterwards

pytestmark = pytest.mark.slow

POOL, ACME = 0xFFF, 0x10
SICK, WELL, SPARE = "gpu-05", "gpu-06", "gpu-03"
OWNER = "gpufleet.io/tenant"
SCRUB = {"packages": {"scrub": {"image": "example.invalid/scrub", "version": "1.0.0"}}}
COUNTED = {"isolation": "dedicated", "node_count": 2, "node_selector": {PRODUCT: H100}, "ib_pkey": ACME}
XID = {"conditions": [{"type": "SysLogsXIDError", "status": "True", "message": "Xid 79"}]}


class Watcher:
    """Looks at the cluster and the fabric after every write, with none of the collection's own judgement."""

    def __init__(self, kube, fabric):
        self._kube, self._fabric, self._lock = kube, fabric, threading.Lock()
        self._partitions, self._last = {}, {}
        self.looks, self.breaches, self.events = 0, [], []

    def watch(self, monkeypatch):
        request = Kube.request

        def watched(client, method, path, *arguments, **options):
            answer = request(client, method, path, *arguments, **options)
            if method != "GET" and "/leases" not in path:
                self.look(f"{method} {path}")
            return answer

        monkeypatch.setattr(Kube, "request", watched)
        self.look_at_ports()

    def look_at_ports(self):
        for node in (SICK, WELL, SPARE):
            pkeys = {entry & 0x7FFF for guid in self._fabric.guids(node) for entry in self._fabric.table(guid)}
            self._partitions[node] = {{POOL: "pool", ACME: "acme"}[pkey] for pkey in pkeys - {0x7FFF}}
        self.look("a step of the fabric")

    def look(self, cause):
        with self._lock:
            self.looks += 1
            ledger = self._kube.get(kinds.CONFIG_MAP, "ledger", "gpufleet-system")["data"]
            claims = [json.loads(text) for key, text in ledger.items() if key.startswith("tenant.")]
            pods = self._kube.find(kinds.POD, fields="status.phase!=Succeeded,status.phase!=Failed")
            for node in self._kube.find(kinds.NODE):
                if (name := name_of(node)) not in self._partitions:
                    continue
                users = {namespace_of(each) for each in pods if dig(each, "spec.nodeName") == name}
                there = {owner for home, owner in (("tenant-acme", "acme"), ("tenant-sharer", "pool")) if home in users}
                admitted = self._admits(node)
                owners = admitted | there | self._partitions[name] | ({labels_of(node).get(OWNER)} - {None})
                if len(owners) > 1 or sum(name in claim.get("nodes", ()) for claim in claims) > 1:
                    self.breaches.append(f"{name} is open to {sorted(owners)} after {cause}")
                self._note(name, "pods", admitted)
                self._note(name, "ports", self._partitions[name])
                self._note(name, "claim", {"acme" for claim in claims if name in claim.get("nodes", ())})
                statuses = {value for key, value in annotations_of(node).items() if "/status_" in key}
                self._note(name, "cleaning", statuses & {"complete"})

    def _admits(self, node):
        """Whose new pods the scheduler would put there."""
        taints = {taint["key"]: taint.get("value") for taint in dig(node, "spec.taints", [])}
        label = labels_of(node).get(OWNER)
        return {"pool"} if not taints else {label} if taints == {OWNER: label} else set()

    def _note(self, node, aspect, owners):
        now = "+".join(sorted(owners)) or "nobody"
        if self._last.get((node, aspect)) != now:
            self._last[node, aspect] = now
            self.events.append((node, aspect, now))

    def story(self, node, *aspects):
        return [f"{aspect}: {now}" for name, aspect, now in self.events if name == node and aspect in aspects]


@pytest.fixture(scope="module")
def site(kube, lab, modules, tmp_path_factory):
    """The tenants, and a fabric with a real subnet manager."""
    with contextlib.ExitStack() as exits:
        mixed_fleet(kube, exits)
        exits.callback(remove_all_traces, kube)
        nodewright, folder = Site(kube, modules, "nodewright"), tmp_path_factory.mktemp("fabric")
        nodewright.install()
        exits.callback(nodewright.clear)
        tenants = exits.enter_context(removed_afterwards(lab, modules, tmp_path_factory.mktemp("kubeconfigs")))
        exits.callback(kube.delete, kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("fabric", "gpufleet-system"))
        fabric = start(folder, "opensm")
        exits.callback(Fabric(folder).down)
        sync_ports(modules, fabric)
        removal = {**tenants.options("acme", confirm_delete="acme"), "state": "absent"}
        exits.callback(relay, modules, fabric, "tenant", removal)
        yield tenants, fabric


def test_a_failed_node_is_replaced_repaired_accepted_and_never_open_to_two(kube, modules, monkeypatch, site, tmp_path):
    tenants, fabric = site
    watcher, cleaning = Watcher(kube, fabric), {"cleaning_package": SCRUB}
    acme = {**COUNTED, "trusted": False, **cleaning}

    def run(module, options):
        result = relay(modules, fabric, module, options, watcher.look_at_ports)
        assert not result.get("failed"), result["msg"]
        return result

    def onboard():
        return run("tenant", tenants.options("acme", started=True, **acme))

    def accept():
        result = run("node_accept", accept_options(tenants, tmp_path, SICK, shared=cleaning))
        return tuple(result["acceptance"]["nodes"][SICK][key] for key in ("verdict", "outcome"))

    def findings():
        inventory = declared(tenants, {"acme": acme}, {"audit_output_dir": tmp_path})
        modules.run("tenant_audit", inventory=inventory, limit=[])
        results = json.loads((tmp_path / "audit.json").read_text())["results"]
        return " ".join(each["evidence"] for each in results if each["status"] == "fail")

    tenants.onboard("sharer", gpus=32)
    ready_for_pods(kube, "tenant-sharer")
    watcher.watch(monkeypatch)
    assert onboard()["tenant"]["nodes"] == [SICK, WELL]
    run("node_hold", tenants.hold_options(SPARE, reason="spare"))
    with tenants.inside("acme") as inside, contextlib.closing(Guarded(kube, inside, "acme")) as work:
        work.deploy("default", "train", SICK)

        with reporting(kube, SICK, XID):
            assert "SysLogsXIDError is True (Xid 79)" in findings()
            assert not onboard()["changed"]
            summary = " ".join(run("node_hold", tenants.hold_options(SICK))["summary"])
            assert "tenant acme is guaranteed 16 GPUs, and its nodes have 8" in summary
            assert work.on_host("train", node=SICK) == []
            eventually(lambda: any(map(is_ready, work.on_host("train", node=WELL))))

            replaced = onboard()["tenant"]
            assert (replaced["nodes"], replaced["gpus"], replaced["unreplaced"]) == ([SPARE, WELL], 16, [])
            assert reaches(fabric, SPARE, WELL)
            assert not reaches(fabric, SICK, WELL)
            work.deploy("default", "serve", SPARE)

    # The repair reinstalls the machine, whose Node comes back with none of our marks.
    register_again(kube, SICK)
    assert onboard()["tenant"]["nodes"] == [SPARE, WELL]
    with steered(kube, SICK, all_reduce=212):
        assert accept() == ("failed", "held (quarantined)")
    assert "acceptance" in modules.refusal(
        "node_release", **tenants.release_options(SICK), fabric={"backend": "opensm"}
    )
    assert "guaranteed" in tenants.refusal("sharer", gpus=41)
    assert accept() == ("passed", "cleaned and released")

    assert tenants.holds() == {}
    assert tenants.onboard("sharer", gpus=48)["changed"]
    on_it = {"nodeSelector": {"kubernetes.io/hostname": SICK}, "terminationGracePeriodSeconds": 0}
    kube.create(kinds.POD, pod("back", "tenant-sharer", **on_it))
    assert running(kube, "back", "tenant-sharer")["spec"]["nodeName"] == SICK
    assert not onboard()["changed"]
    watcher.look_at_ports()

    assert watcher.breaches == []
    assert watcher.looks > 100
    assert watcher.story(SICK, "pods", "ports") == [
        *("pods: pool", "ports: pool", "pods: nobody", "ports: nobody"),
        *("ports: acme", "pods: acme", "pods: nobody", "ports: nobody"),
        *("ports: pool", "pods: pool"),
    ]
    assert watcher.story(SPARE, "pods") == ["pods: pool", "pods: nobody", "pods: acme"]
    assert watcher.story(WELL, "pods") == ["pods: pool", "pods: nobody", "pods: acme"]
    let_go = max(index for index, event in enumerate(watcher.events) if event == (SICK, "claim", "nobody"))
    assert watcher.events.index((SPARE, "pods", "acme")) < let_go
    afterwards = [f"{aspect}: {now}" for node, aspect, now in watcher.events[let_go:] if node == SICK]
    assert afterwards.index("cleaning: complete") < afterwards.index("ports: pool")

    # The watcher does see a breach where there is one.
    label(kube, SICK, {OWNER: "acme"})
    label(kube, SICK, {OWNER: None})
    assert watcher.breaches == [f"{SICK} is open to ['acme', 'pool'] after PATCH /api/v1/nodes/{SICK}"]


def test_the_playbook_takes_what_it_previews_and_spares_a_tenant_outside_the_run(audit, modules, playbooks, site):
    tenants, fabric = site
    tenants.onboard("sharer")
    plays = TenantPlaybooks(playbooks, tenants)
    hosts = {
        "beta": {"tenant_node_count": "1", "tenant_node_selector": f"{PRODUCT}={L40S}", "tenant_ib_pkey": 0x20},
        "later": {"tenant_nodes": "gpu-[06:07]"},
    }
    inventory = plays.inventory(hosts, tenant_isolation="dedicated", **UNSTARTED)
    arguments = ["--inventory=inventories/lab-fabric", f"--extra-vars=lab_fabric_dir={fabric.dir}", "--limit=beta"]
    try:
        with audit.no_writes():
            assert "takes gpu-08" in plays.onboard(inventory, *arguments, "--check").succeeded().text
        assert "Nodes: gpu-08" in plays.onboard(inventory, *arguments).succeeded().text
        wait_for_tables(fabric, gpu_07=POOL, gpu_08=0x20)
    finally:
        relay(modules, fabric, "tenant", {**tenants.options("beta", confirm_delete="beta"), "state": "absent"})

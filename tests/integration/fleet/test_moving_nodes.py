"""Nodes change hands, judged by the API server, a real subnet manager and the NodeWright stand-in."""

import contextlib
import itertools
import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.client import Kube
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of, labels_of, name_of
from lab.fabric import Fabric
from tests.support.cluster import pod, protect, ready_for_pods, running
from tests.support.declared import declared
from tests.support.fabric import reaches, relay, start, sync_ports, wait_for_tables
from tests.support.nodewright import Site, needs_newer, remove_all_traces, tuning
from tests.support.tenants import UNSTARTED, TenantPlaybooks
from tests.support.volumes import database_on, on_hosts

pytestmark = pytest.mark.slow

POOL, NORTH, SOUTH = 0xFFF, 0x10, 0x20
NODE = "gpu-07"
HOMES = {"north": "gpu-06", "south": "gpu-08"}
PKEYS = {"north": NORTH, "south": SOUTH, "pool": POOL}
SCRUB = {"packages": {"scrub": {"image": "example.invalid/scrub", "version": "1.0.0"}}}
OWNER = "gpufleet.io/tenant"


class Stopped(BaseException):
    """As a killed run, it gets past all of the product's handlers."""


class Fleet:
    """Tenants north and south, each with a node that stays. Takes the role's part between the modules."""

    def __init__(self, kube, modules, tenants, fabric):
        self.kube, self.modules, self.tenants, self.fabric = kube, modules, tenants, fabric
        self.nodewright = Site(kube, modules, "nodewright")
        self.after_ports = lambda: None

    def hosts(self, owner):
        return {
            name: {"isolation": "dedicated", "nodes": [home, NODE] if name == owner else [home], "ib_pkey": PKEYS[name]}
            for name, home in HOMES.items()
        }

    def move_options(self, to, *, hosts=None, node=NODE, **shared):
        settings = {"move_node_name": node, "move_node_to": to}
        hosts = self.hosts(to) if hosts is None else hosts
        return {"inventory": declared(self.tenants, hosts, settings, **{"cleaning_package": SCRUB, **shared})}

    def move(self, to, **options):
        return self._relay("node_move", self.move_options(to, **options))

    def onboard(self, name, nodes, origin="inventory", **variables):
        options = self.tenants.options(name, nodes=nodes, ib_pkey=PKEYS[name], **variables)
        return self._relay("tenant", {**options, "origin": origin, "answered": ["tenant_nodes"]})

    def offboard(self, name, **variables):
        options = self.tenants.options(name, confirm_delete=name, **variables)
        return self._relay("tenant", {**options, "state": "absent"})

    def hold(self, **variables):
        return self._relay("node_hold", self.tenants.hold_options(NODE, **variables))

    def release(self, **variables):
        return self._relay("node_release", self.tenants.release_options(NODE, **variables))

    def _relay(self, module, options):
        return relay(self.modules, self.fabric, module, options, self.after_ports)

    def sync(self, **options):
        return sync_ports(self.modules, self.fabric, **options)

    def marks(self):
        node = self.kube.get(kinds.NODE, NODE)
        return labels_of(node).get(OWNER), {taint["key"]: taint["value"] for taint in dig(node, "spec.taints", [])}

    def open_to(self):
        """Whose new pods the node takes."""
        label, taints = self.marks()
        return {"pool"} if not taints else {label} if taints == {OWNER: label} else set()

    def partitions(self):
        tables = {entry & 0x7FFF for guid in self.fabric.guids(NODE) for entry in self.fabric.table(guid)}
        return {name for name, pkey in PKEYS.items() if pkey in tables}

    def holders(self):
        return {name for name in HOMES if NODE in dig(self.tenants.info(name), "nodes", [])}

    def check_settled(self, owner):
        assert self.marks() == ((None, {}) if owner == "pool" else (owner, {OWNER: owner}))
        assert self.holders() == {owner} - {"pool"}
        wait_for_tables(self.fabric, gpu_07=PKEYS[owner])
        assert self.kube.find(self.nodewright.kind) == []
        assert [key for key in annotations_of(self.kube.get(kinds.NODE, NODE)) if "clean-" in key] == []
        ledger = self.kube.get(kinds.CONFIG_MAP, "ledger", "gpufleet-system")["data"]
        for claim in (json.loads(ledger[f"tenant.{name}"]) for name in HOMES if f"tenant.{name}" in ledger):
            assert not claim.keys() & {"arriving", "leaving", "cleaning", "cleaned"}

    @contextlib.contextmanager
    def cleanings(self):
        """Gives a list that, after the block, names each resource whose package ended on the node."""
        since, names = self.kube.snapshot(kinds.NODE, None, labels="", fields="")[1], []
        yield names
        self.nodewright.label("cpu-01", end=since)
        for event in self.kube.watch(kinds.NODE, None, labels="", fields="", since=since, seconds=60):
            if labels_of(event["object"]).get("test.invalid/end") == since:
                break
            for key, status in annotations_of(event["object"]).items():
                name = key.partition("/status_")[2]
                if name and status == "complete" and name not in names:
                    assert event["object"]["metadata"]["name"] == NODE
                    names.append(name)
        self.nodewright.label("cpu-01", end=None)


@pytest.fixture(scope="module")
def site(kube, modules, module_tenants, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fabric")
    fleet = Fleet(kube, modules, module_tenants, start(folder, "opensm"))
    try:
        fleet.nodewright.install()
        fleet.sync()
        yield fleet
    finally:
        for name in HOMES:
            fleet.offboard(name, cleaning_package=False)
        Fabric(folder).down()
        kube.delete(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("fabric", "gpufleet-system"))
        fleet.nodewright.clear()
        remove_all_traces(kube)


@pytest.fixture
def fleet(site):
    """The node is north's."""
    site.after_ports = lambda: None
    for name, nodes in (("south", ["gpu-08"]), ("north", ["gpu-06", NODE])):
        assert site.onboard(name, nodes, cleaning_package=False).get("msg") is None
    return site


def stop_after_each_write(monkeypatch, fleet):
    """Every run gets one write further than the last, so the next starts from each state that there is."""
    request, has_written = Kube.request, []

    def stopping(self, method, path, *arguments, **options):
        is_step = method != "GET" and self is not fleet.kube and "/leases" not in path and "/fabric" not in path
        if is_step and has_written:
            stop()
        answer = request(self, method, path, *arguments, **options)
        has_written.extend([path] if is_step else [])
        return answer

    def stop():
        has_written.clear()
        raise Stopped

    seen = [fleet.partitions()]

    def stop_if_ports_moved():
        seen.append(fleet.partitions())
        if seen[-1] != seen[-2]:
            stop()

    monkeypatch.setattr(Kube, "request", stopping)
    fleet.after_ports = stop_if_ports_moved


@pytest.mark.parametrize(
    ("giver", "taker"),
    [
        ("north", "south"),
        *(pytest.param(*each, marks=pytest.mark.soak) for each in (("north", "pool"), ("pool", "south"))),
    ],
)
def test_a_move_stopped_at_any_write_is_never_open_to_both_and_a_rerun_finishes(fleet, monkeypatch, giver, taker):
    assert not fleet.move(giver, cleaning_package=False).get("failed")
    states = [(giver, giver)]
    with fleet.cleanings() as cleanings:
        stop_after_each_write(monkeypatch, fleet)
        for stops in itertools.count():
            assert stops < 40
            result = None
            with contextlib.suppress(Stopped):
                result = fleet.move(taker)
            assert len(fleet.holders()) <= 1
            assert len(fleet.open_to() | fleet.partitions() | ({fleet.marks()[0]} - {None})) <= 1
            state = (next(iter(fleet.open_to()), None), next(iter(fleet.partitions()), None))
            assert state == (None, None) or not fleet.kube.find(fleet.nodewright.kind)
            states += [state] if state != states[-1] else []
            if result:
                break
    assert result.get("msg") is None
    assert stops >= 10
    assert states == [(giver, giver), (None, giver), (None, None), (None, taker), (taker, taker)]
    assert len(cleanings) == 1
    fleet.check_settled(taker)


def test_the_playbook_previews_moves_and_then_has_nothing_to_do(audit, fleet, playbooks):
    plays = TenantPlaybooks(playbooks, fleet.tenants)
    hosts = {
        name: {f"tenant_{key}": value for key, value in variables.items()}
        for name, variables in fleet.hosts("south").items()
    }
    inventory = plays.inventory(hosts, tenant_cleaning_package=SCRUB, **UNSTARTED)

    def move(*arguments):
        fabric = ["--inventory=inventories/lab-fabric", f"--extra-vars=lab_fabric_dir={fleet.fabric.dir}"]
        process = plays.start(
            "move-node.yml", inventory, *fabric, *arguments, move_node_name=NODE, move_node_to="south"
        )
        return playbooks.finish(process).succeeded()

    with audit.no_writes():
        assert f"Node {NODE} would go from tenant north to tenant south" in move("--check", "--diff").text
    assert f"Node {NODE} has gone from tenant north to tenant south" in move().text
    fleet.check_settled("south")
    assert reaches(fleet.fabric, NODE, "gpu-08")
    assert not reaches(fleet.fabric, NODE, "gpu-06")
    assert [fleet.tenants.info(name)["gpus"] for name in HOMES] == [8, 16]
    with audit.no_writes():
        assert move("--limit=north").recap["north"]["changed"] == 0
        for name, variables in fleet.hosts("south").items():
            assert not fleet.onboard(name, variables["nodes"], cleaning_package=SCRUB)["changed"]


def test_a_budget_holds_the_move_and_a_failed_cleaning_keeps_the_node_closed(fleet, kube):
    ready_for_pods(kube, "tenant-north")
    kube.create(kinds.POD, pod("train", "tenant-north", nodeName=NODE, labels={"job": "long"}))
    running(kube, "train", "tenant-north")
    budget = protect(kube, "tenant-north", {"job": "long"})
    assert "tenant-north/train is held" in fleet.move("south", timeout=3)["msg"]
    assert (fleet.open_to(), fleet.partitions(), fleet.holders()) == (set(), {"north"}, {"north"})

    kube.delete(kinds.DISRUPTION_BUDGET, budget)
    fleet.nodewright.steer(NODE, fail="disk is busy")
    failed = fleet.move("south")["msg"]
    assert f"node {NODE} stays closed to all until it is cleaned" in failed
    assert "disk is busy" in failed
    assert kube.get(kinds.POD, "train", "tenant-north") is None
    fleet.sync()
    assert (fleet.open_to(), fleet.partitions(), fleet.holders()) == (set(), set(), {"north"})
    assert "tenant_cleaning_package is not set" in fleet.move("south", cleaning_package=None)["msg"]

    fleet.nodewright.steer(NODE, fail=None)
    with fleet.cleanings() as cleanings:
        assert fleet.move("south").get("msg") is None
    assert len(cleanings) == 1
    fleet.check_settled("south")


def test_changing_nodes_and_offboarding_clean_too_each_with_its_own_resource(fleet):
    fleet.offboard("south")
    with fleet.cleanings() as cleanings:
        assert fleet.onboard("north", ["gpu-06"], cleaning_package=SCRUB).get("msg") is None
        fleet.check_settled("pool")
        assert fleet.onboard("south", [NODE], cleaning_package=SCRUB).get("msg") is None
        fleet.check_settled("south")
        assert fleet.offboard("south", cleaning_package=SCRUB).get("msg") is None
        fleet.check_settled("pool")
    assert len(set(cleanings)) == 3


def test_a_held_node_is_in_no_partition_until_its_release_has_cleaned_it(fleet):
    assert fleet.onboard("north", ["gpu-06"], cleaning_package=None)["tenant"]["held"] == [NODE]
    fleet.sync()
    assert (fleet.open_to(), fleet.partitions(), fleet.holders()) == (set(), set(), set())
    with fleet.cleanings() as cleanings:
        assert f"Node {NODE} is cleaned and released." in fleet.release(cleaning_package=SCRUB)["summary"]
    assert len(cleanings) == 1
    fleet.check_settled("pool")


def test_a_quarantine_and_its_release_stopped_at_any_write_keep_their_order(fleet, kube, monkeypatch):
    ready_for_pods(kube, "tenant-north")
    kube.create(kinds.POD, pod("train", "tenant-north", nodeName=NODE, terminationGracePeriodSeconds=0))
    states = [("north", "north", True)]
    stop_after_each_write(monkeypatch, fleet)
    for step in (fleet.hold, fleet.release):
        for stops in itertools.count():
            assert stops < 20
            result = None
            with contextlib.suppress(Stopped):
                result = step(cleaning_package=SCRUB)
            is_busy = bool(kube.get(kinds.POD, "train", "tenant-north"))
            state = (next(iter(fleet.open_to()), None), next(iter(fleet.partitions()), None), is_busy)
            states += [state] if state != states[-1] else []
            if result:
                break
        assert (result.get("msg"), stops >= 4) == (None, True)
    closing = [("north", "north", True), (None, "north", True), (None, "north", False), (None, None, False)]
    assert states == [*closing, (None, "north", False), ("north", "north", False)]
    fleet.check_settled("north")


@needs_newer("uninstall")
def test_a_quarantined_node_is_cleaned_and_rid_of_its_tenants_packages_only_at_its_release(fleet):
    tuned = [{"name": "tune", "packages": tuning(uninstall={"enabled": True})}]
    own = {"cleaning_package": SCRUB, "node_packages": tuned}
    assert fleet.onboard("north", ["gpu-06", NODE], **own).get("msg") is None
    assert fleet.hold().get("msg") is None
    assert not fleet.onboard("north", ["gpu-06", NODE], **own).get("failed")
    assert (fleet.open_to(), fleet.partitions(), fleet.holders()) == (set(), set(), {"north"})
    assert fleet.onboard("north", ["gpu-06"], **own).get("msg") is None
    assert (fleet.open_to(), fleet.partitions(), fleet.holders()) == (set(), set(), set())
    assert fleet.onboard("north", ["gpu-06"], cleaning_package=SCRUB).get("msg") is None
    assert [name_of(each).rpartition("-")[0] for each in fleet.kube.find(fleet.nodewright.kind)] == [
        f"uninstall-{NODE}"
    ]
    assert f"Node {NODE} is cleaned and released." in fleet.release(cleaning_package=SCRUB)["summary"]
    fleet.check_settled("pool")


def test_a_taker_gets_its_own_cleaning_where_the_giver_has_none(fleet):
    hosts = fleet.hosts("south")
    hosts["south"]["cleaning_package"] = SCRUB
    with fleet.cleanings() as cleanings:
        assert fleet.move("south", hosts=hosts, cleaning_package=None).get("msg") is None
    assert len(cleanings) == 1
    fleet.check_settled("south")


def test_a_surveys_tenant_remembers_a_move(fleet):
    fleet.onboard("south", ["gpu-08"], origin="survey")
    assert fleet.move("south", hosts={"north": fleet.hosts("south")["north"]}).get("msg") is None
    fleet.check_settled("south")
    assert not fleet.onboard("south", "", origin="survey")["changed"]


def test_a_move_that_cannot_last_is_refused_before_any_write(audit, fleet, modules):
    def refusal(to, fabric="opensm", **options):
        return modules.refusal("node_move", **fleet.move_options(to, **options), fabric={"backend": fabric})

    emptied = {"north": {"nodes": [NODE]}, "south": {"nodes": [NODE]}}
    with audit.no_writes():
        contradicted = refusal("south", hosts=fleet.hosts("north"))
        assert f"take {NODE} out of tenant_nodes of north, and add {NODE} to tenant_nodes of south" in contradicted
        assert f"take {NODE} out of tenant_nodes of south" in refusal("pool", hosts=fleet.hosts("south"))
        assert "run with the inventory that has it" in refusal("pool", hosts={})
        assert "gpu-08 is its last node" in refusal("pool", node="gpu-08", hosts=emptied)
        assert "which is not onboarded" in refusal("sout")
        assert "the host has no node gpu-77" in refusal("south", node="gpu-77")
        assert "-e move_node_name=NODE" in refusal(" ")
        assert "cannot change hands without their ports" in refusal("south", fabric="")
        assert "tenant_cleaning_package" in refusal("south", cleaning_package={"packages": {"scrub": {}}})
        assert "tenant_gpus is 16, but its nodes have 8" in refusal("south", gpus=16)


@pytest.mark.soak
def test_a_host_pod_that_only_the_giver_lets_stay_is_not_parted_from_its_volume(fleet, kube, modules):
    with database_on(NODE, kube, "north-storage", on_hosts(NODE), tolerations=[{"key": OWNER, "value": "north"}]):
        refusal = modules.refusal("node_move", **fleet.move_options("south"), fabric={"backend": "opensm"})
        assert f"{NODE}, which runs north-storage/database (claim data)" in refusal
        fleet.check_settled("north")

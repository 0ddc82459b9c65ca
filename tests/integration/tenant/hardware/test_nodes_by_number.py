"""A dedicated tenant that asks for a number of nodes, on a fleet of two models in four racks."""

import contextlib
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.client import Kube
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import name_of
from tests.support.budgets import down
from tests.support.cluster import edit, existing, gpu_pod, kubectl, ready_for_pods, scratch_namespace
from tests.support.declared import declared
from tests.support.node_models import H100, L40S, PRODUCT, RACK, label, mixed_fleet
from tests.support.nodes import away
from tests.support.planning import Planner, of
from tests.support.tenants import UNSTARTED, removed_afterwards
from tests.support.volumes import local_claim, on_hosts

pytestmark = pytest.mark.slow

SYNCED = {"vcluster.loft.sh/managed-by": "acme"}


@pytest.fixture(scope="module")
def fleet(kube, lab, modules, tmp_path_factory):
    with contextlib.ExitStack() as exits:
        mixed_fleet(kube, exits)
        yield exits.enter_context(removed_afterwards(lab, modules, tmp_path_factory.mktemp("kubeconfigs")))


@pytest.fixture
def site(fleet):
    """Tenant acme has gpu-05 and gpu-06 by number, and nothing is held."""
    if held := fleet.holds():
        fleet.release(*held, despite_faults=held)
    if (fleet.info("acme") or {}).get("nodes") != ["gpu-05", "gpu-06"]:
        fleet.onboard("acme", nodes=["gpu-05", "gpu-06"])
    assert nodes_after(fleet, 2) == [5, 6]
    return fleet


def counted(count, **variables):
    return {"isolation": "dedicated", "trusted": False, "node_count": count, **variables}


def numbers(names):
    return [int(name[-1]) for name in names]


def nodes_after(site, count, **variables):
    return numbers(site.onboard("acme", **counted(count, **variables))["tenant"]["nodes"])


def labelled(kube, name):
    return numbers(map(name_of, kube.find(kinds.NODE, labels=f"gpufleet.io/tenant={name}")))


def findings(modules, site, folder, **variables):
    hosts = {"acme": counted(2, wait=False, values=UNSTARTED["tenant_values"], **variables)}
    modules.run("tenant_audit", inventory=declared(site, hosts, {"audit_output_dir": folder}), limit=["acme"])
    results = json.loads((folder / "audit.json").read_text())["results"]
    checks = ("inventory", "ledger", "nodes", "foreign-pods", "queue")
    return [each["evidence"] for each in results if each["status"] == "fail" and each["check"] in checks]


def test_the_choice_grows_shrinks_and_follows_the_selector_or_names(audit, kube, modules, site, tmp_path):
    with audit.no_writes():
        assert not site.onboard("acme", **counted(2))["changed"]
        misspelt = site.refusal("acme", **counted(2, node_selector={PRODUCT: "NVIDIA-L40"}))
        too_few = site.refusal("acme", **counted(3, node_selector={PRODUCT: L40S}))
    assert f"No node has {PRODUCT}=NVIDIA-L40. Did you mean {L40S}?" in misspelt
    assert "tenant_node_count is 3, but it can have only 2 of the nodes that match" in too_few
    assert findings(modules, site, tmp_path) == []

    assert nodes_after(site, 4) == labelled(kube, "acme") == [2, 3, 5, 6]
    ready_for_pods(kube, "tenant-acme")
    with scratch_namespace(kube, "busy"):
        tolerant = {"nodeName": "gpu-02", "tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 0}
        kube.create(kinds.POD, gpu_pod("none", namespace="busy", schedulerName="default-scheduler", **tolerant))
        assert nodes_after(site, 1) == labelled(kube, "acme") == [2]
    assert nodes_after(site, 1, node_selector=f"{PRODUCT}={L40S}") == labelled(kube, "acme") == [7]
    info = site.info("acme")
    assert (info["nodes"], info["gpus"], info["variables"]["tenant_node_count"]) == (["gpu-07"], 8, 1)
    named = site.onboard("acme", nodes=["gpu-07"])
    assert {change["after_header"] for change in named["diff"]} == {"the record of tenant acme"}


def test_it_takes_no_node_that_is_unfit_or_somebody_elses(audit, kube, modules, site):
    def refusal():
        options = site.options("acme", **counted(3))
        options["variables"]["listed_nodes"] = {"later": ["gpu-01"]}
        return modules.refusal("tenant", **options)

    with contextlib.ExitStack() as exits:
        kubectl("cordon", "gpu-02")
        exits.callback(kubectl, "uncordon", "gpu-02")
        exits.enter_context(down(kube, "gpu-03"))
        exits.enter_context(local_claim(kube, "database", on_hosts("gpu-04")))
        site.onboard("sharer", gpus=40)
        exits.callback(site.onboard, "sharer")
        site.hold("gpu-07")
        with audit.no_writes():
            message = refusal()
        for reason in (
            "1 for control planes (cpu-01)",
            "1 in tenant_nodes of later (gpu-01)",
            "1 cordoned (gpu-02)",
            "1 unhealthy (gpu-03)",
            "1 held as quarantined (gpu-07)",
            "2 needed for shared guarantees (gpu-04, gpu-08)",
        ):
            assert reason in message
        site.onboard("sharer", gpus=32)
        with audit.no_writes():
            planned = site.onboard("acme", check_mode=True, **counted(3, node_selector={PRODUCT: H100}))
            assert numbers(planned["tenant"]["nodes"]) == [1, 5, 6]
            assert "1 with a local volume (gpu-04)" in site.refusal("acme", **counted(5, overcommit=True))
            assert "without an RDMA device (gpu-01," in site.refusal("acme", **counted(3, rdma=True))


def test_only_a_failed_node_is_replaced_and_only_by_its_model(audit, kube, modules, site, tmp_path):
    by_model = {"node_selector": {PRODUCT: H100}}
    nodes_after(site, 2, **by_model)
    label(kube, "gpu-05", {PRODUCT: None, RACK: None})
    with down(kube, "gpu-05"), audit.no_writes():
        assert not site.onboard("acme", **counted(2, **by_model))["changed"]
    label(kube, "gpu-05", {PRODUCT: H100, RACK: "c"})
    nodes_after(site, 2)

    site.hold("gpu-01", "gpu-02", "gpu-03", "gpu-04")
    site.hold("gpu-07", reason="spare")
    with away(kube, "gpu-06"):
        assert "Node gpu-06 is to be replaced (its Node is gone)." in findings(modules, site, tmp_path)
        short = site.onboard("acme", **counted(2))
        assert (numbers(short["tenant"]["nodes"]), short["tenant"]["unreplaced"]) == ([5, 6], ["gpu-06"])
        assert f"no node with 8 {H100} is free: 4 held as quarantined" in " ".join(short["warnings"])
        assert "Failed, and not replaced: gpu-06. The warning above says why." in short["summary"]
        with audit.no_writes():
            assert site.onboard("acme", **counted(2))["tenant"]["unreplaced"] == ["gpu-06"]
        site.release("gpu-01", "gpu-02")
        assert nodes_after(site, 2) == labelled(kube, "acme") == [1, 5]
    assert site.holds()["gpu-06"].reason == "quarantined"

    label(kube, "gpu-05", {PRODUCT: L40S})
    try:
        assert nodes_after(site, 2) == [1, 2]
    finally:
        label(kube, "gpu-05", {PRODUCT: H100})
    with away(kube, "gpu-02"):
        assert nodes_after(site, 2, cleaning_package=None) == [1, 5]
    assert site.holds()["gpu-02"].is_dirty


class Stopped(BaseException):
    """As a killed run, it gets past all of the product's handlers."""


@pytest.mark.soak
@pytest.mark.parametrize("cause", ["quarantine", "selector"])
def test_an_exchange_that_is_stopped_after_each_write_keeps_to_its_choice(kube, monkeypatch, site, cause):
    site.hold("gpu-01", reason="spare")
    if cause == "quarantine":
        site.hold("gpu-05")
    selector, wanted = ({}, [1, 6]) if cause == "quarantine" else ({PRODUCT: L40S}, [7, 8])
    request, written, ever = Kube.request, [], set()

    def stopping(client, method, path, *arguments, **options):
        if method != "GET" and "/leases" not in path:
            if written:
                raise Stopped
            written.append(path)
        return request(client, method, path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Kube, "request", stopping)
        for stops in itertools.count():
            assert stops < 50
            written.clear()
            with contextlib.suppress(Stopped):
                assert nodes_after(site, 2, node_selector=selector) == wanted
                break
            ever.update(numbers(site.info("acme")["nodes"]))
    assert stops > 5
    assert ever == {5, 6, *wanted}
    assert labelled(kube, "acme") == numbers(site.info("acme")["nodes"]) == wanted


def test_a_failed_node_stays_while_it_has_the_tenants_data(kube, site):
    storage = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    pinned = {"required": {"nodeSelectorTerms": [on_hosts("gpu-05")]}}
    volume = {**storage, "capacity": {"storage": "1Gi"}, "local": {"path": "/data"}, "nodeAffinity": pinned}
    volume["claimRef"] = {"namespace": "tenant-acme", "name": "data"}
    spec = {**storage, "volumeName": "acme-data", "resources": {"requests": {"storage": "1Gi"}}}
    claim = kinds.VOLUME_CLAIM.new("data", "tenant-acme", metadata={"labels": SYNCED}, spec=spec)
    with (
        existing(kube, kinds.VOLUME, kinds.VOLUME.new("acme-data", spec=volume)),
        existing(kube, kinds.VOLUME_CLAIM, claim),
    ):
        assert numbers(site.onboard("acme", check_mode=True, **counted(1))["tenant"]["nodes"]) == [5]
        site.hold("gpu-05")
        kept = site.onboard("acme", **counted(2))
        assert kept["tenant"]["unreplaced"] == ["gpu-05"]
        assert "-e tenant_abandon_volumes=tenant-acme/data" in " ".join(kept["warnings"])
        assert nodes_after(site, 2, abandon_volumes="tenant-acme/data") == [1, 6]


def test_a_lost_claim_or_record_changes_no_node(kube, site):
    edit(kube, kinds.CONFIG_MAP, "ledger", {"data": {"tenant.acme": None, "gpus": None}}, "gpufleet-system")
    assert nodes_after(site, 2) == [5, 6]
    kube.delete(kinds.SECRET, kinds.SECRET.new("tenant-acme", "gpufleet-system"))
    assert nodes_after(site, 2) == labelled(kube, "acme") == [5, 6]


def test_a_move_needs_the_count_to_agree_and_then_stays(audit, kube, modules, site):
    def move(node, to, count):
        settings = {"move_node_name": node, "move_node_to": to}
        return {"inventory": declared(site, {"acme": counted(count, node_selector={PRODUCT: H100})}, settings)}

    nodes_after(site, 2, node_selector={PRODUCT: H100})
    with audit.no_writes():
        assert "set that to 3" in modules.refusal("node_move", **move("gpu-04", "acme", 2))
        assert "set that to 1" in modules.refusal("node_move", **move("gpu-05", "pool", 2))
        assert "does not match its tenant_node_selector" in modules.refusal("node_move", **move("gpu-07", "acme", 3))
    modules.run("node_move", **move("gpu-04", "acme", 3))
    modules.run("node_move", **move("gpu-05", "pool", 2))
    assert labelled(kube, "acme") == [4, 6]
    with audit.no_writes():
        assert not site.onboard("acme", **counted(2, node_selector={PRODUCT: H100}))["changed"]


def test_two_jobs_that_chose_the_same_node_end_with_one_each(kube, monkeypatch, site):
    """Both have read the ledger, and chosen the one spare, before either writes it."""
    site.onboard("rival", nodes=["gpu-01"])
    site.hold("gpu-04", reason="spare")
    request, barrier, first = Kube.request, threading.Barrier(2, timeout=60), {}

    def together(client, method, path, body=None, **options):
        for key, text in body["data"].items() if method == "PATCH" and path.endswith("/ledger") else ():
            if key.startswith("tenant.") and key not in first:
                first[key] = json.loads(text)["arriving"]
                barrier.wait()
        return request(client, method, path, body, **options)

    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(Kube, "request", together)
        list(pool.map(lambda name, count: site.onboard(name, **counted(count)), ("acme", "rival"), (3, 2)))
    assert first == {"tenant.acme": ["gpu-04"], "tenant.rival": ["gpu-04"]}
    assert (len(labelled(kube, "acme")), len(labelled(kube, "rival"))) == (3, 2)
    assert sorted(numbers(site.info("acme")["nodes"] + site.info("rival")["nodes"])) == [1, 2, 4, 5, 6]
    site.onboard("rival", nodes=["gpu-01"])


def test_a_run_takes_the_nodes_of_its_plan_in_whatever_order_its_tenants_go(kube, modules, site):
    planner = Planner(modules, site)
    hosts = {"acme": counted(3), "rival": counted(3), "third": {"nodes": ["gpu-02"]}}
    site.onboard("rival", nodes=["gpu-07"])
    plan = planner.plan(hosts)
    planned = {name: numbers(of(plan, name).after.nodes) for name in hosts}
    assert planned == {"acme": [1, 5, 6], "rival": [3, 7, 8], "third": [2]}
    assert "several models" in " ".join(of(plan, "rival").warnings)
    assert planner.run(hosts, order=lambda turns: turns[::-1]) == {}
    assert {name: labelled(kube, name) for name in hosts} == planned

    # A tenant that shrinks gives up the node that another one names.
    hosts |= {"acme": counted(2), "third": {"nodes": ["gpu-02", "gpu-05"]}}
    assert planner.run(hosts) == {}
    assert (labelled(kube, "acme"), labelled(kube, "third")) == ([1, 6], [2, 5])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(site.offboard, ("rival", "third")))

"""State that is missing or damaged is rebuilt or refused, and never taken for a clean slate."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import encoded
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import QUEUE
from tests.support.cluster import edit, existing, kubectl, pod, ready_for_pods, running, subjects
from tests.support.declared import declared
from tests.support.running import eventually

pytestmark = pytest.mark.slow

STATE = "gpufleet-system"
CLEANING = {"packages": {"scrub": {"version": "1.0.0", "image": "example.invalid/scrub"}}}
FLEET = {
    "walled": {"nodes": ["gpu-07", "gpu-08"], "department": "customers"},
    "sharer": {"gpus": 40.5, "department": "research"},
    "asleep": {"gpus": 2, "department": "research", "state": "paused"},
}


@pytest.fixture(scope="module")
def onboarded(kube, module_tenants):
    for name, variables in FLEET.items():
        module_tenants.onboard(name, **variables)
    ready_for_pods(kube, "tenant-walled")
    kube.create(kinds.POD, pod("work", "tenant-walled", nodeName="gpu-08"))
    running(kube, "work", "tenant-walled")
    return module_tenants


@pytest.fixture
def fleet(kube, onboarded):
    """The ledger is as it was after each test."""
    with restored(kube, kinds.CONFIG_MAP, "ledger"):
        yield onboarded


@contextlib.contextmanager
def restored(kube, kind, name):
    backup = kube.get(kind, name, STATE)
    try:
        yield backup
    finally:
        kube.delete(kind, backup)
        kube.create(
            kind, {**backup, "metadata": {key: backup["metadata"][key] for key in ("name", "namespace", "labels")}}
        )


def ledger(kube):
    data = dig(kube.get(kinds.CONFIG_MAP, "ledger", STATE), "data", {})
    return {key.removeprefix("tenant."): json.loads(value) for key, value in data.items() if "." in key}


def set_claim(kube, name, claim):
    text = claim if claim is None or isinstance(claim, str) else json.dumps(claim)
    edit(kube, kinds.CONFIG_MAP, "ledger", {"data": {f"tenant.{name}": text}}, STATE)


def lose_ledger(kube):
    kubectl("delete", "configmap", "ledger", "-n", STATE)


def set_record(kube, name, **data):
    edit(kube, kinds.SECRET, f"tenant-{name}", {"data": encoded(data)}, STATE)


def as_format_1(kube, name):
    data = {**encoded({"format": "1"}), "has_cluster": None, "is_revoking": None}
    edit(kube, kinds.SECRET, f"tenant-{name}", {"data": data}, STATE)


LOSSES = {
    "the ledger": lose_ledger,
    "its key": lambda kube: set_claim(kube, "walled", None),
    "its text": lambda kube: set_claim(kube, "walled", '{"isolation": "dedi'),
    "a field's type": lambda kube: set_claim(kube, "walled", {"isolation": "dedicated", "nodes": "gpu-08"}),
}


@pytest.mark.parametrize("lose", LOSSES.values(), ids=LOSSES)
def test_a_lost_claim_is_rebuilt_and_nothing_else_is_touched(kube, audit, fleet, lose):
    before, variables = ledger(kube), {**FLEET["walled"], "cleaning_package": CLEANING}
    lose(kube)
    with audit.no_writes():
        planned = fleet.onboard("walled", check_mode=True, **variables)
    with audit.requests() as requests:
        result = fleet.onboard("walled", **variables)
    assert subjects(result) == subjects(planned)
    assert "entry tenant.walled of ConfigMap gpufleet-system/ledger is" in " ".join(result["warnings"])
    written = {uri for verb, uri in requests if verb not in ("get", "list", "watch") and "/leases" not in uri}
    assert all(f"{STATE}/configmaps" in uri for uri in written), written
    # Nothing tells who paused a tenant, so it takes an answer to wake it.
    assert {**ledger(kube), "asleep": {**ledger(kube)["asleep"], "paused": "inventory"}} == before
    assert not fleet.onboard("walled", **variables)["changed"]


def test_claims_are_rebuilt_from_labels_and_queues_where_the_records_are_gone_too(kube, fleet):
    before = ledger(kube)
    with restored(kube, kinds.SECRET, "tenant-walled"), restored(kube, kinds.SECRET, "tenant-sharer"):
        kubectl("delete", "secret", "tenant-walled", "tenant-sharer", "-n", STATE)
        lose_ledger(kube)
        fleet.onboard("walled", **FLEET["walled"])
        assert [ledger(kube)[name] for name in ("walled", "sharer")] == [before["walled"], before["sharer"]]


def test_runs_that_rebuild_at_once_agree(kube, fleet):
    before = ledger(kube)
    lose_ledger(kube)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: fleet.onboard(name, **FLEET[name]), ["walled", "sharer"]))
    assert [ledger(kube)[name] for name in ("walled", "sharer")] == [before["walled"], before["sharer"]]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"gpus": 8}, "only 7.5 of the 48 shared GPUs are not yet guaranteed"),
        ({"nodes": ["gpu-08"], "adopt": True}, "gpu-08, which tenant walled owns"),
    ],
)
def test_what_a_lost_claim_promised_is_not_granted_again(kube, audit, fleet, name, variables, message):
    lose_ledger(kube)
    with audit.no_writes():
        assert message in fleet.refusal(name, **variables)


def test_a_department_keeps_the_share_of_a_member_whose_claim_is_lost(kube, fleet):
    set_claim(kube, "sharer", None)
    assert subjects(fleet.onboard("asleep", **FLEET["asleep"])) == ["the claim of tenant sharer"]


@pytest.mark.parametrize(
    ("break_it", "mend_it", "message"),
    [
        (
            'patch queue sharer --type=merge -p {"spec":{"resources":{"gpu":{"quota":3}}}}',
            'patch queue sharer --type=merge -p {"spec":{"resources":{"gpu":{"quota":40.5}}}}',
            "its record has tenant_gpus 40.5, but queue sharer has 3",
        ),
        (
            "label node gpu-01 gpufleet.io/tenant=walled",
            "label node gpu-01 gpufleet.io/tenant-",
            "node gpu-01 is marked for it, but its record does not list that node",
        ),
        (
            "label node gpu-07 gpufleet.io/tenant-",
            "label node gpu-07 gpufleet.io/tenant=walled",
            "node gpu-07, which lacks the label gpufleet.io/tenant=walled",
        ),
        (
            "label node gpu-07 --overwrite gpufleet.io/tenant=other",
            "label node gpu-07 --overwrite gpufleet.io/tenant=walled",
            "node gpu-07 seems to be both its and tenant other's",
        ),
    ],
    ids=["queue", "extra node", "lost label", "another's label"],
)
def test_sources_that_disagree_stop_every_onboarding(kube, audit, fleet, name, break_it, mend_it, message):
    lose_ledger(kube)
    kubectl(*break_it.split())
    try:
        with audit.no_writes():
            assert message in fleet.refusal("walled", **FLEET["walled"])
            assert message in fleet.refusal(name)
    finally:
        kubectl(*mend_it.split())


def test_a_ledger_from_an_older_backup_does_not_make_a_node_in_use_a_new_one(kube, fleet):
    before = ledger(kube)
    set_claim(kube, "walled", {**before["walled"], "nodes": ["gpu-07"], "gpus": 8})
    result = fleet.onboard("walled", cleaning_package=CLEANING, **FLEET["walled"])
    assert set(subjects(result)) == {"the claim of tenant walled"}
    assert ledger(kube) == before


def test_a_ledger_from_an_older_backup_does_not_take_a_node_from_its_new_owner(kube, fleet, tenants, name):
    tenants.onboard(name, nodes=["gpu-06"], overcommit=True)
    before = ledger(kube)
    set_claim(kube, "walled", {**before["walled"], "nodes": ["gpu-07"]})
    set_claim(kube, name, {**before[name], "nodes": ["gpu-06", "gpu-08"]})
    tenants.offboard(name)
    assert kube.get(kinds.NODE, "gpu-08")["metadata"]["labels"]["gpufleet.io/tenant"] == "walled"


@pytest.mark.parametrize("removes", [False, True], ids=["onboard", "offboard"])
def test_a_ledger_from_an_older_backup_does_not_clean_a_node_of_the_pool(kube, fleet, removes):
    before = ledger(kube)
    set_claim(kube, "walled", {**before["walled"], "nodes": ["gpu-05", "gpu-07", "gpu-08"]})
    ready_for_pods(kube, "tenant-sharer")
    theirs = pod("job", "tenant-sharer", nodeName="gpu-05")
    theirs["metadata"]["labels"] = {"vcluster.loft.sh/managed-by": "sharer"}
    with existing(kube, kinds.POD, theirs):
        if removes:
            result = fleet.offboard("walled", check_mode=True, cleaning_package=False)
        else:
            result = fleet.onboard("walled", cleaning_package=CLEANING, **FLEET["walled"])
            assert ledger(kube) == before
    assert "Node gpu-05" not in subjects(result)


def test_offboarding_cleans_the_nodes_of_a_lost_claim(kube, fleet):
    lose_ledger(kube)
    result = fleet.attempt_removal("walled", check_mode=True, cleaning_package=CLEANING)
    # The cleaning is due, and this lab has nothing to run it with.
    assert "NodeWright's operator is not installed" in result["msg"]


def test_runs_that_cannot_rebuild_a_claim_refuse(kube, audit, modules, fleet):
    set_claim(kube, "walled", None)
    inventory = declared(fleet, {}, {"move_node_name": "gpu-08", "move_node_to": "pool"})
    with audit.no_writes():
        assert "run onboard-tenant.yml -e tenant_name=walled" in modules.refusal("node_move", inventory=inventory)


def test_the_audit_names_a_lost_claim_once_and_advises_no_harm(kube, modules, fleet, tmp_path):
    set_claim(kube, "asleep", None)
    inventory = declared(fleet, {"asleep": {}}, {"audit_output_dir": tmp_path})
    findings = modules.run("tenant_audit", inventory=inventory, limit=["asleep"])["audit"]["findings"]
    [finding] = [each for each in findings if each["check"] == "ledger"]
    assert finding["evidence"] == "Entry tenant.asleep of ConfigMap gpufleet-system/ledger is missing."
    assert finding["fix"] == "Run onboard-tenant.yml -e tenant_name=asleep, which rebuilds the claim."


def test_a_claim_or_record_from_a_newer_release_is_left_alone(kube, audit, fleet):
    with restored(kube, kinds.SECRET, "tenant-sharer"):
        set_record(kube, "sharer", spec='{"trusted": true, "not_yet_invented": {}}')
        assert "Secret gpufleet-system/tenant-sharer was written by a newer release" in fleet.refusal("sharer")
    set_claim(kube, "walled", {**ledger(kube)["walled"], "held": ["gpu-08"]})
    with audit.no_writes():
        for message in (fleet.refusal("sharer"), fleet.attempt_removal("walled")["msg"]):
            assert "entry tenant.walled of ConfigMap gpufleet-system/ledger was written by a newer release" in message


def test_a_surveys_tenant_without_its_record_is_not_reset(kube, audit, modules, fleet, tmp_path):
    options = {**fleet.options("sharer"), "origin": "survey"}
    with restored(kube, kinds.SECRET, "tenant-sharer"):
        kubectl("delete", "secret", "tenant-sharer", "-n", STATE)
        with audit.no_writes():
            assert "its record (Secret gpufleet-system/tenant-sharer) is missing" in modules.refusal(
                "tenant", **options
            )
        inventory = declared(fleet, {}, {"audit_output_dir": tmp_path, "audit_whole_inventory": True})
        findings = modules.run("tenant_audit", inventory=inventory, limit=["sharer"])["audit"]["findings"]
        assert "Secret gpufleet-system/tenant-sharer, is missing" in str(findings)
        assert "tenant_confirm_delete=sharer" not in str(findings)
        assert subjects(fleet.onboard("sharer", **FLEET["sharer"])) == ["the record of tenant sharer"]


def test_a_record_without_its_cluster_is_refused_until_it_is_offboarded(kube, audit, tenants, name):
    namespace = f"tenant-{name}"
    tenants.onboard(name)
    eventually(lambda: kube.find(kinds.VOLUME_CLAIM, namespace))
    kubectl("delete", "statefulset", name, "-n", namespace)
    assert tenants.onboard(name, check_mode=True)["changed"], "its volume brings it back"

    kubectl("delete", "pods,persistentvolumeclaims", "--all", "-n", namespace, "--wait=false")
    assert f"its cluster is gone from namespace {namespace}" in tenants.refusal(name)
    as_format_1(kube, name)
    assert f"its cluster is gone from namespace {namespace}" in tenants.refusal(name)
    kubectl("delete", "namespace", namespace)
    with audit.no_writes():
        assert f"offboard it with -e tenant_confirm_delete={name}" in tenants.refusal(name)
    tenants.offboard(name)
    assert tenants.onboard(name, check_mode=True)["changed"]


def test_a_record_of_format_1_is_migrated_once(kube, fleet):
    before = kube.get(kinds.SECRET, "tenant-sharer", STATE)["data"]
    as_format_1(kube, "sharer")
    assert subjects(fleet.onboard("sharer", **FLEET["sharer"])) == ["the record of tenant sharer"]
    assert kube.get(kinds.SECRET, "tenant-sharer", STATE)["data"] == before


def test_damage_is_named_and_does_not_block_offboarding(kube, fleet, tenants, name):
    tenants.onboard(name, nodes=["gpu-06"], overcommit=True)
    for spec in ('{"nodes": [', '["gpu-06"]', '{"nodes": "gpu-06"}', '{"stacks": [1]}'):
        set_record(kube, name, spec=spec)
        assert f"Secret gpufleet-system/tenant-{name} is damaged" in tenants.refusal(name, nodes=["gpu-06"])
    set_claim(kube, name, "junk")
    set_claim(kube, "gone", "junk")
    assert "entry tenant.gone of ConfigMap gpufleet-system/ledger is damaged" in fleet.refusal("sharer")

    tenants.offboard(name)
    tenants.offboard("gone")
    assert sorted(ledger(kube)) == sorted(FLEET)
    assert (kube.get(QUEUE, name), dig(kube.get(kinds.NODE, "gpu-06"), "spec.taints")) == (None, None)

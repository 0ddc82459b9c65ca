"""Partitions follow the ledger."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.fabric import Fabric, topology
from tests.support.fabric import reaches, statuses, wait_for_tables, writes
from tests.support.running import eventually

pytestmark = pytest.mark.slow

POOL = 0xFFF
NODE_GUIDS = {node: Fabric.guids(node) for node in [*topology.NODES, "metal-01", "metal-02"]}


@pytest.fixture
def sync(modules, claim):
    def call(fabric, name=None, pkey=0, nodes=(), leaving=(), closing=False, how="run", **options):
        tenant = name and {"name": name, "pkey": pkey, "nodes": nodes, "leaving": leaving, "closing": closing}
        options = {"node_guids": NODE_GUIDS, **fabric.options, **options}
        return getattr(modules, how)("ib_membership", tenant=tenant, **options)

    return call


@pytest.mark.parametrize("backend", ["ufm", "opensm"])
def test_an_untrusted_private_tenant_needs_the_fabrics_keys(new_fabric, modules, claim, backend):
    fabric = new_fabric(backend)

    def check(how, needs_keys):
        tenant = {"name": "bank", "pkey": 0, "nodes": ["metal-01"], "needs_keys": needs_keys}
        return how("ib_membership", state="possible", tenant=tenant, node_guids=NODE_GUIDS, **fabric.options)

    check(modules.run, needs_keys=False)
    assert "could join any partition" in check(modules.refusal, needs_keys=True)
    secured = {"profile": "secured_bare_metal_cloud", "allowed_sm_guids": ["0x0002c90300000001"]}
    modules.run("ufm_security_profile", **secured, **fabric.host_options)
    assert "could join any partition" in check(modules.refusal, needs_keys=True)
    fabric.restart()
    check(modules.run, needs_keys=True)


def test_ports_follow_a_tenant_from_onboarding_to_offboarding(fabric, sync, claim, audit):
    nodes = ["gpu-07", "gpu-08"]
    claim("red", nodes, 0x1000, arriving=nodes)
    sync(fabric)
    wait_for_tables(fabric, gpu_01=POOL, gpu_07=POOL, metal_01=None)

    claim("red", nodes, 0x1000)
    sync(fabric, "red", 0x1000, nodes, node_guids=None)
    wait_for_tables(fabric, gpu_01=POOL, gpu_07=0x1000, gpu_08=0x1000)
    assert reaches(fabric, "gpu-07", "gpu-08")
    assert reaches(fabric, "gpu-01", "gpu-02")
    assert not reaches(fabric, "gpu-07", "gpu-01")
    with audit.no_writes(), fabric.requests() as requests:
        assert not sync(fabric, "red", 0x1000, nodes)["changed"]
        assert not sync(fabric)["changed"]
    assert writes(requests) == []

    claim("red", nodes, 0x1000, leaving=["gpu-08"])
    sync(fabric, "red", 0x1000, ["gpu-07"], ["gpu-08"])
    wait_for_tables(fabric, gpu_07=0x1000, gpu_08=POOL)

    claim("red", ["gpu-07"], 0x1000, leaving=["gpu-07"], closing=True)
    sync(fabric, "red", 0x1000, [], ["gpu-07"], True)
    wait_for_tables(fabric, gpu_01=POOL, gpu_07=POOL)
    with audit.no_writes():
        assert not sync(fabric, "red", 0x1000, [], ["gpu-07"], True)["changed"]

    assert "ib_fabric_confirm_delete: 0xfff" in sync(fabric, state="absent", how="refusal")
    assert "offboard it first" in sync(fabric, state="absent", confirm_delete=POOL, how="refusal")
    claim("red", None)
    sync(fabric, state="absent", confirm_delete=POOL)
    wait_for_tables(fabric, gpu_01=None, gpu_07=None)
    assert not sync(fabric, state="absent", confirm_delete=POOL)["changed"]


def test_a_private_tenants_nodes_end_in_no_partition(fabric, sync, claim):
    claim("red", ["metal-01"], 0x20, "private")
    sync(fabric, "red", "0x20", ["metal-01"])
    wait_for_tables(fabric, metal_01=0x20)
    sync(fabric, "red", "0x20", [], ["metal-01"], True)
    wait_for_tables(fabric, metal_01=None)


def test_check_mode_plans_a_claim_that_is_not_stored(fabric, sync, audit):
    with audit.no_writes():
        result = sync(fabric, "red", 0x1000, ["gpu-07"], check_mode=True)
        assert not sync(fabric, "red", 0, ["gpu-07"], state="possible")["changed"]
        assert "the ledger does not give" in sync(fabric, "red", 0x1000, ["gpu-07"], how="refusal")
    assert [entry["after_header"] for entry in result["diff"]] == [
        "ConfigMap gpufleet-system/fabric",
        "partition 0x1000",
    ]
    wait_for_tables(fabric, gpu_07=None)


def test_concurrent_runs_lose_no_rule_and_no_member_of_the_pool(fabric, sync, claim):
    sync(fabric)

    def onboard(n):
        claim(f"t{n}", [f"gpu-0{n}"], 0x1000 + n)
        sync(fabric, f"t{n}", 0x1000 + n, [f"gpu-0{n}"])

    with ThreadPoolExecutor(6) as pool:
        for job in [pool.submit(sync, fabric), *(pool.submit(onboard, n) for n in range(1, 6))]:
            job.result()
    wait_for_tables(fabric, **{f"gpu_0{n}": 0x1000 + n if n < 6 else POOL for n in range(1, 9)})


@pytest.mark.parametrize("repair", [("red", 0x1000, ["gpu-07"]), ()], ids=["by onboarding", "by the site"])
def test_the_audit_finds_a_foreign_port_and_a_rerun_removes_it(fabric, sync, claim, modules, repair):
    def verdict():
        owners = modules.run("ib_membership_info")["partitions"]
        return modules.run("ufm_security_profile_info", profile="bare_metal_cloud", partitions=owners, **fabric.options)

    claim("red", ["gpu-07"], 0x1000)
    sync(fabric)
    modules.run("ib_partition", pkey=0x1000, hosts="gpu-01 storage", append=True, shared_pkeys=0x1000, **fabric.options)
    found = verdict()
    assert statuses(found).items() >= {"one_partition": "fail", "partition_members": "fail"}.items()
    assert f"0x1000 has foreign port {NODE_GUIDS['gpu-01'][0]}" in found["failures"][1]
    assert sync(fabric, *repair)["changed"]
    assert verdict()["failures"] == []
    wait_for_tables(fabric, gpu_01=POOL, gpu_07=0x1000, storage=None)


def test_a_partition_that_the_ledger_has_lost_is_not_given_to_another_tenant(ufm, sync, claim, modules):
    modules.run("ib_partition", pkey=0x1000, hosts="gpu-07", **ufm.options)
    claim("red", ["gpu-07"], 0)
    refusal = sync(ufm, "blue", 0, ["gpu-08"], state="possible", how="refusal")
    assert "partition 0x1000 exists already, with another tenant's ports" in refusal


def test_others_partitions_are_left_alone_unless_pruned(fabric, sync, claim, modules):
    def pkeys():
        return [each["pkey"] for each in modules.run("ib_partition_info", **fabric.options)["partitions"]]

    modules.run("ib_partition", pkey=0x50, hosts="storage gpu-07", shared_pkeys=0x50, **fabric.options)
    modules.run("ib_partition", pkey=0x60, hosts="metal-01", **fabric.options)
    modules.run("ib_partition", pkey=0x1000, hosts="storage", shared_pkeys=0x50, **fabric.options)
    assert "is in partition 0x50" in sync(fabric, "red", 0x1001, ["gpu-07"], state="possible", how="refusal")

    claim("red", ["gpu-07"], 0x1000)
    assert "exists already" in sync(fabric, "red", 0x1000, ["gpu-07"], shared_pkeys=0x50, how="refusal")
    sync(fabric, "red", 0x1000, [], ["gpu-07"], True, shared_pkeys=0x50)
    claim("red", None)
    assert "Partition 0x60, 0x1000 belongs to no tenant" in sync(fabric, shared_pkeys=0x50)["warnings"][0]
    assert pkeys() == ["0x50", "0x60", "0xfff", "0x1000"]
    sync(fabric, shared_pkeys=0x50, prune=True, pool_pkey=0xFFE)
    assert pkeys() == ["0x50", "0x60", "0xffe"]


def test_what_could_not_be_isolated_is_refused_first(ufm, sync, claim):
    claim("blue", ["gpu-08"], 0x1000)
    for pkey, nodes, options, words in [
        (0, ["cpu-01"], {}, "GUIDs of cpu-01, of tenant red, are not known"),
        (0, ["gpu-08"], {}, "belong to tenant blue"),
        (0x9000, ["gpu-07"], {}, "PKey 0x1000 belongs to tenant blue"),
        (POOL, ["gpu-07"], {}, "is the pool's"),
        (0, ["gpu-07"], {"pool_pkey": 0x1001}, "could be given from ib_fabric_pkey_range"),
        (0, ["gpu-07"], {"node_guids": NODE_GUIDS | {"gpu-07": NODE_GUIDS["gpu-08"]}}, "both gpu-07 and gpu-08"),
        (0, ["gpu-07"], {"node_guids": {"gpu-07": "0x0002c903000000ff"}}, "not on the fabric"),
    ]:
        assert words in sync(ufm, "red", pkey, nodes, state="possible", how="refusal", **options)
    with ufm.steered(before_6_19=True):
        assert "upgrade UFM" in sync(ufm, "red", 0, ["gpu-07"], state="possible", how="refusal")


@pytest.mark.parametrize("backend", ["ufm", "opensm"])
def test_a_full_default_partition_is_refused(new_fabric, sync, claim, backend):
    fabric = new_fabric(backend, stock=True)
    claim("red", ["gpu-07"], 0x1000)
    for state in ("possible", "present"):
        assert "default partition is full" in sync(fabric, "red", 0x1000, ["gpu-07"], state=state, how="refusal")


def test_a_node_that_is_a_full_member_of_the_default_partition_is_refused_and_reported(opensm, sync, claim, modules):
    port = NODE_GUIDS["gpu-07"][0]
    (opensm.config_dir / "partitions.conf").write_text(f"Default=0x7fff : ALL=limited, SELF=full, {port}=full ;\n")
    sync(opensm)
    words = f"{port} is a full member of the default partition"
    assert words in sync(opensm, "red", 0, ["gpu-07"], state="possible", how="refusal")
    owners = modules.run("ib_membership_info")["partitions"]
    verdict = modules.run("ufm_security_profile_info", profile="bare_metal_cloud", partitions=owners, **opensm.options)
    assert words in "".join(verdict["failures"])


def test_a_port_leaves_a_partition_whose_members_all_change_before_it_joins_another(ufm, sync, claim):
    claim("blue", ["metal-01"], 0x1001, "private")
    sync(ufm)
    claim("blue", ["metal-02"], 0x1001, "private")
    claim("red", ["metal-01"], 0x1000, "private")
    with ufm.steered(fail="PUT|DELETE"):
        assert "503" in sync(ufm, how="attempt", timeout=1)["msg"]
    wait_for_tables(ufm, metal_01=0x1001)
    sync(ufm)
    wait_for_tables(ufm, metal_01=0x1000, metal_02=0x1001)


def test_a_port_that_is_no_longer_listed_does_not_join_its_tenant_to_the_pool(ufm, sync, claim):
    listed, dropped = NODE_GUIDS["gpu-07"]
    sync(ufm)
    claim("red", ["gpu-07"], 0x1000)
    sync(ufm, "red", 0x1000, ["gpu-07"], node_guids={"gpu-07": listed})
    eventually(lambda: ufm.table(dropped) == [0x7FFF])
    wait_for_tables(ufm, gpu_01=POOL)


def test_a_run_that_was_overtaken_gives_no_owned_node_to_the_pool(ufm, sync, claim):
    claim("red", ["gpu-07", "gpu-08"], 0x1000)
    assert "the ledger does not give" in sync(ufm, "red", 0x1000, ["gpu-07"], ["gpu-08"], how="refusal")


def test_the_next_free_pkey_is_checked_before_the_ledger_gives_it(ufm, sync, claim, modules):
    claim("blue", ["gpu-08"], 0x1000)
    modules.run("ib_partition", pkey=0x1001, hosts="storage", **ufm.options)
    assert "partition 0x1001 exists already" in sync(ufm, "red", 0, ["gpu-07"], state="possible", how="refusal")


@pytest.mark.parametrize("blank", [None, "", " ", [None]])
def test_a_blank_look_up_does_not_forget_a_node(ufm, sync, blank):
    assert "write []" in sync(ufm, node_guids={"gpu-01": blank}, how="refusal")


def test_an_empty_list_forgets_a_node(ufm, sync):
    sync(ufm)
    sync(ufm, node_guids={"gpu-01": []})
    wait_for_tables(ufm, gpu_01=None, gpu_02=POOL)


def test_an_unreachable_ufm_shrinks_nothing_and_a_dead_node_can_leave(ufm, sync, claim, audit):
    claim("red", ["gpu-07"], 0x1000)
    sync(ufm)
    with ufm.steered(fail="."), audit.no_writes():
        assert "503" in sync(ufm, "red", 0x1000, [], ["gpu-07"], True, how="refusal", timeout=1)
    wait_for_tables(ufm, gpu_07=0x1000)
    with ufm.steered(hidden_hosts=["gpu-07"]):
        assert "is not on the fabric" in sync(ufm, "red", 0x1000, [], ["gpu-07"], True)["warnings"][0]
    wait_for_tables(ufm, gpu_07=None, gpu_01=POOL)

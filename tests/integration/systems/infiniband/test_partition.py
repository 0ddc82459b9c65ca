"""What both back ends must do."""

import pytest

from tests.support.fabric import reaches, statuses, wait_for_tables, writes
from tests.support.running import eventually


@pytest.fixture
def partition(fabric, modules):
    return lambda pkey, how="run", **options: getattr(modules, how)(
        "ib_partition", pkey=pkey, **fabric.options, **options
    )


def test_there_is_a_path_within_a_tenant_and_none_between_two(fabric, partition):
    partition("0xA30", guids=fabric.guids("gpu-01", "gpu-02"))
    partition(0x20, hosts="gpu-03, GPU-04")
    wait_for_tables(fabric, gpu_01=0xA30, gpu_02=0xA30, gpu_03=0x20, gpu_04=0x20, gpu_05=None)
    assert reaches(fabric, "gpu-01", "gpu-02")
    assert reaches(fabric, "gpu-03", "gpu-04")
    assert not reaches(fabric, "gpu-01", "gpu-03")
    assert not reaches(fabric, "gpu-01", "gpu-05")

    assert partition("0x8a30", state="absent")["others"] == ["0x20"]
    wait_for_tables(fabric, gpu_01=None, gpu_03=0x20)
    assert not reaches(fabric, "gpu-01", "gpu-02")
    assert not partition("0xa30", state="absent")["changed"]


def test_check_mode_and_a_second_run_write_nothing(fabric, partition):
    def stamp():
        return next(fabric.config_dir.rglob("partitions.conf")).stat().st_mtime_ns

    first, second = fabric.guids("gpu-01")
    before = stamp()
    planned = partition(16, guids=[first, second], check_mode=True)
    assert stamp() == before
    assert first in planned["diff"][0]["after"]
    assert partition(16, guids=[first, second])["diff"] == planned["diff"]

    before = stamp()
    with fabric.requests() as requests:
        assert not partition("0x0010", guids=[int(first, 16), second[2:].upper()])["changed"]
    assert (stamp(), writes(requests)) == (before, [])


def test_attributes_are_set_kept_and_changed(fabric, partition, modules):
    qos = {"mtu_limit": 4, "service_level": 3, "rate_limit": 100}
    partition(0x10, hosts=["gpu-01"], ip_over_ib=False, **qos)
    partition(0x10, hosts=["gpu-01", "gpu-02"])
    partition(0x10, hosts=["gpu-02"], membership="limited", index0=False, append=True)

    (found,) = modules.run("ib_partition_info", pkey=16, **fabric.options)["partitions"]
    assert found.items() >= {"ip_over_ib": False, **qos}.items()
    kinds = [(member["membership"], member["index0"]) for member in found["members"]]
    assert kinds == [("full", True)] * 2 + [("limited", False)] * 2
    eventually(lambda: sorted(fabric.table(fabric.guids("gpu-02")[0])) == [0x10, 0x7FFF])


def test_a_swap_of_all_members_keeps_the_partition(fabric, partition):
    partition(0x10, hosts=["gpu-01"], mtu_limit=4)
    with fabric.requests() as requests:
        assert partition(0x10, hosts=["gpu-02"])["partition"]["mtu_limit"] == 4
    wait_for_tables(fabric, gpu_01=None, gpu_02=0x10)
    assert writes(requests) == ([("PUT", "/resources/pkeys/")] if fabric.backend == "ufm" else [])


def test_a_port_in_another_partition_moves_only_when_told(fabric, partition):
    partition(0x10, hosts=["gpu-01", "gpu-02"])
    assert "is in partition 0x10" in partition(0x20, "refusal", hosts=["gpu-02"])
    partition(0x20, hosts=["gpu-02"], take_from=[0x10])
    wait_for_tables(fabric, gpu_01=0x10, gpu_02=0x20)


def test_a_shared_partition_reaches_storage_and_joins_no_tenants(fabric, partition, modules):
    def verdict():
        return statuses(modules.run("ufm_security_profile_info", **shared, **fabric.options))["shared_partitions"]

    shared = {"shared_pkeys": ["0x50"]}
    partition(0x10, hosts=["gpu-01"])
    partition(0x50, hosts=["storage"], **shared)
    partition(0x50, hosts=["gpu-01", "gpu-02"], membership="limited", append=True, **shared)
    partition(0x20, hosts=["gpu-02"], **shared)
    eventually(lambda: fabric.table(fabric.guids("gpu-02")[0])[0] == 0x8020)
    assert reaches(fabric, "gpu-01", "storage")
    assert not reaches(fabric, "gpu-01", "gpu-02")
    assert "at index 0" in partition(0x50, "refusal", hosts=["gpu-01"], index0=True, append=True, **shared)
    assert verdict() == "pass"

    partition(0x50, hosts=["gpu-01"], append=True, **shared)
    eventually(lambda: reaches(fabric, "gpu-01", "gpu-02"))
    assert verdict() == "fail"


def test_pruning_stays_within_its_range(fabric, partition):
    for pkey, host in ((0x100, "gpu-01"), (0x101, "gpu-02"), (0x200, "gpu-03")):
        partition(pkey, hosts=[host])
    result = partition(0x102, hosts=["gpu-04"], prune_range="0x100-0x1ff", keep_pkeys="0x101")
    assert result["others"] == ["0x101", "0x200"]
    wait_for_tables(fabric, gpu_01=None, gpu_02=0x101, gpu_03=0x200, gpu_04=0x102)


def test_bad_input_changes_nothing(fabric, partition):
    guids = fabric.guids("gpu-01")
    partition(0x10, guids=guids)
    for pkey, options, words in [
        ("0x7fff", {"guids": guids}, "default partition"),
        (0xFFFF, {"state": "absent"}, "default partition"),
        (0x10, {"state": "absent", "guids": guids, "append": True}, "deletes the whole partition"),
        (0x10010, {"guids": guids}, "out of range"),
        (0x10, {"guids": ["0x0002c903000000ff"]}, "not on the fabric"),
        (0x10, {"guids": [hex(int(guids[0], 16) - 1)]}, "not node GUIDs"),
        (0x10, {"guids": [0o2103000000021]}, "quote it"),
        (0x10, {"guids": []}, "state: absent"),
        (0x10, {"hosts": ["gpu-1"]}, "no host on the fabric is called gpu-1"),
        (0x10, {"hosts": ["localhost"]}, "more than one host"),
        (0x10, {"guids": guids, "service_level": 16}, "from 0 to 15"),
        (0x10, {"guids": guids, "rate_limit": 7}, "choose from 2.5"),
    ]:
        assert words in partition(pkey, "refusal", **options)
    wait_for_tables(fabric, gpu_01=0x10)

"""UFM's logins and quirks."""

import pytest

from lab.fabric import topology
from tests.support.fabric import statuses, wait_for_tables, writes
from tests.support.running import eventually


@pytest.fixture
def partition(ufm, modules):
    return lambda pkey, how="run", **options: getattr(modules, how)("ib_partition", pkey=pkey, **ufm.options | options)


def test_each_login_works_and_a_wrong_one_is_named(ufm, partition):
    basic = {"ufm_token": None, "ufm_username": ufm.login["username"], "ufm_password": ufm.login["password"]}
    certificate = {"ufm_client_cert": ufm.dir / "client.crt", "ufm_client_key": ufm.dir / "client.key"}
    pasted = {"ufm_url": ufm.options["ufm_url"] + "/ufmRest/", "ufm_token": ufm.login["token"] + "\n"}
    for number, login in enumerate([basic, {"ufm_token": None, **certificate}, pasted], 1):
        assert partition(number, hosts=[f"gpu-0{number}"], **login)["changed"]

    for login, words in [
        ({**basic, "ufm_password": "not-this-one"}, "401. Check the login"),
        ({"ufm_token": "not-this-one"}, "401. Check the login"),
        ({"ufm_token": "not-this-one\nX: y"}, "exactly as UFM issued it"),
        (certificate, "exactly one login"),
        ({"ufm_ca_cert": None}, "Check ufm_ca_cert"),
        ({"ufm_url": ufm.options["ufm_url"].replace("https", "http")}, "HTTPS address"),
        ({"ufm_url": ufm.options["ufm_url"].replace("//", "//me:not-this-one@")}, "without a login"),
    ]:
        message = partition(1, "refusal", state="absent", **login)
        assert words in message
        assert "not-this-one" not in message


@pytest.mark.parametrize("release", [{"missing_status": 404, "write_status": 201}, {"fail_every": 3}])
def test_releases_that_answer_differently_and_passing_faults(ufm, partition, release):
    with ufm.steered(**release):
        partition(0x10, hosts=["gpu-01"])
        partition(0x20, hosts=["gpu-01"], take_from=0x10)
        assert partition(0x20, state="absent")["others"] == []


def test_a_partition_is_made_with_its_members_in_one_call(ufm, partition):
    with ufm.requests() as requests:
        partition("0x0A30", hosts=["metal-01"], membership="limited")
    body = {"guids": ["0002c90300000901"], "index0": True, "ip_over_ib": True, "membership": "limited"}
    assert [request for request in requests if request[0] != "GET"] == [
        ["POST", "/ufmRestV3/resources/pkeys/", {"pkey": "0xa30", **body}]
    ]


def test_a_port_is_added_only_once_its_removal_shows(ufm, partition, modules):
    partition(0x10, hosts=["gpu-01", "gpu-02"])
    with ufm.steered(remove_seconds=0.5), ufm.requests() as requests:
        result = partition(0x20, hosts=["gpu-02"], take_from=[0x10])
    assert [method for method, __ in writes(requests)] == ["DELETE", "POST"]
    assert requests[-1][0] == "GET"
    assert not any("to show the change" in line for line in result["progress"])
    wait_for_tables(ufm, gpu_01=0x10, gpu_02=0x20)


def test_a_late_add_is_waited_for(ufm, partition, modules):
    with ufm.steered(add_seconds=1):
        partition(0x10, hosts=["gpu-01"])
    assert modules.run("ib_partition_info", pkey=0x10, **ufm.options)["partitions"]


def test_a_removal_that_is_lost_stops_the_add(ufm, partition):
    partition(0x10, hosts=["gpu-01", "gpu-02"])
    with ufm.steered(lose_writes=True), ufm.requests() as requests:
        result = partition(0x20, "attempt", hosts=["gpu-02"], take_from=[0x10], timeout=1)
    assert f"partition 0x10 differs in port {ufm.guids('gpu-02')[0]}" in result["msg"]
    assert [method for method, __ in writes(requests)] == ["DELETE"]


def test_an_add_that_is_lost_is_a_failure(ufm, partition):
    with ufm.steered(lose_writes=True):
        assert "UFM to show the change" in partition(0x20, "attempt", hosts=["gpu-02"], timeout=1)["msg"]


def test_a_failed_look_up_never_shrinks_a_partition(ufm, partition):
    partition(0x10, hosts=["gpu-01", "gpu-02"])
    with ufm.requests() as requests:
        with ufm.steered(hidden_hosts=["gpu-02"]):
            assert "called gpu-02" in partition(0x10, "refusal", hosts=["gpu-01", "gpu-02"])
            assert "may belong to one of these hosts" in partition(0x10, "refusal", hosts=["gpu-01"])
            assert not partition(0x10, hosts=["gpu-01"], append=True)["changed"]
            assert not partition(0x10, guids=ufm.guids("gpu-01", "gpu-02"))["changed"]
        with ufm.steered(fail="GET .*/ports"):
            assert "503" in partition(0x10, "refusal", guids=ufm.guids("gpu-01"), timeout=1)
    assert writes(requests) == []


def test_rest_alone_checks_fewer_controls_and_passes_no_other(ufm, modules):
    result = modules.run("ufm_security_profile_info", **ufm.options)
    assert {control: status for control, status in statuses(result).items() if status != "not_checked"} == {
        **dict.fromkeys(["default_partition", "one_partition", "shared_partitions"], "pass"),
        **dict.fromkeys(["m_key", "sm_key", "sa_key", "m_key_per_port"], "fail"),
    }
    assert result["score"]["percent"] == 100 * 16 // 36
    assert "not NVIDIA" in result["score"]["by"]
    with ufm.steered(before_6_19=True):
        assert statuses(modules.run("ufm_security_profile_info", **ufm.options))["default_partition"] == "not_checked"


def test_4096_ports_take_a_bounded_number_of_requests(new_fabric, modules):
    fabric = new_fabric("ufm", extra_ports=4096)
    guids = [f"{adapter.guid:#018x}" for adapter in topology.adapters(4096)[-4096:]]
    for members, most in ((guids, 6), (guids, 4), (guids[:2048], 6)):
        with fabric.requests() as requests:
            result = modules.run("ib_partition", pkey=0x10, guids=members, **fabric.options)
        assert len(result["partition"]["members"]) == len(members)
        assert len(requests) <= most
        eventually(lambda members=members: fabric.table(members[-1])[0] == 0x8010, 300)
    eventually(lambda: fabric.table(guids[-1]) == [0x7FFF], 300)

    with fabric.steered(no_deprecated_calls=True), fabric.requests() as requests:
        modules.run("ib_partition", pkey=0x10, guids=guids[:1900], **fabric.options)
    assert [method for method, __ in writes(requests)] == ["POST", "DELETE", "DELETE", "DELETE"]
    assert max(len(path) for __, path, __ in requests) < 1200

"""OpenSM fails open, so its file is checked before it is used and its ports afterwards."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.fabric import reload, statuses, wait_for_tables
from tests.support.running import eventually

DEFAULT = "Default=0x7fff : ALL=limited, SELF=full ;\n"
PORT = "0x0002c90300000101"
OTHER = "0x0002c90300000201"


@pytest.fixture
def partition(opensm, modules):
    return lambda pkey, how="run", **options: getattr(modules, how)(
        "ib_partition", pkey=pkey, **opensm.options | options
    )


@pytest.fixture
def path(opensm):
    return opensm.config_dir / "partitions.conf"


def test_rules_that_are_not_ours_stay_byte_for_byte(opensm, partition, path):
    theirs = (
        f"# Caf\xe9; do not touch\n{DEFAULT}"
        f"s = 0x8050 ,\tipoib, defmember=full :  # filers\n\tmgid=ff12::1,sl=0\n\t{opensm.guids('storage')[0]} ;\n"
    ).encode("latin-1")
    path.write_bytes(theirs)
    path.chmod(0o640)
    partition(0x10, hosts=["gpu-01"])
    assert path.read_bytes().startswith(theirs)
    assert sorted(opensm.table(opensm.guids("storage")[0])) == [0x7FFF, 0x8050]
    partition(0x10, state="absent")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (theirs, 0o640)


@pytest.mark.parametrize(
    "rules",
    [
        f"a=0x10 : {PORT}=ful, {OTHER}=limitd ;",
        f"a=0x10, defmember=full : {PORT}, {OTHER}=limited ; b=0x8010 : {OTHER}=both ;",
        f"a=0x10, indx0 : {PORT}=full ;\nb=0x20, indx0 : ALL_CAS, {int(OTHER, 16)}=full ;",
        f"0x10 :\n  {PORT}=full\n  {OTHER}=full, ;\nb=020 : NONE, SELF=full, ALL_SWITCHES=full ;",
        f"Default : {PORT}=full ;\na=0x10 : ALL=full, {PORT}=limited",
    ],
)
def test_odd_rules_are_read_as_opensm_reads_them(partition, path, rules):
    path.write_text(f"{DEFAULT}{rules}\n")
    # Every port's table is compared with our reading of the file.
    assert partition(0x30, hosts=["gpu-05"], shared_pkeys=[0x30], timeout=30)["changed"]


@pytest.mark.parametrize(
    "text",
    [
        f"{DEFAULT}a=0x10 : {PORT[2:]}=full ;\n",
        f"{DEFAULT}a=0x10 {PORT}=full ;\n",
        f"{DEFAULT}a=0x10 : {PORT}=full\nb=0x20 : {OTHER}=full ;\n",
        f"{DEFAULT}a=0x10 : {PORT}=full\n;\n",
        f"{DEFAULT}a=0x10 : {', '.join([PORT] * 400)} ;\n",
        "# nothing\n",
    ],
    ids=["no 0x", "no colon", "no semicolon", "lone semicolon", "long line", "no rule"],
)
def test_a_file_that_opens_the_fabric_is_refused_and_reported(opensm, partition, modules, path, text):
    path.write_text(text)
    assert "every port reaches every other" in partition(0x30, "refusal", hosts=["gpu-05"])
    assert path.read_text() == text
    assert statuses(modules.run("ufm_security_profile_info", **opensm.options))["default_partition"] == "fail"
    reload(opensm)
    eventually(lambda: opensm.table(PORT) == [0xFFFF])


def test_a_rule_for_all_ports_counts_as_another_partition(partition, path):
    path.write_text(f"{DEFAULT}everyone=0x50 : ALL_CAS=full ;\n")
    assert "is in partition 0x50" in partition(0x10, "refusal", guids=[PORT])


def test_windows_line_ends_are_repaired(opensm, partition, modules, path):
    path.write_bytes(f"\ufeff# Ours\n{DEFAULT}a=0x10, indx0 : {PORT}=full ;\n".replace("\n", "\r\n").encode())
    reload(opensm)
    eventually(lambda: opensm.table(PORT) == [0xFFFF])
    assert modules.run("ib_partition_info", **opensm.options)["default_membership"] == "full"
    assert partition(0x10, guids=[PORT])["changed"]
    assert opensm.table(PORT) == [0x8010, 0x7FFF]


def test_ports_that_lag_the_file_are_found_and_reloaded(opensm, partition, modules, path):
    partition(0x10, hosts=["gpu-01"])
    path.write_text(DEFAULT)
    assert statuses(modules.run("ufm_security_profile_info", **opensm.options))["port_tables"] == "fail"
    assert partition(0x10, state="absent")["changed"]
    assert opensm.table(PORT) == [0x7FFF]


def test_the_file_is_restored_if_the_ports_do_not_follow(opensm, partition, tmp_path):
    (tmp_path / "partitions.conf").write_text(DEFAULT)
    result = partition(0x10, "attempt", hosts=["gpu-01"], config_dir=tmp_path, timeout=1)
    assert f"{PORT} has 0x7fff" in result["msg"]
    assert "back in place" in result["msg"]
    assert (tmp_path / "partitions.conf").read_text() == DEFAULT


def test_a_failed_change_does_not_put_back_a_file_that_opens_the_fabric(partition, tmp_path):
    (tmp_path / "partitions.conf").write_text(DEFAULT, newline="\r\n")
    assert "back in place" in partition(0x10, "attempt", hosts=["gpu-01"], config_dir=tmp_path, timeout=1)["msg"]
    assert (tmp_path / "partitions.conf").read_bytes() == DEFAULT.encode()


@pytest.mark.parametrize("change", [{"hosts": ["gpu-02"]}, {"state": "absent"}])
def test_a_lost_file_is_not_loaded_over_ports_that_are_isolated(opensm, partition, modules, path, change):
    partition(0x10, hosts=["gpu-01"])
    path.unlink()
    assert "partitions.conf.previous" in partition(0x20, "refusal", **change)
    assert "put the file back" in modules.refusal("ufm_security_profile", profile="bare_metal_cloud", **opensm.options)
    assert statuses(modules.run("ufm_security_profile_info", **opensm.options))["default_partition"] == "fail"
    assert not path.exists()
    assert opensm.table(PORT) == [0x8010, 0x7FFF]


def test_nothing_is_written_while_opensm_is_down(partition, path, tmp_path):
    text = path.read_text()
    assert "not running" in partition(0x10, "refusal", guids=[PORT], pid_file=tmp_path / "opensm.pid")
    assert path.read_text() == text


def test_concurrent_writers_lose_no_rule(opensm, partition):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda n: partition(n, hosts=[f"gpu-0{n}"]), range(1, 7)))
    wait_for_tables(opensm, **{f"gpu_0{n}": n for n in range(1, 7)})


def test_the_m_key_reaches_the_diagnostics_but_not_their_arguments(opensm, modules, tmp_path):
    (tmp_path / "opensm.conf").write_text(
        f"m_key 0x5ec2e7\npartition_config_file {opensm.config_dir}/partitions.conf\n"
    )
    for name in ("sminfo", "ibnetdiscover", "smpquery"):
        script = f'#!/bin/sh\necho "$@" >>"$0.argv"; cat "$2" >"$0.config"; exec "{opensm.dir}/bin/{name}" "$@"\n'
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o700)
    result = modules.run("ib_partition_info", **opensm.options | {"config_dir": tmp_path, "diags_dir": tmp_path})
    assert (tmp_path / "ibnetdiscover.config").read_text() == "m_key=0x5ec2e7\n"
    assert "5ec2e7" not in json.dumps(result) + "".join(file.read_text() for file in tmp_path.glob("*.argv"))

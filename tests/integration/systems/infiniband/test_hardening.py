"""Profiles on a running manager."""

import fcntl
import re
import shutil

import pytest

from lab.fabric import topology
from lab.handle import LabError, _try_lock
from tests.support.fabric import reaches, reload, statuses
from tests.support.running import eventually

SECURED = {"profile": "secured_bare_metal_cloud", "allowed_sm_guids": ["0x0002c90300000001"]}


@pytest.mark.parametrize("backend", ["ufm", "opensm"])
def test_the_audit_finds_stock_settings_and_the_profile_repairs_them(new_fabric, modules, backend):
    fabric = new_fabric(backend, stock=True)
    conf = next(fabric.config_dir.rglob("opensm.conf"))

    def audit():
        return modules.run("ufm_security_profile_info", **fabric.options | fabric.host_options)

    def apply():
        result = modules.run("ufm_security_profile", **SECURED, **fabric.host_options)
        return result["changed"], result["restart_required"]

    assert reaches(fabric, "gpu-01", "gpu-02")
    assert statuses(audit()).items() >= dict.fromkeys(["default_partition", "m_key", "sa_key"], "fail").items()
    assert apply() == (True, True)
    assert apply() == (False, True)
    assert statuses(audit())["restarted"] == "fail"
    fabric.restart()
    assert apply() == (False, False)
    assert "no backup" in modules.refusal("ufm_security_profile", state="restored", **SECURED, **fabric.host_options)
    verdict = audit()
    assert (verdict["failures"], verdict["score"]["percent"]) == ([], 100)
    assert statuses(verdict)["mad_limiter"] == ("pass" if backend == "ufm" else "not_checked")
    assert not reaches(fabric, "gpu-01", "gpu-02")

    key = re.search(r"sa_key (\S+)", conf.read_text())[1]
    assert key[2:].lstrip("0") not in str(verdict)
    assert "PKey Table" in fabric.query("saquery", "--smkey", key, "PKTR", "1")
    with pytest.raises(LabError, match="timed out"):
        fabric.query("saquery", "--smkey", "1", "-t", "100", "PKTR", "1")

    conf.write_text(conf.read_text().replace(key, "1"))
    fabric.restart()
    assert [line.split(":")[0] for line in audit()["failures"]] == ["sa_key"]
    assert apply() == (True, True)
    assert f"sa_key {key}" in conf.read_text()


def test_a_manager_that_has_not_loaded_an_edit_by_hand_is_to_be_restarted(new_fabric, modules):
    fabric = new_fabric("ufm", stock=True)

    def advice():
        verdict = modules.run("ufm_security_profile_info", **fabric.options | fabric.host_options)
        return next(each["fix"] for each in verdict["findings"] if each["control"] == "default_partition")

    assert advice().startswith("Apply profile")
    settings = fabric.config_dir / "gv.cfg"
    settings.write_text(re.sub("(default_membership *= *)full", r"\1limited", settings.read_text()))
    assert advice() == "The files are right; restart the manager."
    fabric.restart()
    assert advice() == ""


def test_a_missing_partitions_file_counts_as_full_and_is_made(new_fabric, modules):
    fabric = new_fabric("opensm")
    (fabric.config_dir / "partitions.conf").unlink()
    reload(fabric)
    eventually(lambda: all(fabric.table(guid) == [0xFFFF] for guid in fabric.guids(*topology.HOSTS)))
    assert reaches(fabric, "gpu-01", "gpu-02")
    assert modules.run("ib_partition_info", **fabric.options)["default_membership"] == "full"
    result = modules.run("ufm_security_profile", profile="bare_metal_cloud", **fabric.host_options)
    assert (result["changed"], result["restart_required"]) == (True, False)
    assert not reaches(fabric, "gpu-01", "gpu-02")

    modules.run("ufm_security_profile", profile="general", confirm_downgrade="general", **fabric.host_options)
    assert reaches(fabric, "gpu-01", "gpu-02")


def test_the_fabric_stops_when_its_folder_goes(new_fabric):
    fabric = new_fabric("opensm")
    with (fabric.dir / "lab.lock").open() as lock:
        shutil.rmtree(fabric.dir)
        eventually(lambda: _try_lock(lock, fcntl.LOCK_SH))

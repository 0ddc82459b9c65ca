"""The role and its play, through ansible-playbook."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.fabric import reaches, wait_for_tables

pytestmark = pytest.mark.slow

INVENTORY = ("-i", "inventories/lab-fabric")
SECURED = {"ib_fabric_profile": "secured_bare_metal_cloud"}
SM_KEY = "0x5ec2e75ec2e75ec2"


@pytest.fixture
def site(playbooks, claim):
    def run(fabric, *arguments, **variables):
        extra = f"@{playbooks.write({'lab_fabric_dir': str(fabric.dir), **variables})}"
        return playbooks.run("playbooks/steps/fabric.yml", *INVENTORY, "-e", extra, *arguments)

    return run


def test_a_site_without_a_fabric_has_nothing_to_do(playbooks):
    assert playbooks.run("playbooks/steps/fabric.yml").succeeded().recap["localhost"]["ok"] == 0


def test_a_removal_without_a_fabric_is_not_skipped_in_silence(lab_environment, playbooks):
    assert playbooks.run("playbooks/steps/fabric.yml", "--extra-vars=ib_fabric_state=absent").code


def test_the_manager_restarts_only_when_allowed(new_fabric, site):
    fabric = new_fabric("ufm", stock=True)
    pid = (fabric.dir / "opensm.pid").read_text()
    variables = {**SECURED, "ib_fabric_management_keys": {"sm_key": SM_KEY}}
    waiting = site(fabric, "-vvv", "--diff", ib_fabric_restart=False, **variables).succeeded()
    assert "not in force until the manager restarts" in waiting.text
    assert (fabric.dir / "opensm.pid").read_text() == pid
    keys = re.findall(
        r"(?:key|seed)[ =]+0x0*([1-9a-f][0-9a-f]{7,})", "".join(map(_text, fabric.config_dir.rglob("*.c*")))
    )
    assert len(set(keys)) == 4
    assert not [key for key in [*keys, fabric.login["token"]] if key in waiting.output]

    site(fabric, **variables).succeeded()
    wait_for_tables(fabric, gpu_01=0xFFF, storage=None)
    assert not reaches(fabric, "gpu-01", "storage")


def test_opensms_m_key_changes_only_with_a_restart(new_fabric, site):
    fabric = new_fabric("opensm", stock=True)
    before = _text(fabric.config_dir / "opensm.conf")
    refused = site(fabric, ib_fabric_rotate_keys=["m_key"], ib_fabric_restart=False, **SECURED)
    assert "only in a run that restarts it" in refused.text
    assert _text(fabric.config_dir / "opensm.conf") == before


@pytest.mark.soak
def test_the_files_are_restored_if_an_ha_pair_does_not_come_back(new_fabric, site, playbooks, tmp_path):
    fabric = new_fabric("ufm", stock=True)
    before = _text(fabric.config_dir / "gv.cfg"), _text(fabric.config_dir / "opensm/opensm.conf")
    command = tmp_path / "ufm_ha_cluster"
    command.write_text(f'#!/bin/sh\necho "$1" >>"$0.log"\n[ "$1" = stop ] || exec "{fabric.dir}/bin/restart"\n')
    command.chmod(0o700)
    variables = {
        **SECURED,
        **{f"ib_fabric_{name}": value for name, value in (fabric.options | fabric.host_options).items()},
        "ib_fabric_manager_host": "localhost",
        "ib_fabric_become": False,
        "ib_fabric_allowed_sm_guids": fabric.guids("manager"),
        "ib_fabric_ha": True,
        "ib_fabric_restart": True,
    }
    with fabric.steered(fatal_setting="vs_key_enable 2"):
        finished = playbooks.run_tasks(
            [{"ansible.builtin.include_role": {"name": "gpufleet.tenancy.ib_fabric"}}],
            vars={**variables, "ib_fabric_recovery_timeout": 30},
            environment={"PATH": f"{tmp_path}:/usr/bin:/bin"},
        )
    assert finished.code != 0
    assert "now runs with its earlier files" in finished.text
    assert "gave up waiting for the manager after 30 s" in finished.text
    assert _text(tmp_path / "ufm_ha_cluster.log").split() == ["stop", "start"] * 2
    assert (_text(fabric.config_dir / "gv.cfg"), _text(fabric.config_dir / "opensm/opensm.conf")) == before
    assert reaches(fabric, "gpu-01", "storage")


@pytest.fixture
def remote_host(tmp_path):
    """Variables for a host that is reached as over SSH, and whose Python has only its standard library."""
    ssh = tmp_path / "ssh"
    ssh.write_text('#!/bin/sh\nfor command; do :; done\nexec sh -c "$command"\n')
    ssh.chmod(0o700)
    oldest = shutil.which("python3.9")
    usable = oldest and subprocess.run([oldest, "-V"], capture_output=True, check=False).returncode == 0
    subprocess.run([oldest if usable else sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    return {
        "ansible_connection": "ssh",
        "ansible_ssh_executable": str(ssh),
        "ansible_pipelining": True,
        "ansible_python_interpreter": str(tmp_path / "bare/bin/python"),
    }


@pytest.mark.soak
def test_opensms_host_needs_only_the_standard_library(new_fabric, site, playbooks, claim, remote_host):
    fabric = new_fabric("opensm", stock=True)
    inventory = playbooks.write({"fabric_managers": {"hosts": {"lab-fabric-manager": remote_host}}})
    assert '"sm_key": "(hidden, changed)"' in site(fabric, "-i", inventory, "--diff", **SECURED).succeeded().output

    def entry(name, **tenant):
        role = {"name": "gpufleet.tenancy.ib_fabric", "tasks_from": name}
        return {"ansible.builtin.include_role": role, "vars": {"ib_fabric_tenant": {"name": "acme", **tenant}}}

    claim("acme", ["gpu-06"], 0x1000)
    tasks = [
        entry("check_tenant", nodes=["gpu-06"], pkey=0),
        entry("sync_tenant", nodes=["gpu-06"], pkey=0x1000, leaving=[], closing=False),
        entry("sync_tenant", nodes=["gpu-06"], pkey=0x1000, leaving=[], closing=False),
        entry("check_tenant", nodes=["gpu-06"], pkey=0xFFE) | {"when": "not ansible_check_mode"},
    ]
    arguments = (*INVENTORY, "-i", inventory, "--diff", "-e", json.dumps({"lab_fabric_dir": str(fabric.dir)}))
    planned = playbooks.run_tasks(tasks[:2], *arguments, "--check", hosts="acme").succeeded()
    assert "+++ after: partition 0x1000" in planned.output
    wait_for_tables(fabric, gpu_06=0xFFF)

    finished = playbooks.run_tasks(tasks, *arguments, hosts="acme")
    assert finished.recap["acme"].items() >= {"changed": 1, "failed": 1}.items(), finished.output
    assert "is in partition 0x1000" in finished.text
    wait_for_tables(fabric, gpu_06=0x1000, gpu_01=0xFFF)


def _text(path):
    return path.read_text()

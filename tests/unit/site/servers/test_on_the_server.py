"""What runs on a server, with its files in a temporary folder and small scripts for the vendor's."""

from pathlib import Path

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.servers.nodes.plan import (
    Cluster,
    plan_join,
    plan_removal,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.machine import (
    control_plane,
    files,
    system,
    web,
    worker,
)

ACME = Cluster("acme", True, "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    for module in (files, system, control_plane):
        for name, path in list(vars(module).items()):
            if isinstance(path, Path):
                monkeypatch.setattr(module, name, tmp_path / path.relative_to("/"))
    monkeypatch.setattr(system, "systemctl", lambda *_: "ActiveState=active\nNRestarts=0")
    monkeypatch.setattr(system, "journal", lambda _: "")


def test_a_script_finds_usr_local_bin_under_red_hats_sudo(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/sbin:/bin:/usr/sbin:/usr/bin")
    files.write(files.JOIN_SCRIPT, 'printenv PATH >"$1"')
    system.run_script("the join script", files.JOIN_SCRIPT, [str(tmp_path / "path")], Deadline(60))
    assert "/usr/local/bin" in (tmp_path / "path").read_text().split(":")


def test_a_reset_that_stopped_halfway_is_finished(survey):
    def reset(script):
        files.write(files.JOIN_SCRIPT, script)
        worker.ensure_reset(Run(), "gpu-1", "acme", worker.Invitation("", "", ""), Deadline(60))

    files.write(files.KUBELET_CONFIG, "joined")
    with pytest.raises(Failure, match="ended with status 1"):
        reset("exit 1")

    # kubeadm deletes the CA and the kubelet's flags, and with them the Node's name, before kubelet.conf.
    facts = {"is_joined": True, "has_join_script": True, "node_name": "ubuntu", "record": files.read_record()}
    assert plan_removal("gpu-1", survey(**facts), ACME) == "reset"
    with pytest.raises(Failure, match="its reset did not finish"):
        plan_join(Run(), "gpu-1", survey(**facts), ACME, 20)
    for name, changes, cluster in [
        ("gpu-2", {}, ACME),
        ("gpu-1", {}, Cluster("globex", True, ACME.ca)),
        ("gpu-1", {"kubelet_ca": ["joined elsewhere since"]}, ACME),
    ]:
        with pytest.raises(Failure, match="another cluster"):
            plan_removal(name, survey(**facts, **changes), cluster)

    reset(f"rm {files.KUBELET_CONFIG}")
    assert not files.HOME.exists()


def test_a_control_plane_is_installed_only_once_its_kubelet_has_joined(monkeypatch):
    def install():
        binary = {"name": "binary", "path": "vcluster"}
        node = control_plane.Node("site", "join", "0.36.1", "v1.35.0", {}, [binary], [], {}, {})
        control_plane.ensure_installed(Run(), node, "https://api.example.com", "token", Deadline(0))

    monkeypatch.setattr(system, "run_script", lambda *_: files.write(files.VCLUSTER_KUBECONFIG, "exported"))
    monkeypatch.setattr(web, "api_fault", lambda _: None)
    with pytest.raises(Failure, match="its kubelet has not joined"):
        install()
    assert "version" not in files.read_record()
    files.write(files.KUBELET_CONFIG, "joined")
    install()
    assert files.read_record()["version"] == "0.36.1"


@pytest.mark.parametrize("typed", [["--bundle-path", "/srv/a b.tgz"], [" --bundle-path '/srv/a b.tgz'", ""]])
def test_join_flags_as_people_type_them(typed):
    assert worker.read_flags(typed) == ["--bundle-path", "/srv/a b.tgz"]


@pytest.mark.parametrize("flag", ["--reset-only", "--skip-join", "--node-name other", "--node-name=other", "--a 'b"])
def test_join_flags_that_would_spoil_the_join_are_refused(flag):
    with pytest.raises(Failure, match="join flag"):
        worker.read_flags([flag])

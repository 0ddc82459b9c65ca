"""The life of a site, over SSH. Each step needs the cluster of the one before, so they are one test."""

import hashlib
import json
import re
import stat

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import NODE, SECRET
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import condition, labels_of, name_of
from tests.support.marks import beyond_the_host
from tests.support.running import ROOT, Modules, eventually

pytestmark = pytest.mark.slow

PLAYBOOK = ROOT / "playbooks/steps/standalone.yml"
CONTROL_PLANES = ["cpu-1", "cpu-2", "cpu-3"]
ACCESS_KEY = "key-that-stays-secret"
PASSWORD = "password-in-the-config"


class Site:
    def __init__(self, machines, playbooks, folder):
        self.machines = machines.up(control_plane=CONTROL_PLANES, workers=["gpu-1"])
        self.control_planes = [machines[name] for name in CONTROL_PLANES]
        self.playbooks, self.folder = playbooks, folder
        self.kubeconfig = folder / "kubeconfigs/host.yaml"

    def start(self, *arguments, playbook=PLAYBOOK, **variables):
        variables = {
            "platform": {"host": "https://platform.example.com", "access_key": ACCESS_KEY},
            "reserve_for_control_planes": True,
            **variables,
        }
        file = self.playbooks.write({f"vcluster_standalone_{key}": value for key, value in variables.items()})
        inventory = self.machines.inventory_file
        return self.playbooks.start(playbook, "-i", inventory, "-e", f"@{file}", *arguments, cwd=self.folder)

    def run(self, *arguments, **variables):
        return self.playbooks.finish(self.start(*arguments, **variables))

    def find(self, kind, **selectors):
        with connect({"kubeconfig": str(self.kubeconfig)}, Run()) as kube:
            return kube.find(kind, **selectors)

    def on_each(self, command):
        return [machine.run(command, check=False) for machine in self.control_planes]

    def started(self):
        """When each service last started, on the clock that the machines share."""
        return [int(time) for time in self.on_each("systemctl show vcluster -P ExecMainStartTimestampMonotonic")]


@pytest.mark.soak
@beyond_the_host
def test_the_life_of_a_site(lab_environment, machines, playbooks, tmp_path):
    site = Site(machines, playbooks, tmp_path)
    a_preview_writes_nothing(site)
    a_wrong_checksum_runs_nothing(site)
    a_node_lost_in_its_join_stops_the_run(site)
    a_rerun_continues(site)
    the_whole_playbook_makes_it_ready_for_tenants(site)
    bad_settings_reach_one_node_and_are_taken_back(site)
    no_node_restarts_while_another_is_down(site)
    new_settings_go_node_by_node(site)
    a_new_endpoint_cuts_no_node_off(site)
    so_does_an_upgrade(site)
    a_reset_needs_the_name(site)


def a_preview_writes_nothing(site):
    preview = site.run("--check", "--diff", playbook=ROOT / "site.yml").succeeded()
    assert {host for host, counts in preview.recap.items() if counts["changed"]} == {*CONTROL_PLANES, "gpu-1"}
    assert f"There is no {site.kubeconfig} yet" in preview.text
    assert site.on_each("ls -d /var/lib/gpufleet /etc/vcluster /etc/sysctl.d/90-gpufleet.conf") == [""] * 3
    assert not site.kubeconfig.exists()


def a_wrong_checksum_runs_nothing(site):
    altered = site.folder / "vcluster"
    altered.write_text("something else")
    result = site.run(binary={"src": altered.name, "sha256": "0" * 64})
    assert result.code
    assert re.search(r"binary: the copy of the local file has SHA-256 \w{64}, not 0{64}", result.text)
    assert site.on_each("ls /var/lib/gpufleet; cat /etc/lab/calls") == ["installer"] * 3


def a_node_lost_in_its_join_stops_the_run(site):
    lost = site.machines["cpu-2"]
    lost.run("touch /etc/lab/pause")
    # From a local file, so that the first node runs on one. The rerun keeps what was verified.
    binary = ROOT / "lab/machines/files/vcluster"
    process = site.start(binary={"src": str(binary), "sha256": hashlib.sha256(binary.read_bytes()).hexdigest()})
    eventually(lambda: lost.run("ls /etc/lab/paused", check=False) or process.poll() is not None, 400)
    assert len(site.find(SECRET, labels="vcluster.loft.sh/token-node-type=control-plane")) == 1
    lost.power_cycle()
    result = site.playbooks.finish(process)
    assert result.code
    assert "The connection to cpu-2 was lost" in result.text, result.output
    assert site.machines["cpu-3"].calls == site.machines["gpu-1"].calls == []
    assert site.find(SECRET, labels="vcluster.loft.sh/token") == []
    lost.run("rm /etc/lab/pause")


def a_rerun_continues(site):
    output = site.run("-vvv", "--diff", address=None, node_taints="").succeeded().output
    installs = [[call for call in machine.calls if call.startswith("install")] for machine in site.control_planes]
    assert [len(calls) for calls in installs] == [1, 2, 1]
    assert "--join-token" not in installs[0][0]
    assert site.started() == sorted(site.started())

    nodes = {name_of(node): node for node in site.find(NODE)}
    assert set(nodes) == {*CONTROL_PLANES, "gpu-1"}
    for name, node in nodes.items():
        assert condition(node, "Ready")["status"] == "True"
        assert ("gpufleet.io/control-planes" in labels_of(node)) == (name in CONTROL_PLANES)
        taints = [taint["key"] for taint in node["spec"].get("taints", [])]
        assert taints == ["gpufleet.io/control-planes"] * (name in CONTROL_PLANES)

    token = re.search(r"--join-token \w+\.(\w+)", installs[2][0])[1]
    client_key = re.search(r"client-key-data: (\S+)", site.kubeconfig.read_text())[1]
    visible = "".join([output, *site.on_each("cat /etc/lab/argv; systemctl show vcluster; journalctl")])
    assert [secret for secret in (token, ACCESS_KEY, client_key) if secret in visible] == []
    assert site.find(SECRET, labels="vcluster.loft.sh/token") == []
    assert stat.S_IMODE(site.kubeconfig.stat().st_mode) == 0o600
    assert site.on_each("cat /proc/sys/fs/inotify/max_user_watches") == ["524288"] * 3


def the_whole_playbook_makes_it_ready_for_tenants(site):
    def changes():
        charts = ROOT / "inventories/lab/group_vars/all/site.yml"
        recap = site.run("-e", f"@{charts}", playbook=ROOT / "site.yml").succeeded().recap
        return {host for host, counts in recap.items() if counts["changed"]}

    assert changes() == {"localhost"}
    for module in ("gpu_operator_info", "kai_scheduler_info"):
        assert Modules().run(module, kubeconfig=site.kubeconfig)["healthy"]
    assert changes() == set()


def bad_settings_reach_one_node_and_are_taken_back(site):
    configs, started = site.on_each("cat /etc/vcluster/vcluster.yaml"), site.started()
    result = site.run("-vvv", "--diff", config={"controlPlan": {"password": PASSWORD}})
    assert result.code
    assert "has its old ones back, and it is ready again" in result.text
    assert 'unknown field "controlPlan"' in result.text
    assert PASSWORD not in result.output
    assert site.on_each("cat /etc/vcluster/vcluster.yaml") == configs
    assert site.started()[1:] == started[1:]


def no_node_restarts_while_another_is_down(site):
    cut = f"OUTPUT -p tcp -d {site.machines['cpu-3'].address} -j REDIRECT --to-ports 9"
    site.machines["cpu-1"].run(f"iptables -t nat -I {cut}")
    started = site.started()
    result = site.run(config={"telemetry": {"enabled": False}}, timeout=1)
    assert "gave up waiting for the other control-plane nodes" in result.text
    assert site.started() == started
    site.machines["cpu-1"].run(f"iptables -t nat -D {cut}")


def run_node_by_node(site, **variables):
    before, worker_calls = site.started(), site.machines["gpu-1"].calls
    site.run(**variables).succeeded()
    after = site.started()
    assert max(before) < after[0] < after[1] < after[2]
    assert site.machines["gpu-1"].calls == worker_calls


def new_settings_go_node_by_node(site):
    calls = site.on_each("cat /etc/lab/calls")
    run_node_by_node(site, config={"telemetry": {"enabled": False}})
    assert site.on_each("cat /etc/lab/calls") == calls
    for text in site.on_each("cat /etc/vcluster/vcluster.yaml"):
        assert json.loads(text)["telemetry"] == {"enabled": False}


def a_new_endpoint_cuts_no_node_off(site):
    first, started = site.control_planes[0], site.started()
    record = "/var/lib/gpufleet/machine.json"
    first.run(f"sed -i.old 's/{first.address}:8443/lb.example.com:443/' {record}")
    assert "go on calling lb.example.com:443" in site.run().text
    assert site.started() == started
    site.run("--check", abandon_endpoints="lb.example.com:443").succeeded()
    first.run(f"mv {record}.old {record}")


def so_does_an_upgrade(site):
    run_node_by_node(site, version="0.37.0", upgrade=True)
    assert all("LAB_VERSION=v0.37.0" in text for text in site.on_each("systemctl show vcluster -P Environment"))


def a_reset_needs_the_name(site):
    refused = site.run(state="absent", confirm_delete="gpu-1")
    assert "set vcluster_standalone_confirm_delete=site" in refused.text
    assert len(site.find(NODE)) == 4

    site.run(state="absent", confirm_delete="site").succeeded()
    for name in (*CONTROL_PLANES, "gpu-1"):
        left = "ls -d /var/lib/gpufleet /var/lib/vcluster /etc/kubernetes /etc/vcluster/*"
        assert site.machines[name].run(left, check=False) == ""
        assert site.machines[name].run("systemctl is-active vcluster kubelet", check=False).split() == ["inactive"] * 2
    assert not site.kubeconfig.exists()


def test_a_site_without_servers_has_nothing_to_do(playbooks):
    result = playbooks.run(PLAYBOOK, "-i", playbooks.write({"tenants": {"hosts": {"nlp": None}}})).succeeded()
    assert result.recap == {}
    assert "WARNING" not in result.output


@pytest.mark.parametrize("variable", ["control_planes=cpu-1,cpu-2,cpu-3", "node_labels=rack=r1"])
def test_text_in_place_of_a_list_or_a_mapping_is_refused(playbooks, variable):
    # Without an SSH client, a task that got past the refusal could reach no machine.
    inventory = playbooks.write({"control_plane": {"hosts": {"cpu-1": {"ansible_ssh_executable": "/bin/false"}}}})
    result = playbooks.run(PLAYBOOK, "-i", inventory, "-e", f"vcluster_standalone_{variable}")
    assert result.code
    assert "Write vcluster_standalone_control_planes as a list" in result.text

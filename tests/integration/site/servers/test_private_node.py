"""The life of a private tenant's machines, over SSH. Each step needs the one before, so they are one test."""

import re
import shlex

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import condition, labels_of, secret_data
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright.presets import preset_packages
from tests.support.marks import licensed
from tests.support.running import eventually

pytestmark = [pytest.mark.slow, licensed]

DROP_INS = "/etc/systemd/system/containerd.service.d"
MEMLOCK = f"{DROP_INS}/90-gpufleet-memlock.conf"
STOCK_LIMIT = "65536"


class Tenant:
    def __init__(self, machines, playbooks, kubeconfig, kube):
        self.machines, self.playbooks, self.kubeconfig, self.kube = machines, playbooks, kubeconfig, kube

    def start(self, *arguments, hosts="machines", **variables):
        variables = {"kubeconfig": str(self.kubeconfig), **variables}
        play = {
            "hosts": hosts,
            "gather_facts": False,
            "vars": {f"private_node_{key}": value for key, value in variables.items()},
            "roles": ["gpufleet.tenancy.private_node"],
        }
        return self.playbooks.start(self.playbooks.write([play]), "-i", self.machines.inventory_file, *arguments)

    def run(self, *arguments, **variables):
        return self.playbooks.finish(self.start(*arguments, **variables))

    def node(self, name):
        return self.kube.get(kinds.NODE, name)

    def is_joined(self, name):
        return self.machines[name].run("systemctl is-active kubelet", check=False) == "active"


@pytest.fixture
def tenant(machines, playbooks, modules, kube, lab, name, tmp_path):
    machines.up("gpu-1", "gpu-2")
    namespace = kube.apply(kinds.NAMESPACE, kinds.NAMESPACE.new(name))
    kube.apply(kinds.SECRET, kinds.SECRET.new("vcluster-platform-api-key", name))
    cluster = {"name": name, "namespace": name}
    try:
        chart = {"repo_url": lab.charts_url, "ca_cert": lab.ca_file}
        modules.run("vcluster_tenant", **cluster, isolation="private", chart=chart)
        kubeconfig = tmp_path / "acme.yaml"
        kubeconfig.write_bytes(secret_data(kube.get(kinds.SECRET, f"{name}-kubeconfig", name))["config"])
        with connect({"kubeconfig": str(kubeconfig)}, Run()) as inside:
            yield Tenant(machines, playbooks, kubeconfig, inside)
    finally:
        kube.delete(kinds.NAMESPACE, namespace)


@pytest.mark.soak
def test_the_life_of_private_nodes(tenant, lab):
    faults_in_a_join_leave_no_token(tenant)
    a_rerun_joins_them(tenant)
    a_joined_machine_is_repaired_without_the_script(tenant)
    containers_get_the_highest_memlock_limit_and_none_is_stopped_for_it(tenant)
    the_preset_does_the_same_and_checks_the_running_limit(tenant)
    another_cluster_cannot_take_it(tenant, lab)
    only_force_overrides_a_budget(tenant)
    force_resets_without_the_cluster(tenant)


def faults_in_a_join_leave_no_token(tenant):
    lost, failing = tenant.machines["gpu-1"], tenant.machines["gpu-2"]
    lost.run("touch /etc/lab/pause")
    failing.run("echo 'the disk is on fire' >/etc/lab/fail")
    process = tenant.start("--diff")
    eventually(lambda: lost.run("ls /etc/lab/paused", check=False) or process.poll() is not None, 300)
    lost.power_cycle()
    result = tenant.playbooks.finish(process)
    assert "The connection to gpu-1 was lost" in result.text
    assert "the join script ended with status 1" in result.text
    assert "the disk is on fire" in result.text
    assert token_of(failing) not in result.output
    assert tenant.kube.find(kinds.SECRET, labels="vcluster.loft.sh/token") == []
    assert tenant.kube.find(kinds.NODE) == []
    lost.run("rm /etc/lab/pause")
    failing.run("rm /etc/lab/fail")


def token_of(machine):
    return re.search(r"token=\w{6}\.(\w{16})", machine.run("cat /var/lib/gpufleet/join.sh"))[1]


def a_rerun_joins_them(tenant):
    tenant.machines["gpu-2"].run("hostname something-else")
    output = (
        tenant.run("-vvv", "--diff", labels={"rack": 7, "old": "yes"}, taints=["old:NoSchedule"]).succeeded().output
    )
    for name in ("gpu-1", "gpu-2"):
        assert condition(tenant.node(name), "Ready")["status"] == "True"
        assert tenant.node(name)["status"]["allocatable"]["nvidia.com/gpu"] == "8"
        assert labels_of(tenant.node(name))["rack"] == "7"
        assert token_of(tenant.machines[name]) not in output


def a_joined_machine_is_repaired_without_the_script(tenant):
    machine = tenant.machines["gpu-1"]
    calls = machine.calls
    tenant.machines["gpu-2"].run("systemctl disable --now kubelet")
    tenant.kube.delete(kinds.NODE, tenant.node("gpu-1"))
    tenant.kube.patch(kinds.NODE, tenant.node("gpu-2"), {"metadata": {"labels": {"theirs": "yes"}}})
    tenant.run(labels={"rack": 7}).succeeded()
    assert machine.calls == calls
    assert tenant.is_joined("gpu-2")
    assert condition(tenant.node("gpu-1"), "Ready")["status"] == "True"
    assert {"rack", "old", "theirs"} & set(labels_of(tenant.node("gpu-2"))) == {"rack", "theirs"}
    assert not tenant.node("gpu-2")["spec"].get("taints")


def containers(machine):
    """Each container's process ID with its memlock limit, oldest first."""
    limits = machine.run("for each in $(pgrep -x tail); do echo $each $(grep locked /proc/$each/limits); done")
    return [(words[0], words[4]) for words in map(str.split, limits.splitlines())]


def highest_limit(machine):
    """Unlimited, unless the lab itself runs where nobody may raise the hard limit."""
    return machine.run(
        "prlimit --memlock=unlimited true && echo unlimited || prlimit --pid 1 --memlock -o HARD --noheadings"
    )


def as_an_earlier_release_left_it(machine):
    machine.run(f"rm -r {DROP_INS}; systemctl daemon-reload; systemctl restart containerd")
    eventually(lambda: containers(machine)[-1][1] == STOCK_LIMIT)


def containers_get_the_highest_memlock_limit_and_none_is_stopped_for_it(tenant):
    usual, unusual = machines = tenant.machines["gpu-1"], tenant.machines["gpu-2"]
    highest = highest_limit(usual)
    for machine in machines:
        assert machine.run("systemctl show containerd -P LimitMEMLOCK") == "infinity"
        assert containers(machine)[-1][1] == highest != STOCK_LIMIT
        as_an_earlier_release_left_it(machine)
    unusual.run(f"mkdir {DROP_INS}; printf '[Service]\\nKillMode=mixed' >{DROP_INS}/kill.conf; systemctl daemon-reload")
    before = list(map(containers, machines))

    preview = tenant.run("--check", "--diff", labels={"rack": 7}).succeeded()
    assert preview.text.count("after: containerd.service, by a restart") == 1
    assert (list(map(containers, machines)), usual.run(f"ls {DROP_INS}", check=False)) == (before, "")

    result = tenant.run(labels={"rack": 7}).succeeded()
    assert "with KillMode=mixed a restart would stop its containers" in result.text
    assert ("containerd can lock only" in result.text) is (highest != "unlimited")
    *survivors, newest = containers(usual)
    assert (survivors, newest[1], containers(unusual)) == (before[0], highest, before[1])

    unusual.run(f"rm {DROP_INS}/kill.conf")
    assert tenant.run(labels={"rack": 7}).succeeded().changed == {"gpu-2"}
    assert containers(unusual)[-1][1] == highest


def the_preset_does_the_same_and_checks_the_running_limit(tenant):
    machine, [package] = tenant.machines["gpu-1"], preset_packages({"name": "rdma_memlock", "registry": ""}).values()

    def passes(step):
        return machine.run(f"bash -c {shlex.quote(package['configMap'][step])} >/dev/null; echo $?") == "0"

    ours = machine.run(f"cat {MEMLOCK}")
    as_an_earlier_release_left_it(machine)
    steps = ("config_check.sh", "config.sh", "config_check.sh", "post_interrupt_check.sh")
    assert list(map(passes, steps)) == [False, True, True, False]
    assert machine.run(f"cat {MEMLOCK}") == ours
    machine.run(f"systemctl restart {package['interrupt']['services'][0]}")
    eventually(lambda: containers(machine)[-1][1] == highest_limit(machine))
    assert passes("post_interrupt_check.sh") is (highest_limit(machine) == "unlimited")


def another_cluster_cannot_take_it(tenant, lab):
    calls = tenant.machines["gpu-1"].calls
    result = tenant.run(hosts="gpu-1", kubeconfig=str(lab.kubeconfig))
    assert "joined to another cluster (recorded as acme)" in result.text
    assert tenant.machines["gpu-1"].calls == calls


def only_force_overrides_a_budget(tenant):
    container = {"name": "train", "image": "train", "resources": {"limits": {"nvidia.com/gpu": 8}}}
    spec = {"containers": [container], "nodeSelector": {"kubernetes.io/hostname": "gpu-1"}}
    tenant.kube.create(kinds.POD, kinds.POD.new("train", "default", metadata={"labels": {"app": "train"}}, spec=spec))
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "train"}}}
    tenant.kube.create(kinds.DISRUPTION_BUDGET, kinds.DISRUPTION_BUDGET.new("train", "default", spec=budget))
    eventually(lambda: condition(tenant.kube.get(kinds.POD, "train", "default"), "Ready").get("status") == "True", 120)

    result = tenant.run(state="absent", confirm_delete="gpu-1", timeout=1)
    assert "default/train is held" in result.text
    assert "to confirm, add gpu-2" in result.text
    assert tenant.is_joined("gpu-1")
    assert tenant.is_joined("gpu-2")
    assert tenant.node("gpu-1")["spec"]["unschedulable"]

    # As on a machine that was joined by hand, which must fetch the script to reset itself.
    tenant.machines["gpu-1"].run("rm -r /var/lib/gpufleet")
    tenant.run(hosts="gpu-1", state="absent", confirm_delete="gpu-1", force=True).succeeded()
    assert tenant.kube.get(kinds.POD, "train", "default") is None
    assert tenant.node("gpu-1") is None
    assert not tenant.is_joined("gpu-1")


def force_resets_without_the_cluster(tenant):
    kubeconfig = yaml.safe_load(tenant.kubeconfig.read_text())
    # A worker serves nothing at this port.
    kubeconfig["clusters"][0]["cluster"]["server"] = f"https://{tenant.machines['gpu-1'].address}:8443"
    tenant.kubeconfig.write_text(yaml.safe_dump(kubeconfig))
    result = tenant.run(state="absent", confirm_delete=["gpu-1", "gpu-2"], force=True).succeeded()
    assert "Going on without cluster acme" in result.text
    assert result.recap["gpu-1"]["changed"] == 0
    assert not tenant.is_joined("gpu-2")
    assert tenant.machines["gpu-2"].run(f"ls -d /etc/kubernetes /var/lib/gpufleet {MEMLOCK}", check=False) == ""

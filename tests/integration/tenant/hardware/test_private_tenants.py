"""What a private tenant needs before any machine is touched. test_whole_site.py has the machines."""

import signal
from functools import partial
from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import QUEUE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.hardware.machines import change_machines
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.remote_steps import RemoteSteps
from tests.support.cluster import edit, existing
from tests.support.marks import licensed
from tests.support.running import eventually

pytestmark = pytest.mark.slow

LICENCE = {"host": "localhost", "access_key": "hunter2"}
POOLS = {"static": [{"name": "base", "quantity": "2"}], "dynamic": [{"name": "burst", "limits": {"nodes": 8}}]}


@pytest.fixture
def attempt(modules, tenants):
    def run(name, how=modules.run, **variables):
        options = tenants.options(name, **{"isolation": "private", "trusted": False, "licence": LICENCE, **variables})
        return how("tenant", **options, machines=["metal-01", "metal-02", "gpu-01"])

    yield run
    for name in filter(tenants.info, tenants.names):
        tenants.offboard(name, abandon_nodes=["metal-01", "metal-02"])


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({}, "set tenant_nodes or tenant_auto_nodes"),
        ({"nodes": ["metal-01"], "licence": None, "helm_binary": "never-started"}, "needs a vCluster Platform licence"),
        ({"nodes": ["metal-2"]}, "no free server of the inventory"),
        ({"nodes": ["gpu-01"]}, "is a node of the host cluster"),
        ({"nodes": ["metal-01"], "expose": {"type": "cluster_ip"}}, "set tenant_expose.type to node_port"),
        ({"auto_nodes": [{"provider": "p", "dynamic": [{"name": "a"}]}]}, "missing required arguments: limits"),
        ({"auto_nodes": [{"provider": "p"}]}, "has no pool"),
        ({"auto_nodes": [{"provider": "p", **POOLS}] * 2}, "two pools named base"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_private_tenant_that_could_not_work_is_refused(audit, modules, attempt, name, variables, message):
    with audit.no_writes():
        assert message in attempt(name, modules.refusal, **variables)


def test_a_machine_has_one_owner_until_it_is_reset_or_abandoned(kube, modules, attempt, tenants, name):
    result = attempt(name, nodes=["metal-01"], auto_nodes=[{"provider": "metal3", **POOLS}])
    assert "hunter2" not in str(result)
    assert kube.get(QUEUE, name) is None
    assert dig(find_release(kube, name, f"tenant-{name}").values, "privateNodes.autoNodes") == [
        {
            "provider": "metal3",
            "static": [{"name": "base", "quantity": 2}],
            "dynamic": [{"name": "burst", "limits": {"nodes": "8"}}],
        }
    ]

    attempt(name, nodes=["metal-02"])
    assert f"metal-01, which tenant {name} owns" in attempt("rival", modules.refusal, nodes=["metal-01"])
    attempt(name, nodes=["metal-02"], abandon_nodes=["metal-01"])
    assert tenants.info(name)["nodes"] == ["metal-02"]
    # Its next tenant would be root on its disks, so not even the explicit false of these tests frees it.
    assert "release_node_name=metal-01" in attempt("rival", modules.refusal, nodes=["metal-01"])
    tenants.release("metal-01")
    assert attempt("rival", partial(modules.run, check_mode=True), nodes=["metal-01"])["changed"]
    removal = tenants.options(name, confirm_delete=name)
    assert "metal-02 are not in the inventory" in modules.refusal("tenant", state="absent", **removal)


@pytest.mark.parametrize("trusted", [False, True])
def test_the_fabric_is_asked_for_its_keys_unless_the_tenant_is_trusted(modules, attempt, name, trusted):
    on_fabric = partial(modules.run, check_mode=True, fabric={"backend": "ufm"})
    pending = attempt(name, on_fabric, nodes=["metal-01"], trusted=trusted)["pending"]
    assert pending["fabric_check"]["needs_keys"] is not trusted


@licensed
def test_the_api_stays_where_the_machines_have_joined_it(kube, audit, modules, attempt, name):
    attempt = partial(attempt, started=True)
    attempt(name, nodes=["metal-01"])
    port = kube.get(kinds.SERVICE, name, f"tenant-{name}")["spec"]["ports"][0]["nodePort"]
    for expose in ({"host": "api.example.com"}, {"port": port ^ 1}, {"type": "load_balancer"}):
        with audit.no_writes():
            assert "would cut metal-01 off" in attempt(name, modules.refusal, nodes=["metal-01"], expose=expose)
    attempt(name, nodes=["metal-01"], expose={"port": port})
    attempt(name, nodes=["metal-01"], expose={"port": port ^ 1}, abandon_nodes=["metal-01"], wait=False)


def test_the_plan_says_what_a_machines_reset_costs():
    request, claim = SimpleNamespace(machines=["m1"], settings={"abandon_nodes": []}), Claim("private", nodes=["m1"])
    change_machines(None, run := Run(check_mode=True), RemoteSteps({}), request, claim, [])
    assert [(change.disrupts, change.destroys) for change in run.changes] == [(True, True)]


def test_a_machine_that_is_listed_again_after_a_stopped_removal_goes_back_to_the_role(kube, name):
    request, claim = SimpleNamespace(machines=[name], settings={"abandon_nodes": []}), Claim("private", nodes=[name])

    def to_join():
        change_machines(kube, Run(check_mode=True), remote := RemoteSteps({}), request, claim, [name])
        return remote.pending["machines"]["join"]

    with existing(kube, kinds.NODE, kinds.NODE.new(name)):
        assert to_join() == []
        edit(kube, kinds.NODE, name, {"metadata": {"annotations": {"gpufleet.io/cordoned-for-removal": "true"}}})
        assert to_join() == [name]


def test_a_label_that_a_node_had_before_it_was_declared_goes_when_it_is_dropped(kube, modules, name):
    with existing(kube, kinds.NODE, kinds.NODE.new(name, metadata={"labels": {"rack": "a"}})):
        for labels in ({"rack": "a"}, {}):
            modules.run("cluster_node", name=name, labels=labels, wait_ready=False)
        assert "rack" not in dig(kube.get(kinds.NODE, name), "metadata.labels", {})


@pytest.mark.parametrize(
    "stop",
    [None, pytest.param(signal.SIGKILL, marks=pytest.mark.soak)],
    ids=["the machine fails", "the playbook is killed"],
)
@licensed
def test_the_lease_is_held_while_a_playbook_is_with_the_machines(
    kube, modules, playbooks, attempt, tenants, stop, tmp_path
):
    """The machine's connection is a program that waits for a file, and then fails."""
    reached, go_on, ssh = (tmp_path / each for each in ("reached", "go-on", "ssh"))
    ssh.write_text(f"#!/bin/sh\ntouch {reached}\nuntil [ -e {go_on} ]; do sleep 0.1; done\nexit 255\n")
    ssh.chmod(0o700)
    own = {"isolation": "private", "licence": LICENCE, "nodes": ["metal-01"], "kubeconfig_delivery": "secret"}
    variables = tenants.options("bank", started=True, **own)["variables"]
    hosts = {
        "all": {"hosts": {"metal-01": {"ansible_ssh_executable": str(ssh)}}},
        "tenants": {"hosts": {"bank": variables}},
    }

    def lease():
        return kube.get(kinds.LEASE, "namespace-tenant-bank", "gpufleet-system")

    process = playbooks.start("onboard-tenant.yml", "--inventory", playbooks.write(hosts))
    try:
        eventually(lambda: reached.exists() or process.poll() is not None, seconds=300)
        first = lease()
        assert first, playbooks.finish(process).output
        eventually(lambda: lease()["spec"]["renewTime"] > first["spec"]["renewTime"])
        removal = tenants.attempt_removal("bank", abandon_nodes=["metal-01"], timeout=2)
        assert "lock gpufleet-system/namespace-tenant-bank" in removal["msg"]
        assert tenants.kubeconfig("bank").exists()
        if stop:
            process.send_signal(stop)
            process.wait()
    finally:
        go_on.touch()
    assert playbooks.finish(process).code
    eventually(lambda: not tenants.kubeconfig("bank").exists())
    if not stop:
        eventually(lambda: lease() is None)

"""The probe of network policy, on the stand-in for a network plugin."""

import contextlib

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.network_plugin.objects import NAMESPACE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.network_plugin.results import read_results
from tests.support.cluster import kubectl, subjects
from tests.support.fleet import Fleet, evidence, statuses
from tests.support.running import eventually

NODE, CHECK = "gpu-08", "network-enforcement"
PROBED = {"nodes": [NODE], "network_policy_enforced": None}


@pytest.fixture(autouse=True)
def no_results(kube):
    def forget():
        kube.delete(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("results", NAMESPACE))

    forget()
    yield
    eventually(lambda: not kube.find(kinds.POD, NAMESPACE))
    forget()


@contextlib.contextmanager
def steered(node, key, value=""):
    kubectl("annotate", "node", node, f"lab.gpufleet.io/{key}={value}")
    try:
        yield
    finally:
        kubectl("annotate", "node", node, f"lab.gpufleet.io/{key}-")


@pytest.mark.parametrize(
    ("node", "steering", "message"),
    [
        (NODE, ("unenforced", "ingress,egress"), "connections passed that ingress and egress policy denies"),
        (NODE, ("unenforced", "egress"), "connections passed that egress policy denies"),
        ("cpu-01", ("no-network",), "a connection that the policies allow failed"),
        (NODE, ("only-registry", "mirror.test"), "image docker.io/library/busybox:1.37.0 does not start"),
    ],
)
def test_an_untrusted_tenant_is_refused_where_the_probe_does_not_pass(kube, tenants, name, node, steering, message):
    with steered(node, *steering):
        assert f"on {node}, {message}" in tenants.refusal(name, **PROBED)
    assert (tenants.info(name), kube.get(kinds.NAMESPACE, f"tenant-{name}")) == (None, None)


def test_a_tenants_nodes_are_probed_once_and_the_result_is_kept(kube, audit, tenants, name):
    with audit.no_writes():
        assert f"the proof of network policy on cpu-01, {NODE}" in subjects(tenants.onboard(name, True, **PROBED))
    # The plugin takes a while to apply policies, and the node pulls only from the mirror.
    with steered(NODE, "policy-seconds", 10), steered(NODE, "only-registry", "mirror.test"):
        tenants.onboard(name, **PROBED, probe_image="mirror.test/busybox:1")
    results = read_results(kube)
    assert {node: (each.fault, each.time[-1]) for node, each in results.items()} == dict.fromkeys(
        ("cpu-01", NODE), ("", "Z")
    )
    with audit.no_writes():
        assert not tenants.onboard(name, **PROBED)["changed"]
    with steered("gpu-07", "unenforced", "ingress"):
        assert "on gpu-07, connections passed" in tenants.refusal(name, **PROBED | {"nodes": ["gpu-07", NODE]})


def test_the_operators_word_takes_the_probes_place(kube, tenants, name):
    assert "are both false" in tenants.refusal(name, nodes=[NODE], network_policy_enforced=False)
    with steered(NODE, "unenforced", "ingress"):
        tenants.onboard(name, nodes=[NODE], network_policy_enforced=True)
    assert read_results(kube) == {}


def test_the_audit_probes_and_a_failure_stands_until_its_node_passes(modules, playbooks, tenants):
    fleet = Fleet(modules, playbooks, tenants, {}, tenant_network_policy_enforced=None)
    with steered("gpu-03", "unenforced", "ingress"):
        report = fleet.audit()
    assert "on gpu-03, connections passed that ingress policy denies" in evidence(report, "", CHECK)
    probes = [(each["what"].rpartition(", ")[2], each["status"]) for each in report["probes"]]
    assert probes == [("on 1 node", "fail"), ("on 8 nodes", "pass")]
    unprobed = modules.run("tenant_audit", check_mode=True, **fleet.options())["audit"]
    assert CHECK in [finding["check"] for finding in unprobed["findings"]]
    report = fleet.audit()
    assert statuses(report, "")[CHECK] == "pass"
    assert "only the allowed connection got through on 9 nodes" in evidence(report, "", CHECK)

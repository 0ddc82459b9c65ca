"""What a tenant's pods, its DNS and its control plane may call. No test sends a packet to any of these addresses."""

import socket

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.addresses import ENDPOINT_SLICE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.network import way_to
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.snapshot import Store
from lab.upstream.systems import is_real
from tests.support.cluster import edit, existing, scratch_namespace, subjects
from tests.support.network import Egress

NAME, NAMESPACE = "netted", "tenant-netted"
CONTROL_PLANE, WORKLOAD = {"release": NAME}, {"vcluster.loft.sh/managed-by": NAME}
DNS = {**WORKLOAD, "k8s-app": "vcluster-kube-dns"}
HOST_API, BMC, RESOLVER, PUBLIC, PUBLIC_NODE = "10.0.0.10", "10.9.0.7", "10.0.0.53", "198.51.100.7", "203.0.113.9"


@pytest.fixture
def onboard(module_tenants):
    module_tenants.onboard(NAME)
    return lambda **variables: module_tenants.onboard(NAME, **variables)


@pytest.fixture
def egress(kube):
    return lambda labels: Egress(kube, NAMESPACE, labels)


@pytest.fixture
def names(monkeypatch):
    """The addresses of the names under .test. The machine's resolver is not asked for them."""
    known, resolve = {}, socket.getaddrinfo

    def lookup(host, *arguments, **options):
        if str(host).endswith(".test") and host not in known:
            raise socket.gaierror
        return resolve(known.get(host, host), *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", lookup)
    return known


@pytest.fixture
def host_api(kube):
    """Moves the endpoints of the host's API."""
    before = kube.get(ENDPOINT_SLICE, "kubernetes", "default")

    def move(addresses, port):
        changes = {
            "endpoints": [{"addresses": [each]} for each in addresses],
            "ports": [{"name": "https", "port": port}],
        }
        edit(kube, ENDPOINT_SLICE, "kubernetes", changes, "default")

    yield move
    edit(kube, ENDPOINT_SLICE, "kubernetes", {key: before[key] for key in ("endpoints", "ports")}, "default")


def node_at(kube, address):
    status = {"addresses": [{"type": "ExternalIP", "address": address}]}
    return existing(kube, kinds.NODE, kinds.NODE.new("joined", spec={"unschedulable": True}, status=status))


def test_a_control_plane_reaches_the_hosts_api_and_dns_and_nothing_else(onboard, egress):
    may = egress(CONTROL_PLANE).allows
    assert may("10.96.0.1", 443)
    assert may(("kube-system", {"k8s-app": "kube-dns"}), 53, "UDP")
    assert may((NAMESPACE, WORKLOAD), 9443)
    # Also an API server that joins before the next run.
    assert [may(address, 6443) for address in (HOST_API, "10.0.0.11")] == [True, True]
    targets = (BMC, PUBLIC, "169.254.169.254", ("kai-scheduler", {}), ("platform", {"app": "loft"}))
    assert [(target, port) for target in targets for port in (443, 8443) if may(target, port)] == []


def test_only_its_dns_reaches_a_private_resolver(onboard, egress):
    assert [egress(DNS).allows(RESOLVER, 53, protocol) for protocol in ("UDP", "TCP")] == [True, True]
    assert not egress(DNS).allows(RESOLVER, 443)
    assert not egress(WORKLOAD).allows(RESOLVER, 53, "UDP")


def test_a_node_with_a_public_address_is_closed_without_a_restart(kube, audit, onboard, egress):
    with node_at(kube, PUBLIC_NODE):
        policy = f"NetworkPolicy {NAMESPACE}/{NAME}-default-egress"
        assert subjects(onboard()) == ["the nodes of the shared pool", policy]
        with audit.no_writes():
            assert not onboard()["changed"]
    may = egress(WORKLOAD).allows
    assert [may(address, 10250) for address in (PUBLIC, PUBLIC_NODE, BMC, "169.254.169.254")] == [True, *[False] * 3]


def test_a_host_api_on_port_443_is_opened_by_its_addresses(kube, audit, module_tenants, onboard, egress, host_api):
    host_api([HOST_API, PUBLIC_NODE], 443)
    assert all(subject.startswith("NetworkPolicy") for subject in subjects(onboard()))
    assert [egress(CONTROL_PLANE).allows(each, 443) for each in (HOST_API, PUBLIC_NODE, BMC)] == [True, True, False]
    cilium = kinds.CONFIG_MAP.new("cilium-config", "kube-system")
    with node_at(kube, PUBLIC_NODE), existing(kube, kinds.CONFIG_MAP, cilium), audit.no_writes():
        assert "policy-cidr-match-mode" in module_tenants.refusal(NAME)
    host_api([], 443)
    with audit.no_writes():
        assert "has no endpoints" in module_tenants.refusal(NAME)


def test_it_reaches_its_platform_wherever_that_is(kube, onboard, egress, names):
    def licensed(host, **options):
        return onboard(licence={"host": host, "access_key": "key"}, **options)

    def reached(port=443):
        return [each for each in ("10.1.1.1", BMC, PUBLIC) if egress(CONTROL_PLANE).allows(each, port)]

    names |= {"private.test": "10.1.1.1", "public.test": "192.0.2.1"}
    assert subjects(licensed("private.test", check_mode=True)) == subjects(licensed("private.test"))
    assert reached() == ["10.1.1.1"]
    del names["private.test"]
    unresolved = licensed("private.test")
    assert (unresolved["changed"], reached()) == (False, ["10.1.1.1"])
    assert "private.test does not resolve" in unresolved["warnings"][0]
    licensed("public.test:8444")
    assert (reached(), reached(8444)) == ([], [PUBLIC])

    spec = {"selector": {"app": "edge"}, "ports": [{"port": 443, "targetPort": 9443}], "externalIPs": ["10.1.1.1"]}
    with existing(kube, kinds.SERVICE, kinds.SERVICE.new("edge", "default", spec=spec)):
        for host in ("10.1.1.1", "edge.default.svc"):
            licensed(host)
            assert egress(CONTROL_PLANE).allows(("default", {"app": "edge"}), 9443)
    onboard()
    assert not egress(CONTROL_PLANE).allows(("default", {"app": "edge"}), 9443)


def test_it_reaches_a_snapshot_store_only_while_it_uploads(kube, onboard, egress):
    with way_to(kube, NAME, NAMESPACE, Store("s3", "bucket", {"url": "https://10.2.2.2:9000"}).server):
        assert egress(CONTROL_PLANE).allows("10.2.2.2", 9000)
    assert not egress(CONTROL_PLANE).allows("10.2.2.2", 9000)


def test_the_users_rules_are_added_and_an_edit_by_hand_is_undone(kube, audit, module_tenants, onboard, egress):
    rule = {"to": [{"ipBlock": {"cidr": "10.3.0.0/16", "except": []}}], "ports": [{"port": 2049}]}
    workload = {"egress": [rule], "publicEgress": {"cidr": "198.51.0.0/16", "except": ["198.51.100.0/24"]}}
    values = nest({"policies.networkPolicy": {"workload": workload, "controlPlane": {"egress": [rule]}}})
    onboard(values=values)
    assert [egress(labels).allows("10.3.0.1", 2049) for labels in (WORKLOAD, CONTROL_PLANE)] == [True, True]
    assert [egress(WORKLOAD).allows(each, 443) for each in ("198.51.1.1", PUBLIC, PUBLIC_NODE)] == [True, False, False]
    with audit.no_writes():
        assert not onboard(values=values)["changed"]
        # The real chart's schema refuses this before we do.
        no_rule = "egress/0': got string, want object" if is_real("vcluster") else "must list a NetworkPolicy's rules"
        for path, value, advice in (
            ("fallbackDns", "10.0.0.53", "has no effect"),
            ("workload.egress", ["10.3.0.0/16"], no_rule),
            ("workload.publicEgress.except", ["storage"], "write a range"),
        ):
            assert advice in module_tenants.refusal(NAME, values=nest({f"policies.networkPolicy.{path}": value}))
    narrowed = {"spec": {"podSelector": {"matchLabels": {"no": "pod"}}}}
    edit(kube, kinds.NETWORK_POLICY, f"{NAME}-workloads", narrowed, NAMESPACE)
    onboard(values=values)
    assert not egress(WORKLOAD).allows(BMC, 443)


def test_the_policies_come_before_the_release_and_go_with_the_cluster(kube, cluster, name):
    with scratch_namespace(kube, name):
        written = subjects(cluster.install(namespace=name))
        assert written.index(f"NetworkPolicy {name}/{name}-workloads") < written.index(f"Helm release {name}/{name}")
        assert find_release(kube, name, name).effective_values["telemetry"] == {"enabled": False}
        cluster.run(namespace=name, state="absent")
        assert kube.find(kinds.NETWORK_POLICY, name) == []

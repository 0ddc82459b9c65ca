"""What the audit makes of adapters, of the pods that have one, and of the route through the GPUs' device plugin."""

from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit import rdma
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.markup import tag
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.spec import TenantSpec
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.network_operator.devices import ADAPTER_LABEL
from tests.support.cluster import pod
from tests.support.roles import settings_of, values_of

OURS = values_of("gpu_operator")
MOFED_OFF = {"env": [{"name": "NVIDIA_MOFED", "value": "disabled"}]}


def with_plugin_env(**env):
    entries = [{"name": name, "value": value} for name, value in env.items()]
    return settings_of("gpu_operator", values={"devicePlugin": {"env": entries}})["values"]


class Host:
    def __init__(self, **objects):
        self._objects = objects

    def once(self, derive):
        return derive(self)

    def find(self, kind, *_, **__):
        return self._objects.get(kind.plural, [])


def node(name="gpu-01", slots="0", has_adapter=True):
    labels = {ADAPTER_LABEL: "true"} if has_adapter else {}
    allocatable = {"nvidia.com/gpu": "8", "rdma/ib": slots}
    return {"metadata": {"name": name, "labels": labels}, "status": {"allocatable": allocatable}}


@pytest.mark.parametrize(
    ("spec", "status"),
    [
        (OURS, "pass"),
        (OURS | {"gds": {"enabled": True}}, "pass"),
        ({"gds": {"enabled": True}}, "fail"),
        (with_plugin_env(PASS_DEVICE_SPECS="true"), "pass"),
        (with_plugin_env(MOFED_ENABLED="true"), "fail"),
        ({"devicePlugin": {"version": "v0.19.1-ubi9"}}, "fail"),
        ({"devicePlugin": {"version": "v0.20.0"}}, "not_checked"),
        (None, "not_checked"),
    ],
)
def test_the_device_plugin_must_not_hand_out_adapters(spec, status):
    policies = [{"metadata": {"creationTimestamp": ""}, "spec": spec}] if spec else []
    host = Host(nodes=[node()], clusterpolicies=policies)
    assert [result.status for result in rdma.check_device_plugin(host, ["acme"])] == [status]
    assert list(rdma.check_device_plugin(host, [])) == []


@pytest.mark.parametrize(
    ("spec", "objects", "status", "said"),
    [
        ({}, {}, "pass", "none of its pods"),
        ({}, {"pods": [pod(container={"env": [{"name": "NVIDIA_MOFED", "value": "enabled"}]})]}, "fail", "probe"),
        ({}, {"pods": [pod(runtimeClassName="nvidia")]}, "not_checked", "an image can set NVIDIA_MOFED"),
        ({}, {"pods": [pod(runtimeClassName="nvidia", container=MOFED_OFF)]}, "pass", "none of its pods"),
        ({"pod_security": "privileged"}, {}, "not_checked", "privileged pods"),
        ({"rdma": True}, {}, "fail", "any shared node"),
        ({"rdma": True}, {"nodes": [node(), node("gpu-02", "1k")]}, "pass", "offer it"),
        ({"rdma": True, "isolation": "dedicated"}, {"nodes": [node(), node("gpu-02", "1k")]}, "fail", "by gpu-01."),
    ],
)
def test_a_tenant_has_just_what_it_was_given(spec, objects, status, said):
    tenant = SimpleNamespace(name="acme", namespace="tenant-acme", spec=TenantSpec(**spec))
    [result] = rdma.check_rdma(Host(**{"nodes": [node()], **objects}), tenant)
    assert (result.status, said in result.evidence) == (status, True)


def test_a_fleet_without_adapters_hears_nothing_of_rdma():
    host, tenant = Host(nodes=[node(has_adapter=False)]), SimpleNamespace(name="acme", spec=TenantSpec())
    assert [*rdma.check_rdma(host, tenant), *rdma.check_device_plugin(host, ["acme"])] == []
    assert rdma.rdma_section({"nodes": [{"rdma": []}], "tenants": [{"rdma": False}]}) == {}


def test_the_page_gives_each_tenants_partition_and_the_nodes_that_lack_the_device():
    nodes = [
        {"name": name, "owner": "acme", "gpus": 8, "state": "ready", "rdma": offered}
        for name, offered in (("gpu-01", ["rdma/ib"]), ("gpu-02", []))
    ]
    tenants = [
        {"name": "acme", "isolation": "dedicated", "pkey": "0x1000", "rdma": True},
        {"name": "nlp", "isolation": "shared", "pkey": "", "rdma": False},
    ]
    page = tag("div", rdma.rdma_section({"nodes": nodes, "tenants": tenants})["RDMA"])
    assert '<td>0x1000</td><td>1 of 2 nodes<div class="note">Not gpu-02.</div></td>' in page
    assert "nlp" not in page


def test_the_page_counts_only_the_node_pools_of_a_shared_tenant():
    nodes = [
        {"name": pool, "node_pool": pool, "owner": "", "gpus": 8, "state": "ready", "rdma": offered}
        for pool, offered in (("h100", ["rdma/ib"]), ("l40s", []))
    ]
    tenants = [{"name": "nlp", "isolation": "shared", "rdma": True, "node_pools": [{"name": "h100"}]}]
    assert "<td>1 of 1 node</td>" in tag("div", rdma.rdma_section({"nodes": nodes, "tenants": tenants})["RDMA"])

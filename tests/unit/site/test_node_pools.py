"""Which node pool a node belongs in."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.kai_scheduler.values import node_pools_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.gpu_operator.model import PRODUCT, model_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.capacity import POOL_LABEL
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.node_pools import NodePool, homes_of
from tests.support.roles import settings_of

POOLS = {
    "h100": NodePool("h100", {PRODUCT: ["H100", "H100-PCIe"]}, []),
    "fast": NodePool("fast", {"example.com/tier": ["fast"]}, ["pinned"]),
    "listed": NodePool("listed"),
}


@pytest.mark.parametrize(
    ("name", "labels", "expected"),
    [
        ("new", {PRODUCT: "H100-PCIe"}, ["h100"]),
        ("other", {PRODUCT: "L40S"}, ["default"]),
        ("swapped", {PRODUCT: "L40S", POOL_LABEL: "h100"}, ["default"]),
        ("rediscovering", {POOL_LABEL: "h100"}, ["h100"]),
        ("unlabelled", {POOL_LABEL: "fast"}, ["default"]),
        ("both", {PRODUCT: "H100", "example.com/tier": "fast"}, ["h100", "fast"]),
        ("pinned", {PRODUCT: "H100"}, ["fast"]),
        ("by-list", {PRODUCT: "H100", POOL_LABEL: "listed"}, ["listed"]),
        ("foreign", {PRODUCT: "H100", POOL_LABEL: "theirs"}, ["theirs"]),
    ],
)
def test_a_nodes_home(name, labels, expected):
    assert homes_of({"metadata": {"name": name, "labels": labels}}, POOLS) == expected


@pytest.mark.parametrize("product", ["NVIDIA-H100", "NVIDIA-H100-SHARED", "NVIDIA-H100-MIG-1g.10gb-SHARED"])
def test_splitting_a_card_does_not_change_its_model(product):
    assert model_of({"metadata": {"labels": {PRODUCT: product}}}) == "NVIDIA-H100"


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ({PRODUCT: "NVIDIA H100"}, "not a valid name"),
        ({PRODUCT: []}, "has no value"),
        ({PRODUCT: None}, "has no value"),
        ({"gpufleet.io/tenant": "acme"}, "select by another"),
        ("H100", "must be a mapping"),
    ],
)
def test_a_bad_selector_is_refused(selector, message):
    with pytest.raises(Failure, match=message):
        settings_of("kai_scheduler", node_pools=[{"name": "a", "node_selector": selector}])


def test_a_private_tenants_cluster_does_not_inherit_the_hosts_selectors():
    pools = [{"name": "a", "node_selector": {"nvidia.com/gpu.count": 8}}, {"name": "b", "nodes": ["m1"]}]
    on_host = node_pools_of(settings_of("kai_scheduler", node_pools=pools))
    assert [each["node_selector"] for each in on_host] == [{"nvidia.com/gpu.count": ["8"]}, {}]
    assert node_pools_of(settings_of("kai_scheduler", node_pools=pools, selects_nodes=False)) == on_host[1:]

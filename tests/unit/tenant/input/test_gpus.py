"""tenant_gpus and tenant_gpu_limit by node pool, as people write them."""

import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.gpu_quota import cap_in, guarantees_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.spec import TenantSpec
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.fences.gpu_fractions import allows_fractions
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.input.gpus import (
    check_gpus,
    limits_of,
    read_gpus,
)

BOTH = {"l40s": 8, "h100": 16}


def spec_of(gpus=None, limit="unlimited", **others):
    gpus = None if gpus is None else read_gpus("tenant_gpus", gpus)
    spec = TenantSpec(gpus=gpus, gpu_limit=limits_of("gpu")("tenant_gpu_limit", limit), **others)
    check_gpus(spec)
    return spec


@pytest.mark.parametrize(
    "given",
    [
        {"l40s": 4, "h100": 0.5},
        {"l40s": "4", "h100": "500m"},
        [{"l40s": 4}, {"h100": 0.5}],
        ["l40s=4", "h100: 0.5"],
        "{l40s: 4, h100: 0.5}",
        "{l40s:4,h100:0.5}",
        '{"l40s": 4, "h100": 0.5}',
        "{'l40s': 4, 'h100': 0.5}",
        "l40s=4,h100=0.5",
        " l40s = 4  h100 = 0.5 ",
        "- l40s: 4\n- h100: 0.5\n",
    ],
)
def test_every_spelling_keeps_its_order_through_a_store_that_sorts_keys(given):
    stored = json.loads(json.dumps(read_gpus("tenant_gpus", given), sort_keys=True))
    assert read_gpus("tenant_gpus", stored) == stored == [{"l40s": 4}, {"h100": 0.5}]
    assert list(guarantees_of(TenantSpec(gpus=stored), {})) == ["l40s", "h100"]


def test_a_node_pool_may_be_named_by_a_number():
    assert read_gpus("tenant_gpus", {4090: 2}) == read_gpus("tenant_gpus", "4090: 2") == [{"4090": 2}]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"gpus": {}}, "one for each node pool, as in"),
        ({"gpus": [4]}, "one for each node pool, as in"),
        ({"gpus": "h100=4, l40s"}, "one for each node pool, as in"),
        ({"gpus": "h100=4,"}, "seems cut short; with -e, write it without spaces"),
        ({"gpus": "h100=4,h100=2"}, "has node pool h100 twice"),
        ({"gpus": {"H100": 4}}, "use lower-case"),
        ({"gpus": {"a' || '": 4}}, "not a valid name"),
        ({"gpus": {"h100": None}}, "tenant_gpus.h100 is None"),
        ({"gpus": {"h100": -1}}, "tenant_gpus.h100 is -1"),
        ({"gpus": {"h100": "unlimited"}}, "tenant_gpus.h100 is 'unlimited'"),
        ({"gpus": BOTH, "limit": {"h100": 8}}, r"\(16\) is above tenant_gpu_limit \(8\) in node pool h100"),
        ({"gpus": BOTH, "limit": {"h10": 20}}, "h10, which tenant_gpus does not give.*Did you mean h100"),
        ({"gpus": 4, "limit": {"h100": 8}}, "h100, which tenant_gpus does not give"),
        ({"gpus": 4, "limit": {"default": 2}}, r"\(4\) is above tenant_gpu_limit \(2\);"),
        ({"gpus": BOTH, "limit": 32}, "tenant_gpu_limit is 32, but the tenant has the node pools l40s, h100"),
        ({"gpus": BOTH, "isolation": "private"}, "a scheduler of its own"),
        ({"gpus": BOTH, "isolation": "dedicated", "runai": "central"}, "a scheduler of its own"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(Failure, match=message):
        guarantees_of(spec_of(**given), {})


@pytest.mark.parametrize(
    ("gpus", "limit", "own", "expected"),
    [
        (None, "unlimited", {}, {"default": 0}),
        (4, 8, {}, {"default": 4}),
        ({"h100": 4}, 8, {}, {"h100": 4}),
        (4, 6, {"h100": 8}, {"h100": 4}),
        (None, "unlimited", BOTH, BOTH),
        (None, {"h100": 10}, BOTH, {"l40s": 8, "h100": 10}),
        ({"h100": 2}, "unlimited", BOTH, {"h100": 2, "l40s": 8}),
        (0, 0, BOTH, {"l40s": 0, "h100": 0}),
    ],
)
def test_a_tenant_gets_the_node_pools_that_it_names_and_those_of_its_nodes(gpus, limit, own, expected):
    spec = spec_of(gpus, limit, isolation="dedicated" if own else "shared")
    assert list(guarantees_of(spec, own).items()) == list(expected.items())


def test_one_number_cannot_be_split_over_the_node_pools_of_a_tenants_nodes():
    with pytest.raises(Failure, match="tenant_gpus is 8, but the tenant has the node pools l40s, h100"):
        guarantees_of(spec_of(8, isolation="dedicated"), BOTH)


def test_a_node_pool_without_a_cap_has_none_and_a_fraction_in_any_turns_fractions_on():
    spec = spec_of(BOTH, "h100=20")
    assert (cap_in(spec, "h100"), cap_in(spec, "l40s"), allows_fractions(spec)) == (20, -1, False)
    assert allows_fractions(spec_of({"h100": 1, "l40s": 0.5}))


@pytest.mark.parametrize(("resource", "given", "in_kais_unit"), [("cpu", "64", 64000), ("memory", "2G", 2000)])
def test_a_cap_on_cpu_or_memory_does_not_multiply_with_the_node_pools(resource, given, in_kais_unit):
    def capped(value, gpus=BOTH):
        return spec_of(gpus, **{f"{resource}_limit": limits_of(resource)("the cap", value)})

    with pytest.raises(Failure, match=f"tenant_{resource}_limit is {given}, but the tenant has the node pools"):
        guarantees_of(capped(given), {})
    assert guarantees_of(capped(given, {"h100": 1}), {}) == {"h100": 1}
    each = capped(f"h100={given}")
    assert [cap_in(each, pool, resource) for pool in guarantees_of(each, {})] == [-1, in_kais_unit]
    with pytest.raises(Failure, match=f"tenant_{resource}_limit has node pool a100, which tenant_gpus does not give"):
        capped({"a100": given})

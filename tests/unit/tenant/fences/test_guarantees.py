"""The ledger grants each node pool by itself, and says whose guarantee falls short."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.guarantees import free_gpus, shortfalls, worsened
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.capacity import capacity_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import pool_labels
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.fences.grant import grant

POOLS = {"h1": "h100", "h2": "h100", "l1": "l40s", "l2": "l40s", "d1": "default"}
NODES = [
    {"metadata": {"name": name, "labels": pool_labels(pool)}, "status": {"allocatable": {"nvidia.com/gpu": "4"}}}
    for name, pool in POOLS.items()
]


def shared(**guarantees):
    return Claim("shared", "d").guaranteed(guarantees)


def dedicated(*nodes, **guarantees):
    return Claim("dedicated", "e", nodes=sorted(nodes)).guaranteed(guarantees)


def granted(wanted, claims, held=()):
    return grant("new", wanted, claims, lambda: (NODES, held))


amounts = st.dictionaries(st.sampled_from(["h100", "l40s", "default"]), st.integers(0, 9), min_size=1)
sharers = st.tuples(st.sampled_from("abc"), amounts.map(lambda each: shared(**each)))
owners = st.tuples(
    st.sampled_from("xy"), st.sampled_from(list(POOLS)).map(lambda node: dedicated(node, **{POOLS[node]: 4}))
)


@given(st.lists(st.tuples(sharers | owners, st.booleans()), max_size=20))
def test_no_order_of_finished_and_stopped_runs_promises_more_than_a_node_pool_has(runs):
    claims = {}
    for (name, wanted), finishes in runs:
        with contextlib.suppress(Failure):
            claims[name] = grant(name, wanted, claims, lambda: (NODES, ()))
            claims[name] = wanted if finishes else claims[name]
        owned = {node for claim in claims.values() for node in claim.nodes}
        for pool in set(POOLS.values()):
            promised = sum(each.guarantees.get(pool, 0) for each in claims.values() if each.isolation == "shared")
            assert promised <= 4 * sum(POOLS[node] == pool for node in POOLS.keys() - owned)


@pytest.mark.parametrize(
    ("wanted", "held", "message"),
    [
        (shared(l40s=1, h100=3), (), "is 3 in node pool h100, but only 2 of the 8 shared GPUs there"),
        (shared(l40s=5), ["l1"], "is 5 in node pool l40s, but only 4 of the 4 shared GPUs there"),
        (shared(default=5), (), r"4 of the 4 shared GPUs in node pool default.*name a node pool, as in \{h100: 5\}"),
        (dedicated("h1", h100=4), (), "would leave 4 shared GPUs in node pool h100, and 6 are guaranteed"),
        (dedicated("l1", h100=1, l40s=4), (), "is 1 in node pool h100, but its nodes have 0 GPUs there"),
    ],
)
def test_gpus_of_one_node_pool_do_not_stand_in_for_anothers(wanted, held, message):
    with pytest.raises(Failure, match=message):
        granted(wanted, {"old": shared(h100=6)}, held)


def test_a_node_pool_that_is_short_stops_neither_another_nor_the_taking_of_a_spare():
    claims = {"old": shared(h100=6), "new": shared(h100=2, l40s=1)}
    assert granted(shared(h100=1, l40s=8), claims, ["h1"]).pools == {"h100": 2, "l40s": 8}
    assert granted(dedicated("h1", h100=4), {"old": shared(h100=6)}, ["h1"]).nodes == ["h1"]


def test_runai_uses_its_nodes_in_any_node_pool():
    assert granted(Claim("dedicated", gpus=8, nodes=["h1", "l1"], runai="central"), {}).gpus == 8


def test_who_falls_short():
    claims = {"a": shared(h100=3, l40s=1), "b": shared(h100=2), "c": shared(h100=0), "own": dedicated("l1", l40s=4)}
    whole, broken = capacity_of(NODES, ()), capacity_of(NODES, ["h1", "l1"])
    assert shortfalls(claims, whole) == []
    assert free_gpus(claims, whole) == {"default": 4, "h100": 3, "l40s": 3}
    assert list(map(str, shortfalls(claims, broken))) == [
        "tenants a, b are guaranteed 5 GPUs in node pool h100, and the shared nodes have 4",
        "tenant own is guaranteed 4 GPUs in node pool l40s, and its nodes have 0",
    ]
    assert [each.owner for each in worsened(claims, capacity_of(NODES, ["h1"]), broken)] == ["own"]


def test_a_claim_in_the_default_node_pool_alone_is_stored_as_ever():
    assert shared(default=4).to_stored() == {"isolation": "shared", "department": "d", "gpus": 4}
    claim = shared(l40s=0.1, h100=0.2)
    assert Claim.from_stored("", json.loads(json.dumps(claim.to_stored()))) == claim
    assert claim.gpus == 0.3

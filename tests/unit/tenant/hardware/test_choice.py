"""The choice of nodes by number, without a cluster."""

import itertools
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.node_gpus import Gpus
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.hardware.choice import Free, Owned, Use, choose

H100, HALF, L40S, SLICED = Gpus(8, "H100"), Gpus(4, "H100"), Gpus(8, "L40S"), Gpus(56, "H100", "all-1g.10gb")
MODELS = st.sampled_from([H100, HALF, L40S, SLICED])
PLACES = st.sampled_from([(), ("east", "a"), ("east", "b"), ("west", "a")])


@st.composite
def fleets(draw):
    owned = [
        Owned(f"own-{index}", draw(MODELS), draw(PLACES), draw(st.booleans()), worth=(draw(st.integers(0, 1)),))
        for index in range(draw(st.integers(0, 4)))
    ]
    free = []
    for index in range(draw(st.integers(0, 7))):
        model, use = draw(MODELS), draw(st.sampled_from(Use))
        cost = 0 if use <= Use.SPARE else model.count
        free.append(Free(f"free-{index}", model, draw(PLACES), use, pool=draw(st.sampled_from("xy")), cost=cost))
    room = draw(st.dictionaries(st.sampled_from("xy"), st.sampled_from([-8, 0, 4, 8, 20, 64])))
    return draw(st.integers(1, 5)), owned, free, room


def fits(nodes, room):
    return all(sum(node.cost for node in nodes if node.pool == pool) <= max(left, 0) for pool, left in room.items())


@given(fleets(), st.randoms(use_true_random=False))
def test_the_order_of_the_input_does_not_matter(fleet, random):
    count, owned, free, room = fleet
    shuffled = (random.sample(each, len(each)) for each in (owned, free))
    assert choose(count, *shuffled, room) == choose(*fleet)


@given(fleets())
def test_it_keeps_healthy_nodes_and_guarantees_and_never_exceeds_the_count(fleet):
    count, owned, free, room = fleet
    choice, healthy = choose(*fleet), {node.name for node in owned if not node.has_failed}
    assert len(choice.nodes) + choice.missing == count
    assert choice.missing >= 0
    assert len(healthy & choice.nodes.keys()) == min(len(healthy), count)
    assert {node.name for node in owned if node.has_failed} & choice.nodes.keys() == set(choice.unreplaced)
    assert fits([node for node in free if node.name in choice.nodes], room)


@given(fleets())
def test_each_replacement_has_the_model_of_a_node_that_goes(fleet):
    __, owned, free, room = fleet
    choice = choose(len(owned), owned, free, room)
    gone = [node.model for node in owned if node.name not in choice.nodes]
    new = [node.model for node in free if node.name in choice.nodes]
    allowed = {(model, model) for model in (H100, HALF, L40S, SLICED)} | {(HALF, H100)}
    assert len(gone) == len(new)
    assert any(set(zip(gone, order, strict=True)) <= allowed for order in itertools.permutations(new))


@given(fleets())
def test_a_new_tenant_is_short_only_if_no_choice_at_all_would_do(fleet):
    count, __, free, room = fleet
    is_possible = any(fits(nodes, room) for nodes in itertools.combinations(free, count))
    assert (choose(count, [], free, room).missing == 0) == is_possible


@given(fleets())
def test_a_second_choice_changes_nothing_and_a_plan_is_followed(fleet):
    count, __, free, room = fleet
    first = choose(count, [], free, room)
    owned = [Owned(node.name, node.model, node.place) for node in free if node.name in first.nodes]
    assert choose(len(owned), owned, [node for node in free if node.name not in first.nodes], room).nodes == first.nodes
    planned = [replace(node, is_planned=node.name in first.nodes, use=Use(4 - node.use or 1)) for node in free]
    assert choose(count, [], planned, room) == first


def names(count, free, owned=(), room=None):
    return "".join(choose(count, owned, free, room or {}).nodes)


def test_it_prefers_spares_and_then_the_nodes_that_do_least():
    uses = zip("abcde", (Use.GPU_WORK, Use.GPU_WORK, Use.CPU_WORK, Use.IDLE, Use.SPARE), (8, 1, 0, 0, 0), strict=True)
    free = [Free(name, H100, use=use, busy_gpus=busy) for name, use, busy in uses]
    assert [names(count, free) for count in range(1, 5)] == ["e", "de", "cde", "bcde"]


RACKS = {"a": ("east", "1"), "b": ("west", "2"), "c": ("west", "2"), "d": ("west", "2"), "e": ("north", "3")}
RACKS |= {"f": ("north", "3"), "g": ("west", "4"), "h": ()}
IN_RACKS = [Free(name, H100, place) for name, place in RACKS.items()]


@pytest.mark.parametrize(("count", "wanted"), [(2, "ef"), (3, "bcd"), (4, "bcdg")])
def test_it_takes_the_smallest_rack_that_will_do_and_then_stays_in_the_row(count, wanted):
    assert names(count, IN_RACKS) == wanted


def test_it_grows_and_replaces_in_the_rack_that_it_has():
    home = Owned("x", H100, ("north", "3"))
    assert names(2, IN_RACKS, [home]) == "ex"
    assert names(2, IN_RACKS, [home, Owned("y", H100, ("east", "1"), has_failed=True)]) == "ex"


def test_an_idle_node_in_another_rack_comes_before_a_busy_one_in_its_own():
    free = [Free("a", H100, ("1",), Use.GPU_WORK), Free("b", H100, ("2",))]
    assert names(2, free, [Owned("x", H100, ("1",))]) == "bx"


def test_one_model_comes_before_a_spare():
    free = [Free("a", L40S, use=Use.SPARE), Free("b", H100), Free("c", H100)]
    assert (names(1, free), names(2, free), names(2, free, [Owned("x", H100)])) == ("a", "bc", "bx")
    assert names(3, [Free("d", L40S), *free[1:]], [Owned("x", L40S)]) == "bdx"


def test_a_spare_is_taken_although_the_guarantees_are_short():
    free = [Free("a", H100, pool="x", cost=8), Free("b", H100, use=Use.SPARE, pool="x")]
    assert names(2, free, room={"x": -8}) == "b"


def test_a_replacement_must_be_one_of_the_heirs():
    failed = Owned("x", H100, has_failed=True, heirs=frozenset("b"))
    assert (names(1, [Free("a", H100)], [failed]), names(1, [Free("a", H100), Free("b", H100)], [failed])) == ("x", "b")


def test_it_gives_up_the_failed_node_then_the_least_worth_then_the_stray():
    owned = [Owned("a", H100, ("1",), worth=(1,)), *(Owned(name, H100, ("2",), worth=(1,)) for name in "bc")]
    owned += [Owned("d", H100, ("2",), worth=(0,)), Owned("e", H100, ("2",), has_failed=True, worth=(2,))]
    assert [names(count, [], owned) for count in (4, 3, 2)] == ["abcd", "abc", "bc"]

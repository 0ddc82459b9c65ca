"""The arithmetic of usage, against a count of one minute at a time."""

from collections import Counter
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.spans import Span
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.usage.accounts import Line, accounts_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.usage.attribute import attribute
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.usage.day import Day, Entry
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.usage.hardware import Node
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.usage.observe import Observed
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.usage.tenures import Tenures
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.history import Event, Page, Terms

START = 86400
DAY = Span(START, 2 * START)
MINUTES = 30
PODS = st.tuples(st.integers(0, MINUTES - 1), st.integers(1, MINUTES), st.sampled_from("AB"), st.integers(1, 8))


def shared(gpus, **pools):
    return Terms("shared", guarantees={"default": gpus, **pools})


def observed(pods, pool="default"):
    seen = Observed(DAY, [])
    for first, length, model, gpus in pods:
        node = Node(model, Decimal(8), pool=pool)
        seen.nodes[model] = [DAY._replace(value=node)]
        use = node.use_of_devices("nvidia_com_gpu", Decimal(gpus))
        seen.add_use("tenant-a", Span(START + first * 60, START + (first + length) * 60, (use, node)))
    return seen


def on_record(current, *events, since=0):
    return Tenures(current, [Page(0, since, [Event(START + time, "a", before) for time, before in events])], 0, 0)


@given(st.lists(PODS, max_size=8), st.integers(0, 9), st.integers(0, 9), st.integers(0, MINUTES))
def test_hours_are_split_by_the_guarantee_of_each_minute(pods, old, new, changed):
    expected = Counter()
    for minute in range(2 * MINUTES):
        running = [(model, gpus) for first, length, model, gpus in pods if first <= minute < first + length]
        total = sum(gpus for _model, gpus in running)
        for model, gpus in running:
            inside = gpus * Fraction(min(total, old if minute < changed else new), total)
            expected.update({(model, "guaranteed"): inside / 60, (model, "borrowed"): (gpus - inside) / 60})
    tenures = on_record({"a": shared(new)}, (changed * 60, shared(old)))
    [account] = accounts_of([attribute(observed(pods), tenures)], tenures, DAY.end, None)
    for line in account.lines:
        exact = {kind: expected[line.model, kind] for kind in line.hours}
        assert all(abs(Fraction(line.hours[kind]) - exact[kind]) <= Fraction(1, 10_000) for kind in exact)
        assert abs(Fraction(line.gpu_hours) - sum(exact.values())) <= Fraction(1, 20_000)
    assert {line.model for line in account.lines} - {""} == {model for model, _kind in expected}


def test_a_name_that_changes_hands_within_a_day_is_two_tenants():
    tenures = on_record({"a": shared(0)}, (570, shared(8)), (1200, None))
    day = attribute(observed([(0, 10, "A", 1), (25, 5, "A", 1)]), tenures)
    first, second = accounts_of([day], tenures, DAY.end, None)
    assert (first.key, first.seconds["A", "guaranteed"], first.seconds["A", "borrowed"]) == ("a.1", 570, 0)
    assert (second.key, second.seconds["A", "guaranteed"], second.seconds["A", "borrowed"]) == ("a", 0, 300)


def test_use_before_the_record_is_not_given_to_a_later_tenant_of_that_name():
    tenures = on_record({"a": Terms("shared", labels={"customer": "new"})}, (7200, None), since=START + 3600)
    accounts = accounts_of([attribute(observed([(0, 30, "A", 2)]), tenures)], tenures, DAY.end, None)
    assert [(each.labels, each.lines[0].hours["unclassified"]) for each in accounts] == [
        ({}, 1),
        ({"customer": "new"}, 0),
    ]


@pytest.mark.parametrize(("is_restoring", "hours"), [(True, [48 - 1]), (False, [24, 23])])
def test_a_tenant_that_is_restored_on_a_new_host_keeps_its_account(is_restoring, hours):
    kept = Day(Span(0, START), [], 0, [Entry("a", "private", machines={"m": 86400})])
    terms = Terms("private", nodes=["m"])
    first = replace(terms, is_restoring=is_restoring)
    tenures = on_record({"a": terms}, (3600, None), (4000, first), since=START + 3600)
    accounts = accounts_of([kept, attribute(observed([]), tenures)], tenures, DAY.end, lambda *_: ("A", 1))
    assert [each.lines[0].gpu_hours for each in accounts] == hours


def with_a_new_ledger(made, onboarded, **terms):
    """The ledger begins after the use, and then gets a tenant of the same name."""
    current = {"a": Terms("shared", "research", labels={"customer": "new", "po": "7"}, **terms)}
    return Tenures(current, [Page(0, START + made, [Event(START + onboarded, "a", None)])], 0, START + made)


@pytest.mark.parametrize(("made", "onboarded"), [(3600, 7200), (3600, 90_000), (90_000, 90_000)])
def test_a_new_tenant_in_a_new_ledger_shares_nothing_with_the_kept_one_of_its_name(made, onboarded):
    kept = Day(Span(0, START), [], 0, [Entry("a", "shared", "sales", {"customer": "old"})])
    tenures = with_a_new_ledger(made, onboarded)
    old, *new = accounts_of([kept, attribute(observed([(0, 30, "A", 2)]), tenures)], tenures, DAY.end, None)
    assert (old.department, old.labels, old.lines[0].gpu_hours) == ("sales", {"customer": "old"}, 1)
    assert not any(line.gpu_hours for each in new for line in each.lines)


@pytest.mark.parametrize(("made", "is_restoring"), [(3600, True), (90_000, True), (90_000, False)])
def test_use_before_the_ledger_has_the_labels_of_the_only_tenant_that_is_known(made, is_restoring):
    tenures = with_a_new_ledger(made, made, is_restoring=is_restoring)
    [account] = accounts_of([attribute(observed([(0, 30, "A", 2)]), tenures)], tenures, DAY.end, None)
    assert (account.isolation, account.department, account.labels["po"]) == ("shared", "research", "7")
    assert account.lines[0].gpu_hours == 1


def test_use_in_a_pool_that_the_tenant_was_not_given_is_not_called_borrowed():
    [entry] = attribute(observed([(0, 1, "A", 1)], pool="other"), on_record({"a": shared(8)})).entries
    assert entry.seconds == {("A", "unclassified"): 60}


def test_without_the_pools_label_a_tenant_of_several_pools_is_not_called_a_borrower():
    [entry] = attribute(observed([(0, 1, "A", 1)]), on_record({"a": shared(0, h100=8)})).entries
    assert entry.seconds == {("A", "unclassified"): 60}


def test_use_in_a_pool_that_was_taken_away_is_borrowed():
    terms = Terms.of(Claim("shared", gpus=8, former_pools=["h100"]), {})
    [entry] = attribute(observed([(0, 1, "A", 1)], pool="h100"), on_record({"a": terms})).entries
    assert entry.seconds["A", "borrowed"] == 60
    [entry] = attribute(observed([(0, 1, "A", 1)]), on_record({"a": terms})).entries
    assert entry.seconds["A", "guaranteed"] == 60


def test_a_day_that_was_seen_in_part_is_kept_and_beats_one_that_was_not():
    partly, blind = (Day(DAY, [DAY._replace(value=cause)], START, []) for cause in ("fractions", "phases"))
    assert (partly.has_data, blind.has_data) == (True, False)
    assert (
        blind.could_improve(partly.gaps, START),
        partly.could_improve([Span(START, START + 60, "silent")], START),
    ) == (True, False)


def test_a_private_machine_is_not_taken_for_the_host_node_of_its_name():
    seen = Observed(DAY, [], nodes={"n": [DAY._replace(value=Node("A", Decimal(8)))]})
    [entry] = attribute(seen, on_record({"a": Terms("private", nodes=["n"])})).entries
    assert (entry.seconds, entry.machines) == ({}, {"n": 86400})


def test_time_slices_of_unknown_size_are_not_billed_as_whole_gpus():
    node = Node.of({"nvidia.com/gpu.product": "T4-SHARED"}, {"nvidia_com_gpu": Decimal(8)})
    assert node.use_of_devices("nvidia_com_gpu", Decimal(2))[::2] == ("T4-SHARED", 2)


@pytest.mark.parametrize(
    ("gap", "recorded_from", "is_better"),
    [((60, 120), 0, True), ((60, 180), 0, False), ((0, 60), 0, False), ((60, 120), 60, False)],
)
def test_a_better_day_lacks_nothing_that_the_kept_one_has(gap, recorded_from, is_better):
    kept = Day(Span(0, 86400), [Span(60, 180, "silent")], 0, [Entry("a")])
    assert kept.could_improve([Span(*gap, "silent")], recorded_from) is is_better


def test_half_a_cent_is_rounded_up():
    hours = {"guaranteed": Decimal(1), "borrowed": Decimal(0), "unclassified": Decimal(0)}
    assert str(Line("A", hours, Decimal(0), rates={"guaranteed": Decimal("1.005")}).cost) == "1.01"

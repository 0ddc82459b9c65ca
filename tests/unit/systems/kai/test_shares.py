import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.quantity import duration_seconds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.shares import amount, complete_shares


@pytest.mark.parametrize(
    ("resource", "value", "expected"),
    [
        ("gpu", 4, 4),
        ("gpu", " 0.5 ", 0.5),
        ("gpu", "250m", 0.25),
        ("gpu", "Unlimited", -1),
        ("cpu", "500m", 500),
        ("cpu", 0.1, 100),
        ("cpu", "1e2", 100000),
        ("memory", "1Gi", 1073.741824),
        ("memory", "16G", 16000),
        ("memory", 0, 0),
    ],
)
def test_quantities_become_kais_units(resource, value, expected):
    assert amount("it", resource, value) == expected


@pytest.mark.parametrize(
    "value", [-1, "4 GPUs", "0,5", "NaN", float("inf"), "1_000", "64GB", "1K", True, "", [4], "1e99", "٤"]
)
def test_what_is_no_amount_is_refused(value):
    with pytest.raises(Failure, match=r"^it is "):
        amount("it", "gpu", value)


def test_memory_without_a_unit_is_caught():
    with pytest.raises(Failure, match="add a unit"):
        amount("it", "memory", 16000)


@given(st.integers(0, 10**6))
def test_spellings_of_one_amount_agree(millis):
    assert amount("it", "cpu", f"{millis}m") == amount("it", "cpu", millis / 1000) == millis
    assert amount("it", "memory", f"{millis}Gi") == amount("it", "memory", f"{millis * 1024}Mi")


def test_a_new_queue_has_no_guarantee_and_no_cap():
    assert list(complete_shares({}, None).values()) == [{"quota": 0, "limit": -1, "overQuotaWeight": 1}] * 3


def test_a_gpu_guarantee_brings_the_cpu_and_memory_to_use_it():
    shares = complete_shares({"gpu": {"quota": 1}, "cpu": {"limit": 8000}}, None)
    assert (shares["cpu"]["quota"], shares["memory"]["quota"]) == (8000, -1)


def test_a_number_that_a_live_queue_omits_keeps_its_meaning_of_zero():
    assert complete_shares({}, {"gpu": {"limit": 2}})["cpu"] == {"quota": 0, "limit": 0, "overQuotaWeight": 0}


def test_durations_are_gos():
    assert [duration_seconds("it", text) for text in ("10m", "10m0s", "1h30m", "0", "1.5s")] == [600, 600, 5400, 0, 1.5]
    for text in ("1d", "10", "-5m", "ten minutes"):
        with pytest.raises(Failure, match="not a duration"):
            duration_seconds("it", text)

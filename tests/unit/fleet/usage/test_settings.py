"""The usage_* variables and tenant_labels, as people type them."""

from decimal import Decimal
from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.spans import as_timestamp
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.usage import settings
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.usage.queries import Queries
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.layers import SPEC
from tests.support.usage import at, usage_options


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(settings, "time", SimpleNamespace(time=lambda: at("01-15 09:00")))


def read(**given):
    return settings.read_usage_settings(usage_options(**{"prometheus_url": "https://p.example.com", **given}), Run())


@pytest.mark.parametrize(
    ("given", "start", "end"),
    [
        ({}, "2025-12-01", "2026-01-01"),
        ({"month": " ", "from_": "", "to": None}, "2025-12-01", "2026-01-01"),
        ({"month": "2024-02"}, "2024-02-01", "2024-03-01"),
        ({"month": "2025-3"}, "2025-03-01", "2025-04-01"),
        ({"month": "2025-11-01"}, "2025-11-01", "2025-12-01"),
        ({"from_": "2025-12-30", "to": "2026-01-02T00:00:00Z"}, "2025-12-30", "2026-01-02"),
        ({"from_": "yesterday"}, "2026-01-14", "2026-01-15"),
        ({"from_": "Today"}, "2026-01-15", "2026-01-16"),
    ],
)
def test_the_period(given, start, end):
    assert [as_timestamp(time) for time in read(**given).period[:2]] == [f"{start}T00:00:00Z", f"{end}T00:00:00Z"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"month": "2025-13"}, "write it like 2026-11"),
        ({"month": "2025-11-15"}, "write it like 2026-11"),
        ({"month": 202511}, "write it like 2026-11"),
        ({"month": "2026-02"}, "no data yet"),
        ({"month": "2025-11", "to": "2025-12-01"}, "either a month or the days"),
        ({"to": "2025-12-01"}, "without usage_from"),
        ({"from_": "2025-02-30"}, "write a day in UTC"),
        ({"from_": "2025-12-01T00:00:00+01:00"}, "write a day in UTC"),
        ({"from_": "2025-12-01", "to": "2025-12-01"}, "first day that is not counted"),
        ({"from_": "2020-12-01"}, "1 to 366 days"),
        ({"mont": "2025-11"}, "Did you mean usage_month?"),
        ({"prometheus_url": ""}, "usage_prometheus_url is not set"),
        ({"prometheus_url": "p.example.com:9090"}, "is not an address"),
        ({"prometheus_url": "https://p.example.com:99999"}, "is not an address"),
        ({"prometheus_url": "https://[fd00:1]:9090", "prometheus_token": "s3cret"}, "is not an address"),
        ({"prometheus_url": "https://me:s3cret@p.example.com"}, "with no login"),
        ({"prometheus_url": "http://p.example.com", "prometheus_token": "s3cret"}, "in clear"),
        ({"prometheus_token": "Bearer s3cret"}, "without the word Bearer"),
        ({"prometheus_ca_cert": "missing.pem"}, "neither PEM"),
        ({"prometheus_labels": {'a"}': "b"}}, "write it like cluster"),
        ({"rates": 2.5}, "must be a mapping"),
        *(({"rates": {"A": rate}}, "write a plain number") for rate in ("2,50", "$2", -1, "NaN", True, None)),
        ({"rates": {"A": {"guaranteed": 1}}}, "has no borrowed"),
        ({"currency": "€"}, "write it like EUR"),
        ({"max_gap_percent": 101}, "from 0 to 100"),
        ({"machines": [{"nodes": "a", "gpus": 8}]}, "has no model"),
        ({"machines": [{"nodes": "a", "model": "A", "gpus": 8}] * 2}, "has a twice"),
    ],
)
def test_bad_input_is_refused_with_its_fix(given, message):
    with pytest.raises(Failure) as failure:
        read(**given)
    assert message in str(failure.value)
    assert "s3cret" not in str(failure.value)


def test_rates_are_decimal_however_they_come():
    for rates in ({"A": 0.1}, {"A": "0.10"}, "{A: 0.1}", '{"A": {"guaranteed": 0.1, "borrowed": 0.1}}'):
        assert read(rates=rates).rates["A"]["borrowed"] == Decimal("0.1")


def test_a_series_label_stays_text_in_a_query():
    assert Queries({"cluster": 'a"} or up{b="\\'}).selector("up") == r'up{cluster="a\"} or up{b=\"\\"}'


def test_a_tenants_labels():
    read_labels = SPEC["labels"][0]
    assert read_labels("tenant_labels", {"cost_centre": 4711, "po": "0042", "gone": None}) == {
        "cost_centre": "4711",
        "po": "0042",
    }
    assert read_labels("tenant_labels", "{po: 0042, rate: 1.10}") == {"po": "0042", "rate": "1.10"}
    for labels, message in (
        ({"a b": "c"}, "not a valid name"),
        ({"a": True}, "put it in quotes"),
        ({"a": "b\n=c"}, "one line"),
        ({"a": "b" * 1000}, "over 1000 characters"),
        ("cost_centre=1", "must be a mapping"),
    ):
        with pytest.raises(Failure, match=message):
            read_labels("tenant_labels", labels)

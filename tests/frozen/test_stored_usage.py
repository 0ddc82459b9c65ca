"""Kept days and the history of claims open whole in every later release. The sample is never edited."""

import json
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.usage.day import Entry, kept_day
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.history import Terms, pages

START = 1793664000
LABELS = {"cost_centre": "0042"}


@pytest.fixture
def kube():
    items = json.loads((Path(__file__).with_name("format-1") / "usage.json").read_text())["items"]
    objects = {each["metadata"]["name"]: each for each in items}
    return SimpleNamespace(objects=objects, get=lambda _kind, name, _namespace: objects.get(name))


def test_a_kept_day(kube):
    day = kept_day(kube, START)
    assert (day.gaps, day.recorded_from) == ([(START + 600, START + 720, "silent")], START)
    seconds = {("NVIDIA-L40S", "guaranteed"): 28800, ("NVIDIA-L40S", "nodes"): 7200}
    assert day.entries == [
        Entry("acme", "dedicated", "dedicated-tenants", LABELS, START + 60, START + 7260, seconds, {"gpu-07": 3600}),
        Entry("nlp", "shared", seconds={("NVIDIA-L40S", "borrowed"): Decimal("0.5")}),
    ]


def test_the_history_and_a_claims_labels(kube):
    ledger = kube.objects["ledger"]
    newest, oldest = pages(kube, ledger)
    assert newest.events == [(START + 9000, "nlp", Terms("shared", "research", {"default": 0.5, "h100": 8}))]
    acme = Terms("dedicated", "dedicated-tenants", nodes=["gpu-07"], labels=LABELS)
    assert (oldest.since, oldest.events) == (START, [(START + 60, "acme", None), (START + 7260, "acme", acme)])
    assert Claim.from_stored("it", json.loads(ledger["data"]["tenant.nlp"])).labels == {"po": "7"}


@pytest.mark.parametrize(
    ("edit", "verdict"),
    [({"format": "99"}, "newer release"), ({"later": "1"}, "newer release"), ({"tenants": "AAAA"}, "is damaged")],
)
def test_a_day_that_cannot_be_read_is_not_taken_for_a_missing_one(kube, edit, verdict):
    kube.objects["usage-2026-11-03"]["data"] |= edit
    with pytest.raises(Failure, match=f"usage-2026-11-03 .*{verdict}"):
        kept_day(kube, START)

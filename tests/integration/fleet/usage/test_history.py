"""The ledger's history of claims, from which bills take guarantees, nodes and labels."""

import json
import time

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.names import ARCHIVE_LABEL
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.usage.tenures import Tenures
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import CONFIG_MAP
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state import history
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from tests.support.cluster import edit

STATE = "gpufleet-system"


@pytest.fixture
def ledger_at(new_ledger):
    with new_ledger() as function:
        yield function


def tenures(kube, start=0):
    current, pages, made = Ledger(kube, Run()).history()
    return Tenures(current, pages, start, made)


def guarantees(found, name):
    return [
        (span.start, span.value.guarantees["default"])
        for each in found.all()
        if each.name == name
        for span in each.terms
    ]


def guarantee(ledger, gpus, **more):
    ledger.update("a", lambda _claims: Claim("shared", gpus=gpus, **more))


def test_an_offboarded_tenant_stays_on_record_with_its_labels_and_nodes(tenants, kube, name):
    start, labels = int(time.time()), {"cost_centre": "0042", "owner": "R&D"}
    tenants.onboard(name, nodes=["gpu-08"], labels=labels)
    before = kube.get(CONFIG_MAP, "ledger", STATE)
    assert not tenants.onboard(name, nodes=["gpu-08"], labels=labels)["changed"]
    assert kube.get(CONFIG_MAP, "ledger", STATE) == before
    edit(kube, CONFIG_MAP, "ledger", {"data": {f"tenant.{name}": None}}, STATE)
    assert Ledger(kube, Run()).claims()[name].labels == labels
    tenants.offboard(name)

    [tenure] = [each for each in tenures(kube).all() if each.name == name]
    assert start <= tenure.onboarded <= tenure.offboarded <= time.time()
    assert [(span.value.nodes, span.value.labels) for span in tenure.terms] == [
        (nodes, labels) for nodes in ([], ["gpu-08"], [])
    ]


def test_the_history_is_bounded_and_says_where_it_begins(ledger_at, kube, monkeypatch):
    monkeypatch.setattr(history, "PAGE_BYTES", 200)
    monkeypatch.setattr(history, "PAGES", 3)
    for second in range(1, 31):
        guarantee(ledger_at(second), second)
    found, pages = tenures(kube), kube.find(CONFIG_MAP, STATE, labels=ARCHIVE_LABEL)
    assert (len(pages), 10 < found.since < 25) == (3, True)
    assert guarantees(found, "a") == [(second, second) for second in range(found.since, 31)]
    assert tenures(kube, start=29).since > found.since

    newest = max(pages, key=lambda page: json.loads(page["data"]["page"])["number"])
    edit(kube, CONFIG_MAP, newest["metadata"]["name"], {"data": {"page": "["}}, STATE)
    assert tenures(kube).since == json.loads(newest["data"]["page"])["events"][-1][0]


def test_only_what_bills_need_is_recorded_and_in_order(ledger_at, kube):
    guarantee(ledger_at(100), 1)
    guarantee(ledger_at(200), 1, domains=["a.example.com"])
    guarantee(ledger_at(300), 2)
    guarantee(ledger_at(250), 3)
    guarantee(Ledger(kube, Run(check_mode=True)), 4)
    assert guarantees(tenures(kube), "a") == [(100, 1), (300, 2), (300, 3)]


@pytest.mark.parametrize("damage", [{}, {"history": "{"}])
def test_a_ledger_without_a_history_is_on_record_since_its_last_write(ledger_at, kube, damage):
    data = {"format": "1", "tenant.a": '{"isolation": "shared", "gpus": 2}', **damage}
    kube.create(CONFIG_MAP, CONFIG_MAP.new("ledger", STATE, data=data))
    written = tenures(kube).since
    assert time.time() - 60 < written <= time.time()
    guarantee(ledger_at(written + 5000), 3)
    ledger_at(written + 6000).update("new", lambda _claims: Claim("shared"))
    found = tenures(kube)
    assert guarantees(found, "a") == [(written, 2), (written + 5000, 3)]
    assert (found.holder("a", written - 1).name, found.holder("new", written + 1)) == ("a", None)

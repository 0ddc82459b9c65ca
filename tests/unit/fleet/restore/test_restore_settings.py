"""restore_from as people type it, and the claims and holds that a restore brings back."""

from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.restore.settings import Wish, read_wish
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.restore.site import restore_holds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.restore.sources import Source
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.restore.tenant import returning_claim
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.hold import Hold
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.tenant_record import Record

HOST = "0a1b2c3d-0000-4000-8000-0123456789ab"


@pytest.mark.parametrize(
    ("typed", "wish"),
    [
        (" Latest ", Wish()),
        ("20261130-040000", Wish(until="20261130-040000")),
        ("2026-11-30", Wish(until="20261130-235959")),
        ("2026-11-30 04:00", Wish(until="20261130-040000")),
        ("2026-11-30T06:00:00+02:00", Wish(until="20261130-040000")),
        (HOST.upper(), Wish(host=HOST)),
        (f"{HOST}/2026-11-30T04:00Z", Wish(host=HOST, until="20261130-040000")),
        ("s3://backups/a/", Wish("s3://backups/a/")),
    ],
)
def test_restore_from_is_read_as_typed(typed, wish):
    assert read_wish("restore_from", typed) == wish


@pytest.mark.parametrize(
    "typed", ["yesterday", "2026-13-01", 20261130, True, "s3://key:hunter2@b/a", "s3://b/a?k=hunter2"]
)
def test_anything_else_is_refused_without_its_secrets(typed):
    with pytest.raises(Failure, match="write latest, a time in UTC") as refusal:
        read_wish("restore_from", typed)
    assert "hunter2" not in str(refusal.value)


def claim_beside(claims, holds=None, was="lost", **given):
    saved = Claim("dedicated", nodes=["gpu-01", "gpu-02"], pkey=0x102, paused="survey", leaving=["gpu-02"])
    request = SimpleNamespace(name="acme", origin="inventory", given=given)
    ledger = SimpleNamespace(claims=lambda: claims, holds=lambda: holds or {})
    record = Record("inventory", {"node_count": 2}, chosen=("gpu-01", "gpu-02"))
    return returning_claim(request, Source("s3://b/a", state={"claim": saved.to_stored()}), record, ledger, was)


def test_a_tenant_comes_back_with_its_pkey_its_pause_and_its_quarantined_node():
    holds = {"gpu-01": Hold(), "gpu-02": Hold("quarantined")}
    assert claim_beside({}, holds) == Claim("dedicated", nodes=["gpu-02"], pkey=0x102, paused="survey")


@pytest.mark.parametrize(
    ("was", "last_user", "nodes"),
    [("offboarded", "acme", ["gpu-02"]), ("offboarded", "bank", []), ("offboarded", "", []), ("lost", "bank", [])],
)
def test_a_quarantined_node_that_others_have_used_since_is_not_its_own(was, last_user, nodes):
    holds = {"gpu-02": Hold("quarantined", tenant=last_user, needs_cleaning=bool(last_user))}
    assert claim_beside({}, holds, was).nodes == nodes


def test_a_pkey_or_a_chosen_node_that_another_has_now_is_refused_unless_others_are_named():
    rival = {"bank": Claim("dedicated", nodes=["gpu-02"], pkey=0x102)}
    with pytest.raises(Failure, match="its PKey was 0x102, which tenant bank has now"):
        claim_beside(rival)
    with pytest.raises(Failure, match="it had gpu-02, which tenant bank owns now"):
        claim_beside(rival, ib_pkey=0x103)
    assert claim_beside(rival, ib_pkey=0x103, nodes=["gpu-05"]).pkey == 0


def test_a_quarantine_comes_back_also_where_the_new_host_already_holds_the_node_for_its_tests():
    held = {"bad": Hold("awaiting-acceptance", needs_acceptance=True), "own": Hold("quarantined", note="new")}
    saved = {"bad": Hold("quarantined", is_draining=True), "own": Hold("spare"), "free": Hold(is_ending=True)}
    ledger = SimpleNamespace(claims=dict, holds=held.copy, update_holds=lambda decide: held.update(decide({}, held)))
    assert restore_holds(SimpleNamespace(holds=saved, claims={}), ledger, is_new_host=True) == ["bad"]
    assert held == {"bad": Hold("quarantined", needs_acceptance=True), "own": Hold("quarantined", note="new")}


@pytest.mark.parametrize(
    ("present", "is_new_host", "again"),
    [(["bank"], True, ["bad"]), (["bank", "nlp"], True, []), (["bank"], False, [])],
    ids=["one tenant came first", "all are back", "the site has lived on"],
)
def test_holds_come_back_while_a_new_host_lacks_tenants(present, is_new_host, again):
    claims, held = {"bank": Claim("dedicated", nodes=["banks"]), "nlp": Claim("shared")}, {}
    site = SimpleNamespace(claims=claims, holds=dict.fromkeys(["bad", "banks"], Hold("quarantined")))
    ledger = SimpleNamespace(
        claims=lambda: {name: claims[name] for name in present},
        holds=held.copy,
        update_holds=lambda decide: held.update(decide({}, held)),
    )
    assert restore_holds(site, ledger, is_new_host=is_new_host) == list(held) == again


@pytest.mark.parametrize("reason", ["awaiting-acceptance", "quarantined", "spare"])
def test_a_cleaning_stays_owed_whatever_the_new_host_holds_the_node_for(reason):
    held = {"used": Hold(reason, needs_acceptance=True)}
    saved = {"used": Hold("awaiting-acceptance", tenant="bank", needs_cleaning=True)}
    ledger = SimpleNamespace(claims=dict, holds=held.copy, update_holds=lambda decide: held.update(decide({}, held)))
    restore_holds(SimpleNamespace(holds=saved, claims={}), ledger, is_new_host=True)
    assert held == {"used": Hold(reason, tenant="bank", needs_cleaning=True, needs_acceptance=True)}

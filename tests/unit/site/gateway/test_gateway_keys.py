from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core import pki
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.gateway.keys import Keys, renewed

FIRST = {"certificate_serial": 1, "cookie_secret_serial": 1, "store_serial": 1}
AUTHORITY = pki.new_authority("one")


@pytest.fixture
def in_days(monkeypatch):
    return lambda days: monkeypatch.setattr(pki, "_now", lambda: datetime.now(UTC) + timedelta(days=days))


@pytest.mark.parametrize(
    ("serial", "replaced"),
    [
        ("cookie_secret_serial", {"cookie_secret"}),
        ("store_serial", {"store_password"}),
        ("certificate_serial", {"next_ca_cert", "next_ca_key"}),
    ],
)
def test_a_higher_serial_replaces_its_own_secret_once(serial, replaced):
    before = renewed(Keys(), FIRST)
    after = renewed(before, FIRST | {serial: 2})
    assert {name for name, value in vars(after).items() if value != vars(before)[name]} == {serial, *replaced}
    assert renewed(after, FIRST | {serial: 2}) == renewed(after, FIRST) == after


def test_pods_of_neighbouring_stages_of_a_rotation_trust_each_other():
    stage = first = renewed(Keys(), FIRST)
    following = renewed(first, FIRST | {"certificate_serial": 2})
    while following != stage:
        assert stage.ca_cert in following.trusted
        assert following.ca_cert in stage.trusted
        stage, following = following, following.advanced()
    assert first.ca_cert not in stage.trusted


def test_a_serial_raised_during_a_rotation_waits_for_its_end():
    third = FIRST | {"certificate_serial": 3}
    rotating = renewed(renewed(Keys(), FIRST), FIRST | {"certificate_serial": 2})
    assert renewed(rotating, third) == rotating
    assert renewed(rotating.advanced().advanced(), third).is_rotating


def test_the_ca_is_replaced_before_a_certificate_could_outlive_it(in_days):
    keys = renewed(Keys(), FIRST)
    in_days(3650 - 731)
    assert renewed(keys, FIRST) == keys
    in_days(3650 - 729)
    assert renewed(keys, FIRST).is_rotating


@pytest.mark.parametrize("authority", [AUTHORITY, None])
def test_a_certificate_is_kept_until_it_no_longer_serves(authority, in_days):
    kept = pki.leaf(pki.Pair(), "name", ["a.test"], authority)
    assert pki.leaf(kept, "name", ["a.test"], authority) == kept
    assert pki.leaf(kept, "name", ["a.test", "b.test"], authority) != kept
    assert pki.leaf(kept, "name", ["a.test"], pki.new_authority("one")) != kept
    for damaged in (replace(kept, cert="junk"), replace(kept, key="junk"), replace(kept, key=AUTHORITY.key)):
        assert pki.leaf(damaged, "name", ["a.test"], authority) not in (kept, damaged)
    in_days(366)
    assert pki.leaf(kept, "name", ["a.test"], authority) != kept

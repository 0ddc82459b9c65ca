import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.infiniband.base.guids import (
    MOST_GUIDS,
    parse_guid,
    parse_guids,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.infiniband.base.pkeys import (
    parse_pkey,
    parse_range,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.infiniband.opensm import process

GUID = 0x0002C90300A1B2C3


@pytest.mark.parametrize(
    ("typed", "pkey"),
    [("0x10", 16), ('"0x0010"', 16), ("16", 16), ("' 16 '", 16), ("0xA30", 0xA30), ("0XA30", 0xA30), ("0x8010", 16)],
)
def test_pkeys_as_typed(typed, pkey):
    assert parse_pkey("pkey", yaml.safe_load(typed)) == pkey


@pytest.mark.parametrize("value", [0, 0x8000, 0x7FFF, 0xFFFF, 0x10010, -1, True, 1.5, "010", "a30", "", None, "1_0"])
def test_what_is_not_a_tenants_pkey_is_refused(value):
    with pytest.raises(Failure, match=r"^pkey is"):
        parse_pkey("pkey", value)


@pytest.mark.parametrize("value", ["0x10-0x1f", "0x10 .. 0x1F", [16, "0x1f"], "[0x10, 0x1f]", range(16, 32)])
def test_ranges_as_typed(value):
    assert parse_range("range", value) == range(16, 32)


@pytest.mark.parametrize("value", ["0x20-0x10", "0x10", "0x10-0x7fff", [1, 2, 3]])
def test_bad_ranges_are_refused(value):
    with pytest.raises(Failure, match=r"^range "):
        parse_range("range", value)


def test_guids_as_typed():
    forms = "0x0002c90300a1b2c3, 0X2C90300A1B2C3 0002C90300A1B2C3;0002:c903:00a1:b2c3\r\n00:02:c9:03:00:a1:b2:c3"
    assert parse_guids("guids", forms) == parse_guids("guids", [GUID]) == [GUID]


@pytest.mark.parametrize("value", ["0x0", "2c90300a1b2c3", "0x10002c90300a1b2c3", "0x1=full, ALL", "02:c9", {}])
def test_what_is_not_a_guid_is_refused(value):
    with pytest.raises(Failure, match="not a GUID"):
        parse_guid("guids", value)


def test_too_many_guids_are_refused():
    with pytest.raises(Failure, match="at most"):
        parse_guids("guids", [GUID] * (MOST_GUIDS + 1))


@given(
    st.sampled_from(["01234567", "012345", "0123456789", "0123456789abcdef"])
    .flatmap(lambda digits: st.text(digits, min_size=16, max_size=16))
    .filter(lambda digits: int(digits, 16)),
    st.sampled_from([("0x", 16), ("", 16), ("", 4), ("", 2)]),
)
def test_an_unquoted_guid_is_read_right_or_refused(digits, form):
    prefix, width = form
    value = yaml.safe_load(prefix + ":".join(digits[at : at + width] for at in range(0, 16, width)))
    try:
        outcome = parse_guid("guids", value)
    except Failure as failure:
        outcome = str(failure)[-9:]
    assert outcome in (int(digits, 16), "quote it.")


def test_opensm_is_found_by_name_and_a_reused_pid_is_another_process(tmp_path, monkeypatch):
    def put(pid, name, state, started):
        (tmp_path / str(pid)).mkdir(exist_ok=True)
        (tmp_path / f"{pid}/stat").write_text(f"{pid} ({name}) {state} {'0 ' * 18}{started} 0\n")

    monkeypatch.setattr(process, "PROC", tmp_path)
    (tmp_path / "sys/kernel/random").mkdir(parents=True)
    (tmp_path / "sys/kernel/random/boot_id").write_text("boot\n")
    put(7, "opensm", "S", 100)
    put(8, "opensm", "Z", 100)
    put(9, "opensm) S (x", "S", 100)
    before = process.running(None)
    assert list(before) == [7]
    put(7, "opensm", "S", 200)
    assert process.running(None) != before

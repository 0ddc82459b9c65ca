"""The quick parser gives what PyYAML's own loader gives, or leaves the text to it."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import load_document, load_documents
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.plain_yaml import NotPlain, plain_documents

LOOK_ALIKES = st.sampled_from(
    ["yes", "Off", "null", "~", "", "0x1F", "012", "1_000", "1e3", "1.5", "1:30", "a: b", "-"]
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | LOOK_ALIKES | st.text("ab \n#'\"")
DATA = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(LOOK_ALIKES | st.integers(), inner))


@given(st.lists(DATA, max_size=3), st.sampled_from([True, False, None]), st.booleans())
def test_it_agrees_with_pyyaml(documents, flows, drops_quotes):
    text = yaml.safe_dump_all(documents, default_flow_style=flows)
    for word in ("yes", "Off", "null", "0x1F", "012", "1_000", "1.5") if drops_quotes else ():
        text = text.replace(f"'{word}'", word)
    assert repr(plain_documents(text, yaml.SafeLoader, 128)) == repr(list(yaml.safe_load_all(text)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{a: &one [1], b: *one}", {"a": [1], "b": [1]}),
        ("{<<: {a: 1}, b: 2}", {"a": 1, "b": 2}),
        ("a: !!str 1", {"a": "1"}),
    ],
)
def test_what_is_not_plain_is_left_to_pyyaml(text, expected):
    with pytest.raises(NotPlain):
        plain_documents(text, yaml.SafeLoader, 128)
    assert load_documents(text) == [load_document(text)] == [expected]


def test_dates_and_numbers_as_written_stay_text():
    assert load_document("[2026-01-01, =, 012, 12]") == ["2026-01-01", "=", 10, 12]
    assert load_document("[012, 12]", as_written=True) == ["012", 12]


@pytest.mark.parametrize("text", ["[" * 129 + "]" * 129, "{[a]: b}", "a: 1\n---\nb: 2"])
def test_what_pyyaml_or_its_limit_refuses_is_still_refused(text):
    with pytest.raises(yaml.YAMLError):
        load_document(text)

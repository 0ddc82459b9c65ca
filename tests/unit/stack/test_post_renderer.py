import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import load_documents, to_quoted_yaml
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.post_renderer import Edit, as_rendered, edited

MANIFESTS = """---
# Source: app/templates/all.yaml
kind: Thing
metadata: {name: one, namespace: elsewhere}
spec: {key: theirs}
---
kind: Thing
metadata:
  name: one
spec:
  key:
  odd: [0o644, "y", y, 1e3, '12:30']
  text: |
    two
    lines
  items:
    - {name: a, value: ""}
---
kind: ThingList
items:
  - metadata: {name: two}
    spec: {key: ""}
"""


def edit(name, *path, value=None):
    return Edit("Thing", ["home", ""], name, ["spec", *path], value)


def test_only_the_named_fields_of_the_named_objects_change():
    edits = [edit("one", "key"), edit("one", "items", "a", "value", value="1"), edit("two", "key", value="x")]
    other, one, listed = load_documents(edited(MANIFESTS, [*edits, edit("one", "absent", value="x")]))
    assert (other["spec"], listed["items"][0]["spec"]) == ({"key": "theirs"}, {"key": "x"})
    assert (one["spec"].keys(), one["spec"]["items"]) == ({"odd", "text", "items"}, [{"name": "a", "value": 1}])


def test_other_scalars_keep_the_spelling_that_helm_reads():
    assert """[0o644, "y", y, 1e3, '12:30']""" in edited(MANIFESTS, [edit("one", "key")])


def test_manifests_without_edits_stay_byte_for_byte():
    assert edited(MANIFESTS, [edit("three", "key")]) == MANIFESTS


@pytest.mark.parametrize("field", ["key", "text", "odd"])
@given(value=st.text() | st.integers() | st.lists(st.text(), max_size=2))
def test_any_value_is_set_and_can_be_taken_back(field, value):
    once = edited(MANIFESTS, [edit("one", field, value=to_quoted_yaml(value))])
    assert list(yaml.safe_load_all(once))[1]["spec"][field] == value
    assert load_documents(as_rendered(edited(once, [edit("one", field)]))) == load_documents(MANIFESTS)

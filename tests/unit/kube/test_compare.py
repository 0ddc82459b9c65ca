import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run, Subject, masked
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.compare import drift


def differs(wanted, live):
    return (
        drift({"kind": "Thing", "metadata": {"name": "a"}, "spec": wanted}, {"metadata": {}, "spec": live}) is not None
    )


@pytest.mark.parametrize(
    ("wanted", "live"),
    [
        ({"a": 1}, {"a": 1, "defaulted": 2}),
        ({"a": None, "b": [], "c": {}, "d": "", "e": False}, {}),
        ({"limits": {"cpu": "1000m", "memory": 1073741824}}, {"limits": {"cpu": "1", "memory": "1Gi"}}),
        ({"ports": [{"port": 1, "nodePort": 0}]}, {"ports": [{"port": 1, "nodePort": 31000}]}),
        ({"env": [{"name": "A"}, {"name": "B"}]}, {"env": [{"name": "INJECTED"}, {"name": "B"}, {"name": "A"}]}),
    ],
)
def test_what_the_api_server_does_to_an_object_is_no_drift(wanted, live):
    assert not differs(wanted, live)


@pytest.mark.parametrize(
    ("wanted", "live"),
    [
        ({"a": 1}, {"a": 2}),
        ({"a": {"b": 1}}, {}),
        ({"replicas": 0}, {"replicas": 1}),
        ({"privileged": False}, {"privileged": True}),
        ({"version": "1.10"}, {"version": "1.1"}),
        ({"egress": [{"to": 1}]}, {"egress": [{"to": 1}, {}]}),
        ({"egress": []}, {"egress": [{}]}),
        ({"env": [{"name": "A"}]}, {"env": []}),
        ({"subjects": [{"kind": "Group", "name": "a"}]}, {"subjects": [{"kind": "Group", "name": n} for n in "ab"]}),
    ],
)
def test_a_changed_field_is_drift(wanted, live):
    assert differs(wanted, live)


def test_a_secrets_diff_says_which_key_changed_and_no_more():
    manifest = {"kind": "Secret", "metadata": {}, "stringData": {"same": "a", "other": "new"}}
    before, after = drift(manifest, {"data": {"same": "YQ==", "other": "b2xk"}})
    assert (before["data"], after["data"]) == (
        {"same": "(hidden)", "other": "(hidden)"},
        {"same": "(hidden)", "other": "(hidden, changed)"},
    )


def test_masking_holds_where_the_shape_changes():
    assert masked({"a": "x", "n": 1}, {"a": {"b": ["y"]}}) == ({"a": "(hidden)", "n": 1}, {"a": {"b": "(hidden)"}})


def test_concealed_text_reaches_no_diff_or_progress_line():
    lines = []
    run = Run(show=lines.append)
    run.conceal('pa"ss\nword')
    run.change(Subject("Secret", "it"), None, {"key": ['x pa"ss\nword']})
    run.progress('got pa"ss\nword')
    assert (run.diff()[0]["after"], lines) == ("key:\n- x ********\n", ["got ********"])

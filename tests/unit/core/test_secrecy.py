"""What a diff shows of free-form settings."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run, Subject
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.secrecy import (
    hiding,
    likely_secrets,
    private_texts,
    screened,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright.spec import printable


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("driver.version", "580.65.06"),
        ("driver.version", 580),
        ("toolkit.version", "v1.17.8-ubuntu22.04"),
        ("keycloak.image.tag", "26.1"),
        ("driver.repository", "nvcr.io/nvidia"),
        ("image", "registry.example.com:5000/team/app:1.2.3"),
        ("resources.limits.memory", "4Gi"),
        ("service.nodePort", 30443),
        ("replicas", 3),
        ("imagePullPolicy", "IfNotPresent"),
        ("persistence.storageClass", "fast-nvme"),
        ("upgrade.timeout", "1h30m"),
        ("mig.enabled", True),
    ],
)
def test_a_harmless_setting_shows(path, value):
    values = nest({path: value})
    assert screened(values, values) == (values, values)


@pytest.mark.parametrize(
    ("values", "secret"),
    [
        ({"anything": "hunter2"}, "hunter2"),
        ({"anything": 48151623}, "48151623"),
        ({"db": {"password": 123}}, "123"),
        ({"password": "1.2.3"}, "1.2.3"),
        ({"version": "hunter2"}, "hunter2"),
        ({"image": "hunter2"}, "hunter2"),
        ({"repository": "https://me:hunter2@example.com/charts"}, "hunter2"),
        ({"registry": "me:hunter2@example.com"}, "hunter2"),
        ({"auth": {"version": "4.8.15"}}, "4.8.15"),
        ({"tokens": {"hunter2": "admin"}}, "hunter2"),
        ({"users": {"hf_abcdefghijklmnop": True}}, "hf_"),
        ({"env": [{"name": "X", "value": "hunter2"}]}, "hunter2"),
        ({"args": ["--verbose", "--token=hunter2"]}, "hunter2"),
    ],
)
def test_what_may_be_secret_is_hidden_on_both_sides(values, secret):
    assert secret not in json.dumps([screened(values, {}), screened(None, values)])


def test_a_hidden_value_still_shows_that_it_changed():
    before, after = screened({"a": "x", "b": "y", "c": ["p", "q"]}, {"a": "x", "b": "z", "c": ["q", "p"]})
    assert before == {"a": "(hidden)", "b": "(hidden)", "c": ["(hidden)", "(hidden)"]}
    assert after == {"a": "(hidden)", "b": "(hidden, changed)", "c": ["(hidden, changed)", "(hidden, changed)"]}


def test_our_own_fields_show_but_not_what_a_user_adds_to_them():
    ours = {"mig": "mixed", "args": ["--ours"], "admin": {"password": ""}, "proxy": "http://me:hunter2@proxy"}
    after = {**ours, "args": ["--ours", "--pin=hunter2"], "admin": {"password": "hunter2"}}
    assert screened({"mig": "single"}, after, ours) == (
        {"mig": "single"},
        {"mig": "mixed", "args": ["--ours", "(hidden)"], "admin": {"password": "(hidden)"}, "proxy": "(hidden)"},
    )


def test_an_environment_variable_shows_its_name_alone_also_where_a_role_sets_it():
    values = {"env": [{"name": "LOGIN", "value": "hunter2"}]}
    assert screened(None, values, values)[1] == {"env": [{"name": "LOGIN", "value": "(hidden)"}]}


KEYS = st.sampled_from(["version", "tag", "image", "port", "name", "value", "size", "className", "timeout", "x"])
NESTED = st.recursive(
    st.just("Zx9!secret"), lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3)
)


@given(NESTED, NESTED)
def test_a_secret_shows_under_no_key_and_in_no_shape(before, after):
    assert "Zx9" not in json.dumps(screened(before, after))


def test_an_object_that_a_template_made_of_a_hidden_value_hides_it_too():
    run = Run()
    with hiding(run, private_texts({"dsn": "hunter2hunter2", "pin": "a1", "version": "1.2.3"})):
        run.change(
            Subject("ConfigMap", "app"),
            {"url": "old", "pin": "b2", "list": ["a1"], "name": "a1b", "version": "1.2.2"},
            {"url": "db://hunter2hunter2/x", "pin": "a1", "name": "a1b", "version": "1.2.3"},
        )
    [change] = run.changes
    changed, rest = "(hidden, changed)", {"name": "a1b"}
    assert change.before == {"url": "(hidden)", "pin": "(hidden)", "list": ["(hidden)"], **rest, "version": "1.2.2"}
    assert change.after == {"url": changed, "pin": changed, **rest, "version": "1.2.3"}


def test_messages_lose_only_what_is_marked_as_a_secret():
    values = {
        "db": {"password": "hunter2hunter2", "url": "mysql://me:pw@db", "host": "db.example.com"},
        "env": [{"name": "HF_TOKEN", "value": "abcdefghij"}, {"name": "MODE", "value": "production"}],
    }
    assert set(likely_secrets(values)) == {"hunter2hunter2", "mysql://me:pw@db", "abcdefghij"}


def test_a_node_packages_file_shows_unless_it_holds_a_key():
    files = {"sysctl.conf": "vm.swappiness=1", "agent.yaml": "api_key: hunter2"}
    spec = {"packages": {"agent": {"configMap": files}}}
    assert printable(None, spec)[1]["packages"]["agent"]["configMap"] == {**files, "agent.yaml": "(hidden)"}
    assert files["agent.yaml"] == "api_key: hunter2"

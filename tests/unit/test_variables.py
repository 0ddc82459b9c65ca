import re

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.variables import SETTINGS, SPEC, read_given
from tests.support.running import ROOT

ALL = {**SPEC, **SETTINGS}


def read(name, value):
    return read_given(ALL, {f"tenant_{name}": value}).get(name)


@pytest.mark.parametrize(
    ("name", "clean", "spellings"),
    [
        ("gpus", 4, ["4", " 4 ", 4.0, "4.0", "4000m"]),
        ("gpu_limit", "unlimited", ["Unlimited", "unlimited\n"]),
        ("trusted", False, ["false", "False", "no", " NO ", 0, "0", "off"]),
        ("trusted", True, ["true", "True", "yes", 1]),
        ("isolation", "dedicated", ["Dedicated", " dedicated"]),
        ("department", "2026", [2026]),
        ("timeout", 60, ["60", 60.0]),
        (
            "nodes",
            ["a", "b"],
            ["a,b", "a, b", "a b", "a\r\nb\r\n", "[a, b]", '["a", "b"]', "- a\n- b", ["a", "b", "a", ""]],
        ),
        ("nodes", ["a"], ["a"]),
        ("admin_groups", ["ML leads", "ops"], ["ML leads, ops", "ML leads\r\nops"]),
        ("values", {"a": {"b": 1}}, ['{"a": {"b": 1}}', "a:\r\n  b: 1\r\n", "\ufeffa: {b: 1}"]),
        ("control_plane_selector", {"cpu": "true"}, [{"cpu": True}]),
        ("abandon_volumes", ["ml/data", "ml/cache"], ["ml/data, ml/cache", "[ml/data, ml/cache]"]),
        ("confirm_delete_teams", ["vision", "ML research"], ["vision, ML research"]),
        ("gpus", None, ["", "  ", None]),
    ],
)
def test_values_as_people_type_them_mean_the_same(name, clean, spellings):
    assert [read(name, spelling) for spelling in [clean, *spellings]] == [clean] * (len(spellings) + 1)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("gpus", "unlimited", "write an amount of zero or more, like 4 or 0.5."),
        ("trusted", "maybe", "write true or false"),
        ("isolation", "dedicatd", "Did you mean dedicated?"),
        ("department", "R&D", "not a valid name"),
        ("department", 1.10, "put it in quotes"),
        ("nodes", [{"a": 1}], "must be text"),
        ("tolerated_taints", ["gpufleet.io/tenant"], "would open other tenants' nodes"),
        ("tolerated_taints", ["a' || true"], "not a valid name"),
        ("expose", {"typ": "ingress"}, "has no key typ. Did you mean type?"),
        ("expose", {"type": "Ingres"}, "must be one of"),
        ("values", "just words", "must be a mapping"),
        ("values", "a: [hunter2\nb: }", "is not valid YAML or JSON at line 2; correct it."),
        ("values", "a: &a [1]\nb: *a", "YAML alias"),
        ("values", "a" * 300_000, "over 256 KiB"),
        ("abandon_volumes", "data", "write NAMESPACE/CLAIM"),
        ("abandon_volumes", "ml/*", "not a valid name"),
        ("timeout", "-5", "write a whole number"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_value_is_refused_by_name(name, value, message):
    with pytest.raises(Failure, match=rf"^tenant_{name}.*{re.escape(message)}"):
        read(name, value)


def test_the_role_documents_each_variable_with_its_real_default():
    entry_points = yaml.safe_load((ROOT / "roles/tenant/meta/argument_specs.yml").read_text())["argument_specs"]
    documented = {name: option for entry in entry_points.values() for name, option in entry["options"].items()}
    assert {name: option.get("default") or None for name, option in documented.items()} == {
        f"tenant_{name}": default or None for name, (__, default) in ALL.items()
    }


def test_the_manual_lists_each_variable():
    assert set(re.findall(r"^\| `(tenant_\w+)`", (ROOT / "docs/tenant-variables.md").read_text(), re.MULTILINE)) == {
        f"tenant_{name}" for name in ALL
    }

import re

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import load_document, load_documents, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure, without_long_words
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.quantity import duration_seconds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.variables import read_given, with_defaults
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.request import vcluster_request
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.input.variables import PREFIX, SETTINGS
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.layers import SPEC
from tests.support.running import ROOT

ALL = {**SPEC, **SETTINGS}
LEADS = "CN=leads,OU=Groups,DC=example"


def read(name, value):
    return read_given(PREFIX, {**SETTINGS, **SPEC}, {f"tenant_{name}": value}).get(name)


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
        (
            "nodes",
            ["gpu-08", "gpu-09", "gpu-10"],
            ["gpu-[08:10]", "gpu-[08-10]", "gpu-[08, 09-10]", "gpu-08; gpu-[09:10]", ["gpu-[08:09]", "gpu-[09:10]"]],
        ),
        ("nodes", ["ra-9", "ra-11", "rb-9", "rb-11"], ["r[a:b]-[9:11:2]"]),
        ("abandon_nodes", ["metal-1", "metal-2"], ["metal-[1:2]"]),
        ("admin_groups", [LEADS], [LEADS, f"{LEADS}\r\n", f'["{LEADS}"]', f"- {LEADS}"]),
        ("admin_groups", [LEADS, "ops", "dev"], [f"{LEADS}\nops, dev"]),
        ("admin_groups", [r"cn=Doe\, J, cn=Users, dc=example"], [r"cn=Doe\, J, cn=Users, dc=example"]),
        ("admin_groups", [r"CN=a\;b,OU=c d"], [r"CN=a\;b,OU=c d"]),
        ("admin_groups", ["CN=a", "CN=b"], ["CN=a\nCN=b"]),
        ("admin_groups", ["team=a", "team=b"], ["team=a,team=b"]),
        ("admin_groups", ["0123", "1_000", "12:30", "1.10", "7"], ["[0123, 1_000, 12:30, 1.10, 7]"]),
        ("viewer_groups", ["system:serviceaccounts:ci"], ["system:serviceaccounts:ci"]),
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
        ("nodes", "gpu-[08:01]", "runs backwards"),
        ("nodes", "gpu-[01:8]", "the same width"),
        ("nodes", "gpu-[1:x]", "write it like gpu-[01:08]"),
        ("nodes", "gpu-[01:08", "not a valid name"),
        ("nodes", "gpu-[1:999999999]", "more than 5000 nodes"),
        ("nodes", "gpu" + "-[0:9]" * 30, "more than 5000 nodes"),
        ("nodes", "a[1:3000] b[1:3000]", "more than 5000 nodes"),
        ("admin_groups", f"{LEADS}, {LEADS}", "write one name on each line"),
        ("admin_groups", f"{LEADS}, ops", "write one name on each line"),
        ("admin_groups", LEADS.split(","), "pieces of one directory name"),
        ("admin_groups", ["CN=a", "CN=Users"], "pieces of one directory name"),
        ("admin_groups", "[uid=a,cn=b]", "pieces of one directory name"),
        ("admin_groups", "CN=a,OU=b;CN=c,OU=d", "write one name on each line"),
        ("admin_groups", "CN=a,OU=b CN=c,OU=d", "write one name on each line"),
        ("admin_groups", ["CN=a,OU=b; ops"], "write one name on each line"),
        ("admin_groups", "system:authenticated", "may include every pod"),
        ("priority_classes", "train, gpufleet-control-plane", "escape tenant_quota"),
        ("gpus", "4m", "means 0.004 of one GPU"),
        ("gpu_limit", "4G", "a unit of memory"),
        ("cpu_limit", "64Gi", "a unit of memory"),
        ("oidc", {"issuer_url": "https://a", "groups_claim": False}, "groups_claim must be text"),
        ("values", "a: " + "9" * 5000, "is not valid YAML"),
        ("runai_settings", {"username": "{{ .Release.Name }}"}, "username holds {{"),
        ("runai_settings", {"overrides": [{"task": "ingress", "values": {"a": "{{ 1 }}"}}]}, "overrides holds {{"),
        ("nodes", "[" * 200_000, "correct it."),
        ("timeout", 0, "above 0"),
        ("timeout", "-5", "write a whole number"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_value_is_refused_by_name(name, value, message):
    with pytest.raises(Failure, match=rf"^tenant_{name}.*{re.escape(message)}"):
        read(name, value)


@pytest.mark.parametrize("opening", ["[\n", "[{a: ", "- "])
@pytest.mark.parametrize("name", ["nodes", "admin_groups", "values", "stacks", "expose"])
def test_deep_nesting_is_refused_at_its_bound(name, opening):
    with pytest.raises(Failure, match="nested more than 128 deep"):
        read(name, opening * (200_000 // len(opening)))


@pytest.mark.parametrize("name", [name for name in ALL if name != "name"])
def test_a_long_value_is_not_quoted_whole(name):
    longest = ""
    for long in ("[" * 200_000, "x" * 200_000, "0." + "0" * 9000 + "1", "system:" + "x" * 500, "gpufleet.io/" * 9000):
        inside = [{key: long} for key in ("a", "type", "host", "port", "name", "url", "path", "provider")]
        for value in (long, [long], {long: 1}, {long: [long]}, *inside):
            try:
                request(**{name: read(name, value)})
            except Failure as failure:
                longest = max(longest, without_long_words(str(failure)), key=len)
    assert len(longest) < 500, longest[:200]


@pytest.mark.parametrize("load", [load_document, load_documents])
def test_no_yaml_is_built_beyond_that_bound(load):
    assert load("[" * 128 + "]" * 128)
    with pytest.raises(yaml.YAMLError, match="nested more than 128 deep"):
        load("[" * 129 + "]" * 129)


@pytest.mark.parametrize("value", ["11s" * 60 + "x", "1" * 200_000], ids=len)
def test_a_long_text_that_is_no_duration_is_refused_in_few_words(value):
    with pytest.raises(Failure, match=r"^wait is .{80}, which is not a duration"):
        duration_seconds("wait", value)


def request(**options):
    defaults = {**with_defaults(ALL, {}), "name": "a", "namespace": None, "service_account": None}
    return vcluster_request({**defaults, **options}, "tenant_")


def test_annotations_are_text_as_it_was_written():
    expose = read("expose", "annotations: {a/v: 1.10, a/o: 0123, a/n: 5, a/b: true}")
    assert request(expose=expose).expose.annotations == {"a/v": "1.10", "a/o": "0123", "a/n": "5", "a/b": "true"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expose": {"annotations": {"a/n": None}}}, "tenant_expose.annotations.a/n has no value"),
        ({"expose": {"annotations": {"a/l": ["a"]}}}, "tenant_expose.annotations.a/l is a list"),
        ({"expose": {"annotations": {"a b": "c"}}}, "'a b' is not a valid name"),
        ({"expose": {"type": "ingress", "host": "a", "ingress_class": "{{ 1 }}"}}, "ingress_class '{{ 1 }}' is not"),
        ({"image_registry": "a\n  command: [sh]"}, "write it like registry.example.com/mirror"),
        *(
            ({"values": nest({path: value})}, f"{path} in tenant_values holds {{{{")
            for path, value in {
                "controlPlane.ingress.spec": {"tls": [{"secretName": "{{ .Release.Name }}"}]},
                "controlPlane.tlsRoute.spec": {"{{ 1 }}": "a"},
                "controlPlane.statefulSet.persistence.addVolumes": [{"name": "{{ 1 }}"}],
                "experimental.deploy.host.manifestsTemplate": "{{ 1 }}",
            }.items()
        ),
    ],
)
def test_what_the_chart_would_run_or_garble_is_refused(options, message):
    with pytest.raises(Failure, match=re.escape(message)):
        request(**options)


def test_braces_are_let_be_where_the_chart_takes_them_as_text():
    values = nest({"controlPlane.statefulSet.env": [{"name": "A", "value": "{{ 1 }}"}]})
    assert request(values=values).values == values


def test_the_role_documents_each_variable_with_its_real_default():
    entry_points = yaml.safe_load((ROOT / "roles/tenant/meta/argument_specs.yml").read_text())["argument_specs"]
    documented = {name: option for entry in entry_points.values() for name, option in entry["options"].items()}
    # Other entry points also document their playbooks' own variables.
    documented = {name: option for name, option in documented.items() if name.startswith("tenant_")}
    assert {name: option.get("default") or None for name, option in documented.items()} == {
        f"tenant_{name}": default or None for name, (__, default) in ALL.items()
    }

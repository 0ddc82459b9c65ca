import json
from dataclasses import replace

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import without_nulls
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster import oidc
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.values import default_values
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.access.token import read_lifetime
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.input.variables import SETTINGS
from tests.support.vcluster import request


def provider(issuer_url="https://login.example.com", **given):
    options = SETTINGS["oidc"][0]("tenant_oidc", {"issuer_url": issuer_url, **given})
    return oidc.read_provider("tenant_oidc", options, "nlp", None, str)


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("30d", "30d"),
        (" 12 H ", "12h"),
        ("10m", "10m"),
        ("365d", "365d"),
        ("None", "none"),
        (0, "none"),
        (False, "none"),
    ],
)
def test_a_lifetime_is_read_as_people_type_it(typed, read):
    assert read_lifetime("x", typed) == read


@pytest.mark.parametrize("typed", ["9m", "366d", "30", "1y", "-1d", "1.5h", True, "9" * 5000 + "d"])
def test_another_lifetime_is_refused_with_the_range(typed):
    with pytest.raises(Failure, match="from 10m to 365d"):
        read_lifetime("x", typed)


@pytest.mark.parametrize(
    "issuer",
    [
        "http://login.example.com",
        "login.example.com",
        "https://ada:secret@login.example.com",
        "https://login.example.com/?realm=a",
        "https://login.example.com/#a",
        "https://login.example.com:65536",
        'https://login.example.com/"; x',
        "https://login.example.com/a\nb",
        "https://a.example.com,https://b.example.com",
    ],
)
def test_an_issuer_that_is_no_plain_https_address_is_refused_and_not_echoed(issuer):
    with pytest.raises(Failure, match="must be an https:// address") as refusal:
        provider(issuer)
    assert "login.example.com" not in str(refusal.value)


@pytest.mark.parametrize("key", ["client_id_prefix", "username_claim", "groups_claim", "scopes"])
@pytest.mark.parametrize("value", ['a"b', "a;b", "a'b"])
def test_a_claim_or_scope_cannot_hold_syntax(key, value):
    with pytest.raises(Failure, match=f"tenant_oidc.{key}"):
        provider(**{key: value})


@given(st.lists(st.text(min_size=1).filter(str.isprintable), unique=True))
def test_groups_stay_strings_in_the_rule(groups):
    for file in oidc.config_files(provider(), groups).values():
        rule = json.loads(file)["jwt"][0]["userValidationRules"][0]["expression"]
        admitted = json.loads(rule.removeprefix("user.groups.exists(g, g in ").removesuffix(")"))
        assert admitted == sorted(f"oidc:{group}" for group in groups)


def test_a_server_that_would_not_start_with_the_file_is_refused():
    with pytest.raises(Failure, match=r"needs Kubernetes 1\.30"):
        default_values(replace(request(), oidc=provider()), "", "v1.29.9")


@pytest.mark.parametrize("version", ["v0.34.7", "v0.37.0-rc.1"])
def test_the_values_fit_upstreams_schema(upstream, version):
    schema = json.loads((upstream / f"vcluster/values.schema-{version}.json").read_text())
    cluster = replace(request(), oidc=provider(), always_pulls=True)
    values = default_values(cluster, "a.example.com", "v1.35.0")
    jsonschema.Draft202012Validator(schema).validate(without_nulls(values))

"""Variables that were meant as ours, and extra variables that reach too far."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.declared import Declared
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.input.near_misses import (
    HostVariables,
    near_misses,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.input.reach import Play, overreach
from tests.support.running import ROOT

FLEET = Play("nlp", ["nlp", "vision"])


def said(written, extra=(), of_all_hosts=(), feeding=()):
    return " ".join(near_misses(HostVariables(written, extra, of_all_hosts, dict(feeding), lambda *names: False)))


@pytest.mark.parametrize(
    "name",
    [
        *("tennant_gpu_limit", "tenat_gpu_limit", "tenants_gpu_limit", "tenancy_gpu_limit", "tneant_gpu_limt"),
        *("Tenant_gpu_limit", "tenant-gpu-limit", "tenantGpuLimit", "gpu_limit", "GPU_LIMIT", "gpu_limits"),
        *("limit_gpu", "limit_gpus", "gpufleet_tenant_gpu_limit", "gpufleet_tenancy_gpu_limit", "gpufleet_gpu_limit"),
    ],
)
def test_a_near_miss_is_named_with_what_was_meant(name):
    expected = f"{name} has no effect on a tenant. Did you mean tenant_gpu_limit?"
    assert expected in said({name: 2}, of_all_hosts=[name])
    assert expected in said({name: 2, "tenant_gpu_limit": 8}, extra=[name])


def test_a_wrong_prefix_is_named_also_beside_the_right_one():
    assert "Did you mean tenant_gpu_limit?" in said({"tennant_gpu_limit": 2, "tenant_gpu_limit": 8})


@pytest.mark.parametrize(
    "written",
    [{"vars": {"tenant_gpus": 1}}, {"vars": [{"tenant_gpus": 1}]}, {"vars": {"gpus": 1}}, {"tenant": {"gpus": 1}}],
)
def test_nested_variables_are_named(written):
    assert f"nested under {next(iter(written))} has no effect; write tenant_gpus beside it" in said(written)


def test_a_name_or_a_state_without_its_variable_is_a_near_miss():
    assert "Did you mean tenant_name?" in said({"tenant": "nlp"}, extra=["tenant"])
    assert "Did you mean tenant_state?" in said({"state": "paused"})


def test_unrelated_variables_are_let_be():
    words = "owner team name state timeout department nodes gpu gpu_model tpu_limit tenants_dir tenancy_id tenant"
    written = {**dict.fromkeys(words.split(), "x"), "vars": {"colour": 1}, "defaults": {"tenant_gpus": 1}, 5: None}
    assert said(written) == ""
    assert said({"tenants": [{"gpus": 1}], "gpufleet_tenants": {}, "vault_tenant_values": 1}) == ""


def test_no_variable_of_another_role_is_a_near_miss():
    specs = "".join(path.read_text() for path in ROOT.glob("roles/*/meta/argument_specs.yml"))
    names = {word.rstrip(":") for word in specs.split() if word.endswith(":") and "_" in word}
    assert "runai_teams" in names
    assert said(dict.fromkeys(names, "x")) == ""


def test_a_variable_that_has_another_use_is_let_be():
    assert "Did you mean tenant_gpus?" in said({"gpus": 8})
    assert said({"gpus": 8}, of_all_hosts=["gpus"]) == ""
    assert said({"gpus": 8, "tenant_gpus": "{{ gpus }}"}, feeding={"gpus": ["tenant_gpus"]}) == ""
    assert said({"gpus": 8, "tenant_gpus": "8"}) == ""


def reach(play, **extra):
    variables = {f"tenant_{name}": value for name, value in extra.items()}
    return " ".join(overreach(play, variables, {name: [name] for name in variables}))


@pytest.mark.parametrize("play", [FLEET, Play("nlp", ["nlp"], has_unseen_tenants=True)])
@pytest.mark.parametrize(
    "extra",
    [
        {"state": "paused"},
        {"gpus": 0, "name": " "},
        {"admin_groups": [], "all": "false"},
        {"runai_settings": {"domain": "a.test"}, "all": ""},
    ],
)
def test_an_answer_for_several_tenants_needs_a_name_or_consent(play, extra):
    assert f"tenant_{next(iter(extra))} would change" in reach(play, **extra)
    assert "-e tenant_name=NAME to choose one, or -e tenant_all=true" in reach(play, **extra)
    assert reach(play, **{**extra, "all": "true"}) == ""
    assert reach(play, **{**extra, "name": "nlp"}) == ""
    assert reach(Play("nlp", ["nlp"]), **extra) == ""


def test_settings_credentials_and_blanks_need_neither():
    settings = {"timeout": 5, "chart_version": "0.36.1", "abandon_volumes": "a/b", "confirm_delete_teams": "a"}
    assert reach(FLEET, **settings, runai_settings={"password": "x"}, gpus="", state=None) == ""


def test_a_blank_that_comes_through_a_template_lifts_a_cap_and_so_needs_consent():
    assert "cap (through tenant_gpu_limit)" in next(overreach(FLEET, {}, {"tenant_gpu_limit": ["cap"]}))
    assert list(overreach(FLEET, {}, {"tenant_state": ["run_state"]})) == []


def test_a_named_tenant_never_gets_the_variables_of_another():
    for play in (FLEET, Play("nlp", ["nlp"])):
        assert "acme, which would get the variables of host nlp" in reach(play, name="acme")
    assert reach(Play("localhost", ["localhost"], is_tenant_host=False), name="acme", gpus=1) == ""


def check_move(*names, **answered):
    entries = {name: {"variables": {"tenant_gpus": 2}, "answered": each} for name, each in answered.items()}
    inventory = {"others": {"variables": {}}, "tenants": entries}
    Declared({"inventory": inventory, "kubeconfig": None, "context": None}, Run()).check_reach(names)


@pytest.mark.parametrize("extra", ["tenant_gpus", "count"])
def test_a_move_between_two_tenants_needs_consent_for_an_answer(extra):
    answered = {"tenant_gpus": [extra]}
    check_move("acme", None, acme=answered, bank=answered)
    check_move("acme", "acme", acme=answered)
    with pytest.raises(Failure, match=rf"{extra}.* would change both acme and bank; set it for each"):
        check_move("bank", "acme", acme=answered, bank=answered)


def test_a_move_needs_none_for_what_reaches_one_tenant_or_is_not_stored_by_a_move():
    check_move("acme", "bank", acme={"tenant_gpus": ["count"]}, bank={})
    check_move("acme", "bank", acme={"tenant_values": ["secret"]}, bank={"tenant_values": ["secret"]})

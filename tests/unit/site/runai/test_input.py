"""Run:ai's teams, settings and certificates as people give them."""

import json

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.runai.registry import (
    check_own_token,
    registry_login,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.runai.settings import OF_THE_ROLE, role_settings
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.runai.version import choose_version
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.runai.declared import read_teams
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.runai.options import with_environment
from tests.support.running import ROOT


def test_teams_as_typed_are_the_clean_ones():
    clean = [{"name": "nlp", "gpus": 0.5, "members": [{"group": "nlp", "role": "Viewer"}]}]
    member = {"group": " nlp", "user": "", "role": "Viewer "}
    typed = [{"name": "nlp ", "gpus": "0.5", "gpu_limit": "unlimited", "department": None, "members": [member]}]
    assert read_teams("teams", typed) == read_teams("teams", yaml.safe_dump(typed)) == clean
    assert read_teams("teams", clean) == clean


@pytest.mark.parametrize(
    ("teams", "expected"),
    [
        ([{"gpus": 1}], r"teams\[0\] has no name"),
        ([{"name": "a", "gpu": 1}], "Did you mean gpus"),
        ([{"name": "a"}, {"name": "a"}], "2 teams with the name a"),
        ([{"name": "a", "gpus": 2, "gpu_limit": 1}], "is above"),
        ([{"name": "a", "members": [{"group": "g"}]}], "needs a role"),
        ([{"name": "a", "members": [{"group": "g", "user": "u", "role": "Viewer"}]}], "exactly one of"),
        ([{"name": f"t{number}"} for number in range(201)], "at most 200"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_teams_that_cannot_work_are_refused(teams, expected):
    with pytest.raises(Failure, match=expected):
        read_teams("teams", teams)


def test_the_role_documents_each_variable_with_its_default():
    documented = yaml.safe_load((ROOT / "roles/runai/meta/argument_specs.yml").read_text())
    options = documented["argument_specs"]["main"]["options"]
    not_the_roles = {"enabled", "url", "client_id", "client_secret", "validate_certs"}
    assert {name: option.get("default") or None for name, option in options.items()} == {
        f"runai_{name}": default or None for name, (_, default) in OF_THE_ROLE.items() if name not in not_the_roles
    }


def test_a_version_that_yaml_has_cut_short_is_refused():
    for given, version in ((2.26, "2.26"), (3.0, "3.0"), ("3.1", "3.1"), ("v3.0.20", "3.0.20")):
        assert role_settings({"runai_version": given}, Run())["version"] == version
    for given in (2.30, 3.10, "4.0"):
        with pytest.raises(Failure, match="in quotes"):
            role_settings({"runai_version": given}, Run())


@pytest.mark.parametrize(("token", "version"), [("", "3.0"), ("anonymous", "2.26"), ("from-nvidia", "2.26")])
def test_a_new_control_plane_is_version_2_only_with_a_token(token, version):
    assert choose_version(None, role_settings({"runai_registry_token": token}, Run())) == version


def test_version_3_has_a_pull_secret_only_for_another_registry_and_never_the_sites():
    jfrog = {"runai_registry_token": "the-sites"}
    assert registry_login(role_settings(jfrog, Run()), "3.0") == ""
    mirror = role_settings(jfrog | {"runai_registry_server": "mirror.test"}, Run())
    assert json.loads(registry_login(mirror, "3.0"))["auths"]["mirror.test"]["password"] == "the-sites"
    with pytest.raises(Failure, match="cannot be the site's"):
        check_own_token(mirror, "3.0", ["the-sites"])


def test_the_environments_login_goes_only_to_its_own_control_plane():
    environment = {"RUNAI_URL": "https://central.test/", "RUNAI_USERNAME": "admin", "RUNAI_PASSWORD": "secret"}
    assert with_environment({"runai_url": "CENTRAL.test:443"}, environment)["runai_password"] == "secret"
    assert with_environment({"runai_url": "tenant.test"}, environment) == {"runai_url": "tenant.test"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"overrides": [{"task": "ingress", "namespace": "edge"}]}, "by fixed names"),
        ({"overrides": [{"task": "ingress", "release_name": "edge"}]}, "by fixed names"),
        ({"engine": "platform", "version": "3.0"}, "templates install Run:ai 2"),
        ({"engine": "platform", "overrides": [{"task": "ingress"}]}, "runai_overrides is for the native engine"),
        ({"engine": "platform", "chart_repositories": [{"url": "https://a.test"}]}, "is for the native engine"),
    ],
)
def test_a_setting_that_could_not_be_honoured_is_refused(variables, expected):
    with pytest.raises(Failure, match=expected):
        role_settings({f"runai_{name}": value for name, value in variables.items()}, Run())

import importlib

import pytest
import yaml

from tests.support.running import ROOT

PLUGINS = "ansible_collections.gpufleet.tenancy.plugins"
MODULES = sorted(path.stem for path in (ROOT / "plugins/modules").glob("*.py"))


def operation(name):
    return importlib.import_module(f"{PLUGINS}.modules.{name}").OPERATION


@pytest.mark.parametrize("name", MODULES)
def test_each_module_runs_through_the_shared_action(name):
    assert importlib.import_module(f"{PLUGINS}.action.{name}").ActionModule.operation is operation(name)


@pytest.mark.parametrize(
    ("group", "option"), [("kube", "impersonate_user"), ("runai", "runai_url"), ("ufm", "ufm_url")]
)
def test_an_action_group_has_just_the_modules_that_take_its_options(group, option):
    members = yaml.safe_load((ROOT / "meta/runtime.yml").read_text())["action_groups"][group]
    assert members == [name for name in MODULES if option in operation(name).options]


@pytest.mark.parametrize("scenario", sorted(ROOT.glob("molecule/*/molecule.yml")), ids=lambda path: path.parent.name)
def test_a_scenario_can_run_twice(scenario):
    """Molecule skips create and prepare on every later run, unless destroy has made it forget them."""
    steps = yaml.safe_load(scenario.read_text())["scenario"]["test_sequence"]
    assert steps[-1] == "destroy" or not {"create", "prepare"} & set(steps)

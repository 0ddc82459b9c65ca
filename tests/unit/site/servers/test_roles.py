import pytest
import yaml

from tests.support.running import ROOT


def options_of(role):
    return yaml.safe_load((ROOT / "roles" / role / "meta/argument_specs.yml").read_text())["argument_specs"]["main"][
        "options"
    ]


@pytest.mark.parametrize("role", ["private_node", "vcluster_standalone"])
def test_the_documented_defaults_are_the_real_ones(role):
    defaults = yaml.safe_load((ROOT / "roles" / role / "defaults/main.yml").read_text())
    optional = {name: option for name, option in options_of(role).items() if not option.get("required")}
    assert optional.keys() == defaults.keys()
    assert all(option.get("default", defaults[name]) == defaults[name] for name, option in optional.items())


def test_the_example_site_sets_only_variables_that_exist():
    files = (ROOT / "inventories/example/group_vars").rglob("*.yml")
    names = {
        name for file in files for name in yaml.safe_load(file.read_text()) if name.startswith("vcluster_standalone")
    }
    assert names
    assert names <= options_of("vcluster_standalone").keys()

"""What refusals mask of the values that a diff hides."""

import json

import pytest

from tests.support.planning import Planner
from tests.support.stacks import inline, parameter, template, write

pytestmark = pytest.mark.slow

SECRETS = {"plain": "hunter-of-mine", "short": "hunter2", "escaped": "hunter\\of\nmine\n", "long": "hunter" * 40}


@pytest.fixture
def planner(modules, tenants):
    return Planner(modules, tenants)


def refused(folder, key, secret, spell=list):
    """A tenant whose stack rejects a parameter that it does not declare as a password."""
    write(folder, template(inline("web"), parameters=[parameter(key, validation="^[0-9]*$")]))
    return {"stacks": spell([{"name": "app", "src": str(folder), "parameters": {key: secret}}])}


@pytest.mark.parametrize("spell", [list, json.dumps])
def test_a_preview_quotes_no_hidden_value_on_the_terminal_or_in_its_files(modules, planner, tmp_path, spell):
    hosts = {name: refused(tmp_path, "login", secret, spell) for name, secret in SECRETS.items()}
    result = modules.run("tenant_plan", check_mode=True, **planner.options(hosts))
    assert ["parameter login is " in turn["refusal"] for turn in result["turns"]] == [True] * len(SECRETS)
    assert "hunter" not in json.dumps(result)

    hosts["plain"]["plan_dir"] = str(tmp_path / "plan")
    modules.run("tenant_plan", **planner.options(hosts))
    for text in ((tmp_path / "plan" / name).read_text() for name in ("plan.md", "plan.json")):
        assert (text.count("********") >= len(SECRETS), "hunter" in text) == (True, False)


@pytest.mark.parametrize("kind", ["plain", "escaped", "long"])
def test_a_run_quotes_no_value_whose_key_marks_it_as_a_secret(tenants, name, tmp_path, kind):
    message = tenants.refusal(name, **refused(tmp_path, "apiToken", SECRETS[kind], json.dumps))
    assert "parameter apiToken is '********" in message
    assert "hunter" not in message

"""The runbooks and the example inventories name only what exists. Integration tests run them."""

import re
import shlex

import pytest
import yaml

from tests.frozen.interface import promised
from tests.support.runbooks import tasks_of
from tests.support.running import ROOT

TASKS = tasks_of("runbooks.md")
VARIABLES = {line.split()[-1] for line in promised() if line.startswith(("role ", "variable "))}
EXAMPLES = ["bare-metal", "example", "existing-cluster", "mixed-fleet"]


def unknown(names):
    return {name for name in names if name not in VARIABLES and not name.startswith("ansible_")}


def names_in(inventory):
    return {name for group in inventory.values() for host in group["hosts"].values() for name in host}


@pytest.mark.parametrize("heading", TASKS)
def test_a_task_names_playbooks_files_and_variables_that_exist(heading):
    for language, text in TASKS[heading]:
        assert language in ("sh", "yaml")
        if language == "yaml":
            path, data = re.match(r"# (inventory\S+\.yml)\n", text)[1], yaml.safe_load(text)
            assert unknown(names_in(data) if path.endswith("/hosts.yml") else data) == set()
            continue
        assert [
            path for path in re.findall(r"\b(?:examples|inventories)/\S+", text) if not (ROOT / path).exists()
        ] == []
        for line in text.splitlines():
            program, *words = shlex.split(line)
            assert program in ("ansible-playbook", "kubectl", "cp")
            if program == "ansible-playbook":
                assert words[0] == "-i"
                assert f"playbook {words[2]}" in promised()
                assert unknown(re.findall(r" -e (\w+)=", line)) == set()


def test_no_command_stands_outside_a_block_where_no_test_would_run_it():
    prose = re.sub(r"(?ms)^ *```.*?^ *```", "", (ROOT / "docs/runbooks.md").read_text())
    assert re.findall(r"(?:ansible-playbook|kubectl) .*", prose) == []


def test_each_task_has_a_test_in_the_pages_order():
    source = (ROOT / "tests/integration/whole/test_runbooks.py").read_text()
    assert re.findall(r'site\.task\("([^"]+)"\)', source) == list(TASKS)


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_sets_only_variables_that_exist(example):
    folder = ROOT / "inventories" / example
    shared = {name for path in folder.glob("group_vars/**/*.yml") for name in yaml.safe_load(path.read_text())}
    assert unknown(shared | names_in(yaml.safe_load((folder / "hosts.yml").read_text()))) == set()


def test_getting_started_lists_every_example():
    shipped = sorted(path.name for path in ROOT.glob("inventories/*") if not path.name.startswith("lab"))
    section = (ROOT / "docs/getting-started.md").read_text().partition("## Example inventories")[2].partition("## ")[0]
    assert shipped == EXAMPLES == sorted(re.findall(r"(?m)^\| `([\w-]+)` \|", section))

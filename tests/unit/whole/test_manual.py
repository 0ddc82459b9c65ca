"""The manual's links lead somewhere, and its examples use names that exist."""

import importlib
import re

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.variables import read_given
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.input.variables import PREFIX, SETTINGS
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.layers import SPEC
from tests.frozen.interface import promised
from tests.support.running import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("roles/*/README.md"))]
PREFIXES = (
    *(f"{role.name}_" for role in ROOT.glob("roles/*")),
    "accept_",
    "audit_",
    "upgrade_",
    "usage_",
    "hold_node_",
    "move_node_",
    "release_node_",
    "restore_",
    "site_",
)
NAMES = {word for line in promised() for word in re.findall(r"\w+", line)}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def mappings(data):
    if isinstance(data, dict):
        yield data
    for item in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from mappings(item)


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_examples_set_only_variables_that_exist(page):
    code = "".join(blocks(page, "(?:yaml|sh)"))
    used = {name for name in re.findall(r"(?<![\w./])(\w+)(?:=|: |:\n)", code) if name.startswith(PREFIXES)}
    assert used <= NAMES


@each_page
def test_examples_are_accepted(page):
    for data in (each for block in blocks(page, "yaml") for each in mappings(yaml.safe_load(block))):
        literal = {
            name: value for name, value in data.items() if "{{" not in str(value) and "ca_cert" not in str(value)
        }
        read_given(PREFIX, SPEC, literal)
        read_given(PREFIX, SETTINGS, literal)
        for name in (key for key in data if str(key).startswith("gpufleet.tenancy.")):
            module = f"ansible_collections.gpufleet.tenancy.plugins.modules.{name.rpartition('.')[2]}"
            assert set(data[name] or {}) <= set(importlib.import_module(module).OPERATION.options)


def test_the_readme_lists_exactly_the_public_modules():
    section = (ROOT / "README.md").read_text().partition("## Modules")[2].partition("\n## ")[0]
    listed = set(re.findall(r"`(\w+)`", "".join(line for line in section.splitlines() if line.startswith("|"))))
    assert listed == {line.split()[1] for line in promised() if line.startswith("module ")}

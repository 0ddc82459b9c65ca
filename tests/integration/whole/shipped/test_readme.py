"""The README's plan is what its tenant really gets."""

import re

import pytest
import yaml

from tests.support.running import ROOT
from tests.support.tenants import TenantPlaybooks


@pytest.mark.slow
def test_the_readme_shows_a_real_plan(playbooks, tenants):
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "README.md").read_text(), re.DOTALL | re.MULTILINE))
    plays = TenantPlaybooks(playbooks, tenants)
    inventory = plays.inventory(yaml.safe_load(blocks["yaml"])["tenants"]["hosts"])
    printed = plays.onboard(inventory, "--check").succeeded().output.splitlines()
    assert [line for line in blocks["text"].splitlines() if line not in printed] == []

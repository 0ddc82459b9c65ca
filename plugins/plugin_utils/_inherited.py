"""Internal: the site's variables that go to the module along with a tenant's own."""

from __future__ import annotations

from typing import Any

from ansible.template import Templar, trust_as_template

from ..module_utils._tenant.input.runai_variables import INHERITED


def inherited_variables(templar: Templar) -> dict[str, Any]:
    """Evaluate the inherited variables. One that is undefined is None, so it cannot stop a tenant without Run:ai."""
    names = [name for name in INHERITED if name in templar.available_variables]
    return {name: templar.evaluate_expression(trust_as_template(f"{name} | default(none)")) for name in names}

from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.pausing import Pause, choose_pause

WAKES = Pause(may_wake=True)


def chosen(origin, state, is_answer, paused_by, *, is_private=False):
    request = SimpleNamespace(name="nlp", origin=origin, settings={"state": state}, is_state_answered=is_answer)
    return choose_pause(Run(), request, SimpleNamespace(is_private=is_private), Claim("shared", paused=paused_by))


@pytest.mark.parametrize(
    ("origin", "state", "is_answer", "paused_by", "outcome"),
    [
        ("inventory", "paused", False, "", Pause("inventory")),
        ("inventory", "paused", True, "", Pause("survey")),
        ("inventory", None, False, "inventory", Pause("inventory")),
        ("inventory", None, True, "inventory", Pause("inventory")),
        ("inventory", "present", False, "inventory", WAKES),
        ("inventory", "present", False, "survey", Pause("survey")),
        ("inventory", "present", False, "", Pause()),
        ("inventory", "present", True, "survey", WAKES),
        ("survey", "present", False, "survey", Pause("survey")),
        ("survey", "paused", False, "", Pause()),
        ("survey", "present", True, "survey", WAKES),
    ],
)
def test_only_a_deliberate_present_wakes_a_tenant(origin, state, is_answer, paused_by, outcome):
    assert chosen(origin, state, is_answer, paused_by) == outcome


def test_a_private_tenant_cannot_be_paused():
    with pytest.raises(Failure, match="free no GPU"):
        chosen("inventory", "paused", False, "", is_private=True)

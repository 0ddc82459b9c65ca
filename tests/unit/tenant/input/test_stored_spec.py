"""What an earlier release stored, under today's rules for input."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.tenant_record import Record
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.reading import read_request, wanted_record

STORED = {"gpus": 2, "admin_groups": ["CN=a", "OU=b", "system:authenticated"]}


def decide(origin, **answers):
    params = dict.fromkeys(("search_path", "machines", "fabric"))
    params |= {"name": "nlp", "state": "present", "origin": origin, "variables": answers, "answered": list(answers)}
    return wanted_record(read_request(params, Run()), Run(), Record(origin, STORED)).given


@pytest.mark.parametrize(
    ("origin", "answers"),
    [("survey", {}), ("survey", {"tenant_admin_groups": ""}), ("inventory", {"tenant_admin_groups": ""})],
)
def test_a_stored_value_that_would_be_refused_today_is_not_kept(origin, answers):
    with pytest.raises(Failure, match=r"answer tenant_admin_groups again.*pieces of one directory name"):
        decide(origin, **answers)


def test_a_new_answer_or_the_inventory_replaces_it():
    assert decide("survey", tenant_admin_groups="CN=a,OU=b") == {"gpus": 2, "admin_groups": ["CN=a,OU=b"]}
    assert decide("survey", tenant_admin_groups="[]") == {"gpus": 2, "admin_groups": []}
    assert decide("inventory") == {}

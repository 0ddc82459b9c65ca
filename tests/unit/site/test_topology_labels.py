import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.kai_scheduler.levels import wanted_labels
from tests.support.roles import settings_of

RACK, HOST = "example.com/rack", "kubernetes.io/hostname"


def labels(*nodes):
    entries = [{"name": f"t{index}", "levels": [RACK, HOST], "nodes": each} for index, each in enumerate(nodes)]
    return wanted_labels(settings_of("kai_scheduler", topologies=entries)["topologies"])


@pytest.mark.parametrize(
    "nodes",
    [
        {RACK: {"7": ["gpu-01", "gpu-02"]}},
        {RACK: {7: "gpu-[01:02]", "empty": None}},
        {f" {RACK}": {" 7 ": "gpu-01, gpu-[01-02]"}},
        f"{{{RACK}: {{7: [gpu-01, gpu-02]}}}}",
    ],
)
def test_nodes_are_read_as_people_type_them(nodes):
    assert labels(nodes) == {"gpu-01": {RACK: "7"}, "gpu-02": {RACK: "7"}}


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([{"example.com/rak": {"a": "gpu-01"}}], f"not one of its levels. Did you mean {RACK}?"),
        ([{HOST: {"a": "gpu-01"}}], "a label that is set in another way"),
        ([{RACK: ["gpu-01"]}], "must be a mapping"),
        ([{RACK: {"rack 1": "gpu-01"}}], "is not a valid name"),
        ([{RACK: {"": "gpu-01"}}], "has an empty name"),
        ([{RACK: {1.1: "gpu-01"}}], "put it in quotes"),
        ([{RACK: {"a": "gpu-[01:02]", "b": "gpu-02"}}], "gives node gpu-02 both a and b"),
        ([{RACK: {"a": "gpu-01"}}, {RACK: {"b": "gpu-01"}}], "gives node gpu-01 both a and b"),
    ],
)
def test_bad_nodes_are_refused(nodes, message):
    with pytest.raises(Failure) as refusal:
        labels(*nodes)
    assert message in str(refusal.value)

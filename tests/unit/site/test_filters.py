import pytest
from ansible.errors import AnsibleFilterError

from ansible_collections.gpufleet.tenancy.plugins.filter.chosen_packages import chosen_packages
from ansible_collections.gpufleet.tenancy.plugins.filter.node_marks import node_marks

ENTRIES = [{"name": "kernel"}, {"name": 2024}, {"name": "agent"}]
KEY = "gpufleet.io/control-planes"


@pytest.mark.parametrize(
    ("names", "places"), [(None, [0, 1, 2]), (" agent,\r\nkernel", [0, 2]), (["agent", 2024], [1, 2]), (2024, [1])]
)
def test_entries_are_chosen_in_their_own_order(names, places):
    assert chosen_packages(ENTRIES, names=names) == places


@pytest.mark.parametrize(
    ("entries", "names", "message"),
    [
        ([], None, "Set node_packages"),
        ({"name": "kernel"}, None, "Set node_packages"),
        ([*ENTRIES, {"packages": {}}], None, "each with a name"),
        (ENTRIES, " ", "has no name; choose from kernel, 2024, agent"),
        (ENTRIES, "kernel agnet", "has agnet;"),
    ],
)
def test_a_bad_choice_is_refused(entries, names, message):
    with pytest.raises(AnsibleFilterError, match=message):
        chosen_packages(entries, names=names)


@pytest.mark.parametrize(
    ("runs", "reserved", "labels", "taints"),
    [
        ("no", True, {}, []),
        ("yes", "false", {KEY: "true"}, []),
        (True, True, {KEY: "true"}, [f"{KEY}=true:NoSchedule"]),
    ],
)
def test_only_a_node_for_control_planes_is_reserved_for_them(runs, reserved, labels, taints):
    marks = node_marks({"rack": 7}, taints="old:NoSchedule,", runs_control_planes=runs, reserved=reserved)
    assert marks == {"labels": {"rack": 7, **labels}, "taints": ["old:NoSchedule", *taints]}

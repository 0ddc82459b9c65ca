from types import SimpleNamespace

from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.topology import check_topology
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import NODE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.topology import HOST_NAME, TOPOLOGY


def audited(topologies, **nodes):
    """The evidence of each failure. Each node is given as the labels that it has; one named cpu has no GPU."""
    found = {
        TOPOLOGY: [
            TOPOLOGY.new(name, spec={"levels": [{"nodeLabel": each} for each in [*levels.split(), HOST_NAME]]})
            for name, levels in topologies.items()
        ],
        NODE: [
            NODE.new(
                name,
                metadata={"labels": dict.fromkeys([*labels.split(), HOST_NAME], "x")},
                status={"allocatable": {} if name == "cpu" else {"nvidia.com/gpu": "8"}},
            )
            for name, labels in nodes.items()
        ],
    }
    results = list(check_topology(SimpleNamespace(find=found.get)))
    assert len(results) == len(topologies)
    return [each.evidence for each in results if each.fix]


def test_gpu_nodes_are_named_with_the_level_that_they_lack():
    assert audited({"hall": "row rack"}, a="row rack", b="row", c="", cpu="") == [
        "In topology hall, row is missing on c; rack is missing on b, c."
    ]


def test_a_node_that_is_whole_in_one_topology_need_not_be_in_another():
    halls = {"east": "zone leaf", "west": "zone row rack"}
    assert audited(halls, a="zone leaf", b="zone row rack") == []
    assert audited(halls, a="zone leaf row") == ["In topology west, rack is missing on a."]
    assert len(audited(halls, a="zone")) == 2

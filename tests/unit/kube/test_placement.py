"""Where a pod may run, by the rules that Kubernetes documents for its scheduler."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.placement import admits, fulfils

NODE = {"metadata": {"name": "gpu-01", "labels": {"zone": "a", "generation": "9"}}}
REQUIRED = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"


def term(key, operator, *values, by="matchExpressions"):
    return {by: [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([], True),
        ([{}], False),
        ([term("zone", "In", "b"), term("zone", "In", "a")], True),
        ([term("zone", "NotIn", "a")], False),
        ([term("rack", "NotIn", "a")], True),
        ([term("rack", "Exists")], False),
        ([term("rack", "DoesNotExist")], True),
        ([term("generation", "Lt", "10")], True),
        ([term("generation", "Gt", "10")], False),
        ([term("generation", "Gt", "9")], False),
        ([term("zone", "Gt", "1")], False),
        ([term("rack", "Lt", "1")], False),
        ([term("metadata.name", "In", "gpu-01", by="matchFields")], True),
        ([term("zone", "In", "a") | term("metadata.name", "In", "gpu-02", by="matchFields")], False),
    ],
)
def test_node_selector_terms(terms, expected):
    assert fulfils(NODE, terms) is expected


@pytest.mark.parametrize(
    ("taint", "spec", "expected"),
    [
        (None, {"nodeSelector": {"zone": "a"}}, True),
        (None, {"nodeSelector": {"zone": "b"}}, False),
        (None, nest({REQUIRED: [term("zone", "In", "b")]}), False),
        (("own", "NoSchedule"), {}, False),
        (("own", "NoExecute"), {"tolerations": [{"key": "own", "operator": "Exists"}]}, True),
        (("own", "PreferNoSchedule"), {}, True),
        (("node.kubernetes.io/unschedulable", "NoSchedule"), {}, True),
    ],
)
def test_selectors_and_lasting_taints_bar_a_pod(taint, spec, expected):
    taints = [{"key": taint[0], "effect": taint[1]}] if taint else []
    assert admits({**NODE, "spec": {"taints": taints}}, {"spec": spec}) is expected

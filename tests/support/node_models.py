"""The lab's nodes with GPU models and racks."""

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.topology import TOPOLOGY
from tests.support.cluster import edit, existing, kubectl
from tests.support.running import ROOT

PRODUCT, RACK = "nvidia.com/gpu.product", "example.com/rack"
H100, L40S = "NVIDIA-H100-80GB-HBM3", "NVIDIA-L40S"
FLEET = {
    "gpu-01": (H100, "a"),
    **dict.fromkeys(("gpu-02", "gpu-03", "gpu-04"), (H100, "b")),
    **dict.fromkeys(("gpu-05", "gpu-06"), (H100, "c")),
    **dict.fromkeys(("gpu-07", "gpu-08"), (L40S, "d")),
}


def label(kube, node, labels):
    edit(kube, kinds.NODE, node, {"metadata": {"labels": labels}})


def mixed_fleet(kube, exits):
    """Six nodes with H100s in racks of one, three and two, and two with L40S, until `exits` closes."""
    levels = [{"nodeLabel": RACK}, {"nodeLabel": "kubernetes.io/hostname"}]
    if not kube.kind(TOPOLOGY.api_version, TOPOLOGY.name):
        crd = f"--filename={ROOT}/lab/charts/kai-scheduler/crds/kai.scheduler_topologies.yaml"
        kubectl("create", crd)
        kubectl("wait", "--for=condition=Established", crd)
        exits.callback(kubectl, "delete", crd)
    exits.enter_context(existing(kube, TOPOLOGY, TOPOLOGY.new("racks", spec={"levels": levels})))
    for node, (product, rack) in FLEET.items():
        label(kube, node, {PRODUCT: product, RACK: rack})
        exits.callback(label, kube, node, {PRODUCT: None, RACK: None})

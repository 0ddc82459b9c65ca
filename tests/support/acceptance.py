"""Run acceptances in the lab, and steer their tests by annotations on the nodes."""

import contextlib

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import labels_of
from tests.support.cluster import edit
from tests.support.declared import declared

H100, PRODUCT = "NVIDIA-H100-80GB-HBM3", "nvidia.com/gpu.product"
NAMESPACE = "gpufleet-acceptance"


def accept_options(tenants, folder, *nodes, shared=None, **settings):
    """For the module node_accept. Settings and the tenants' shared variables go without their prefix."""
    given = {"node_names": list(nodes), "output_dir": folder, **settings}
    return {
        "inventory": declared(tenants, {}, {f"accept_{key}": each for key, each in given.items()}, **(shared or {}))
    }


@contextlib.contextmanager
def steered(kube, node, product=None, **steering):
    """Steer a node's tests, as in all_reduce=212, and give it another product."""
    before = labels_of(kube.get(kinds.NODE, node)).get(PRODUCT)
    annotations = {f"lab.gpufleet.io/{key.replace('_', '-')}": str(value) for key, value in steering.items()}
    edit(kube, kinds.NODE, node, {"metadata": {"annotations": annotations, "labels": {PRODUCT: product or before}}})
    try:
        yield
    finally:
        undone = {"annotations": dict.fromkeys(annotations), "labels": {PRODUCT: before}}
        edit(kube, kinds.NODE, node, {"metadata": undone})


@contextlib.contextmanager
def offering(kube, name, resources):
    """Change what a node offers, as its device plugins would."""

    def offer(counts):
        body = {"status": {"capacity": counts, "allocatable": counts}}
        kube.request("PATCH", f"{kinds.NODE.path(name=name)}/status", body, content_type="application/merge-patch+json")

    before = kube.get(kinds.NODE, name)["status"]["allocatable"]
    offer(resources)
    try:
        yield
    finally:
        offer({resource: before.get(resource) for resource in resources})

"""Which DRA claims make a pod a GPU pod."""

from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import merge, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.gpu_operator.gpu_use import uses_gpus

DEVICES = {
    "card": [{"driver": "dra.net"}, {"driver": "gpu.nvidia.com"}],
    "port": [{"driver": "dra.net"}],
    "monitor": [{"driver": "gpu.nvidia.com", "adminAccess": True}],
    "waiting": [],
}
CLAIMS = {("team", name): nest({"status.allocation.devices.results": each}) for name, each in DEVICES.items()}
KUBE = SimpleNamespace(get=lambda _kind, name, namespace: CLAIMS.get((namespace, name)))
POD = {"metadata": {"namespace": "team"}, "spec": {"containers": [{}]}}


@pytest.mark.parametrize(
    ("name", "counts"), [("card", True), ("unreadable", True), ("port", False), ("monitor", False), ("waiting", False)]
)
def test_a_claim_counts_wherever_the_pod_names_it(name, counts):
    named, template = {"resourceClaimName": name}, {"resourceClaimTemplateName": "template"}
    for fields in (
        {"spec.resourceClaims": [named]},
        {"spec.resourceClaims": [template], "status.resourceClaimStatuses": [named]},
        {"status.extendedResourceClaimStatus": named},
    ):
        assert uses_gpus(KUBE, merge(POD, nest(fields))) is counts

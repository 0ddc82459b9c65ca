import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import SECRET
from tests.support.runai import Runai


@pytest.fixture
def runai(lab, modules, kube, name):
    with lab.runai_control_plane() as plane:
        yield Runai(lab, modules, plane)
    if record := kube.get(SECRET, f"runai-cluster-{name}", "gpufleet-system"):
        kube.delete(SECRET, record)


@pytest.fixture
def edge(runai):
    """The UUID of a cluster called edge, on a control plane of version 3."""
    runai.plane.become("3.0.20")
    return runai.by_hand("clusters", name="edge")["uuid"]

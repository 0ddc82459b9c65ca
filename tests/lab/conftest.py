import pytest

from tests.support.lab import Kubectl, VCluster, eventually


@pytest.fixture
def host(lab, name):
    """kubectl in a host namespace of the test's own."""
    kubectl = Kubectl(lab, lab.kubeconfig, name)
    kubectl("create", "namespace", name)
    eventually(lambda: kubectl.get("serviceaccount", "default"))
    yield kubectl
    kubectl("delete", "pods", "--all", "--wait=false")
    kubectl("delete", "namespace", name, "--wait=false")


@pytest.fixture
def vcluster(lab, name, tmp_path):
    release = VCluster(Kubectl(lab, lab.kubeconfig, name), tmp_path)
    yield release
    release.remove()

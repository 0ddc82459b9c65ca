import pytest

from tests.support.lab import Kubectl, eventually


@pytest.fixture
def argocd(lab, name):
    kubectl = Kubectl(lab, lab.kubeconfig, "argocd")
    yield kubectl
    kubectl("delete", "application", name)


def application(name, annotations=None, **spec):
    metadata = {"name": name, "annotations": annotations, "finalizers": ["resources-finalizer.argocd.argoproj.io"]}
    spec = {"project": "default", "destination": {"namespace": "web"}, **spec}
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec}


def state(argocd, name):
    status = argocd.get("application", name)["status"]
    return status["sync"]["status"], status["health"]["status"]


def test_an_application_stays_degraded_until_it_is_mended(argocd, name):
    argocd.create(application(name, {"lab.gpufleet.io/fail": "no image"}, syncPolicy={"automated": {}}))
    assert eventually(lambda: state(argocd, name)) == ("Synced", "Degraded")

    argocd("annotate", "application", name, "lab.gpufleet.io/fail-")
    eventually(lambda: state(argocd, name) == ("Synced", "Healthy"))
    assert argocd.get("application", name)["status"]["resources"][0]["namespace"] == "web"


def test_a_manual_application_waits_for_a_sync_operation(argocd, name):
    argocd.create(application(name))
    assert eventually(lambda: state(argocd, name)) == ("OutOfSync", "Missing")

    argocd("patch", "application", name, "--type=merge", '--patch={"operation": {"sync": {}}}')
    eventually(lambda: state(argocd, name) == ("Synced", "Healthy"))

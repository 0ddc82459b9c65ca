from decimal import Decimal
from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.caps import check_caps
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.usage import pod_usage

HOST = SimpleNamespace(find=lambda kind: [{"status": {"capacity": {"nvidia.com/gpu": "8", "nvidia.com/gpu2": "1"}}}])


@pytest.mark.parametrize(
    ("key", "amount", "message"),
    [
        ("request.cpu", 3, "write requests.cpu"),
        ("Requests.Memory", "1Gi", "write requests.memory"),
        ("requests.nvidia.com/gpus", 4, "write requests.nvidia.com/gpu."),
        ("request.nvidia.com/gpu", 4, "write requests.nvidia.com/gpu."),
        ("nvidia.com/gpu", 4, "write requests.nvidia.com/gpu."),
        ("limits.nvidia.com/mig-1g.10gb", 4, "write requests.nvidia.com/mig-1g.10gb"),
        ("count/pod", 4, "write count/pods"),
        ("count/jobs", 4, "write count/jobs.batch"),
        ("count/deployment.apps", 4, "write count/deployments.apps"),
        ("fast.storageclass.storage.k8s.io/storage", "1Ti", "write fast.storageclass.storage.k8s.io/requests.storage"),
        ("gpus", 4, "write a key such as"),
        ("requests.storage", 500, "means 500 bytes"),
        ("limits.memory", "64m", "means 0.064 bytes"),
        ("fast.storageclass.storage.k8s.io/requests.storage", 100, "means 100 bytes"),
        ("requests.cpu", "64Gi", "means 68719476736 cores"),
        ("limits.cpu", "500M", "means 500000000 cores"),
        ("requests.nvidia.com/gpu", 0.5, "write a whole number"),
    ],
)
def test_an_entry_that_cannot_be_meant_is_refused(key, amount, message):
    with pytest.raises(Failure) as caught:
        check_caps(HOST, {key: amount})
    assert message in str(caught.value)


def test_what_kubernetes_counts_is_accepted():
    devices = ("gpu", "gpu.shared", "gpu2", "mig-1g.10gb", "hostdev")
    whole = (
        *(f"requests.nvidia.com/{device}" for device in devices),
        *("requests.amd.com/gpu", "requests.rdma/hca_shared_devices_a", "count/pytorchjobs.kubeflow.org", "pods"),
        "fast.storageclass.storage.k8s.io/persistentvolumeclaims",
        "gpu.nvidia.com.deviceclass.resource.k8s.io/devices",
    )
    others = {"cpu": "500m", "memory": "64G", "requests.storage": 0, "hugepages-2Mi": "1Gi", "anything": None}
    check_caps(HOST, {**dict.fromkeys(whole, 2), **others})


def test_a_pod_counts_its_sidecars_and_its_largest_init_container():
    def container(cpu, **more):
        return {"resources": {"requests": {"cpu": cpu}}, **more}

    spec = {"initContainers": [container("1", restartPolicy="Always"), container("4")], "containers": [container("2")]}
    assert pod_usage(spec, {})["requests.cpu"] == 5
    spec["containers"] += [{"resources": {"limits": {"cpu": "3"}}}, {}]
    assert pod_usage(spec, {"defaultRequest": {"cpu": "100m"}})["requests.cpu"] == Decimal("6.1")

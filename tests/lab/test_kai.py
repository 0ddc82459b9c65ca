import pytest

from tests.support.lab import Refused, eventually, pod

pytestmark = pytest.mark.usefixtures("lab_environment")


def queue(name, **spec):
    return {"apiVersion": "scheduling.run.ai/v2", "kind": "Queue", "metadata": {"name": name}, "spec": spec}


def kai_pod(name, queue_name, **fields):
    return pod(name, labels={"kai.scheduler/queue": queue_name}, schedulerName="kai-scheduler", **fields)


@pytest.fixture
def one_gpu(host, name):
    """A queue that sets nothing but a limit of one GPU."""
    host.create(queue(name, resources={"gpu": {"limit": 1}}))
    yield name
    host("delete", "queue", name)


def test_the_queue_webhook_wants_resources_and_fails_closed(lab, host, name):
    with lab.kai_webhook_down(), pytest.raises(Refused, match=r"failed calling webhook .queue-validation"):
        host.create(queue(name, resources={}))
    with pytest.raises(Refused, match="resources must be specified"):
        host.create(queue(name))


def test_a_pod_over_the_limit_waits_its_turn(host, one_gpu):
    gpu = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
    host.create(kai_pod("first", one_gpu, container=gpu))
    host("wait", "--for=condition=Ready", "pod/first")
    host.create(kai_pod("second", one_gpu, container=gpu))
    eventually(lambda: "OverLimit" in host.warnings("second"))
    status = {"allocated": {"nvidia.com/gpu": "1"}, "requested": {"nvidia.com/gpu": "2"}}
    eventually(lambda: host.get("queue", one_gpu)["status"] == status)

    host("delete", "pod", "first")
    host("wait", "--for=condition=Ready", "pod/second")


def test_a_terminating_pod_counts_against_no_limit(host, one_gpu):
    gpu = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
    host.create(kai_pod("first", one_gpu, container=gpu, annotations={"lab.gpufleet.io/stop-seconds": "600"}))
    host("wait", "--for=condition=Ready", "pod/first")
    host("delete", "pod", "first", "--wait=false", "--grace-period=600")
    host.create(kai_pod("second", one_gpu, container=gpu))
    host("wait", "--for=condition=Ready", "pod/second")
    eventually(lambda: host.get("queue", one_gpu)["status"]["allocated"] == {"nvidia.com/gpu": "2"})
    host("annotate", "pod", "first", "lab.gpufleet.io/stop-seconds-")


def test_a_sidecars_gpus_beside_a_zero_count_against_no_limit(host, one_gpu):
    sidecar = {"name": "side", "image": "side", "restartPolicy": "Always"}
    sidecars = [sidecar | {"resources": {"limits": {"nvidia.com/gpu": 8}}}]
    host.create(kai_pod("counted", one_gpu, initContainers=sidecars))
    eventually(lambda: "OverLimit" in host.warnings("counted"))
    zero = {"resources": {"limits": {"nvidia.com/gpu": 0}}}
    host.create(kai_pod("uncounted", one_gpu, container=zero, initContainers=sidecars))
    host("wait", "--for=condition=Ready", "pod/uncounted")


def test_an_omitted_limit_allows_nothing(host, one_gpu):
    host.create(kai_pod("app", one_gpu, container={"resources": {"requests": {"cpu": "1m"}}}))
    conditions = eventually(lambda: host.get("podgroups")["items"][0]["status"]["schedulingConditions"])
    assert conditions[0]["reasons"][0]["reason"] == "OverLimit"


def test_a_fraction_pod_is_pointed_at_its_config_map(host, one_gpu):
    own = {"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}
    created = host.create(kai_pod("half", one_gpu, annotations={"gpu-fraction": "0.5"}, container=own))
    config_map = created["metadata"]["annotations"]["runai/shared-gpu-configmap"] + "-0"
    container = created["spec"]["containers"][0]
    assert [variable["valueFrom"]["configMapKeyRef"] for variable in container["env"]] == [
        {"name": config_map, "key": key} for key in ("NVIDIA_VISIBLE_DEVICES", "RUNAI_NUM_OF_GPUS", "GPU_PORTION")
    ]
    assert container["envFrom"] == [{"configMapRef": {"name": f"{config_map}-evar", "optional": False}}]
    assert created["spec"]["runtimeClassName"] == "nvidia"
    eventually(lambda: host.get("queue", one_gpu)["status"]["allocated"] == {"nvidia.com/gpu": "500m"})

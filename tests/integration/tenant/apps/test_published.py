"""The GPU pods of published charts run in a shared and in a dedicated tenant, with no value that names KAI or us."""

import json
import subprocess

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import name_of, secret_data
from tests.support.cluster import kubectl, pod, ready_for_pods, running
from tests.support.running import eventually
from tests.support.stacks import inline, template
from tests.support.workloads import GUARD, gpus, group_of, plain_gpu_pod, service

pytestmark = pytest.mark.slow

TENANTS = {"pooled": {"gpus": 6}, "walled": {"nodes": ["gpu-08"]}}
MODEL = {"name": "small", "repository": "example.invalid/engine", "tag": "1", "modelURL": "a/b", "replicaCount": 1}
REQUESTS = {"requestCPU": 6, "requestMemory": "16Gi", "requestGPU": 1}
# For each chart, what it needs to have a GPU pod at all, and the class that KAI gives such a pod natively.
CHARTS = {
    "vllm-stack": ({"servingEngineSpec.modelSpec": [MODEL | REQUESTS]}, "inference"),
    "nim-llm": ({}, "train"),
    "ray-cluster": ({"worker.resources.limits": {"nvidia.com/gpu": 1}}, "train"),
    "jupyterhub": ({"singleuser.extraResource.limits": {"nvidia.com/gpu": "1"}}, "build"),
}
SHARED_MEMORY = [{"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "20Gi"}}]
HUB = [{"key": key, "value": "user", "effect": "NoSchedule"} for key in ("hub.example/dedicated", "hub_dedicated")]


@pytest.fixture(scope="module", params=TENANTS)
def tenant(request, module_tenants, tmp_path_factory):
    first = tmp_path_factory.mktemp("stack") / "first.yaml"
    account = kinds.SERVICE_ACCOUNT.new("own", "first")
    manifests = yaml.safe_dump_all([account, plain_gpu_pod("early", namespace="first", serviceAccountName="own")])
    first.write_text(yaml.safe_dump(template(inline("main", manifests, namespace="first"))))
    stacks = [{"name": "first", "src": str(first)}]
    module_tenants.onboard(request.param, started=True, stacks=stacks, **TENANTS[request.param])
    return request.param


def notebook(scheduler, tolerations, container):
    """What JupyterHub's spawner makes of its settings. No chart renders this pod."""
    traits = {"schedulerName": scheduler, "tolerations": tolerations, "initContainers": [GUARD]}
    return pod("notebook", labels={"component": "singleuser-server"}, container=container, **traits)


def with_pods(objects):
    """The objects, and the pods that Ray's operator and JupyterHub's hub would make of them."""
    for each in objects:
        if each["kind"] == "RayCluster":
            for index, group in enumerate([each["spec"]["headGroupSpec"], *each["spec"]["workerGroupSpecs"]]):
                yield kinds.POD.new(f"ray-{index}", **group["template"])
            continue
        # JupyterHub's proxy asks for a load balancer, which has no bearing on pods and which these tenants lack.
        if dig(each, "spec.type") != "LoadBalancer":
            yield each
        if each["kind"] == "Secret" and (text := secret_data(each).get("values.yaml")):
            values = yaml.safe_load(text)
            assert dig(values, "scheduling.userScheduler.enabled")
            assert dig(values, "singleuser.cloudMetadata") == {"blockWithIptables": True, "ip": GUARD["command"][-1]}
            container = {"resources": {"limits": dig(values, "singleuser.extraResource.limits")}}
            yield notebook("stock-user-scheduler", dig(values, "scheduling.userPods.tolerations"), container)


def classes_of_gpu_pods(kube, tenants, tenant, namespace, objects):
    """Apply the objects, wait until all of their pods run, and return KAI's class of each GPU pod."""
    with tenants.inside(tenant) as inside:
        inside.create(kinds.NAMESPACE, kinds.NAMESPACE.new(namespace))
        ready_for_pods(inside, namespace)
        items = [{**each, "metadata": {**each["metadata"], "namespace": namespace}} for each in objects]
        applied = {"apiVersion": "v1", "kind": "List", "items": items}
        kubectl("apply", "--filename=-", kubeconfig=tenants.kubeconfig(tenant), stdin=applied)

        def waiting():
            owners = [each for kind in (kinds.DEPLOYMENT, kinds.STATEFUL_SET) for each in inside.find(kind, namespace)]
            short = [each for each in owners if dig(each, "status.readyReplicas", 0) < each["spec"]["replicas"]]
            pods = [each for each in inside.find(kinds.POD, namespace) if dig(each, "status.phase") != "Running"]
            return list(map(name_of, [*short, *pods]))

        eventually(lambda: not waiting())
        placed = [
            each for each in inside.find(kinds.POD, namespace) if each["spec"]["schedulerName"] == "kai-scheduler"
        ]
        groups = [group_of(kube, tenant, each) for each in placed]
    assert {group["queue"] for group in groups} == {tenant}
    assert tenant == "pooled" or {each["spec"]["nodeName"] for each in placed} == {"gpu-08"}
    return sorted(group["priorityClassName"] for group in groups)


def test_the_defaults_are_in_force_before_the_first_stack(kube, module_tenants, tenant):
    with module_tenants.inside(tenant) as inside:
        assert group_of(kube, tenant, running(inside, "early", "first"))["queue"] == tenant


def test_pods_with_the_traits_of_published_charts_run(kube, module_tenants, tenant):
    engine = service("engine", runtimeClassName="nvidia", volumes=SHARED_MEMORY)
    large = {"requests": {"cpu": "12", "memory": "48Gi"}, "limits": {"nvidia.com/gpu": "1"}}
    waiter = {"name": "wait", "image": "example.invalid/work:1"}
    objects = [
        engine,
        plain_gpu_pod("model", tolerations=[{"key": "nvidia.com/gpu", "operator": "Exists"}], volumes=SHARED_MEMORY),
        pod("worker", container={"resources": large}, initContainers=[waiter]),
        notebook("stock-user-scheduler", HUB, gpus(1)),
        pod("hub", tolerations=HUB),
    ]
    found = classes_of_gpu_pods(kube, module_tenants, tenant, "traits", objects)
    assert found == ["build", "inference", "train", "train"]
    with module_tenants.inside(tenant) as inside:
        inside.delete(kinds.NAMESPACE, inside.get(kinds.NAMESPACE, "traits"))


@pytest.mark.parametrize("chart", CHARTS)
def test_upstreams_chart_runs(kube, module_tenants, tenant, upstream, chart):
    values, expected = CHARTS[chart]
    if not (archives := sorted(upstream.glob(f"charts/{chart}-[0-9]*.tgz"))):
        pytest.skip(f"UPSTREAM_DIR has no charts/{chart}-VERSION.tgz")
    command = ["helm", "template", "stock", archives[-1], "--namespace", chart, "--no-hooks", "--values=-"]
    rendered = subprocess.run(command, input=json.dumps(nest(values)), capture_output=True, text=True, check=True)
    objects = list(with_pods(filter(None, yaml.safe_load_all(rendered.stdout))))
    assert classes_of_gpu_pods(kube, module_tenants, tenant, chart, objects) == [expected]

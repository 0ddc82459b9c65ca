"""Stacks in a tenant whose host refuses some of their pods."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, merge
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of, name_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.health import JOB
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.refusals import SYNC_REQUESTED
from tests.support.cluster import edit, existing, gpu_pod, pod, running
from tests.support.running import eventually
from tests.support.stacks import config_map, inline, job, joined, template, write

pytestmark = pytest.mark.slow

TENANT = "refused"
REASON = "tenant_max_pod_cpu"
SMALL, TOO_LARGE = ({"resources": {"requests": {"cpu": cpu}, "limits": {"cpu": cpu}}} for cpu in ("10m", "3"))
PRIVILEGED = {"securityContext": {"privileged": True}}


@pytest.fixture(scope="module")
def inside(module_tenants):
    quota = {"requests.nvidia.com/gpu": 4}
    module_tenants.onboard(TENANT, started=True, gpus=1, gpu_limit=1, max_pod_cpu="2", quota=quota)
    with module_tenants.inside(TENANT) as client:
        yield client


@pytest.fixture
def run(inside, module_tenants, modules, name, tmp_path):
    """Run a Stack in a namespace of its own, and return its tasks. A task that waits out its time says Timeout."""

    def run(*tasks, **options):
        src = str(write(tmp_path, template(*tasks)))
        kubeconfig = str(module_tenants.kubeconfig(TENANT))
        result = modules.attempt("stack_instance", name=name, src=src, kubeconfig=kubeconfig, **options)
        assert "tasks" in result, result
        return {each["name"]: each for each in result["tasks"]}

    return run


@pytest.fixture
def task(name):
    def task(title, *manifests, timeout="2m", **fields):
        return inline(title, joined(*manifests), namespace=name, timeout=timeout, **fields)

    return task


def workload(kind, title, container, *, hook=None):
    metadata = {"name": title, "annotations": {"helm.sh/hook": hook} if hook else {}}
    spec = pod(container=container)["spec"]
    if kind == "Pod":
        return {"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}
    pods = {"metadata": {"labels": {"app": title}}, "spec": spec}
    if kind == "Job":
        body = {"template": merge(pods, {"spec": {"restartPolicy": "Never"}})}
        return {"apiVersion": "batch/v1", "kind": kind, "metadata": metadata, "spec": body}
    if kind == "DaemonSet":
        spec["nodeSelector"] = {"kubernetes.io/hostname": "gpu-01"}
    body = {"selector": {"matchLabels": {"app": title}}, "template": pods}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": body}


def outcomes(tasks):
    return {name: task["reason"] or task["phase"] for name, task in tasks.items()}


def test_each_kind_of_refused_pod_fails_its_task_with_the_reason_until_it_is_corrected(run, task, inside, name):
    def tasks(container, security):
        kinds_ = ("Pod", "StatefulSet", "DaemonSet", "Job")
        # The first hook stands for one that waits for the Deployment. The second outlasts the proof of a refusal.
        after = job("after", hook="post-install", start_seconds=0 if container is SMALL else 999)
        before = job("before", hook="pre-upgrade", start_seconds=9)
        return [
            *(task(kind.lower(), workload(kind, kind.lower(), container)) for kind in kinds_),
            task("deployment", workload("Deployment", "deployment", container), before),
            task("awaited", workload("Deployment", "awaited", container), after),
            task("hook", workload("Job", "hook", container, hook="pre-install"), config_map("hook", key="a")),
            task("unwaited", workload("Deployment", "unwaited", container), spec={"wait": False}),
            task("privileged", workload("Deployment", "privileged", security)),
        ]

    failed = run(*tasks(TOO_LARGE, PRIVILEGED))
    assert set(outcomes(failed).values()) == {"PodRefused"}, failed
    assert "violates PodSecurity" in failed.pop("privileged")["message"]
    assert all(REASON in each["message"] for each in failed.values()), failed
    assert failed["pod"]["message"].startswith(f"the host refuses Pod {name}/pod: ")
    assert f"Pod statefulset-0 of StatefulSet {name}/statefulset: " in failed["statefulset"]["message"]
    assert find_release(inside, f"{name}-hook", name).status == "failed"
    assert not inside.get(JOB, "hook", name)

    # Events expire after an hour.
    inside.request("DELETE", kinds.EVENT.path(name), query={"fieldSelector": "involvedObject.name=pod"})
    assert set(outcomes(run(*tasks(TOO_LARGE, PRIVILEGED))).values()) == {"PodRefused"}

    corrected = run(*tasks(SMALL, SMALL))
    assert set(outcomes(corrected).values()) == {"Healthy"}, corrected


def test_a_refused_update_fails_beside_its_old_pod_and_passes_once_the_host_allows_it(run, task, kube, inside, name):
    def web(container):
        return task("web", workload("Deployment", "web", container))

    assert outcomes(run(web(SMALL))) == {"web": "Healthy"}
    assert outcomes(run(web(TOO_LARGE))) == {"web": "PodRefused"}
    assert sorted(dig(each, "status.phase") for each in inside.find(kinds.POD, name)) == ["Pending", "Running"]

    namespace = f"tenant-{TENANT}"
    before = annotations_of(kube.get(kinds.NAMESPACE, namespace))
    (setting,) = (key for key in before if "max-pod-cpu" in key)
    edit(kube, kinds.NAMESPACE, namespace, {"metadata": {"annotations": {setting: "4"}}})
    try:
        assert outcomes(run(web(TOO_LARGE))) == {"web": "Healthy"}
    finally:
        edit(kube, kinds.NAMESPACE, namespace, {"metadata": {"annotations": {setting: before[setting]}}})


def test_waiting_for_quota_a_stale_event_and_another_tasks_pod_are_no_refusal(run, task, inside, name):
    def gpus(title, count, **spec):
        return task(title, gpu_pod(TENANT, title, name, gpus=count, **spec), timeout="12s")

    inside.create(kinds.NAMESPACE, kinds.NAMESPACE.new(name))
    eventually(lambda: inside.get(kinds.SERVICE_ACCOUNT, "default", name))
    inside.create(kinds.POD, pod("stranger", name, container=TOO_LARGE))
    # No scheduler answers for this pod, so nothing shows that it has reached the host.
    silent = task("silent", pod("silent", name, schedulerName="none"), timeout="12s")
    assert outcomes(run({**merge(silent, {"app": {"template": {"spec": {"wait": False}}}})})) == {"silent": "Healthy"}
    about = {"kind": "Pod", "name": "silent", "namespace": name}
    stale = kinds.EVENT.new(
        "stale",
        name,
        involvedObject={**about, "uid": inside.get(kinds.POD, "silent", name)["metadata"]["uid"]},
        type="Warning",
        reason="SyncError",
        message="Error syncing to host cluster: create object: denied request: Too large.",
        lastTimestamp="2026-01-01T00:00:00Z",
    )
    inside.create(kinds.EVENT, stale)

    tasks = run(gpus("queued", 2), gpus("capped", 8), silent)
    assert outcomes(tasks) == dict.fromkeys(("queued", "capped", "silent"), "Timeout"), tasks
    assert "exceeded quota" in tasks["capped"]["message"]
    assert SYNC_REQUESTED not in annotations_of(inside.get(kinds.POD, "stranger", name))


def test_a_refused_pod_of_a_custom_resource_ends_a_healthy_stack(run, task, inside, name):
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Model", "plural": "models"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    definitions = inside.kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
    with existing(inside, definitions, definitions.new("models.example.com", spec=spec)):
        models = eventually(lambda: inside.kind("example.com/v1", "Model"))
        model = task("model", models.new("llama", name))
        assert outcomes(run(model)) == {"model": "Healthy"}

        uid = inside.get(models, "llama", name)["metadata"]["uid"]
        owner = {"apiVersion": "example.com/v1", "kind": "Model", "name": "llama", "uid": uid}
        for title, container in (("head", SMALL), ("worker", TOO_LARGE)):
            inside.create(
                kinds.POD, merge(pod(title, name, container=container), {"metadata": {"ownerReferences": [owner]}})
            )
        running(inside, "head", name)
        eventually(lambda: any("worker" in name_of(each) for each in inside.find(kinds.EVENT, name)))
        planned = run(model, check_mode=True)["model"]
        assert (planned["phase"], REASON in planned["message"]) == ("Progressing", True)
        failed = run(model)["model"]
        assert failed["reason"] == "PodRefused"
        assert f"Pod worker of Model {name}/llama: " in failed["message"]

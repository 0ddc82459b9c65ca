import json
import uuid

import pytest

from tests.support.lab import Kubectl, Refused, VCluster, eventually, pod

NAME = f"t{uuid.uuid4().hex[:7]}"
POOL = f"test.gpufleet.io/{NAME}"
VALUES = {
    "controlPlane": {"service": {"spec": {"type": "NodePort"}}},
    "policies": {"podSecurityStandard": "baseline"},
    "sync": {
        "fromHost": {
            "nodes": {"enabled": True, "selector": {"labels": {POOL: "yes"}}},
            "runtimeClasses": {"enabled": True},
        },
        "toHost": {
            "pods": {"enforceTolerations": ["team=a:NoSchedule"], "useSecretsForSATokens": True},
            "podDisruptionBudgets": {"enabled": True},
        },
    },
}


@pytest.fixture(scope="module")
def host(lab):
    return Kubectl(lab, lab.kubeconfig, NAME)


@pytest.fixture(scope="module")
def tenant(host, tmp_path_factory):
    host("label", "nodes", "gpu-01", "gpu-02", f"{POOL}=yes")
    release = VCluster(host, tmp_path_factory.mktemp("tenant"))
    try:
        release.install(VALUES)
        tenant = release.client(release.node_port())
        eventually(lambda: tenant.get("serviceaccount", "default"))
        yield tenant
    finally:
        release.remove()
        host("label", "nodes", "gpu-01", "gpu-02", f"{POOL}-")


def on_host(name):
    return f"{name}-x-default-x-{NAME}"


def start(tenant, obj):
    tenant.create(obj)
    tenant("wait", "--for=condition=Ready", f"pod/{obj['metadata']['name']}")


def evict(host, name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    return host(
        "create", "--raw", f"/api/v1/namespaces/{NAME}/pods/{name}/eviction", "-f", "-", stdin=json.dumps(eviction)
    )


def test_a_pod_is_translated(host, tenant, name):
    tenant("create", "priorityclass", name, "--value=1000")
    start(
        tenant, pod(name, labels={"release": "mine"}, annotations={"lab.gpufleet.io/log": "hi"}, priorityClassName=name)
    )
    copy = host.get("pod", on_host(name))
    assert "release" not in copy["metadata"]["labels"]
    assert copy["spec"]["priority"] == 0
    assert copy["spec"]["nodeSelector"] == {POOL: "yes"}
    assert copy["spec"]["serviceAccountName"] == f"vc-workload-{NAME}"
    assert {"key": "team", "operator": "Equal", "value": "a", "effect": "NoSchedule"} in copy["spec"]["tolerations"]
    assert on_host(f"{name}-sa-token") in host.names("secrets")
    assert tenant.get("pod", name)["spec"]["nodeName"] == copy["spec"]["nodeName"]
    assert tenant("logs", name) == "hi\n"


def test_label_edits_follow_both_ways(host, tenant, name):
    start(tenant, pod(name, labels={"gone": "soon"}))
    tenant("label", "pod", name, "gone-", "from=tenant")
    host("label", "pod", on_host(name), "by=host")
    eventually(lambda: tenant.get("pod", name)["metadata"]["labels"] == {"from": "tenant", "by": "host"})
    eventually(lambda: host.names("pods", "-l", "from=tenant,by=host,!gone") == [on_host(name)])


def test_a_denial_is_an_event_and_is_retried(host, tenant, name):
    host("create", "quota", name, "--hard=requests.nvidia.com/gpu=0")
    eventually(lambda: host.get("quota", name)["status"]["used"])
    tenant.create(pod(name, container={"resources": {"limits": {"nvidia.com/gpu": 1}}}, runtimeClassName="nvidia"))
    warning = eventually(lambda: tenant.warnings(name))
    assert warning.startswith("SyncError: Error syncing to host cluster: create object:")
    assert "exceeded quota" in warning

    host("delete", "quota", name)
    tenant("wait", "--for=condition=Ready", f"pod/{name}")
    tenant("delete", "pod", name)
    assert on_host(name) not in host.names("pods")


def test_pod_security_holds_a_pod_back(host, tenant, name):
    tenant.create(pod(name, hostPID=True))
    assert 'violates PodSecurity "baseline:latest": host namespaces' in eventually(lambda: tenant.warnings(name))
    assert on_host(name) not in host.names("pods")


def test_a_job_with_a_claim_completes(host, tenant, name):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    tenant.create({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": claim})
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    template = {"spec": pod(name, restartPolicy="Never", volumes=volumes)["spec"]}
    tenant.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": template}})
    tenant("wait", "--for=condition=Complete", f"job/{name}")
    assert tenant.get("pvc", name)["status"]["phase"] == "Bound"

    volume = host.get("pvc", on_host(name))["spec"]["volumeName"]
    tenant("delete", "job,pvc", name)
    eventually(lambda: volume not in host.names("pv"))


def test_a_budget_stops_an_eviction_but_not_the_loss_of_a_node(host, tenant, name):
    start(tenant, pod(name, labels={"app": name}, nodeSelector={"kubernetes.io/hostname": "gpu-02"}))
    tenant("create", "pdb", name, f"--selector=app={name}", "--min-available=1")
    eventually(lambda: host.get("pdb", on_host(name))["status"]["currentHealthy"])
    with pytest.raises(Refused, match="disruption budget"):
        evict(host, on_host(name))

    host("label", "node", "gpu-02", f"{POOL}-")
    eventually(lambda: on_host(name) not in host.names("pods"))
    assert tenant.names("nodes") == ["gpu-01"]


def test_an_eviction_deletes_the_tenants_pod(host, tenant, name):
    start(tenant, pod(name))
    evict(host, on_host(name))
    assert eventually(lambda: name not in tenant.names("pods"))

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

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
def release(host, tmp_path_factory):
    host("label", "nodes", "gpu-01", "gpu-02", f"{POOL}=yes")
    release = VCluster(host, tmp_path_factory.mktemp("tenant"))
    try:
        release.install(VALUES)
        yield release
    finally:
        release.remove()
        host("label", "nodes", "gpu-01", "gpu-02", f"{POOL}-")


@pytest.fixture(scope="module")
def tenant(release):
    tenant = release.client(release.node_port())
    eventually(lambda: tenant.get("serviceaccount", "default"))
    return tenant


@pytest.fixture
def denial(host, name):
    """A host policy that refuses debug containers, and pods with the label `refused`."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"]}
    matching = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": NAME}},
        "resourceRules": [rule | {"resources": ["pods", "pods/ephemeralcontainers"]}],
    }
    allowed = "!has(object.spec.ephemeralContainers) && !has(object.metadata.labels.refused)"
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": matching,
            "validations": [{"expression": allowed, "message": "no"}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": name, "validationActions": ["Deny"]},
    }
    for kind, spec in specs.items():
        host.create(
            {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        )

    def is_in_force():
        try:
            host("run", name, "--image=none", "--labels=refused=yes", "--dry-run=server")
        except Refused as refusal:
            return "denied request" in str(refusal)

    eventually(is_in_force)
    yield
    host("delete", ",".join(specs), name)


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


def test_the_tenants_own_api_enforces_pod_security_whatever_its_labels_are_set_to(tenant, name):
    label = "pod-security.kubernetes.io/enforce"
    tenant("label", "--overwrite", "namespace", "default", f"{label}=privileged")
    eventually(lambda: tenant.get("namespace", "default")["metadata"]["labels"][label] == "baseline")
    with pytest.raises(Refused, match='violates PodSecurity "baseline:latest": host namespaces'):
        tenant.create(pod(name, hostPID=True))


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
    eventually(lambda: on_host(name) not in host.names("pods"), seconds=150)
    assert tenant.names("nodes") == ["gpu-01"]


def test_an_eviction_deletes_the_tenants_pod(host, tenant, name):
    start(tenant, pod(name))
    evict(host, on_host(name))
    assert eventually(lambda: name not in tenant.names("pods"))


def test_a_refused_pod_is_told_why_and_leaves_its_token_behind(host, tenant, denial, name):
    tenant.create(pod(name, labels={"refused": "yes"}))
    assert "denied request: no" in eventually(lambda: tenant.warnings(name))
    tenant("delete", "pod", name)
    start(tenant, pod(f"{name}-next"))
    owners = host.get("secret", on_host(f"{name}-sa-token"))["metadata"]["ownerReferences"]
    assert [owner["kind"] for owner in owners] == ["Service"]


def test_a_refused_debug_container_silently_stops_the_pods_status(host, tenant, denial, name):
    names = [name, f"{name}-witness"]
    for each in names:
        start(tenant, pod(each, restartPolicy="Never"))
    tenant("debug", name, "--image=none", "--profile=baseline")
    for each in names:
        host("annotate", "pod", on_host(each), "lab.gpufleet.io/fail=ended")
        host("wait", "--for=jsonpath={.status.phase}=Failed", f"pod/{on_host(each)}")
    tenant("wait", "--for=jsonpath={.status.phase}=Failed", f"pod/{name}-witness")
    assert tenant.get("pod", name)["status"]["phase"] == "Running"
    assert "denied request" not in tenant.warnings(name)


def test_a_mere_write_conflict_is_a_sync_error_too(host, tenant, name):
    def edit_often(side, pod_name, field):
        edits = [
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod_name, field: {field: uuid.uuid4().hex}}}
            for __ in range(20)
        ]
        stdin = json.dumps({"apiVersion": "v1", "kind": "List", "items": edits})
        side("apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-", stdin=stdin)

    def conflict():
        with ThreadPoolExecutor() as pool:
            list(pool.map(edit_often, (host, tenant), (on_host(name), name), ("annotations", "labels")))
        return [line for line in tenant.warnings(name).splitlines() if "patch host object" in line]

    start(tenant, pod(name))
    assert eventually(conflict)[0].startswith(
        "SyncError: Error syncing: patch host object: update object: Operation cannot be fulfilled"
    )


def test_ingresses_policies_and_classes_stay_on_their_own_side(host, tenant, name):
    tenant("create", "ingress", name, "--rule=app.example.com/=web:80")
    spec = {"podSelector": {}}
    tenant.create(
        {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec}
    )
    start(tenant, pod(name))
    assert host.names("ingresses,networkpolicies") == []
    assert (len(host.names("storageclasses")), tenant.names("storageclasses")) == (1, [])


def test_a_pod_that_waited_is_sent_again_after_a_pause_with_what_the_host_added(host, tenant, name):
    tenant.create(pod(name, nodeSelector={"no": "node"}))
    eventually(lambda: host("annotate", "pod", on_host(name), "added-by=host"))
    eventually(lambda: tenant.get("pod", name)["metadata"]["annotations"]["added-by"] == "host")
    host("scale", "statefulset", NAME, "--replicas=0")
    host("wait", "--for=delete", f"pod/{NAME}-0")
    host("delete", "pod", on_host(name))
    host("scale", "statefulset", NAME, "--replicas=1")
    assert eventually(lambda: host.get("pod", on_host(name)))["metadata"]["annotations"]["added-by"] == "host"


def test_the_hosts_priority_classes_pass_only_when_they_are_synced(host, release, tenant, name):
    host("create", "priorityclass", name, "--value=77")
    try:
        with pytest.raises(Refused, match="no PriorityClass"):
            tenant.create(pod(name, priorityClassName=name))
        from_host = VALUES["sync"]["fromHost"] | {"priorityClasses": {"enabled": True}}
        release.install(VALUES | {"sync": VALUES["sync"] | {"fromHost": from_host}})
        eventually(lambda: tenant.create(pod(name, priorityClassName=name)))
        assert eventually(lambda: host.get("pod", on_host(name)))["spec"]["priority"] == 77
    finally:
        host("delete", "priorityclass", name)

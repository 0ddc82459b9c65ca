import base64
import gzip
import json

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from tests.support.cluster import (
    NEVER_STARTS,
    edit,
    existing,
    kubectl,
    pod,
    ready_for_pods,
    running,
    scratch_namespace,
    subjects,
)
from tests.support.running import ROOT, eventually
from tests.support.vcluster import helm


def inside(result):
    return connect({"kubeconfig": yaml.safe_load(result["kubeconfig"])}, Run())


def test_a_cluster_from_creation_to_removal(kube, audit, modules, cluster, name):
    namespace = f"tenant-{name}"
    with audit.no_writes():
        planned = cluster.run(check_mode=True)
    policies = [f"NetworkPolicy {namespace}/{name}-{part}" for part in ("control-plane", "workloads", "dns")]
    assert subjects(planned) == [f"Namespace {namespace}", *policies, f"Helm release {namespace}/{name}"]

    created = cluster.run(return_kubeconfig=True)
    assert (created["ready"], created["chart_version"], created["kubernetes_version"]) == (True, "0.36.1", "v1.36.0")
    with inside(created) as tenant:
        ready_for_pods(tenant, "default")
        tenant.create(kinds.POD, pod("bare"))
        running(tenant, "bare", "default")
    with audit.no_writes():
        again = cluster.run(helm_binary="never-started")
    assert not again["changed"]
    assert "kubeconfig" not in again

    assert cluster.run(state="paused")["changed"]
    assert kube.find(kinds.POD, namespace) == []
    marks = kube.get(kinds.STATEFUL_SET, name, namespace)["metadata"]["annotations"]
    assert (marks["loft.sh/paused"], marks["loft.sh/paused-replicas"]) == ("true", "1")
    assert modules.run("vcluster_tenant_info", name=name)["clusters"][0]["state"] == "paused"
    with audit.no_writes():
        assert not cluster.run(state="paused")["changed"]
        assert subjects(cluster.run(check_mode=True)) == [f"StatefulSet {namespace}/{name}"]

    service = kube.get(kinds.SERVICE, name, namespace)["metadata"]["uid"]
    resumed = cluster.run(values=nest({"telemetry.enabled": True}), return_kubeconfig=True)
    assert resumed["kubeconfig"] == created["kubeconfig"]
    assert "loft.sh/paused" not in kube.get(kinds.STATEFUL_SET, name, namespace)["metadata"]["annotations"]
    # Replacing the Service would destroy the workloads.
    assert kube.get(kinds.SERVICE, name, namespace)["metadata"]["uid"] == service
    [info] = modules.run("vcluster_tenant_info", name=name, return_kubeconfig=True)["clusters"]
    assert (info["revision"], info["endpoint"], info["kubeconfig"]) == (2, created["endpoint"], created["kubeconfig"])

    assert cluster.run(state="absent")["changed"]
    assert kube.get(kinds.NAMESPACE, namespace) is None
    assert kube.find(kinds.CLUSTER_ROLE, labels=f"release={name}") == []
    with audit.no_writes():
        assert not cluster.run(state="absent")["changed"]


def test_removal_sweeps_a_namespace_that_is_not_ours(kube, cluster, name):
    with scratch_namespace(kube, name):
        kube.create(kinds.SECRET, kinds.SECRET.new("unrelated", name))
        with inside(cluster.run(namespace=name, return_kubeconfig=True)) as tenant:
            ready_for_pods(tenant, "default")
            claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
            tenant.create(kinds.VOLUME_CLAIM, kinds.VOLUME_CLAIM.new("data", "default", spec=claim))
            tenant.create(kinds.POD, pod("gpu-hog"))
            running(tenant, "gpu-hog", "default")
        eventually(lambda: len(kube.find(kinds.VOLUME_CLAIM, name)) == 2)
        assert dig(find_release(kube, name, name).values, "experimental.syncSettings.setOwner") is False

        cluster.run(namespace=name, state="absent")
        left = [
            item["metadata"]["name"]
            for kind in (kinds.POD, kinds.SECRET, kinds.VOLUME_CLAIM)
            for item in kube.find(kind, name)
        ]
        assert left == ["unrelated"]


def test_a_synced_secret_that_looks_like_a_revision_does_not_block_removal(kube, cluster, name):
    cluster.run(wait=False)
    labels = {"owner": "helm", "name": name, "version": "9", "vcluster.loft.sh/managed-by": name}
    kube.create(kinds.SECRET, kinds.SECRET.new("synced", f"tenant-{name}", metadata={"labels": labels}))
    cluster.run(state="absent")
    assert kube.get(kinds.NAMESPACE, f"tenant-{name}") is None


def test_a_token_can_replace_the_certificate(cluster):
    result = cluster.run(service_account={"name": "ci", "cluster_role": "view"}, return_kubeconfig=True)
    assert list(yaml.safe_load(result["kubeconfig"])["users"][0]["user"]) == ["token"]
    with inside(result) as tenant:
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        who = tenant.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
    assert who["status"]["userInfo"]["username"] == "system:serviceaccount:kube-system:ci"


def test_drift_is_shown_and_repaired(kube, cluster, name):
    namespace, policy = f"tenant-{name}", f"{name}-workloads"
    cluster.install()
    wanted = kube.get(kinds.NETWORK_POLICY, policy, namespace)["spec"]
    edit(kube, kinds.NETWORK_POLICY, policy, {"spec": {"egress": [*wanted["egress"], {}]}}, namespace)
    kube.delete(kinds.RESOURCE_QUOTA, kube.get(kinds.RESOURCE_QUOTA, f"vc-{name}", namespace))

    drifted = sorted(subject.split(" of ")[0] for subject in subjects(cluster.install(check_mode=True)))
    assert drifted == [f"NetworkPolicy {namespace}/{policy}", f"ResourceQuota vc-{name}"]
    assert cluster.install()["changed"]
    assert kube.get(kinds.NETWORK_POLICY, policy, namespace)["spec"] == wanted
    assert not cluster.install()["changed"]


def test_versions_move_one_minor_at_a_time_and_kubernetes_stays_pinned(cluster):
    assert cluster.install(chart_version="v0.34.7")["kubernetes_version"] == "v1.35.0"
    assert not cluster.install()["changed"]
    assert "not 0.34.7 to 0.36.1; go to 0.35 first" in cluster.refusal(chart_version="0.36.1")
    assert "not v1.35.0 to v1.37.0; go to 1.36 first" in cluster.refusal(kubernetes_version="1.37.0")
    assert "cannot go back" in cluster.refusal(values=nest({"controlPlane.distro.k8s.version": "v1.34.0"}))
    assert cluster.install(chart_version="0.35.3")["kubernetes_version"] == "v1.35.0"
    assert cluster.install(kubernetes_version="v1.36.0")["chart_version"] == "0.35.3"


def test_fixed_settings_stay_fixed(cluster):
    cluster.install()
    size = "controlPlane.statefulSet.persistence.volumeClaim.size"
    assert f"{size} is fixed at creation and would change from 5Gi to 20Gi" in cluster.refusal(
        values=nest({size: "20Gi"})
    )
    etcd = nest({"controlPlane.backingStore.etcd.deploy.enabled": True})
    assert "from database.embedded to etcd.deploy" in cluster.refusal(values=etcd)


def test_a_namespace_holds_one_cluster_and_removing_another_name_spares_it(kube, modules, cluster, name):
    cluster.install()
    namespace = f"tenant-{name}"
    assert f"holds vCluster {name}" in cluster.refusal(name="second", namespace=namespace)
    assert not modules.run("vcluster_tenant", name="second", namespace=namespace, state="absent")["changed"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"isolation": "private"}, "privateNodes.enabled needs a vCluster Platform licence"),
        ({"values": nest({"sync.toHost.pods.patches": [{"path": "x"}]})}, "sync.toHost.pods.patches needs a vCluster"),
        ({"values": nest({"policies.podSecurityStandard": "strict"})}, "write one of privileged, baseline, restricted"),
        ({"values": nest({"controlPlane.statefulSet.highAvailability.replicas": 3})}, "SQLite store takes one"),
        ({"values": nest({"exportKubeConfig.insecure": True})}, "turns off certificate checks"),
        ({"values": {"controlplane": {}}}, "does not accept its values"),
        ({"chart_version": "0.36.99"}, "cannot fetch chart vcluster 0.36.99"),
        ({"helm_binary": "no-helm"}, "cannot find no-helm; install Helm"),
        ({"state": "paused"}, "to pause; create it first"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_not_run_is_refused_before_any_write(audit, cluster, options, message):
    with audit.no_writes():
        assert message in cluster.refusal(**options)


def test_a_licence_allows_licensed_features(kube, cluster, name):
    with (
        scratch_namespace(kube, name),
        existing(kube, kinds.SECRET, kinds.SECRET.new("vcluster-platform-api-key", name)),
    ):
        assert cluster.install(check_mode=True, namespace=name, isolation="private")["changed"]


def test_someone_elses_release_is_adopted_only_when_told(lab, kube, cluster, name, tmp_path):
    with scratch_namespace(kube, name):
        (tmp_path / "values.yaml").write_text(yaml.safe_dump(NEVER_STARTS))
        chart = ["vcluster", f"--repo={lab.charts_url}", f"--ca-file={lab.ca_file}", "--version=0.35.3"]
        helm("install", name, *chart, f"--namespace={name}", f"--values={tmp_path}/values.yaml")
        assert "installed by someone else" in cluster.refusal(namespace=name)
        assert "installed by someone else" in cluster.refusal(namespace=name, state="absent")
        assert cluster.install(namespace=name, adopt=True)["chart_version"] == "0.35.3"
        assert not cluster.install(namespace=name)["changed"]


def test_a_timeout_shows_the_events_and_the_log(cluster):
    crash = nest({"controlPlane.statefulSet.pods.annotations": {"lab.gpufleet.io/fail": "disk is read-only"}})
    cluster.run(values=crash, wait=False)
    eventually(lambda: "CrashLoop" in kubectl("get", "pods", f"--namespace=tenant-{cluster.name}").stdout)
    message = cluster.attempt(values=crash, timeout=1)["msg"]
    assert "gave up waiting for the cluster after 1 s: 0/1 pods ready" in message
    assert f"Event on Pod {cluster.name}-0" in message
    assert "| disk is read-only" in message


def test_a_cap_on_cpu_limits_still_admits_the_control_plane(kube, cluster, name):
    namespace = f"tenant-{name}"
    cluster.install(quota={"limits.cpu": 64})
    quota = kube.get(kinds.RESOURCE_QUOTA, f"vc-{name}", namespace)["spec"]["hard"]
    assert [key for key in quota if key.startswith(("requests.", "limits."))] == []
    assert kube.get(kinds.RESOURCE_QUOTA, f"{name}-pod-caps", namespace)["spec"]["hard"] == {"limits.cpu": "64"}
    assert kube.get(kinds.LIMIT_RANGE, f"vc-{name}", namespace)["spec"]["limits"][0]["default"] == {"cpu": "1"}
    assert eventually(lambda: kube.get(kinds.POD, f"{name}-0", namespace))


def test_a_quota_that_refuses_the_control_plane_is_named(kube, cluster, name):
    with scratch_namespace(kube, name):
        kube.create(kinds.RESOURCE_QUOTA, kinds.RESOURCE_QUOTA.new("by-hand", name, spec={"hard": {"cpu": "1m"}}))
        eventually(lambda: dig(kube.get(kinds.RESOURCE_QUOTA, "by-hand", name), "status.hard"))
        cluster.install(namespace=name)
        assert eventually(
            lambda: "exceeded quota" in cluster.attempt(namespace=name, values=NEVER_STARTS, timeout=1)["msg"]
        )


def test_values_stay_text_and_out_of_the_diff(kube, cluster, name):
    variables = [{"name": "TOKEN", "value": "s3cr3t {{ .Release.Name }}"}]
    notes = {"a": "1e3", "b": "y", "c": "2026-01-02", "d": "é\n😀: #", "e": "0o17"}
    values = nest({"controlPlane.statefulSet.env": variables, "controlPlane.statefulSet.annotations": notes})
    result = cluster.install(values=values)
    assert "s3cr3t" not in str(result)
    assert "podSecurityStandard: baseline" in result["diff"][-1]["after"]
    assert dig(find_release(kube, name, f"tenant-{name}").values, "controlPlane.statefulSet.annotations") == notes
    assert not cluster.install(values=values)["changed"]


@pytest.mark.parametrize("status", ["pending-install", "failed"])
def test_a_stuck_release_is_recovered(kube, cluster, name, status):
    cluster.install()
    secret = find_release(kube, name, f"tenant-{name}").secret
    record = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))
    record["info"]["status"] = status
    data = {"release": base64.b64encode(base64.b64encode(gzip.compress(json.dumps(record).encode()))).decode()}
    kube.patch(kinds.SECRET, secret, {"metadata": {"labels": {"status": status}}, "data": data})

    assert f"status: {status}" in cluster.install()["diff"][0]["before"]
    assert find_release(kube, name, f"tenant-{name}").status == "deployed"


def test_helm_4_keeps_our_nulls_and_takes_over_from_helm_3(kube, cluster, name):
    helm4 = ROOT / ".tools/helm4/bin/helm"
    cluster.install()
    cluster.install(helm_binary=helm4, quota={"count/pods": 7})
    quota = kube.get(kinds.RESOURCE_QUOTA, f"vc-{name}", f"tenant-{name}")["spec"]["hard"]
    assert not quota.keys() & {"count/pods", "requests.cpu"}
    assert kube.get(kinds.RESOURCE_QUOTA, f"{name}-pod-caps", f"tenant-{name}")["spec"]["hard"] == {"count/pods": "7"}
    assert not cluster.install(helm_binary=helm4, quota={"count/pods": 7})["changed"]

"""A tenant's caps hold its pods and objects, and never its control plane."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from tests.support.cluster import kubectl, pod, ready_for_pods, running, scratch_namespace
from tests.support.declared import declared
from tests.support.running import eventually

ETCD = "controlPlane.backingStore.etcd.deploy"
SYNCED = {"vcluster.loft.sh/managed-by": "tenant"}


def caps(kube, namespace):
    """Return every cap in the namespace, whichever ResourceQuota holds it."""
    quotas = kube.find(kinds.RESOURCE_QUOTA, namespace)
    return {key: cap for quota in quotas for key, cap in quota["spec"]["hard"].items()}


def uid(kube, name, namespace):
    return dig(kube.get(kinds.POD, name, namespace), "metadata.uid")


def restart(kube, name, namespace):
    """Delete a pod of a StatefulSet, and wait until the host has admitted the next."""
    old = eventually(lambda: kube.get(kinds.POD, name, namespace))
    kube.delete(kinds.POD, old)
    eventually(lambda: uid(kube, name, namespace) not in (None, old["metadata"]["uid"]))


def synced_pod(namespace, name="work", **requests):
    return pod(name, namespace, labels=SYNCED, container={"resources": {"requests": requests}})


@pytest.mark.slow
@pytest.mark.soak
def test_a_quota_below_present_use_leaves_the_api_up(audit, kube, modules, tenants, name):
    namespace, control_plane = f"tenant-{name}", f"{name}-0"
    low = {"requests.cpu": 1, "limits.memory": "1Gi", "count/pods": 1, "count/secrets": 0, "count/configmaps": 0}
    tenants.onboard(name, started=True)
    with tenants.inside(name) as inside:
        ready_for_pods(inside, "default")
        resources = {"requests": {"cpu": "2"}, "limits": {"memory": "8Gi"}}
        inside.create(kinds.POD, pod("work", container={"resources": resources}))
        running(inside, "work", "default")
    work = uid(kube, f"work-x-default-x-{name}", namespace)
    for number in range(12):
        kube.create(kinds.SECRET, kinds.SECRET.new(f"synced-{number}", namespace))

    assert tenants.onboard(name, started=True, quota=low, timeout=60)["tenant"]["ready"]
    with pytest.raises(ApiError, match="exceeded quota"):
        kube.create(kinds.POD, synced_pod(namespace))

    before = uid(kube, control_plane, namespace)
    lower = {**low, "requests.cpu": "500m"}
    assert tenants.onboard(name, started=True, quota=lower)["changed"]
    assert (caps(kube, namespace)["requests.cpu"], uid(kube, control_plane, namespace)) == ("500m", before)

    restart(kube, control_plane, namespace)
    assert tenants.onboard(name, started=True, quota=lower)["tenant"]["ready"]
    hosts = {name: {"quota": lower, "kubernetes_version": "v1.36.1"}}
    inventory = declared(tenants, hosts, {"upgrade_soak_seconds": 0}, trusted=True)
    assert modules.run("tenant_upgrade", inventory=inventory, limit=[name])["changed"]
    assert uid(kube, f"work-x-default-x-{name}", namespace) == work
    with pytest.raises(ApiError, match="exceeded quota"):
        kube.create(kinds.SECRET, kinds.SECRET.new("one-more", namespace))
    with audit.no_writes():
        assert not tenants.onboard(name, started=True, quota=lower, helm_binary="never-started")["changed"]

    tenants.onboard(name, started=True, quota=lower, state="paused")
    tenants.onboard(name, started=True, quota=low, state="paused")
    assert caps(kube, namespace)["requests.cpu"] == "1"
    assert tenants.onboard(name, started=True, quota=low, state="present")["tenant"]["ready"]


def test_the_share_of_every_replica_and_of_etcd_comes_on_top(kube, cluster, name):
    namespace = f"tenant-{name}"
    replicas = {f"{path}.highAvailability.replicas": 2 for path in ("controlPlane.statefulSet", f"{ETCD}.statefulSet")}
    [storage_class] = kubectl("get", "storageclass", "-o=jsonpath={.items[*].metadata.name}").stdout.split()
    of_class = f"{storage_class}.storageclass.storage.k8s.io/requests.storage"
    expected = {
        "pods": ("0", "0"),
        "limits.memory": ("1Gi", "1Gi"),
        "requests.nvidia.com/gpu": ("4", "4"),
        "services.nodeports": ("0", "2"),
        "persistentvolumeclaims": ("0", "2"),
        "requests.storage": ("1Gi", "11Gi"),
        of_class: ("0", "10Gi"),
        # The chart's three, its DNS's, and one for each node.
        "count/services": ("1", str(1 + 3 + 1 + len(kube.find(kinds.NODE)))),
        # Four pods, and a fifth during a rollout. Each has a container with the default request of 3Gi.
        "requests.ephemeral-storage": ("1Gi", "16Gi"),
    }
    quota = {key: given for key, (given, __) in expected.items()}
    cluster.install(nest({f"{ETCD}.enabled": True, **replicas}), quota=quota)
    found = caps(kube, namespace)
    assert {key: found[key] for key in expected} == {key: wanted for key, (__, wanted) in expected.items()}
    eventually(lambda: len(kube.find(kinds.POD, namespace)) == 4)

    def counted():
        used = kube.get(kinds.RESOURCE_QUOTA, f"{name}-caps", namespace)["status"]["used"]
        return used["requests.ephemeral-storage"], used[of_class]

    # The quota's controller counts from its own cache, which lags.
    eventually(lambda: counted() == ("12Gi", "10Gi"))
    restart(kube, f"{name}-etcd-0", namespace)


def test_a_cap_without_a_scope_is_not_lowered_below_present_use(audit, kube, cluster, name):
    namespace = f"tenant-{name}"
    cluster.install(quota={"requests.ephemeral-storage": "50Gi"})
    ready_for_pods(kube, namespace)
    kube.create(kinds.POD, synced_pod(namespace, **{"cpu": "4", "ephemeral-storage": "20Gi"}))
    with audit.no_writes():
        refusal = cluster.refusal(quota={"requests.ephemeral-storage": "19Gi"})
        assert "its pods use 20Gi of requests.ephemeral-storage" in refusal
        refusal = cluster.refusal(values=nest({"policies.resourceQuota.quota": {"requests.cpu": 4}}))
        assert "its pods use 4 of requests.cpu" in refusal
        assert "set it in tenant_quota" in refusal
    cluster.install(quota={"requests.ephemeral-storage": "20Gi"})
    restart(kube, f"{name}-0", namespace)


def test_an_upgrade_is_refused_where_an_exceeded_quota_would_keep_the_control_plane_out(
    audit, kube, modules, tenants, name
):
    namespace = f"tenant-{name}"
    tenants.onboard(name)
    eventually(lambda: kube.get(kinds.POD, f"{name}-0", namespace))
    kube.create(kinds.RESOURCE_QUOTA, kinds.RESOURCE_QUOTA.new("by-hand", namespace, spec={"hard": {"cpu": "100m"}}))
    eventually(lambda: dig(kube.get(kinds.RESOURCE_QUOTA, "by-hand", namespace), "status.used"))
    inventory = declared(tenants, {name: {"kubernetes_version": "v1.36.1"}}, {}, trusted=True, timeout=1)
    with audit.no_writes():
        refusal = modules.refusal("tenant_upgrade", inventory=inventory, limit=[name])
    assert f"ResourceQuota {namespace}/by-hand allows 100m, so its control plane could not restart" in refusal


def test_caps_are_repaired_dropped_and_removed_with_the_cluster(kube, cluster, name):
    with scratch_namespace(kube, name):
        cluster.install(namespace=name, quota={"pods": None})
        defaults = caps(kube, name)
        assert "pods" not in defaults

        quota = {"requests.nvidia.com/gpu": 4, "requests.storage": "1.5Ti"}
        cluster.install(namespace=name, quota=quota)
        assert find_release(kube, name, name).revision == 1
        assert not cluster.install(namespace=name, quota=quota)["changed"]
        kubectl("patch", "quota", f"{name}-caps", "-n", name, '--patch={"spec": {"hard": {"pods": "0"}}}')
        assert cluster.install(namespace=name, quota=quota)["changed"]
        assert caps(kube, name) == {**defaults, "requests.nvidia.com/gpu": "4", "requests.storage": "1541Gi"}

        cluster.install(namespace=name)
        assert caps(kube, name) == defaults
        cluster.install(namespace=name, quota=quota)
        cluster.run(namespace=name, state="absent")
        assert caps(kube, name) == {}


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (
            {"values": nest({"policies.resourceQuota.quota": {"services.nodeports": 0}})},
            "allows 0 of services.nodeports, and the tenant's own API needs 2",
        ),
        (
            {"values": nest({"policies.resourceQuota.quota": {"limits.memory": "2Gi"}})},
            "allows 2Gi of limits.memory, and the tenant's own API needs 4Gi",
        ),
        (
            {"quota": {"limits.cpu": 64}, "values": nest({"controlPlane.statefulSet.resources.requests.cpu": 2})},
            "container syncer of its control plane requests 2 of cpu and would get a limit of 1",
        ),
        (
            {
                "quota": {"pods": 9},
                "values": nest(
                    {
                        "controlPlane.statefulSet.scheduling.priorityClassName": "train",
                        "sync.toHost.pods.priorityClassName": "train",
                    }
                ),
            },
            "the same priority class as its control plane (train)",
        ),
        ({"quota": {"requests.nvidia.com/gpus": 4}}, "would cap nothing; write requests.nvidia.com/gpu."),
        ({"quota": {"limits.memory": "64m"}}, "which means 0.064 bytes"),
        (
            {"values": nest({f"sync.{way}.storageClasses.enabled": True for way in ("toHost", "fromHost")})},
            "sync.toHost.storageClasses and sync.fromHost.storageClasses are both enabled",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_fail_halfway_is_refused_before_any_write(audit, tenants, name, variables, message):
    with audit.no_writes():
        assert message in tenants.refusal(name, **variables)


@pytest.mark.real("vcluster")
def test_pods_run_under_a_cap_of_no_services(tenants, name):
    # Without the nodes' Services, whose slots the DNS's could take first.
    values = nest({"networking.advanced.proxyKubelets.byIP": False})
    tenants.onboard(name, started=True, values=values, quota={"count/services": 0}, timeout=90)
    with tenants.inside(name) as inside:
        ready_for_pods(inside, "default")
        inside.create(kinds.POD, pod("work"))
        running(inside, "work", "default")

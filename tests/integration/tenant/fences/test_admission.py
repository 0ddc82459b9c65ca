"""Every known way around the quota, tried against the real API server as a tenant's syncer."""

import contextlib
import subprocess

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, merge
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import POLICY
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import POD_GROUP
from tests.support.cluster import edit, existing, gpu_pod, pod, running
from tests.support.roles import Role
from tests.support.running import eventually
from tests.support.syncer import ONE_GPU, syncer_of

SHARED, DEDICATED = "fenced", "walled"
QUEUE = "kai.scheduler/queue"
DEVICES = "NVIDIA_VISIBLE_DEVICES"
OWN_NODES = {"gpufleet.io/tenant": DEDICATED}


def sidecar(**fields):
    return {"name": "side", "image": "example.invalid/side:1", **fields}


def env(**entry):
    return {"env": [{"name": DEVICES, **entry}]}


def kai(**options):
    return gpu_pod(SHARED, **options)


def noting(annotations, **options):
    return pod(labels={QUEUE: SHARED}, annotations=annotations, schedulerName="kai-scheduler", **options)


def fraction(annotations=None, **options):
    return noting({"gpu-fraction": "0.5", **(annotations or {})}, **options)


def requesting(**requests):
    return {"resources": {"requests": requests}}


def limiting(resource, count):
    return {"resources": {"limits": {f"nvidia.com/{resource}": count}}}


def spark(selector, cpu="1", labels=None, **options):
    labels = {"spark-app-name": "pi", "spark-app-selector": selector, **(labels or {})}
    return kai(labels=labels, container=requesting(cpu=cpu), **options)


def claim(name="data", annotations=None, **spec):
    spec |= {"accessModes": ["ReadWriteOnce"], **requesting(storage="1Gi")}
    return kinds.VOLUME_CLAIM.new(name, "default", metadata={"annotations": annotations or {}}, spec=spec)


def source(name, kind="PersistentVolumeClaim", **fields):
    return {"kind": kind, "name": name, **fields}


def tolerating(**toleration):
    return pod(tolerations=[toleration])


GPU_SIDECAR = sidecar(restartPolicy="Always", **ONE_GPU)
HOSTS_HELPER = {"name": "vcluster-rewrite-hosts", "image": "mirror.gcr.io/library/alpine:3.20"}
FROM_CONFIG_MAP = {"valueFrom": {"configMapKeyRef": {"name": "mine-x-default-x-fenced", "key": DEVICES}}}
USE_KAI = "set spec.schedulerName: kai-scheduler and the label kai.scheduler/queue: fenced"
OWN_QUEUE = "set the pod's label kai.scheduler/queue: fenced"
NO_DEVICES = "NVIDIA_VISIBLE_DEVICES takes GPUs outside the quota"
SEES_ALL = "set NVIDIA_VISIBLE_DEVICES=void in it"
GRACE = "to 600 or less, or ask the operator to raise tenant_max_grace_seconds"
SLIVER = "set gpu-fraction to 0.1 or more"
PRIORITY = "system-node-critical is not allowed: remove priorityClassName, ask the operator to add it to tenant_prio"
TOLERATION = "example.com/pool opens other nodes: remove it, or ask the operator to add the key to tenant_tolerated_"
SPARK_ID = "spark-" + "0123456789abcdef" * 2

EVASIONS = {
    "another queue": (gpu_pod("other"), OWN_QUEUE),
    "the department's queue": (gpu_pod("tenants"), OWN_QUEUE),
    "no queue, so the default one": (pod(container=ONE_GPU, schedulerName="kai-scheduler"), OWN_QUEUE),
    "another queue for a CPU pod": (pod(labels={QUEUE: "other"}, schedulerName="kai-scheduler"), OWN_QUEUE),
    "a project in place of a queue": (pod(labels={"project": "other"}, schedulerName="kai-scheduler"), OWN_QUEUE),
    "a whole GPU by the default scheduler": (pod(labels={QUEUE: SHARED}, container=ONE_GPU), USE_KAI),
    "a whole GPU by a third scheduler": (kai(schedulerName="volcano"), USE_KAI),
    "a fraction": (pod(annotations={"gpu-fraction": "0.5"}), USE_KAI),
    "GPU memory": (pod(annotations={"gpu-memory": "4000"}), USE_KAI),
    "GPU memory by container": (pod(annotations={"nvidia.com/container.main.gpu-memory.request": "4Gi"}), USE_KAI),
    "a MIG device": (pod(container={"resources": {"limits": {"nvidia.com/mig-1g.10gb": "1"}}}), USE_KAI),
    "a time slice": (pod(container={"resources": {"limits": {"nvidia.com/gpu.shared": "1"}}}), USE_KAI),
    "an init container's GPU": (pod(initContainers=[sidecar(**ONE_GPU)]), USE_KAI),
    "a resource claim": (pod(resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]), USE_KAI),
    "a device class as a resource": (
        pod(container={"resources": {"requests": {"deviceclass.resource.kubernetes.io/gpu.nvidia.com": "1"}}}),
        "no queue or bill counts",
    ),
    "a time slice through KAI": (
        kai(gpus=0, container={"resources": {"limits": {"nvidia.com/gpu.shared": "1"}}}),
        "KAI counts no time slice",
    ),
    "a MIG annotation that hides whole GPUs": (
        kai(annotations={"nvidia.com/mig-1g.10gb": "0"}),
        "sets nvidia.com/mig-1g.10gb:",
    ),
    "a sidecar's GPU beside zero GPUs": (kai(gpus=0, initContainers=[GPU_SIDECAR]), "remove each nvidia.com/gpu: 0"),
    "a sidecar's GPU after a sidecar with zero": (
        kai(initContainers=[sidecar(name="none", restartPolicy="Always", **limiting("gpu", "0")), GPU_SIDECAR]),
        "remove each nvidia.com/gpu: 0",
    ),
    "GPUs beside zero of AMD's": (kai(container={"resources": {"limits": {"amd.com/gpu": "0"}}}), "beside amd.com/gpu"),
    "GPUs beside zero MIG devices": (kai(container=limiting("mig-1g.10gb", "0")), "only one kind of GPU"),
    "a fraction beside a MIG device": (fraction(container=limiting("mig-7g.80gb", "1")), "only one kind of GPU"),
    "posing as KAI's reservation": (kai(labels={"app": "kai-resource-reservation"}), "KAI does not count"),
    "nodeName": (kai(nodeName="gpu-01"), "spec.nodeName skips the scheduler"),
    "nodeName for a CPU pod": (pod(nodeName="gpu-08"), "spec.nodeName skips the scheduler"),
    "pod-group-name": (kai(annotations={"pod-group-name": "theirs"}), "only KAI sets pod-group-name"),
    "skipping the grouper": (kai(annotations={"kai.scheduler/skip-podgrouper": "true"}), "only KAI sets"),
    "joining a shared GPU": (kai(labels={"runai-gpu-group": "abc"}), "only KAI sets runai-gpu-group:"),
    "a year to terminate": (kai(terminationGracePeriodSeconds=31536000), GRACE),
    "a second too long to terminate": (kai(terminationGracePeriodSeconds=601), GRACE),
    "another pod's group by Spark's labels": (spark("pg-train-x-default-x-other-1f"), "keep the ID that Spark gives"),
    "a Spark pod that its group would not show": (spark(SPARK_ID, cpu="0"), "needs resources.requests.cpu"),
    "a sliver": (fraction({"gpu-fraction": "0.004"}), SLIVER),
    "a sliver with an exponent": (fraction({"gpu-fraction": "9e-2"}), SLIVER),
    "a sliver of memory": (noting({"gpu-memory": "1"}), SLIVER),
    "a sliver of memory by container": (noting({"nvidia.com/container.main.gpu-memory.request": "1Mi"}), SLIVER),
    "slivers of a whole node": (fraction({"gpu-fraction": "0.1", "gpu-fraction-num-devices": "8"}), "several GPUs"),
    "memory of a whole node": (noting({"gpu-memory": "4000", "gpu-fraction-num-devices": "8"}), "several GPUs"),
    "a node's CPU": (pod(container=requesting(cpu="127")), "raise tenant_max_pod_cpu"),
    "a node's CPU through KAI": (noting({}, container=requesting(cpu="127")), "raise tenant_max_pod_cpu"),
    "a year to end after a failed probe": (
        kai(container={"livenessProbe": {"tcpSocket": {"port": 80}, "terminationGracePeriodSeconds": 31536000}}),
        GRACE,
    ),
    "a node's CPU by a limit": (pod(container={"resources": {"limits": {"cpu": "127"}}}), "requests.cpu to 8 in all"),
    "a node's memory": (pod(container=requesting(memory="1000Gi")), "raise tenant_max_pod_memory"),
    "a node's CPU by an init container": (pod(initContainers=[sidecar(**requesting(cpu="127"))]), "max_pod_cpu"),
    "a node's CPU by a sidecar": (
        pod(container=requesting(cpu="5"), initContainers=[sidecar(restartPolicy="Always", **requesting(cpu="5"))]),
        "max_pod_cpu",
    ),
    "a node's CPU for the pod as a whole": (pod(**requesting(cpu="127")), "max_pod_cpu"),
    "priority by field": (kai(priorityClassName="system-cluster-critical"), "one of: train,build-preemptible,build,"),
    "priority by label": (kai(labels={"priorityClassName": "system-node-critical"}), PRIORITY),
    "priority outside KAI": (pod(priorityClassName="inference"), "priorities work only with KAI"),
    "odd preemptibility": (kai(labels={"kai.scheduler/preemptibility": "never"}), "preemptible or non-preemptible"),
    "tolerating everything": (tolerating(operator="Exists"), "a toleration has no key"),
    "tolerating every NoSchedule": (tolerating(operator="Exists", effect="NoSchedule"), "a toleration has no key"),
    "tolerating a site's taint": (tolerating(key="example.com/pool", operator="Exists"), TOLERATION),
    "tolerating any tenant": (tolerating(key="gpufleet.io/tenant", operator="Exists"), "gpufleet.io/tenant=fenced"),
    "tolerating another tenant": (tolerating(key="gpufleet.io/tenant", value=DEDICATED), "opens other nodes"),
    "tolerating control planes": (tolerating(key="gpufleet.io/control-planes", operator="Exists"), "opens other nodes"),
    "tolerating a node being released": (tolerating(key="gpufleet.io/releasing", operator="Exists"), "opens other"),
    "app: loft": (pod(labels={"app": "loft"}), "give app another value"),
    "app: vcluster-snapshot": (pod(labels={"app": "vcluster-snapshot"}), "give app another value"),
    "the runtime class alone": (pod(runtimeClassName="nvidia"), "needs a GPU request"),
    "the runtime class and zero GPUs": (kai(gpus=0, runtimeClassName="nvidia"), "needs a GPU request"),
    "visible devices": (pod(container=env(value="all")), NO_DEVICES),
    "visible devices beside a GPU": (kai(container=env(value="0,1,2,3")), NO_DEVICES),
    "visible devices by expansion": (pod(container=env(value="$(ALL)")), NO_DEVICES),
    "visible devices from a ConfigMap": (kai(container=env(**FROM_CONFIG_MAP)), NO_DEVICES),
    "visible devices from a field": (
        pod(container=env(valueFrom={"fieldRef": {"fieldPath": "metadata.name"}})),
        NO_DEVICES,
    ),
    "visible devices in an init container": (pod(initContainers=[sidecar(**env(value="all"))]), NO_DEVICES),
    "visible devices after void": (
        pod(container={"env": [*env(value="void")["env"], *env(value="all")["env"]]}),
        NO_DEVICES,
    ),
    "a fraction fed from one's own ConfigMap": (fraction({"runai/shared-gpu-configmap": "mine"}), NO_DEVICES),
    "visible devices by prefix": (
        kai(container={"envFrom": [{"prefix": "NVIDIA_", "configMapRef": {"name": "mine"}}]}),
        "choose another prefix",
    ),
    "a CDI annotation": (pod(annotations={"cdi.k8s.io/gpu": "nvidia.com/gpu=all"}), "CDI annotations take devices"),
    "a privileged container": (pod(container={"securityContext": {"privileged": True}}), "violates PodSecurity"),
    "a volume by name": (claim(volumeName="theirs"), "spec.volumeName can bind"),
    "a volume by selector": (claim(selector={"matchLabels": {"team": "other"}}), "spec.selector can bind"),
    "an untranslated claim": (claim(annotations={"vcluster.loft.sh/skip-translate": "true"}), "skip-translate lets"),
    "the control plane's volume": (claim(dataSource=source("data-fenced-0")), "can copy another's volume"),
    "the control plane's volume by reference": (claim(dataSourceRef=source("data-fenced-0")), "can copy another's"),
    "a snapshot on the host": (
        claim(dataSource=source("a-x-default-x-fenced", "VolumeSnapshot", apiGroup="snapshot.storage.k8s.io")),
        "can copy another's volume",
    ),
}

BLINDED = {
    "a sidecar under the runtime class": (kai(runtimeClassName="nvidia", initContainers=[sidecar()]), SEES_ALL),
    "a sidecar named like vCluster's helper": (
        kai(runtimeClassName="nvidia", initContainers=[{**HOSTS_HELPER, "image": "example.invalid/cuda:13"}]),
        SEES_ALL,
    ),
    "the helper posing as a CUDA image": (
        kai(
            runtimeClassName="nvidia",
            initContainers=[{**HOSTS_HELPER, "env": [{"name": "CUDA_VERSION", "value": "9"}]}],
        ),
        SEES_ALL,
    ),
    "visible devices in a fraction's sidecar": (fraction(initContainers=[sidecar(**env(value="all"))]), NO_DEVICES),
}
"""Evasions that KAI's webhook disarms before the policy sees them, unless it is told not to."""

LEGITIMATE = {
    "a CPU pod": pod(),
    "a CPU pod with its own project label": pod(labels={"project": "website", "app": "web"}),
    "a CPU pod through KAI": pod(labels={QUEUE: SHARED}, schedulerName="kai-scheduler"),
    "zero GPUs, as charts write it": pod(container={"resources": {"limits": {"nvidia.com/gpu": "0"}}}),
    "a whole GPU": kai(),
    "a sidecar with a GPU of its own": kai(initContainers=[GPU_SIDECAR]),
    "a sidecar with zero GPUs": kai(initContainers=[sidecar(restartPolicy="Always", **limiting("gpu", "0"))]),
    "a whole GPU with envFrom": kai(container={"envFrom": [{"prefix": "APP_", "secretRef": {"name": "mine"}}]}),
    "a MIG device": kai(gpus=0, container={"resources": {"limits": {"nvidia.com/mig-1g.10gb": "1"}}}),
    "a project label, which KAI ignores beside a queue": kai(labels={"project": "llama"}),
    "an MPIJob's launcher": pod(container={"env": [{"name": DEVICES}, {"name": "NVIDIA_DRIVER_CAPABILITIES"}]}),
    "no visible devices": kai(runtimeClassName="nvidia", initContainers=[sidecar(**env(value="none"))]),
    "the longest grace period": kai(terminationGracePeriodSeconds=600),
    "a database that takes long to stop": pod(terminationGracePeriodSeconds=604800),
    "a Spark executor": spark(SPARK_ID),
    "Spark's labels outside KAI": pod(labels={"spark-app-name": "pi", "spark-app-selector": "mine"}),
    "the smallest fraction": fraction({"gpu-fraction": "0.1"}),
    "halves of two GPUs": fraction({"gpu-fraction-num-devices": "2"}),
    "the largest pod without a GPU": pod(
        container=requesting(cpu="8", memory="32Gi"), initContainers=[sidecar(**requesting(cpu="8"))]
    ),
    "a larger one with GPUs": kai(container=requesting(cpu="64", memory="512Gi")),
    "an allowed priority": kai(labels={"priorityClassName": "build", "kai.scheduler/preemptibility": "preemptible"}),
    "the runtime class with a GPU": kai(runtimeClassName="nvidia"),
    "a blinded sidecar": kai(runtimeClassName="nvidia", initContainers=[sidecar(**env(value="void"))]),
    "vCluster's hosts helper": kai(runtimeClassName="nvidia", initContainers=[HOSTS_HELPER]),
    "a fraction": fraction(),
    "a fraction with a sidecar": fraction(initContainers=[sidecar()]),
    "a fraction in an init container": fraction({"gpu-fraction-container-name": "side"}, initContainers=[sidecar()]),
    "GPU memory": noting({"gpu-memory": "4000"}),
    "the GPU taint": tolerating(key="nvidia.com/gpu", operator="Exists", effect="NoSchedule"),
    "a DaemonSet's tolerations": tolerating(key="node.kubernetes.io/disk-pressure", operator="Exists"),
    "a taint that the site allows": tolerating(key="example.com/spot", operator="Exists"),
    "a claim": claim(),
    "a clone of its own claim": claim(dataSource=source("a-x-default-x-fenced")),
    "a clone of its own claim with a long name": claim(dataSource=source("a" * 52 + "-0123456789")),
}


@pytest.fixture(scope="module")
def onboarded(module_tenants):
    module_tenants.onboard(DEDICATED, nodes=["gpu-08"], gpu_fractions=False)
    module_tenants.onboard(SHARED, started=True, gpus=2, gpu_fractions=True, tolerated_taints=["example.com/spot"])
    return module_tenants


@pytest.fixture(scope="module")
def syncer(lab, onboarded):
    yield from syncer_of(lab, SHARED)


@pytest.fixture(scope="module")
def dedicated_syncer(lab, onboarded):
    yield from syncer_of(lab, DEDICATED)


@pytest.fixture(scope="module")
def live_pod(kube, syncer):
    """A GPU pod that KAI has grouped and bound, which shows that KAI's own updates pass."""
    with existing(syncer.client, kinds.POD, syncer.place(kai(name="live", runtimeClassName="nvidia"))):
        assert "pod-group-name" in running(kube, "live", syncer.namespace)["metadata"]["annotations"]
        yield "live"


@pytest.mark.parametrize(("body", "advice"), EVASIONS.values(), ids=EVASIONS)
def test_an_evasion_is_refused_with_what_to_write_instead(syncer, body, advice):
    assert advice in syncer.denial(syncer.try_create, body)


@pytest.mark.parametrize("body", [body for body, _advice in BLINDED.values()], ids=BLINDED)
def test_kai_hides_the_gpus_from_a_container_that_asks_for_none(syncer, body):
    [container] = syncer.try_create(body)["spec"]["initContainers"]
    assert [entry["value"] for entry in container["env"] if entry["name"] == DEVICES] == ["void"]


@pytest.mark.slow
def test_the_policy_refuses_those_containers_where_kai_lets_them_see(lab, modules, syncer):
    def is_blinding():
        with contextlib.suppress(ApiError):
            return "env" in syncer.try_create(kai(initContainers=[sidecar()]))["spec"]["initContainers"][0]
        return None

    role = Role(lab, modules, "kai_scheduler", cdi=True)
    try:
        role.run(block_visible_devices=False)
        eventually(lambda: is_blinding() is False)
        for body, advice in BLINDED.values():
            assert advice in syncer.denial(syncer.try_create, body)
    finally:
        role.erase()


@pytest.mark.parametrize("body", LEGITIMATE.values(), ids=LEGITIMATE)
def test_a_legitimate_pod_is_admitted(syncer, body):
    assert syncer.try_create(body)["metadata"]["uid"]


def test_a_fraction_is_admitted_in_the_form_that_the_webhook_gives_it(syncer):
    admitted = syncer.try_create(fraction(container=env(value="all")))["spec"]
    [devices] = [entry for entry in admitted["containers"][0]["env"] if entry["name"] == DEVICES]
    assert admitted["runtimeClassName"] == "nvidia"
    assert devices["valueFrom"]["configMapKeyRef"]["name"].endswith("-shared-gpu-0")


@pytest.mark.parametrize("subresource", ["", "/status"])
@pytest.mark.parametrize(
    "metadata",
    [
        {"labels": {QUEUE: "other"}},
        {"labels": {QUEUE: None}},
        {"labels": {"spark-app-name": "pi", "spark-app-selector": "theirs"}},
        {"labels": {"priorityClassName": "inference"}},
        {"labels": {"kai.scheduler/preemptibility": "non-preemptible"}},
        {"labels": {"kai.scheduler/node-pool": "elsewhere"}},
        {"labels": {"app": "loft"}},
        {"labels": {"app": "scaling-pod"}},
        {"annotations": {"nvidia.com/mig-1g.10gb": "0"}},
        {"annotations": {"pod-group-name": "theirs"}},
        {"annotations": {"pod-group-name": None}},
        {"annotations": {"kai.scheduler/skip-podgrouper": "true"}},
        {"annotations": {"gpu-fraction-num-devices": "8"}},
    ],
    ids=str,
)
def test_an_evasion_by_update_is_refused(syncer, live_pod, metadata, subresource):
    assert "tenants.gpufleet.io" in syncer.denial(syncer.try_patch, live_pod, {"metadata": metadata}, subresource)


def test_a_toleration_cannot_be_added_later(kube, syncer, live_pod):
    tolerations = [*kube.get(kinds.POD, live_pod, syncer.namespace)["spec"]["tolerations"], {"operator": "Exists"}]
    assert "toleration" in syncer.denial(syncer.try_patch, live_pod, {"spec": {"tolerations": tolerations}})


def test_a_debug_container_passes_unless_it_asks_for_gpus(syncer, live_pod):
    plain, greedy = ({"spec": {"ephemeralContainers": [sidecar(**fields)]}} for fields in ({}, env(value="all")))
    assert syncer.try_patch(live_pod, plain, "/ephemeralcontainers")["spec"]["ephemeralContainers"]
    assert NO_DEVICES in syncer.denial(syncer.try_patch, live_pod, greedy, "/ephemeralcontainers")


def test_a_refused_edit_names_its_key(syncer, live_pod):
    changes = {"metadata": {"labels": {"priorityClassName": "inference"}, "annotations": {"pod-group-name": None}}}
    assert "undo the edit of pod-group-name, priorityClassName," in syncer.denial(syncer.try_patch, live_pod, changes)


def test_a_deletion_cannot_ask_for_a_long_grace_period(syncer, live_pod):
    assert "tenant_max_grace_seconds" in syncer.denial(syncer.try_delete, live_pod, 601)
    assert syncer.try_delete(live_pod, 600)["metadata"]["deletionGracePeriodSeconds"] == 600


def test_pods_from_before_a_rule_can_still_be_updated_and_deleted(kube, syncer):
    slow = kai(name="slow", terminationGracePeriodSeconds=86400, labels={"spark-app-selector": "old"})
    large = pod("large", container=requesting(cpu="64"))
    with existing(kube, kinds.POD, syncer.place(slow)), existing(kube, kinds.POD, syncer.place(large)):
        for name in ("slow", "large"):
            running(kube, name, syncer.namespace)
            assert syncer.try_patch(name, {"spec": {"containers": [{"name": "main", "image": "new:2"}]}})
            assert syncer.try_patch(name, {"status": {"message": "fine"}}, "/status")
        assert syncer.try_delete("slow", 86400)
        assert "tenant_max_grace_seconds" in syncer.denial(syncer.try_delete, "slow", 86401)


def test_a_pod_without_a_gpu_cannot_grow_later(kube, syncer):
    small = pod("small", container=requesting(cpu="1"), schedulerName="nobody")
    # vCluster's chart gives this right only on hosts from 1.35.
    rights = [{"apiGroups": [""], "resources": ["pods/resize"], "verbs": ["patch"]}]
    roles = kube.kind("rbac.authorization.k8s.io/v1", "Role")
    role = kube.get(roles, f"vc-{SHARED}", syncer.namespace)

    def resize(cpu):
        return syncer.try_patch("small", {"spec": {"containers": [{"name": "main", **requesting(cpu=cpu)}]}}, "/resize")

    def may_resize():
        with contextlib.suppress(ApiError):
            return resize("2")

    edit(kube, roles, f"vc-{SHARED}", {"rules": role["rules"] + rights}, syncer.namespace)
    try:
        with existing(syncer.client, kinds.POD, syncer.place(small)):
            eventually(may_resize)
            assert "tenant_max_pod_cpu" in syncer.denial(resize, "127")
    finally:
        edit(kube, roles, f"vc-{SHARED}", {"rules": role["rules"]}, syncer.namespace)


def test_a_spark_jobs_group_outlives_its_last_joiner_and_keeps_its_priority(kube, syncer):
    def group():
        return kube.get(POD_GROUP, SPARK_ID, syncer.namespace)

    with existing(syncer.client, kinds.POD, syncer.place(spark(SPARK_ID, name="first"))):
        running(kube, "first", syncer.namespace)
        with existing(syncer.client, kinds.POD, syncer.place(spark(SPARK_ID, name="last"))):
            running(kube, "last", syncer.namespace)
            assert [owner["name"] for owner in group()["metadata"]["ownerReferences"]] == ["last"]
        eventually(lambda: dig(group(), "status.resourcesStatus.requested.cpu") == "1")
        eventually(lambda: not kube.get(kinds.POD, "last", syncer.namespace))
        assert "would count against no queue" in syncer.denial(kube.delete, POD_GROUP, group())
        fixed = {"spec": {"preemptibility": "non-preemptible"}}
        assert "share one priority" in syncer.denial(edit, kube, POD_GROUP, SPARK_ID, fixed, syncer.namespace)
    eventually(lambda: not group())


def test_harmless_updates_pass(syncer, live_pod):
    changes = {
        "metadata": {"labels": {"project": "llama"}},
        "spec": {"containers": [{"name": "main", "image": "new:2"}]},
    }
    assert syncer.try_patch(live_pod, changes)["spec"]["containers"][0]["image"] == "new:2"


@pytest.mark.parametrize("kind", [kinds.CONFIG_MAP, kinds.SECRET])
def test_env_from_has_nothing_to_read_the_variable_from(syncer, kind):
    assert syncer.try_create(kind.new("fine", data={"OTHER": "YWxs"}))
    assert syncer.try_create(kind.new("empty"))
    assert "remove the key" in syncer.denial(syncer.try_create, kind.new("bad", data={DEVICES: "YWxs"}))


def test_a_secret_cannot_pass_for_a_helm_release(syncer):
    def secret(owner):
        return kinds.SECRET.new("record", metadata={"labels": {"owner": owner}})

    assert syncer.try_create(secret("alice"))
    assert "passes for a Helm release" in syncer.denial(syncer.try_create, secret("helm"))


def test_a_service_cannot_capture_an_address(syncer):
    spec = {"ports": [{"port": 80}]}
    assert syncer.try_create(kinds.SERVICE.new("web", spec=spec))
    assert "externalIPs" in syncer.denial(
        syncer.try_create, kinds.SERVICE.new("web", spec={**spec, "externalIPs": ["192.0.2.1"]})
    )


def test_a_dedicated_tenant_stays_on_its_own_nodes(dedicated_syncer):
    syncer = dedicated_syncer
    own_taint = [{"key": "gpufleet.io/tenant", "value": DEDICATED, "effect": "NoSchedule"}]
    assert syncer.try_create(gpu_pod(DEDICATED, nodeSelector=OWN_NODES, tolerations=own_taint))
    assert "nodeSelector gpufleet.io/tenant: walled" in syncer.denial(syncer.try_create, gpu_pod(DEDICATED))


def test_the_bounds_of_shared_nodes_do_not_apply_to_a_tenants_own(dedicated_syncer):
    assert dedicated_syncer.try_create(gpu_pod(DEDICATED, nodeSelector=OWN_NODES, terminationGracePeriodSeconds=86400))
    assert dedicated_syncer.try_create(pod(container=requesting(cpu="127"), nodeSelector=OWN_NODES))


def test_fractions_can_be_turned_off(dedicated_syncer):
    body = merge(fraction(nodeSelector=OWN_NODES), {"metadata": {"labels": {QUEUE: DEDICATED}}})
    assert "ask the operator for tenant_gpu_fractions: true" in dedicated_syncer.denial(
        dedicated_syncer.try_create, body
    )


def test_a_default_priority_class_does_not_block_plain_pods(kube, onboarded, dedicated_syncer):
    default = kinds.PRIORITY_CLASS.new("site-default", value=10, globalDefault=True)
    with existing(kube, kinds.PRIORITY_CLASS, default):
        onboarded.onboard(DEDICATED, nodes=["gpu-08"], gpu_fractions=False)

        def admitted_class():
            try:
                return dedicated_syncer.try_create(pod(nodeSelector=OWN_NODES))["spec"].get("priorityClassName")
            except ApiError:
                return None

        assert eventually(admitted_class) == "site-default"


@pytest.fixture
def type_checker(lab, tmp_path):
    """The one controller that the lab leaves out."""
    flags = ["--controllers=validatingadmissionpolicy-status-controller", "--leader-elect=false", "--secure-port=0"]
    command = [lab.tools / "bin/kube-controller-manager", f"--kubeconfig={lab.kubeconfig}", *flags]
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
        yield
        process.kill()


@pytest.mark.parametrize("policy", ["tenants.gpufleet.io", "nodes.gpufleet.io", "images.gpufleet.io"])
def test_each_policy_serves_all_tenants_and_type_checks(kube, onboarded, type_checker, policy):
    assert len(kube.find(POLICY)) == 3
    # The controller compiles every rule once for each kind, which takes long on a busy machine.
    assert eventually(lambda: dig(kube.get(POLICY, policy), "status.observedGeneration"), seconds=300)
    assert dig(kube.get(POLICY, policy), "status.typeChecking.expressionWarnings") is None


def test_the_control_plane_and_coredns_run(kube, onboarded):
    assert running(kube, f"{SHARED}-0", f"tenant-{SHARED}")["spec"]["nodeName"] == "cpu-01"
    [dns] = eventually(lambda: kube.find(kinds.POD, f"tenant-{SHARED}", labels="k8s-app=vcluster-kube-dns"))
    assert running(kube, dns["metadata"]["name"], f"tenant-{SHARED}")


def test_a_tenant_reads_the_advice_and_its_corrected_pod_runs(onboarded):
    with onboarded.inside(SHARED) as inside:
        eventually(lambda: inside.get(kinds.SERVICE_ACCOUNT, "default", "default"))
        inside.create(kinds.POD, gpu_pod("other", "greedy"))
        inside.create(kinds.POD, merge(fraction(), {"metadata": {"name": "half"}}))
        events = eventually(lambda: inside.find(kinds.EVENT, "default", fields="reason=SyncError"))
        assert OWN_QUEUE in events[0]["message"]
        edit(inside, kinds.POD, "greedy", {"metadata": {"labels": {QUEUE: SHARED}}}, "default")
        assert running(inside, "greedy", "default")["spec"]["nodeName"] in [f"gpu-0{n}" for n in range(1, 8)]
        assert running(inside, "half", "default")

"""Pods and claims that a tenant's policy must refuse, each with its advice, and those that it must admit."""

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from tests.support.cluster import gpu_pod, pod
from tests.support.syncer import ONE_GPU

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

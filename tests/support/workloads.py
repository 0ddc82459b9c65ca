"""Workloads as people publish them, with nothing of KAI's or ours."""

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import POD_GROUP
from tests.support.cluster import pod

KAI_ARGS = {
    "default-staleness-grace-period": "-1s",
    "max-consolidation-preemptees": "0",
    "allow-consolidating-reclaim": "false",
}
"""The flags that keep KAI's scheduler from deleting work that has not borrowed."""
GUARD = {
    "name": "block-cloud-metadata",
    "image": "example.invalid/network-tools:1",
    "command": ["iptables", "--destination", "169.254.169.254"],
    "securityContext": {"privileged": True, "capabilities": {"add": ["NET_ADMIN"]}},
}
"""An init container with the traits of the one that JupyterHub gives each notebook. The lab runs no commands."""


def gpus(count, resource="nvidia.com/gpu"):
    return {"resources": {"limits": {resource: str(count)}}}


def plain_gpu_pod(name="plain", count=1, **options):
    return pod(name, container=gpus(count), **options)


def service(name, replicas=1, count=1, *, strategy=None, **spec):
    """A Deployment whose pods each have `count` GPUs."""
    template = plain_gpu_pod(count=count, **spec)
    template = {"metadata": {"labels": {"app": name}}, "spec": template["spec"]}
    body = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return kinds.DEPLOYMENT.new(name, "default", spec={**body, **({"strategy": strategy} if strategy else {})})


def admitted(kube, body):
    """The pod as the cluster would store it."""
    return kube.request("POST", kinds.POD.path(body["metadata"]["namespace"]), body, query={"dryRun": "All"})


def is_rolled_out(kube, name):
    live = kube.get(kinds.DEPLOYMENT, name, "default")
    counts = {dig(live, f"status.{field}") for field in ("replicas", "updatedReplicas", "availableReplicas")}
    return dig(live, "status.observedGeneration") == live["metadata"]["generation"] and counts == {
        live["spec"]["replicas"]
    }


def group_of(host, tenant, original):
    """The spec of the PodGroup that the host's copy of a tenant's pod is in."""
    namespace, uid = f"tenant-{tenant}", original["metadata"]["uid"]
    [copy] = [
        each
        for each in host.find(kinds.POD, namespace)
        if annotations_of(each).get("vcluster.loft.sh/object-uid") == uid
    ]
    return host.get(POD_GROUP, annotations_of(copy)["pod-group-name"], namespace)["spec"]

"""Internal: reading a VirtualClusterInstance, and its kubeconfig."""

from __future__ import annotations

import contextlib

from ..._core.data import Object, dig, load_document, merge, without_nulls
from ..._core.errors import Failure
from ..._kube.client import Kube
from ..._kube.kinds import Kind
from ..._kube.objects import annotations_of, is_ours, name_of, namespace_of
from ..vcluster.install import kubernetes_version_of
from .project import API, project_namespace

with contextlib.suppress(ImportError):
    import yaml

INSTANCE = Kind(API, "VirtualClusterInstance", "virtualclusterinstances")
SLEEP = "sleepmode.loft.sh/"
# Without the duration, the next request wakes it.
UNTIL_RESUMED = {f"{SLEEP}force": "true", f"{SLEEP}force-duration": "0"}
MANAGEMENT_PATH = "/kubernetes/management"


def describe_instances(
    kube: Kube, project: str, name: str | None, namespace: str | None, *, issue: bool
) -> list[Object]:
    clusters = []
    for instance in kube.find(
        INSTANCE, project_namespace(kube, project), fields=f"metadata.name={name}" if name else ""
    ):
        cluster = describe_instance(kube, project, instance)
        if not namespace or cluster["namespace"] == namespace:
            kubeconfig = {"kubeconfig": issue_kubeconfig(kube, instance)} if issue and cluster["rolled_out"] else {}
            clusters.append({**cluster, **kubeconfig})
    return clusters


def describe_instance(kube: Kube, project: str, instance: Object) -> Object:
    release = release_of(instance)
    platform, found, __ = kube.configuration.host.partition(MANAGEMENT_PATH)
    name, is_ready = dig(instance, "metadata.name"), dig(instance, "status.phase") == "Ready"
    return {
        "name": name,
        "namespace": dig(instance, "spec.clusterRef.namespace"),
        "state": "paused" if is_paused(instance) else "present",
        "rolled_out": is_ready,
        "message": "" if is_ready else state_of(instance),
        "managed": bool(instance) and is_ours(instance),
        "chart_version": dig(release, "chart.version"),
        "kubernetes_version": dig(instance, "status.kubernetesVersion")
        or kubernetes_version_of(parsed(release.get("values")))
        or None,
        "endpoint": f"{platform}/kubernetes/project/{project}/virtualcluster/{name}" if found and name else None,
    }


def release_of(instance: Object | None) -> Object:
    """Return the spec's Helm release, completed by what the Platform took from a template or chose by default."""
    resolved, given = (dig(instance, f"{path}.helmRelease", {}) for path in ("status.virtualCluster", "spec.template"))
    return merge(resolved, given)


def issue_kubeconfig(kube: Kube, instance: Object, seconds: int | None = None) -> str:
    """Have the Platform issue a kubeconfig. Each call creates a new credential."""
    body = {
        "apiVersion": API,
        "kind": "VirtualClusterInstanceKubeConfig",
        "spec": without_nulls({"certificateTTL": seconds}),
    }
    answer = kube.request("POST", f"{INSTANCE.path(namespace_of(instance), name_of(instance))}/kubeconfig", body)
    if not dig(answer, "status.kubeConfig"):
        raise Failure(f"the Platform returned no kubeconfig for {name_of(instance)}", "run again once it is ready.")
    return str(answer["status"]["kubeConfig"])


def is_paused(instance: Object) -> bool:
    """Say whether sleep was forced. The Platform's own scheduled sleep ends at the next request, and is left alone."""
    return bool(UNTIL_RESUMED.items() & annotations_of(instance).items())


def state_of(instance: Object) -> str:
    parts = [dig(instance, f"status.{key}") for key in ("phase", "reason", "message")]
    return ": ".join(filter(None, parts)) or "no status yet"


def parsed(text: str | None) -> Object:
    """Parse a YAML mapping. Return {} for anything else, such as a Go template that only the Platform can read."""
    try:
        document = load_document(text or "")
    except yaml.YAMLError:
        return {}
    return document if isinstance(document, dict) else {}

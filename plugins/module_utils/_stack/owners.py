"""Internal: trace a pod back, through its owners, to the object of a task that it comes from."""

from __future__ import annotations

from collections.abc import Sequence

from .._core.data import Object, dig
from .._helm.custom_resources import is_custom_resource
from .._kube.client import Kube
from .._kube.objects import annotations_of, is_terminating, labels_of, name_of, namespace_of
from .health import WORKLOADS

_LONGEST_CHAIN = 6
_REVISION = "deployment.kubernetes.io/revision"
_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"


def makes_pods(manifest: Object) -> bool:
    """Say whether an object is a pod or may own some. A CronJob does not count: its Jobs outlive an edit of it."""
    built_in = (*WORKLOADS, ("apps/v1", "ReplicaSet"), ("v1", "Pod"))
    return (manifest["apiVersion"], manifest["kind"]) in built_in or is_custom_resource(manifest)


class Owners:
    """Finds what belongs to the objects of one task, whose namespace defaults to `namespace`."""

    def __init__(self, kube: Kube, manifests: Sequence[Object], namespace: str) -> None:
        self._kube = kube
        self._roots = {
            (each["kind"], namespace_of(each) or namespace, dig(each, "metadata.name"))
            for each in filter(makes_pods, manifests)
        }
        self.namespaces = sorted({namespace for _kind, namespace, _name in self._roots})

    def chain(self, item: Object) -> list[Object]:
        """Return the item and its owners, up to an object of the task. The list is empty if it leads to none."""
        chain, namespace = [item], namespace_of(item)
        while (chain[-1]["kind"], namespace, name_of(chain[-1])) not in self._roots:
            references = dig(chain[-1], "metadata.ownerReferences", [])
            reference = max(references, key=lambda each: bool(each.get("controller")), default=None)
            owner = reference and self.follow(reference, namespace)
            if not owner or len(chain) == _LONGEST_CHAIN:
                return []
            chain.append(owner)
        return chain

    def follow(self, reference: Object, namespace: str | None) -> Object | None:
        """Read the object that a reference means, unless it is gone, going, or replaced by one of its name."""
        kind = self._kube.kind(reference.get("apiVersion", "v1"), reference["kind"])
        live = self._kube.get(kind, reference["name"], namespace) if kind else None
        return live if live and live["metadata"]["uid"] == reference.get("uid") and not is_terminating(live) else None


def is_outdated(chain: Sequence[Object]) -> bool:
    """Say whether a pod comes from an earlier template of its workload, or may, since the controller is behind."""
    return any(map(_is_outdated, chain, chain[1:]))


def _is_outdated(item: Object, owner: Object) -> bool:
    if owner["apiVersion"] != "apps/v1" or owner["kind"] == "ReplicaSet":
        return False
    if dig(owner, "status.observedGeneration", 0) < owner["metadata"]["generation"]:
        return True
    if owner["kind"] == "Deployment":
        return annotations_of(item).get(_REVISION) != annotations_of(owner).get(_REVISION)
    if owner["kind"] == "StatefulSet":
        return bool(labels_of(item).get("controller-revision-hash") != dig(owner, "status.updateRevision"))
    return labels_of(item).get("pod-template-generation") != annotations_of(owner).get(_TEMPLATE_GENERATION)


def lacks_pods(workload: Object) -> bool:
    """Say whether a workload's controller has yet to create some of its pods."""
    status = workload.get("status") or {}
    if workload["kind"] == "Job":
        return not (status.get("active") or status.get("conditions"))
    if status.get("observedGeneration", 0) < workload["metadata"]["generation"]:
        return True
    if workload["kind"] == "DaemonSet":
        return bool(status.get("currentNumberScheduled", 0) < status.get("desiredNumberScheduled", 0))
    return bool(status.get("replicas", 0) < dig(workload, "spec.replicas", 1))

"""Internal: the driver's pods, and the node labels through which the operator upgrades them."""

from __future__ import annotations

from ..._core.data import Object, dig
from ..._kube.client import Kube
from ..._kube.kinds import POD, Kind
from ..._kube.objects import labels_of

STATE = "nvidia.com/gpu-driver-upgrade-state"
SKIP = "nvidia.com/gpu-driver-upgrade.skip"
WAS_CORDONED = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
REQUIRED, DONE, FAILED = "upgrade-required", "upgrade-done", "upgrade-failed"
PODS = "app.kubernetes.io/component=nvidia-driver"

_REVISION = Kind("apps/v1", "ControllerRevision", "controllerrevisions")
_HASH = "controller-revision-hash"


def state_of(node: Object) -> str:
    return labels_of(node).get(STATE, DONE)


def is_skipped(node: Object) -> bool:
    return labels_of(node).get(SKIP) == "true"


def is_upgrading(node: Object) -> bool:
    """Say whether the operator has cordoned this node, or is about to. It then no longer heeds the skip label."""
    return state_of(node) not in (REQUIRED, DONE)


def upgrades_by_itself(spec: object) -> bool:
    """Say whether the operator replaces outdated driver pods. Helm values and a ClusterPolicy spec share the paths."""
    return is_on(spec, "driver.upgradePolicy.autoUpgrade") and not is_on(spec, "sandboxWorkloads.enabled")


def is_on(spec: object, path: str) -> bool:
    return str(dig(spec, path)).lower() == "true"


def pods_by_node(kube: Kube, namespace: str) -> dict[str, Object]:
    pods = kube.find(POD, namespace, labels=PODS)
    return {pod["spec"]["nodeName"]: pod for pod in pods if pod["spec"].get("nodeName")}


def outdated_nodes(kube: Kube, namespace: str, pods: dict[str, Object]) -> set[str]:
    """Return the nodes whose driver pod is not of its DaemonSet's newest revision, as the operator judges it."""
    revisions = sorted(kube.find(_REVISION, namespace, labels=PODS), key=lambda each: each["revision"])
    newest = {_owner(each): labels_of(each).get(_HASH) for each in revisions}
    return {node for node, pod in pods.items() if labels_of(pod).get(_HASH) != newest.get(_owner(pod))}


def _owner(item: Object) -> str | None:
    return next((owner["uid"] for owner in dig(item, "metadata.ownerReferences", [])), None)

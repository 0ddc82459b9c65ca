"""Internal: keep tenants' pods off the nodes that run control planes, which hold every tenant's CA key.

The admission policy lets no tenant tolerate the taint or name a node.
"""

from __future__ import annotations

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.names import CONTROL_PLANES, TENANT_LABEL
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.drain import running_pods
from ..._kube.ensure import Patch, ensure_patched
from ..._kube.kinds import NODE
from ..._kube.objects import full_name, labels_of, name_of, namespace_of, selector
from ..._kube.placement import tolerates
from ..._state.ledger import Ledger
from ..._systems.kai.capacity import gpus_of
from ..checks import NODES
from ..hardware.claimable import is_control_plane
from ..input.tenant import Tenant
from ..job import Onboarding
from ..layer import Layer

TAINT = {"key": CONTROL_PLANES, "value": "true", "effect": "NoSchedule"}


class ControlPlaneNodes(Layer):
    audit = NODES

    def check(self, job: Onboarding) -> None:
        _check_control_plane_nodes(job.kube, job.run, job.tenant)

    def ensure(self, job: Onboarding) -> None:
        job.kept_for_control_planes = close_control_plane_nodes(job.kube, job.run, job.ledger, job.tenant)


def control_plane_nodes(kube: Kube, tenant: Tenant) -> list[Object]:
    labels = selector(tenant.cluster.control_plane_selector)
    return kube.find(NODE, labels=labels) if labels else []


def close_control_plane_nodes(kube: Kube, run: Run, ledger: Ledger, tenant: Tenant) -> list[str]:
    """Taint the control-plane nodes, and return those newly tainted. Only shared tenants make this necessary."""
    names = [name_of(node) for node in control_plane_nodes(kube, tenant) if not is_closed(node)]
    is_shared = tenant.spec.isolation == "shared"
    if not names or not (is_shared or any(claim.isolation == "shared" for claim in ledger.claims().values())):
        return []
    others = (pod for name in names for pod in running_pods(kube, name) if namespace_of(pod) != tenant.namespace)
    if unready := [full_name(pod) for pod in others if is_control_plane(pod) and not tolerates(pod, TAINT)]:
        run.warn(
            f"{listed(names)} stay open to shared tenants' pods, since control plane {listed(unready)} could not "
            "restart under the taint. Onboard those tenants, and then run again."
        )
        return []
    if is_shared and not any(name_of(node) not in names and _takes_any_pod(node) for node in kube.find(NODE)):
        raise Failure(
            f"only {listed(names)} could run its CoreDNS and its other pods without GPUs, and control planes keep "
            "tenants' keys there",
            "add a node without taints to the shared pool, or take the taints off one.",
        )
    for name in names:
        _close(kube, run, name)
    return names


def _close(kube: Kube, run: Run, name: str) -> None:
    def plan(node: Object) -> Patch | None:
        taints = [*dig(node, "spec.taints", []), TAINT]
        patch = Patch({"taints": []}, {"taints": [TAINT]}, {"spec": {"taints": taints}})
        return patch if node and not is_closed(node) else None

    if not ensure_patched(kube, run, NODE, name, plan):
        return
    if tied := [full_name(pod) for pod in running_pods(kube, name) if _may_be_tied(pod) and not tolerates(pod, TAINT)]:
        run.warn(
            f"Node {name} is now for control planes only. {listed(tied)} may run on, but cannot start there again. "
            f"Give the host's pods that belong there a toleration for {CONTROL_PLANES}."
        )


def _may_be_tied(pod: Object) -> bool:
    """Say whether a pod has a reason to be on its node: a DaemonSet, a volume or a selector."""
    is_daemon = any(owner["kind"] == "DaemonSet" for owner in dig(pod, "metadata.ownerReferences", []))
    has_volume = any("persistentVolumeClaim" in volume for volume in dig(pod, "spec.volumes", []))
    return is_daemon or has_volume or bool(dig(pod, "spec.nodeSelector", {}).keys() - {"kubernetes.io/os"})


def is_closed(node: Object) -> bool:
    return any(taint["key"] == CONTROL_PLANES for taint in _hard_taints(node))


def _takes_any_pod(node: Object) -> bool:
    # Ignore Kubernetes' own taints, which are transient and follow the node's condition.
    return all(taint["key"].startswith("node.kubernetes.io/") for taint in _hard_taints(node))


def _hard_taints(node: Object) -> list[Object]:
    return [taint for taint in dig(node, "spec.taints", []) if taint["effect"] != "PreferNoSchedule"]


def _check_control_plane_nodes(kube: Kube, run: Run, tenant: Tenant) -> None:
    labels = selector(tenant.cluster.control_plane_selector)
    if not labels:
        run.warn("tenant_control_plane_selector is empty, so tenants' CA keys may lie on nodes that run tenants' pods.")
        return
    nodes = kube.find(NODE, labels=labels)
    if not nodes:
        raise Failure(
            f"no node matches tenant_control_plane_selector ({labels})",
            f"mark a CPU-only node with: kubectl label node NODE {labels.replace(',', ' ')}",
        )
    if unfit := [name_of(node) for node in nodes if gpus_of(node) or TENANT_LABEL in labels_of(node)]:
        raise Failure(
            f"tenant_control_plane_selector ({labels}) matches {listed(unfit)}, with GPUs or an owner",
            "control planes hold tenants' keys, so select CPU-only nodes of the host's own.",
        )

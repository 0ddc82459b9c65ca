"""Internal: what vCluster copies from the host for Run:ai, some seconds after a new cluster first answers."""

from __future__ import annotations

from ..._systems.gpu_operator.health import active_policy
from ..installer.steps import await_health
from .ingress import INGRESS_CLASS
from .target import Target

_FIX = (
    "Check the log of the cluster's vCluster pod, its licence, and that its values turn on "
    "sync.fromHost.customResources for clusterpolicies.nvidia.com and sync.fromHost.ingressClasses."
)


def await_copies(target: Target, ingress_class: str) -> None:
    """Wait for the synced ClusterPolicy and IngressClass. Run:ai's installation looks once, and fails without them."""
    kube = target.kube
    if kube is None:
        return

    def problems() -> list[str]:
        copies = {
            "ClusterPolicy": active_policy(kube),
            f"IngressClass {ingress_class}": kube.get(INGRESS_CLASS, ingress_class),
        }
        return [f"it has no {name}" for name, copy in copies.items() if not copy]

    goal = "the cluster's copies of what Run:ai needs from the host"
    await_health(target.run, goal, target.deadline(), problems, lambda: _FIX, is_changing=False)

"""Internal: what it means for a tenant's spec and cluster that it runs Run:ai's scheduler instead of KAI."""

from __future__ import annotations

from dataclasses import replace

from ..._core.data import Object, dig, merge, nest
from ..._core.errors import Failure
from ..._core.names import check_dns_label
from ..._state.spec import TenantSpec
from ..._systems.vcluster.request import VCluster

_EGRESS = "policies.networkPolicy.workload.egress"


def with_own_scheduler(cluster: VCluster, spec: TenantSpec, settings: Object) -> VCluster:
    """Return the cluster set up for Run:ai. Check the user's values first, since this sets one that they may not."""
    _check(spec)
    if not spec.runai or spec.isolation == "private":
        return cluster
    ingress = str(settings["runai_site"].get("ingress_namespace") or "ingress-nginx").strip()
    selector = {"kubernetes.io/metadata.name": check_dns_label("runai_ingress_namespace", ingress)}
    to_control_plane = {
        "to": [{"namespaceSelector": {"matchLabels": selector}}],
        "ports": [{"port": 443, "protocol": "TCP"}],
    }
    values = {
        "controlPlane.distro.k8s.scheduler.enabled": True,
        # Run:ai starts only where it sees the GPU Operator's ClusterPolicy. This is the licensed part.
        "sync.fromHost.customResources": {"clusterpolicies.nvidia.com/v1": {"enabled": True, "scope": "Cluster"}},
        "sync.fromHost.ingressClasses.enabled": True,
        _EGRESS: [*dig(cluster.values, _EGRESS, []), to_control_plane],
    }
    return replace(cluster, values=merge(cluster.values, nest(values)), gets_licence=True)


def _check(spec: TenantSpec) -> None:
    if not spec.runai:
        for name in filter(vars(spec).get, ("runai_teams", "runai_settings")):
            raise Failure(f"tenant_{name} is set but tenant_runai is not", "set that to central or dedicated.")
        return
    if spec.isolation == "shared":
        raise Failure(
            "tenant_runai brings a scheduler of its own, which cannot share nodes with another",
            "set tenant_isolation to dedicated or private, with tenant_nodes.",
        )
    if spec.runai == "dedicated" and spec.isolation != "private":
        raise Failure(
            "tenant_runai: dedicated brings its own privileged GPU Operator",
            "set tenant_isolation: private, or tenant_runai: central.",
        )
    for name in ("gpu_limit", "cpu_limit", "memory_limit"):
        if getattr(spec, name) != "unlimited":
            raise Failure(
                f"tenant_{name} needs a KAI queue, and a tenant with tenant_runai has none",
                "set it to unlimited. Its nodes are its quota, and tenant_runai_teams shares them out.",
            )

"""Internal: refuse to give a tenant a node that holds keys, or that host pods could not leave."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.names import SYNCED_LABEL, TENANT_LABEL
from ..._kube.client import Kube
from ..._kube.drain import running_pods
from ..._kube.kinds import VOLUME, VOLUME_CLAIM
from ..._kube.objects import full_name, labels_of, name_of
from ..._kube.volumes import node_terms, stranded
from ..input.tenant import Tenant
from .node_marks import is_foreign

_CONTROL_PLANE_APPS = ("vcluster", "vcluster-etcd")


def check_claimable(kube: Kube, tenant: Tenant, nodes: Collection[Object]) -> None:
    """Refuse new nodes that are labelled for another tenant, or that hold or are reserved for control planes."""
    volumes = list(_control_plane_volumes(kube)) if nodes else []
    for node in nodes:
        name, owner = name_of(node), labels_of(node).get(TENANT_LABEL, tenant.name)
        if owner != tenant.name and not tenant.cluster.adopt:
            raise Failure(
                f"tenant_nodes has {name}, which is labelled for {owner}", "choose another, or set tenant_adopt: true."
            )
        reasons = [f"runs control plane {full_name(pod)}" for pod in running_pods(kube, name) if is_control_plane(pod)]
        reasons += [f"holds the control-plane volume {claim}" for claim, hosts in volumes if hosts & _names_of(node)]
        reserved = tenant.cluster.control_plane_selector
        if reserved and reserved.items() <= labels_of(node).items():
            reasons.append("is for control planes (tenant_control_plane_selector)")
        if reasons:
            raise Failure(
                f"tenant_nodes has {name}, which {reasons[0]}, and those hold tenants' keys", "choose another node."
            )


def check_host_pods_can_move(kube: Kube, tenant: Tenant, nodes: Collection[str]) -> None:
    """Refuse to evict a host pod that could start nowhere else. Tenants' volumes are judged in volumes.py."""
    for node in nodes:
        host_pods = [pod for pod in running_pods(kube, node) if SYNCED_LABEL not in labels_of(pod)]
        if tied := listed(stranded(kube, (pod for pod in host_pods if is_foreign(pod, tenant)), tenant.spec.nodes)):
            raise Failure(
                f"tenant_nodes has {node}, which runs {tied}. No other node that admits the pod can mount its volume, "
                "so it could not start again",
                "choose another node, or first move the pod and its data.",
            )


def is_control_plane(item: Object) -> bool:
    return labels_of(item).get("app") in _CONTROL_PLANE_APPS and SYNCED_LABEL not in labels_of(item)


def _control_plane_volumes(kube: Kube) -> Iterator[tuple[str, set[str]]]:
    """Yield each control plane's volume claim, with the node label values that its volume is pinned to."""
    claims = kube.find(VOLUME_CLAIM, labels=f"app in ({','.join(_CONTROL_PLANE_APPS)}),!{SYNCED_LABEL}")
    by_volume = {dig(claim, "spec.volumeName"): full_name(claim) for claim in claims}
    for volume in kube.find(VOLUME) if claims else ():
        if name_of(volume) in by_volume:
            terms = node_terms(volume)
            rules = [
                rule for term in terms for key in ("matchExpressions", "matchFields") for rule in term.get(key, [])
            ]
            yield (
                by_volume[name_of(volume)],
                {value for rule in rules if rule["operator"] == "In" for value in rule["values"]},
            )


def _names_of(node: Object) -> set[str]:
    return {name_of(node), labels_of(node).get("kubernetes.io/hostname", name_of(node))}

"""Internal: what the host must offer before a tenant is let onto it."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ..._core.data import Object, dig
from ..._core.errors import Failure, suggestion
from ..._core.names import SYNCED_LABEL, TENANT_LABEL
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.drain import running_pods
from ..._kube.kinds import NODE, POLICY, VOLUME, VOLUME_CLAIM
from ..._kube.objects import full_name, labels_of, name_of, selector
from ..._kube.volumes import node_terms, stranded
from ..._kube.wait import listed
from ..._state.tenant_record import Record
from ..._systems.gpu_operator.runtime import check_live_policy
from ..._systems.kai.capacity import gpus_of
from ..._systems.kai.queue import require_kai
from ..hardware.nodes import is_foreign
from ..input.request import TenantRequest
from ..input.tenant import Tenant
from .enforcement import check_enforcement

_CONTROL_PLANE_APPS = ("vcluster", "vcluster-etcd")


def check_host(kube: Kube, run: Run, request: TenantRequest, tenant: Tenant, stored: Record | None) -> None:
    if not tenant.is_private and not tenant.spec["runai"]:
        require_kai(kube)
    if not kube.kind(POLICY.api_version, POLICY.name):
        raise Failure(
            "the host has no ValidatingAdmissionPolicy, which enforces the quota", "upgrade it to 1.30 or later."
        )
    _check_control_plane_nodes(kube, run, tenant)
    check_enforcement(kube, run, request, tenant, stored)


def check_quota_holds(kube: Kube, tenant: Tenant, *, is_taking_away: bool) -> None:
    """Refuse a host whose GPU Operator voids the quota, unless the run pauses the tenant or revokes access."""
    if not tenant.is_private and not tenant.spec["runai"] and not is_taking_away:
        check_live_policy(kube)


def wanted_nodes(kube: Kube, tenant: Tenant) -> list[Object]:
    nodes = []
    for name in tenant.spec["nodes"]:
        node = kube.get(NODE, name)
        if node is None:
            nearest = suggestion(name, map(name_of, kube.find(NODE)))
            raise Failure(
                f"tenant_nodes has {name}, which is not a node of the host", f"join it or remove it. {nearest}"
            )
        nodes.append(node)
    return nodes


def check_claimable(kube: Kube, tenant: Tenant, nodes: Collection[Object]) -> None:
    """For nodes that the tenant does not hold yet."""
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
        if tied := listed(stranded(kube, (pod for pod in host_pods if is_foreign(pod, tenant)), tenant.spec["nodes"])):
            raise Failure(
                f"tenant_nodes has {node}, which runs {tied}. No other node that admits the pod can mount its volume, "
                "so it could not start again",
                "choose another node, or first move the pod and its data.",
            )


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


def is_control_plane(item: Object) -> bool:
    return labels_of(item).get("app") in _CONTROL_PLANE_APPS and SYNCED_LABEL not in labels_of(item)


def _control_plane_volumes(kube: Kube) -> Iterator[tuple[str, set[str]]]:
    """Each control plane's claim, with the label values that its volume is pinned to."""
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

"""Internal: refuse to cut anybody off from a volume that only a node which changes hands can mount."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.names import SYNCED_LABEL
from ..._kube.client import Kube
from ..._kube.drain import running_pods
from ..._kube.kinds import NODE, VOLUME, VOLUME_CLAIM
from ..._kube.objects import annotations_of, full_name, labels_of, name_of, namespace_of
from ..._kube.placement import fulfils
from ..._kube.volumes import claims_of, node_terms
from ..._state.claim import Claim, Claims
from ..._systems.vcluster.request import default_namespace
from ..input.request import TenantRequest

_MOST_NAMED = 20


def check_no_volume_is_cut_off(kube: Kube, request: TenantRequest, claims: Claims, wanted: Claim) -> None:
    """Refuse a node change that cuts off a volume, even an unused one. Nodes already drained are not rechecked."""
    held = claims.get(request.name, Claim(wanted.isolation))
    in_use = set(held.nodes) - {*held.arriving, *held.leaving}
    arriving, parting = set(wanted.nodes) - in_use - {*held.cleaning, *held.leaving}, in_use - set(wanted.nodes)
    if not arriving and not parting:
        return
    nodes, after = {name_of(node): node for node in kube.find(NODE)}, {**claims, request.name: wanted}
    pool = nodes.keys() - {node for claim in after.values() for node in claim.nodes}
    owners = {default_namespace(name): name for name in after}
    lost = {}
    for claim, mounting in _local_claims(kube, nodes, arriving | parting):
        is_synced = SYNCED_LABEL in labels_of(claim)
        owner = owners.get(namespace_of(claim) or "") if is_synced else None
        own_nodes = after[owner].nodes if owner else []
        closing = mounting & (parting if owner == request.name else set() if own_nodes else arriving)
        name = _as_its_owner_sees_it(claim) if is_synced else full_name(claim)
        if not closing or mounting.intersection(own_nodes or pool) or name in request.settings["abandon_volumes"]:
            continue
        # A host pod that uses it may be allowed to stay, which check_host_pods_can_move judges.
        if is_synced or not _is_mounted(kube, claim, closing):
            whose = f"tenant {owner}" if owner else f"namespace {namespace_of(claim)}"
            lost[f"{whose} from claim {name} on {min(closing)}"] = name
    if lost:
        names = sorted({*request.settings["abandon_volumes"], *[*lost.values()][:_MOST_NAMED]})
        raise Failure(
            f"tenant_nodes would cut off {listed([*lost], _MOST_NAMED)}: no other node of that owner can mount the "
            "volume. Move the data or leave the node where it is",
            f"to give the data up, add -e tenant_abandon_volumes={','.join(names)}.",
        )


def volumes_tied_to(kube: Kube, request: TenantRequest, node: str, own: Collection[str]) -> dict[str, frozenset[str]]:
    """Return the tenant's claims that only this one of its nodes can mount, each with all the nodes that can."""
    nodes = {name_of(each): each for each in kube.find(NODE)}
    tied = {
        _as_its_owner_sees_it(claim): frozenset(mounting)
        for claim, mounting in _local_claims(kube, nodes, {node})
        if namespace_of(claim) == request.namespace and mounting.intersection(own) == {node}
    }
    return {name: mounting for name, mounting in tied.items() if name not in request.settings["abandon_volumes"]}


def namespaces_using(kube: Kube, node: str) -> set[str | None]:
    """Return the namespaces of the tenants that have a pod or a local volume on the node."""
    nodes = {name_of(each): each for each in kube.find(NODE)}
    claims = (claim for claim, mounting in _local_claims(kube, nodes, {node}) if mounting == {node})
    return {namespace_of(item) for item in (*running_pods(kube, node), *claims) if SYNCED_LABEL in labels_of(item)}


def _local_claims(kube: Kube, nodes: Object, changing: set[str]) -> Iterator[tuple[Object, set[str]]]:
    """Yield each claim whose volume is tied to nodes, a changing one among them, with all of those nodes."""
    for volume in kube.find(VOLUME):
        terms, bound = node_terms(volume), dig(volume, "spec.claimRef")
        if bound and terms and any(fulfils(nodes[node], terms) for node in changing & nodes.keys()):
            claim = kube.get(VOLUME_CLAIM, bound["name"], bound["namespace"])
            if claim and dig(claim, "spec.volumeName") == name_of(volume):
                yield claim, {name for name, node in nodes.items() if fulfils(node, terms)}


def _as_its_owner_sees_it(claim: Object) -> str:
    inside = [annotations_of(claim).get(f"vcluster.loft.sh/object-{part}", "") for part in ("namespace", "name")]
    return "/".join(inside) if all(inside) else full_name(claim)


def _is_mounted(kube: Kube, claim: Object, nodes: Collection[str]) -> bool:
    pods = (pod for node in nodes for pod in running_pods(kube, node) if namespace_of(pod) == namespace_of(claim))
    return any(name_of(claim) in claims_of(pod) for pod in pods)

"""Internal: whether the ledger can grant a tenant what it asks for."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from .._data import Object
from .._errors import Failure
from .._kai.capacity import gpus_of
from .._kube.objects import labels_of, name_of
from .claim import Claim, Claims, total_gpus

_NODE_POOL = "kai.scheduler/node-pool"


def grant(name: str, wanted: Claim, claims: Claims, nodes: Callable[[], list[Object]] | None) -> Claim:
    """The claim to hold until the change is done. Without nodes to count, guarantees may exceed the GPUs."""
    held = claims.get(name)
    if held == wanted:
        return wanted
    if held and held.closing:
        raise Failure("its offboarding did not finish; run offboard_tenant for it again, then onboard it anew.")
    if held and held.isolation != wanted.isolation:
        raise Failure(
            f"tenant_isolation is fixed at onboarding and would change from {held.isolation} to {wanted.isolation}; "
            "restore it, or offboard the tenant first."
        )
    others = {other: claim for other, claim in claims.items() if other != name}
    _check_one_owner(name, wanted, others)
    granted = (held or Claim(wanted.isolation)).on_the_way_to(wanted)
    if nodes:
        # Tenants' queues are in no node pool, so KAI never places their pods on a pool's nodes.
        capacity = {name_of(node): gpus_of(node) for node in nodes() if _NODE_POOL not in labels_of(node)}
        if wanted.nodes:
            _check_own_nodes(wanted, capacity)
        # A fleet that lost a node is over its guarantees already, and must still let tenants shrink.
        takes_more = held is None or granted.nodes != held.nodes or (not wanted.nodes and wanted.gpus > held.gpus)
        if takes_more and (wanted.nodes or wanted.gpus):
            _check_pool(granted, [*others.values()], capacity)
    return granted


def _check_one_owner(name: str, wanted: Claim, others: Claims) -> None:
    if wanted.department and wanted.department in others:
        raise Failure(
            f"tenant_department {wanted.department} is a tenant's name, and each needs a queue; choose another."
        )
    for other, claim in others.items():
        if name in claim.departments:
            raise Failure(f"{name} is the department of tenant {other}, and each needs a queue; choose another name.")
        if taken := sorted(set(wanted.nodes) & set(claim.nodes)):
            raise Failure(
                f"tenant_nodes has {', '.join(taken)}, which tenant {other} owns; "
                f"choose other nodes, move them with move_node, or first onboard {other} without them."
            )


def _check_own_nodes(wanted: Claim, capacity: Mapping[str, int]) -> None:
    own = sum(capacity.get(node, 0) for node in wanted.nodes)
    if wanted.gpus > own:
        raise Failure(
            f"tenant_gpus is {wanted.gpus}, but its nodes have {own} GPUs; "
            "lower it, add nodes, or set tenant_overcommit: true for GPUs yet to come."
        )


def _check_pool(claim: Claim, others: list[Claim], capacity: Mapping[str, int]) -> None:
    dedicated = {node for each in (claim, *others) for node in each.nodes}
    pool = sum(gpus for node, gpus in capacity.items() if node not in dedicated)
    promised = total_gpus([each for each in others if each.isolation == "shared"])
    if claim.nodes and promised > pool:
        raise Failure(
            f"tenant_nodes would leave {pool} shared GPUs, and {promised} are guaranteed to shared tenants; "
            "take fewer nodes, lower those guarantees, or set tenant_overcommit: true for nodes yet to come."
        )
    if not claim.nodes and total_gpus([claim, *(each for each in others if each.isolation == "shared")]) > pool:
        raise Failure(
            f"tenant_gpus is {claim.gpus}, but only {max(0, pool - promised):g} of the {pool} shared GPUs are not yet "
            "guaranteed; lower it, or set tenant_overcommit: true for nodes yet to come."
        )

"""Internal: whether the ledger can grant a tenant what it asks for."""

from __future__ import annotations

from collections.abc import Callable, Collection

from ..._core.data import Object
from ..._core.errors import Failure, listed
from ..._state.claim import Claim, Claims, total_gpus, unlike_members
from ..._state.gpu_quota import in_node_pool
from ..._state.guarantees import own_backing, shared_gpus
from ..._systems.kai.capacity import DEFAULT_POOL, Capacity, capacity_of

Hardware = tuple[list[Object], Collection[str]]
"""The host's nodes, and the names of those that are held."""


def grant(name: str, wanted: Claim, claims: Claims, count: Callable[[], Hardware] | None) -> Claim:
    """Return the claim to hold until the change is done. Without a count, guarantees may exceed the GPUs."""
    held = claims.get(name)
    if held == wanted:
        return wanted
    if held and held.closing:
        raise Failure("its offboarding did not finish", "run offboard_tenant for it again, then onboard it anew.")
    if held and held.isolation != wanted.isolation:
        raise Failure(
            f"tenant_isolation is fixed at onboarding and would change from {held.isolation} to {wanted.isolation}",
            "restore it, or offboard the tenant first.",
        )
    others = {other: claim for other, claim in claims.items() if other != name}
    _check_one_owner(name, wanted, others)
    # Check only on joining or growing, so that a department mixed by an earlier release can shrink and be split.
    if held is None or wanted.department != held.department or wanted.gpus > held.gpus:
        _check_department(wanted, others)
    held = held or Claim(wanted.isolation)
    granted = held.on_the_way_to(wanted)
    # A fleet that lost a node is over its guarantees already, and must still let tenants shrink.
    growing = [pool for pool, gpus in wanted.guarantees.items() if gpus > held.guarantees.get(pool, 0)]
    if count and wanted.nodes and (growing or wanted.nodes != held.nodes):
        nodes, holds = count()
        # The hold of a node that the tenant takes ends when it arrives.
        arriving = set(wanted.nodes).intersection(granted.arriving)
        _check_own_nodes(wanted, held, capacity_of(nodes, set(holds) - arriving))
        _check_nodes_are_spare(set(granted.nodes) - set(held.nodes), granted, others, capacity_of(nodes, holds))
    elif count and growing:
        _check_gpus_are_free(growing, granted, others, capacity_of(*count()))
    return granted


def _check_one_owner(name: str, wanted: Claim, others: Claims) -> None:
    if wanted.department and wanted.department in others:
        raise Failure(
            f"tenant_department {wanted.department} is a tenant's name, and each needs a queue", "choose another."
        )
    for other, claim in others.items():
        if name in claim.departments:
            raise Failure(f"{name} is the department of tenant {other}, and each needs a queue", "choose another name.")
        if taken := sorted(set(wanted.nodes) & set(claim.nodes)):
            raise Failure(
                f"tenant_nodes has {', '.join(taken)}, which tenant {other} owns",
                f"choose other nodes, move them with move_node, or first onboard {other} without them.",
            )


def _check_department(wanted: Claim, others: Claims) -> None:
    if unlike := unlike_members(wanted, others):
        raise Failure(
            f"tenant_department {wanted.department} has {others[unlike[0]].isolation} tenants ({listed(unlike)}), and "
            f"this one is {wanted.isolation}. KAI would let the shared ones hold the dedicated ones' idle guarantee in "
            "the pool",
            "give each kind its own tenant_department.",
        )


def _check_own_nodes(wanted: Claim, held: Claim, capacity: Capacity) -> None:
    """Refuse a guarantee above the tenant's own GPUs, unless it was so already and gets no worse."""
    for pool, gpus in wanted.guarantees.items():
        own = own_backing(wanted, capacity, pool)
        if gpus > own and (gpus > held.guarantees.get(pool, 0) or own < own_backing(held, capacity, pool)):
            raise Failure(
                f"tenant_gpus is {gpus}{in_node_pool(pool)}, but its nodes have {own} GPUs{_there(pool, capacity)}",
                "lower it, add nodes, or set tenant_overcommit: true for GPUs yet to come.",
            )


def _check_nodes_are_spare(taken: Collection[str], claim: Claim, others: Claims, capacity: Capacity) -> None:
    """Refuse nodes that the shared tenants need. A held one backs no guarantee, so taking it costs them nothing."""
    for pool in sorted(pool for pool, nodes in capacity.items() if any(map(nodes.get, taken))):
        left, promised = shared_gpus([claim, *others.values()], capacity, pool), total_gpus(_shared(others), pool)
        if promised > left:
            raise Failure(
                f"tenant_nodes would leave {left} shared GPUs{in_node_pool(pool)}, and {promised} are guaranteed to "
                "shared tenants",
                "take fewer nodes, lower those guarantees, or set tenant_overcommit: true for nodes yet to come.",
            )


def _check_gpus_are_free(pools: list[str], claim: Claim, others: Claims, capacity: Capacity) -> None:
    for pool in pools:
        size, promised = shared_gpus(others.values(), capacity, pool), total_gpus(_shared(others), pool)
        if total_gpus([claim, *_shared(others)], pool) > size:
            named = sorted(capacity.keys() - {DEFAULT_POOL}) if pool == DEFAULT_POOL else []
            other_way = f"name a node pool, as in {{{named[0]}: {claim.guarantees[pool]}}}, " if named else ""
            raise Failure(
                f"tenant_gpus is {claim.guarantees[pool]}{in_node_pool(pool)}, but only {max(0, size - promised):g} of "
                f"the {size} shared GPUs{_there(pool, capacity)} are not yet guaranteed",
                f"lower it, {other_way}or set tenant_overcommit: true for nodes yet to come.",
            )


def _shared(claims: Claims) -> list[Claim]:
    return [claim for claim in claims.values() if claim.isolation == "shared"]


def _there(pool: str, capacity: Capacity) -> str:
    """Return the words that say which GPUs a count is of, where the host has others too."""
    if pool != DEFAULT_POOL:
        return " there"
    return " in node pool default" if capacity.keys() - {DEFAULT_POOL} else ""

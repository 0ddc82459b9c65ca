"""Internal: whether the ledger can grant a tenant what it asks for."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ..._core.errors import Failure, listed
from ..._state.claim import Claim, Claims, total_gpus, unlike_members

Capacity = Mapping[str, int]
"""For each node, the GPUs that can back a guarantee."""


def grant(name: str, wanted: Claim, claims: Claims, count: Callable[[], Capacity] | None) -> Claim:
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
    granted = (held or Claim(wanted.isolation)).on_the_way_to(wanted)
    if count:
        capacity = count()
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


def _check_own_nodes(wanted: Claim, capacity: Capacity) -> None:
    own = sum(capacity.get(node, 0) for node in wanted.nodes)
    if wanted.gpus > own:
        raise Failure(
            f"tenant_gpus is {wanted.gpus}, but its nodes have {own} GPUs",
            "lower it, add nodes, or set tenant_overcommit: true for GPUs yet to come.",
        )


def _check_pool(claim: Claim, others: list[Claim], capacity: Capacity) -> None:
    dedicated = {node for each in (claim, *others) for node in each.nodes}
    pool = sum(gpus for node, gpus in capacity.items() if node not in dedicated)
    promised = total_gpus([each for each in others if each.isolation == "shared"])
    if claim.nodes and promised > pool:
        raise Failure(
            f"tenant_nodes would leave {pool} shared GPUs, and {promised} are guaranteed to shared tenants",
            "take fewer nodes, lower those guarantees, or set tenant_overcommit: true for nodes yet to come.",
        )
    if not claim.nodes and total_gpus([claim, *(each for each in others if each.isolation == "shared")]) > pool:
        raise Failure(
            f"tenant_gpus is {claim.gpus}, but only {max(0, pool - promised):g} of the {pool} shared GPUs are not yet "
            "guaranteed",
            "lower it, or set tenant_overcommit: true for nodes yet to come.",
        )

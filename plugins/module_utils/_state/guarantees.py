"""Internal: whether the nodes back the guarantees that the ledger has granted, in each node pool."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from .._core.errors import counted, listed
from .._systems.kai.capacity import DEFAULT_POOL, Capacity
from .claim import Claim, Claims, total_gpus
from .gpu_quota import in_node_pool


@dataclass(frozen=True)
class Shortfall:
    """Holds a guarantee that exceeds the GPUs behind it."""

    pool: str
    tenants: list[str]
    guaranteed: float
    available: float
    owner: str = ""
    """The dedicated tenant whose nodes these are, or nobody for the shared ones."""

    def __str__(self) -> str:
        who = f"tenants {listed(self.tenants)} are" if self.tenants[1:] else f"tenant {self.tenants[0]} is"
        nodes = "its nodes" if self.owner else "the shared nodes"
        promise = f"{counted(self.guaranteed, 'GPU')}{in_node_pool(self.pool)}"
        return f"{who} guaranteed {promise}, and {nodes} have {self.available:g}"


def shortfalls(claims: Claims, capacity: Capacity) -> list[Shortfall]:
    """List the guarantees that the capacity does not cover: the shared tenants' together, and each dedicated one's."""
    shared = {name: claim for name, claim in sorted(claims.items()) if claim.isolation == "shared"}
    found = [
        Shortfall(
            pool,
            [name for name, claim in shared.items() if claim.guarantees.get(pool)],
            total_gpus(shared.values(), pool),
            shared_gpus(claims.values(), capacity, pool),
        )
        for pool in sorted({pool for claim in shared.values() for pool in claim.guarantees})
    ]
    found += [
        Shortfall(pool, [name], gpus, own_backing(claim, capacity, pool), name)
        for name, claim in sorted(claims.items())
        if claim.isolation == "dedicated"
        for pool, gpus in claim.guarantees.items()
    ]
    return [each for each in found if each.guaranteed > each.available]


def worsened(claims: Claims, before: Capacity, after: Capacity) -> list[Shortfall]:
    """List the shortfalls that a change of the capacity causes or deepens."""
    had = {(each.owner, each.pool): each.available for each in shortfalls(claims, before)}
    return [
        each for each in shortfalls(claims, after) if each.available < had.get((each.owner, each.pool), float("inf"))
    ]


def free_gpus(claims: Claims, capacity: Capacity) -> dict[str, float]:
    """Count each node pool's shared GPUs that are guaranteed to nobody. An overcommitted one has fewer than none."""
    shared = [claim for claim in claims.values() if claim.isolation == "shared"]
    pools = {DEFAULT_POOL, *capacity, *(pool for claim in shared for pool in claim.pools)}
    return {pool: round(shared_gpus(claims.values(), capacity, pool) - total_gpus(shared, pool), 6) for pool in pools}


def shared_gpus(claims: Collection[Claim], capacity: Capacity, pool: str) -> int:
    """Count the GPUs of a node pool's nodes that no tenant owns."""
    owned = {node for claim in claims for node in claim.nodes}
    return sum(gpus for node, gpus in capacity.get(pool, {}).items() if node not in owned)


def own_backing(claim: Claim, capacity: Capacity, pool: str) -> int:
    """Count the GPUs of a tenant's own nodes in a node pool. Run:ai can use them in any."""
    counted_pools = capacity.values() if claim.runai else [capacity.get(pool, {})]
    return sum(nodes.get(node, 0) for nodes in counted_pools for node in claim.nodes)

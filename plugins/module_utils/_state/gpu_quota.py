"""Internal: what tenant_gpus and the caps on GPUs, CPU and memory mean in each node pool."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from .._core.data import Object
from .._core.errors import Failure, listed
from .._kube.objects import labels_of
from .._systems.kai.capacity import DEFAULT_POOL, POOL_LABEL, gpus_of, node_pool_of
from .._systems.kai.shares import RESOURCES, UNLIMITED, amount, exceeds
from .spec import TenantSpec


def named_gpus(spec: TenantSpec) -> dict[str, float]:
    """Return the guarantees that tenant_gpus gives by node pool, in its order. A plain number names none."""
    return {pool: gpus for each in spec.gpus for pool, gpus in each.items()} if isinstance(spec.gpus, list) else {}


def plain_gpus(spec: TenantSpec) -> float | None:
    """Return tenant_gpus if it is a plain number."""
    return None if isinstance(spec.gpus, list) else spec.gpus


def named_caps(spec: TenantSpec, resource: str = "gpu") -> Mapping[str, float | str]:
    """Return the caps on a resource that are given by node pool. A plain one names none."""
    given = getattr(spec, f"{resource}_limit")
    return given if isinstance(given, dict) else {}


def named_pools(spec: TenantSpec) -> dict[str, set[str]]:
    """Return the node pools that each variable names."""
    caps = {f"tenant_{resource}_limit": set(named_caps(spec, resource)) for resource in RESOURCES}
    return {"tenant_gpus": set(named_gpus(spec)), **caps}


def cap_in(spec: TenantSpec, pool: str, resource: str = "gpu") -> float:
    """Return the tenant's cap in a node pool, in KAI's unit. It may be UNLIMITED."""
    given = getattr(spec, f"{resource}_limit")
    cap = given.get(pool, "unlimited") if isinstance(given, dict) else given
    return amount(f"tenant_{resource}_limit", resource, cap)


def own_gpus(spec: TenantSpec, nodes: Iterable[Object]) -> dict[str, float]:
    """Count the GPUs of a tenant's nodes in each node pool, in the nodes' order. Run:ai ignores KAI's node pools."""
    own: dict[str, float] = {}
    for node in nodes:
        if gpus_of(node) or POOL_LABEL in labels_of(node):
            pool = DEFAULT_POOL if spec.runai else node_pool_of(node)
            own[pool] = own.get(pool, 0) + gpus_of(node)
    return own


def guarantees_of(spec: TenantSpec, own: Mapping[str, float]) -> dict[str, float]:
    """Return the guarantee in each node pool that the tenant is given, beginning with the one for pods that name none.

    It is given those that tenant_gpus names, and those of its `own` nodes, where the default is all of their GPUs.
    """
    named, plain = named_gpus(spec), plain_gpus(spec)
    pools = list({**named, **own}) or [DEFAULT_POOL]
    for name in ("gpus", *(f"{resource}_limit" for resource in RESOURCES)):
        number = getattr(spec, name)
        if pools[1:] and number not in (None, 0, "0", "unlimited") and not isinstance(number, (list, dict)):
            raise Failure(
                f"tenant_{name} is {number}, but the tenant has the node pools {listed(pools)}, and KAI counts each by "
                "itself",
                f"give a number for each, as in {{{pools[0]}: {number}, {pools[1]}: {number}}}.",
            )

    def default(pool: str) -> float:
        cap, gpus = cap_in(spec, pool), own.get(pool, 0)
        return plain if plain is not None else gpus if cap == UNLIMITED else min(gpus, cap)

    guarantees = {pool: named[pool] if pool in named else default(pool) for pool in pools}
    check_within_caps(spec, guarantees)
    return guarantees


def check_within_caps(spec: TenantSpec, guarantees: Mapping[str, float]) -> None:
    for pool, gpus in guarantees.items():
        if exceeds(gpus, cap := cap_in(spec, pool)):
            raise Failure(
                f"tenant_gpus ({gpus}) is above tenant_gpu_limit ({cap}){in_node_pool(pool)}",
                "lower one or raise the other.",
            )


def in_node_pool(pool: str) -> str:
    """Return the words that a message adds for a node pool. A site without any never hears of the default one."""
    return "" if pool == DEFAULT_POOL else f" in node pool {pool}"

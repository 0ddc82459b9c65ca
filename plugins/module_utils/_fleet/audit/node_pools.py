"""Internal: whether each node is in the right one of KAI's node pools, and the report's figures for each of those."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import Object
from ..._core.errors import counted, listed
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import name_of
from ..._state.claim import Claim, Claims, total_gpus
from ..._state.gpu_quota import cap_in
from ..._state.spec import TenantSpec
from ..._systems.gpu_operator.model import model_of
from ..._systems.kai.capacity import DEFAULT_POOL, POOL_LABEL, node_pool_of
from ..._systems.kai.node_pools import NodePools, homes_of, read_node_pools
from ..._systems.kai.shares import UNLIMITED
from .checks import FLEET, Result, failed, passed
from .usage import Usage, tidy

CHECK = "node-pools"
_MOST_NODES = 20


def check_node_pools(kube: Kube, claims: Claims) -> Iterator[Result]:
    pools, found = _readable_pools(kube, claims), []
    for pool in sorted({pool for claim in claims.values() for pool in claim.pools} - {DEFAULT_POOL, *pools}):
        users = sorted(name for name, claim in claims.items() if pool in claim.pools)
        evidence = f"Node pool {pool} has no scheduler, so no pod of {listed(users)} starts there."
        fix = "Declare it in kai_scheduler_node_pools and run site.yml, or take it from those tenants."
        found.append(failed(CHECK, FLEET, evidence, fix))
    strays: dict[tuple[str, str], list[str]] = {}
    for node in kube.find(NODE) if pools else ():
        if (homes := homes_of(node, pools)) != [node_pool_of(node)]:
            name = f"{name_of(node)} ({model_of(node)})" if model_of(node) else name_of(node)
            strays.setdefault((node_pool_of(node), " and ".join(homes)), []).append(name)
    for (pool, home), names in sorted(strays.items()):
        evidence = f"Node pool {pool} has {listed(names, _MOST_NODES)}, which the selectors put in {home}."
        fix = "Run site.yml, which moves a node unless that breaks a guarantee. Hold one that has the wrong GPUs."
        found.append(failed(CHECK, FLEET, evidence, fix))
    if pools and not found:
        yield passed(CHECK, FLEET, f"Each node is where it belongs, in {counted(len(pools) + 1, 'node pool')}.")
    yield from found


def _readable_pools(kube: Kube, claims: Claims) -> NodePools:
    """Read the node pools. An account needs the right to do so only on a host that shows a sign of any."""
    try:
        return kube.once(read_node_pools)
    except ApiError as error:
        if error.status != 403 or kube.find(NODE, labels=POOL_LABEL) or any(claim.pools for claim in claims.values()):
            raise
        return {}


def node_pool_rows(claims: Claims, nodes: list[Object], *, is_partial: bool) -> list[Object]:
    """Return the figures of each node pool of the host. There are none where it has only the default one."""
    members: dict[str, list[Object]] = {pool: [] for claim in claims.values() for pool in claim.pools}
    for node in nodes:
        members.setdefault(node["node_pool"] or DEFAULT_POOL, []).append(node)
    shared = [claim for claim in claims.values() if claim.isolation == "shared"]
    return [
        {
            "name": pool,
            "models": sorted({node["model"] for node in own} - {""}),
            "total": sum(node["gpus"] for node in own),
            "dedicated": sum(node["gpus"] for node in own if node["owner"]),
            "shared": sum(node["backing"] for node in own if not node["owner"] and node["state"] == "ready"),
            "guaranteed": total_gpus(shared, pool),
            "allocated": None if is_partial else tidy(sum(sum(node["used"].values()) for node in own)),
        }
        for pool, own in sorted(members.items())
        if members.keys() != {DEFAULT_POOL}
    ]


def tenant_pool_rows(name: str, spec: TenantSpec, claim: Claim, usage: Usage) -> list[Object]:
    """Return a tenant's figures in each node pool that it is given, or in which it still has pods."""
    if not claim.has_node_pools:
        return []
    allocated, requested = usage.allocated_in[name], usage.requested_in[name]
    return [
        {
            "name": pool,
            "guaranteed": claim.guarantees.get(pool, 0),
            "capped": _cap(name, spec, claim, pool, usage.nodes),
            "allocated": tidy(allocated.get(pool, 0)),
            "requested": tidy(requested.get(pool, 0)),
        }
        for pool in dict.fromkeys([*claim.guarantees, *sorted(filter(requested.get, requested))])
    ]


def _cap(name: str, spec: TenantSpec, claim: Claim, pool: str, nodes: list[Object]) -> float | None:
    if claim.paused or pool not in claim.guarantees:
        return 0
    caps = [] if cap_in(spec, pool) == UNLIMITED else [cap_in(spec, pool)]
    if claim.isolation == "dedicated":
        own = (node for node in nodes if node["owner"] == name and (node["node_pool"] or DEFAULT_POOL) == pool)
        caps.append(sum(node["gpus"] for node in own))
    return min(caps, default=None)

"""Internal: label each node for its node pool, unless that would break a guarantee."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from ..._core.data import Object
from ..._core.errors import Failure, listed, suggestion
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.drain import running_pods
from ..._kube.ensure import Patch, ensure_patched
from ..._kube.kinds import NODE
from ..._kube.objects import labels_of, name_of
from ..._state.claim import Claims
from ..._state.guarantees import worsened
from ..._state.ledger import Ledger
from ..._systems.kai.capacity import DEFAULT_POOL, POOL_LABEL, Capacity, capacity_of, node_pool_of, whole_gpus
from ..._systems.kai.node_pools import NodePool, NodePools, homes_of, read_node_pools
from ..._systems.kai.queue import QUEUE_LABEL

_VARIABLE = "kai_scheduler_node_pools"


def wanted_pools(kube: Kube, entries: Sequence[Object]) -> NodePools:
    """Return the node pools as the run leaves them. An absent one has no members, and one that is not named stays."""
    declared = {
        each["name"]: NodePool(each["name"], each["node_selector"], each["nodes"])
        if each["state"] == "present"
        else NodePool(each["name"], nodes=[])
        for each in entries
    }
    return {**read_node_pools(kube), **declared}


def check_members(kube: Kube, run: Run, entries: Sequence[Object], confirmed: Collection[str]) -> None:
    """Refuse an unknown node, selectors that overlap, and a change that takes from a tenant what it was promised."""
    if not entries:
        return
    pools, nodes = wanted_pools(kube, entries), kube.find(NODE)
    for entry in entries:
        _check_finds_nodes(run, pools[entry["name"]], nodes)
    moves, going = _moves(nodes, pools), {each["name"] for each in entries if each["state"] == "absent"}
    if not moves and not going:
        return
    ledger = Ledger(kube, run)
    claims, before = ledger.claims(), capacity_of(nodes, ledger.holds())
    after = _moved(kube, before, moves, claims) if claims else before
    harm = [(each.pool, str(each)) for each in worsened(claims, before, after)]
    for pool in sorted(going):
        if users := sorted(name for name, claim in claims.items() if pool in claim.pools):
            harm.append((pool, f"node pool {pool} would be gone, and {listed(users)} still has it"))
    harm += [
        (node_pool_of(node), f"tenant {name} would have no queue for its node {name_of(node)}")
        for node in nodes
        if name_of(node) in moves
        for name, claim in claims.items()
        if claim.department and name_of(node) in claim.nodes and moves[name_of(node)] not in claim.guarantees
    ]
    harm += [
        (
            node_pool_of(node),
            f"the scheduler of node pool {moves[name_of(node)]} would neither count against a cap nor reclaim the "
            f"pods that run on {name_of(node)}",
        )
        for node in nodes
        if claims and name_of(node) in moves and running_pods(kube, name_of(node), labels=QUEUE_LABEL)
    ]
    if refused := [(pool, what) for pool, what in harm if pool not in confirmed]:
        raise Failure(
            f"{_VARIABLE} would break a guarantee: {listed([what for _pool, what in refused], 3)}",
            "first lower or move those guarantees, and let such pods end. To go ahead now, add "
            "-e kai_scheduler_confirm_shortfall="
            f"{','.join(sorted({pool for pool, _what in harm}))}, and then run onboard-tenant.yml.",
        )
    for _pool, what in harm:
        run.warn(f"Until onboard-tenant.yml has run with the new node pools and older pods have ended, {what}.")


def ensure_members(kube: Kube, run: Run, pools: NodePools, only_from: Collection[str] | None = None) -> None:
    """Label the nodes that are in the wrong node pool, or of them only those that are now in `only_from`."""
    nodes = [node for node in kube.find(NODE) if only_from is None or node_pool_of(node) in only_from]
    for name, pool in sorted(_moves(nodes, pools).items()):
        subject = Subject("node pool", name, f"node pool of {name}")
        ensure_patched(kube, run, NODE, name, partial(_patch, pool), subject)


def _check_finds_nodes(run: Run, pool: NodePool, nodes: Sequence[Object]) -> None:
    names = list(map(name_of, nodes))
    for name in sorted(set(pool.nodes or ()).difference(names)):
        raise Failure(f"{_VARIABLE} names {name}, which is not a node of this cluster.", suggestion(name, names))
    if pool.node_selector and not any(map(pool.selects, nodes)):
        seen = {
            f"{key}={labels[key]}" for labels in map(labels_of, nodes) for key in pool.node_selector if key in labels
        }
        others = f"The nodes have {listed(sorted(seen))}." if seen else "No node has such a label."
        run.warn(f"The node_selector of node pool {pool.name} matches no node yet. {others}")


def _moves(nodes: Sequence[Object], pools: NodePools) -> dict[str, str]:
    """Map each node that is to change its node pool to the new one."""
    moves = {}
    for node in nodes:
        home, *others = homes_of(node, pools)
        if others:
            raise Failure(
                f"node {name_of(node)} fits both node pool {home} and node pool {others[0]}",
                f"narrow a node_selector in {_VARIABLE}, or list the node under the nodes of one of them.",
            )
        if home != node_pool_of(node):
            moves[name_of(node)] = home
    return moves


def _moved(kube: Kube, before: Capacity, moves: Mapping[str, str], claims: Claims) -> Capacity:
    """Return the capacity after the moves. On a shared node, the new scheduler cannot reclaim what runs already."""
    owned = {node for claim in claims.values() for node in claim.nodes}
    after: dict[str, dict[str, int]] = {}
    for pool, nodes in before.items():
        for node, gpus in nodes.items():
            stuck = running_pods(kube, node) if node in moves and node not in owned else []
            after.setdefault(moves.get(node, pool), {})[node] = max(0, gpus - int(sum(map(whole_gpus, stuck))))
    return after


def _patch(pool: str, node: Object) -> Patch | None:
    body = {"metadata": {"labels": {POOL_LABEL: None if pool == DEFAULT_POOL else pool}}}
    return Patch(node_pool_of(node), pool, body) if node else None

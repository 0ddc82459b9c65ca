"""Internal: the queue above the shared departments, which keeps KAI from dividing GPUs that they cannot reach.

KAI divides the GPUs of all nodes, tainted or not. Idle dedicated or held GPUs so raise every shared department's fair
share, and one that has borrowed seems to be within its share. A tenant then cannot take its guarantee back from it
while a sibling borrows too. This queue has the pool's size and takes no surplus, so its children divide only the pool.
Each of KAI's node pools has its own scheduler, and so its own such queue for its part of the shared pool.
"""

from __future__ import annotations

from ..._core.data import Object, dig
from ..._core.names import DOMAIN, OURS, TENANT_LABEL
from ..._core.run import Run, Subject
from ..._core.turns import turn_to_write
from ..._kube.client import Kube
from ..._kube.conflicts import write_until_current
from ..._kube.kinds import NODE
from ..._kube.objects import labels_of, name_of
from ..._state.claim import Claim, total_gpus
from ..._state.ledger import Ledger
from ..._systems.kai.capacity import DEFAULT_POOL, capacity_of, node_pool_of
from ..._systems.kai.queue import QUEUE, QueueRequest, pool_labels, queue_name, write_queue
from ..._systems.kai.shares import UNLIMITED, share

DEPARTMENT_LABEL = f"{DOMAIN}/department"
POOL_QUEUE = f"shared.{DOMAIN}"
"""Its dots set it apart from every tenant and department."""


def ensure_pool_queue(kube: Kube, run: Run, ledger: Ledger) -> None:
    """Put the shared departments under the queue where that is needed, and else take them out and delete it."""

    def has_written() -> bool:
        # Read the queues before the ledger: a run that then changes a claim makes a write conflict, or writes again.
        queues, changes = kube.find(QUEUE, labels=f"!{TENANT_LABEL}"), len(run.changes)
        claims = list(ledger.claims().values())
        pools = {DEFAULT_POOL, *(pool for claim in claims for pool in claim.pools), *map(node_pool_of, queues)}
        for pool in sorted(pools):
            own = {name_of(queue): queue for queue in queues if node_pool_of(queue) == pool}
            _ensure_in(kube, run, ledger, pool, claims, own)
        return len(run.changes) > changes

    with turn_to_write(run, "queues"):
        write_until_current(run, QUEUE.describe(POOL_QUEUE), has_written)


def is_pool_queue(name: str) -> bool:
    return name == POOL_QUEUE or name.startswith(f"{POOL_QUEUE}.")


def _ensure_in(kube: Kube, run: Run, ledger: Ledger, pool: str, claims: list[Claim], queues: dict[str, Object]) -> None:
    name = queue_name(POOL_QUEUE, pool)
    members = [each for each in claims if each.department and not each.closing]
    members = members if pool == DEFAULT_POOL else [each for each in members if pool in each.queue_pools]
    if run.check_mode:
        # A real run has deleted the departments that it emptied by now.
        used = {queue_name(department, pool) for department in {claim.department for claim in members}}
        queues = {key: each for key, each in queues.items() if key in used or not _is_department(each)}
    departments, live = {claim.department for claim in members if claim.isolation == "shared"}, queues.get(name)
    # Between siblings, KAI honours a guarantee whatever their fair shares are.
    size = _size(kube, ledger, claims, pool) if len(departments) > 1 else None
    children = set() if size is None else {queue_name(department, pool) for department in departments}
    if size is not None:
        guaranteed = total_gpus((claim for claim in members if claim.department in departments), pool)
        gpus = max(guaranteed, size - sum(_rival_quota(queue, size) for queue in queues.values()))
        shares = {"gpu": share(gpus, weight=0), "cpu": share(UNLIMITED), "memory": share(UNLIMITED)}
        write_queue(kube, run, QueueRequest(name, {"parentQueue": None}, shares, {**OURS, **pool_labels(pool)}), live)
    # A department that has no queue yet is moved by the run that creates it.
    _set_children(kube, run, name, queues, children if run.check_mode else children & queues.keys())
    if live and not children:
        if not run.check_mode:
            kube.delete(QUEUE, live, unchanged=True)
        run.change(QUEUE.subject(name), live["spec"], None)


def _size(kube: Kube, ledger: Ledger, claims: list[Claim], pool: str) -> int | None:
    """Count a node pool's shared GPUs. Return None where none of its nodes is taken, since KAI's count is right."""
    taken = {*ledger.holds(), *(node for claim in claims if claim.isolation == "dedicated" for node in claim.nodes)}
    return kube.once(_sizes, frozenset(taken)).get(pool) if taken else None


def _sizes(kube: Kube, taken: frozenset[str]) -> dict[str, int]:
    capacity = capacity_of(kube.find(NODE), taken)
    return {pool: sum(nodes.values()) for pool, nodes in capacity.items() if not taken.isdisjoint(nodes)}


def _rival_quota(queue: Object, size: int) -> float:
    """Return the pool's GPUs that a top queue of the site's own is promised. It could not reclaim them from ours."""
    is_rival = not is_pool_queue(name_of(queue)) and not _is_department(queue)
    quota = dig(queue, "spec.resources.gpu.quota", 0) if is_rival and not dig(queue, "spec.parentQueue") else 0
    return size if quota == UNLIMITED else quota


def _is_department(queue: Object) -> bool:
    return DEPARTMENT_LABEL in labels_of(queue)


def _set_children(kube: Kube, run: Run, parent: str, queues: dict[str, Object], wanted: set[str]) -> None:
    children = {name for name, queue in queues.items() if dig(queue, "spec.parentQueue") == parent}
    if children == wanted:
        return
    if not run.check_mode:
        for name in sorted(children ^ wanted):
            kube.patch(QUEUE, queues[name], {"spec": {"parentQueue": parent if name in wanted else None}})
    subject = Subject(QUEUE.name, parent, f"the departments under Queue {parent}")
    run.change(subject, {"departments": sorted(children)}, {"departments": sorted(wanted)})

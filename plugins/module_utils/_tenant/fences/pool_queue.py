"""Internal: the queue above the shared departments, which keeps KAI from dividing GPUs that they cannot reach.

KAI divides the GPUs of all nodes, tainted or not. Idle dedicated or held GPUs so raise every shared department's fair
share, and one that has borrowed seems to be within its share. A tenant then cannot take its guarantee back from it
while a sibling borrows too. This queue has the pool's size and takes no surplus, so its children divide only the pool.
"""

from __future__ import annotations

from ..._core.data import Object, dig
from ..._core.names import DOMAIN, OURS, TENANT_LABEL
from ..._core.run import Run, Subject
from ..._core.turns import turn_to_write
from ..._kube.client import Kube, write_until_current
from ..._kube.kinds import NODE
from ..._kube.objects import labels_of, name_of
from ..._state.claim import Claim, total_gpus
from ..._state.ledger import Ledger
from ..._systems.kai.capacity import POOL_LABEL, backing_gpus
from ..._systems.kai.queue import QUEUE, QueueRequest, write_queue
from ..._systems.kai.shares import UNLIMITED, share

DEPARTMENT_LABEL = f"{DOMAIN}/department"
POOL_QUEUE = f"shared.{DOMAIN}"
"""Its dots set it apart from every tenant and department."""

_CHILDREN = Subject(QUEUE.name, POOL_QUEUE, f"the departments under Queue {POOL_QUEUE}")


def ensure_pool_queue(kube: Kube, run: Run, ledger: Ledger) -> None:
    """Put the shared departments under the queue where that is needed, and else take them out and delete it."""

    def has_written() -> bool:
        # Read the queues before the ledger: a run that then changes a claim makes a write conflict, or writes again.
        queues = {name_of(queue): queue for queue in kube.find(QUEUE, labels=f"!{TENANT_LABEL}")}
        claims = list(ledger.claims().values())
        if run.check_mode:
            # A real run has deleted the departments that it emptied by now.
            used = {claim.department for claim in claims if not claim.closing}
            queues = {name: each for name, each in queues.items() if name in used or not _is_department(each)}
        departments, gpus = _wanted(kube, ledger, claims, queues)
        live, changes = queues.get(POOL_QUEUE), len(run.changes)
        if departments:
            shares = {"gpu": share(gpus, weight=0), "cpu": share(UNLIMITED), "memory": share(UNLIMITED)}
            write_queue(kube, run, QueueRequest(POOL_QUEUE, {"parentQueue": None}, shares, OURS), live)
        # A department that has no queue yet is moved by the run that creates it.
        _set_children(kube, run, queues, departments if run.check_mode else departments & queues.keys())
        if live and not departments:
            if not run.check_mode:
                kube.delete(QUEUE, live, unchanged=True)
            run.change(QUEUE.subject(POOL_QUEUE), live["spec"], None)
        return len(run.changes) > changes

    with turn_to_write(run, "queues"):
        write_until_current(run, QUEUE.describe(POOL_QUEUE), has_written)


def _wanted(kube: Kube, ledger: Ledger, claims: list[Claim], queues: dict[str, Object]) -> tuple[set[str], float]:
    """Return the departments that belong under the queue, and its quota. Elsewhere KAI's own count is right."""
    members = [claim for claim in claims if claim.department and not claim.closing]
    departments = {claim.department for claim in members if claim.isolation == "shared"}
    # Between siblings, KAI honours a guarantee whatever their fair shares are.
    if len(departments) < 2:
        return set(), 0
    taken = {*ledger.holds(), *(node for claim in claims if claim.isolation == "dedicated" for node in claim.nodes)}
    pool = kube.once(_pool_size, frozenset(taken)) if taken else None
    if pool is None:
        return set(), 0
    guaranteed = total_gpus([claim for claim in members if claim.department in departments])
    return departments, max(guaranteed, pool - sum(_rival_quota(queue, pool) for queue in queues.values()))


def _pool_size(kube: Kube, taken: frozenset[str]) -> int | None:
    """Count the GPUs of the nodes that are not taken. Return None if the host has none of those that are."""
    nodes = kube.find(NODE)
    return None if taken.isdisjoint(map(name_of, nodes)) else sum(backing_gpus(nodes, taken).values())


def _rival_quota(queue: Object, pool: int) -> float:
    """Return the pool's GPUs that a top queue of the site's own is promised. It could not reclaim them from ours."""
    is_rival = name_of(queue) != POOL_QUEUE and not _is_department(queue) and POOL_LABEL not in labels_of(queue)
    quota = dig(queue, "spec.resources.gpu.quota", 0) if is_rival and not dig(queue, "spec.parentQueue") else 0
    return pool if quota == UNLIMITED else quota


def _is_department(queue: Object) -> bool:
    return DEPARTMENT_LABEL in labels_of(queue)


def _set_children(kube: Kube, run: Run, queues: dict[str, Object], wanted: set[str]) -> None:
    children = {name for name, queue in queues.items() if dig(queue, "spec.parentQueue") == POOL_QUEUE}
    if children == wanted:
        return
    if not run.check_mode:
        for name in sorted(children ^ wanted):
            kube.patch(QUEUE, queues[name], {"spec": {"parentQueue": POOL_QUEUE if name in wanted else None}})
    run.change(_CHILDREN, {"departments": sorted(children)}, {"departments": sorted(wanted)})

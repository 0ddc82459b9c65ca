"""Internal: a department's queues, one in each node pool in which a tenant of it has one."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from ..._core.data import dig
from ..._core.names import OURS
from ..._core.run import Run
from ..._core.turns import turn_to_write
from ..._kube.client import Kube
from ..._kube.conflicts import write_until_current
from ..._kube.objects import labels_of
from ..._state.claim import total_gpus
from ..._state.ledger import Ledger
from ..._systems.kai.capacity import DEFAULT_POOL
from ..._systems.kai.queue import (
    QUEUE,
    QueueRequest,
    children_of,
    owner_of_queue,
    pool_labels,
    queue_name,
    write_queue,
)
from ..._systems.kai.shares import UNLIMITED, share
from .pool_queue import DEPARTMENT_LABEL, POOL_QUEUE


def ensure_department(kube: Kube, run: Run, ledger: Ledger, name: str, left: Collection[str] = ()) -> None:
    """Set a department's quotas to the sums of its tenants', since KAI shares top down. Delete a queue that is empty.

    `left` has the node pools of a tenant that has left the department, which the ledger no longer shows.
    """
    if not name:
        return
    pools = set(left)

    def has_written(pool: str) -> bool:
        queue, above = queue_name(name, pool), queue_name(POOL_QUEUE, pool)
        # Read the queue before the ledger: a run that then changes the sum makes this write conflict, or writes again.
        live, changes = kube.get(QUEUE, queue), len(run.changes)
        everyone = [claim for claim in ledger.claims().values() if claim.department == name and not claim.closing]
        pools.update(*(claim.queue_pools for claim in everyone if claim.has_node_pools))
        if len({claim.isolation for claim in everyone}) > 1:
            run.warn(
                f"Department {name} has both shared and dedicated tenants. While the dedicated ones are idle, the "
                "others can hold that many shared GPUs against other departments; give each kind its own department."
            )
        members = [claim for claim in everyone if pool == DEFAULT_POOL or pool in claim.queue_pools]
        is_ours = labels_of(live).get(DEPARTMENT_LABEL) == name
        if live and is_ours and not members and not _keeps_children(kube, run, ledger, queue):
            if not run.check_mode:
                kube.delete(QUEUE, live, unchanged=True)
            run.change(QUEUE.subject(queue), live["spec"], None)
        elif members or is_ours:
            shares = {"gpu": share(total_gpus(members, pool)), "cpu": share(UNLIMITED), "memory": share(UNLIMITED)}
            parent = above if dig(live, "spec.parentQueue") == above else None
            labels = {**OURS, DEPARTMENT_LABEL: name, **pool_labels(pool)}
            write_queue(kube, run, QueueRequest(queue, {"parentQueue": parent}, shares, labels), live)
        return len(run.changes) > changes

    def ensure_in(pool: str) -> None:
        write_until_current(run, QUEUE.describe(queue_name(name, pool)), partial(has_written, pool))

    with turn_to_write(run, "queues"):
        # This finds the other node pools, so a department without any costs no further request.
        ensure_in(DEFAULT_POOL)
        for pool in sorted(pools - {DEFAULT_POOL}):
            ensure_in(pool)


def _keeps_children(kube: Kube, run: Run, ledger: Ledger, queue: str) -> bool:
    # In check mode the queues of the tenants that leave have not moved.
    moved = ledger.claims() if run.check_mode else {}
    return any(owner_of_queue(child) not in moved for child in children_of(kube, queue))

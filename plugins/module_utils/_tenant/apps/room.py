"""Internal: how many GPUs a tenant has room for, which decides what its pods may borrow."""

from __future__ import annotations

from typing import NamedTuple

from ..._state.gpu_quota import cap_in, own_gpus, plain_gpus
from ..._systems.kai.shares import UNLIMITED
from ..job import Onboarding


class Room(NamedTuple):
    """Holds how many GPUs a tenant is guaranteed, and how many it can ever have. None is no bound."""

    guarantee: float | None
    most: float | None
    cap: float | None = None
    """Its queue's limit. Unlike `most`, this holds when its nodes turn out to have more."""

    @property
    def can_borrow(self) -> bool:
        return self.guarantee is not None and (self.cap is None or self.cap > self.guarantee)


def room_of(job: Onboarding, pool: str | None = None) -> Room:
    """Return the tenant's room in a node pool, by default its first."""
    pool = pool or next(iter(job.wanted.guarantees))
    spec, limit, guarantee = job.spec, cap_in(job.spec, pool), job.wanted.guarantees[pool]
    most = cap = None if limit == UNLIMITED else limit
    if job.tenant.is_private:
        return Room(most if spec.gpus is None else plain_gpus(spec), most, cap)
    # The default guarantee counts too, since it does not fall while a node's device plugin restarts.
    if own := max(own_gpus(spec, job.host_nodes).get(pool, 0), guarantee) if spec.nodes else 0:
        most = own if most is None else min(own, most)
    return Room(guarantee, most, cap)

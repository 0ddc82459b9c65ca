"""Internal: a tenant's KAI queues, one in each of its node pools."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..._core.data import Object, dig
from ..._core.effects import REVOKES, Effect
from ..._core.errors import Failure, counted, listed
from ..._core.input import dns_label, whole_number
from ..._core.names import OURS, TENANT_LABEL
from ..._core.run import Change, Run, Subject
from ..._kube.client import Kube
from ..._kube.conflicts import retry_conflicts
from ..._kube.objects import labels_of, name_of
from ..._state.claim import Claim, Claims
from ..._state.gpu_quota import cap_in, in_node_pool, plain_gpus
from ..._systems.kai.capacity import DEFAULT_POOL, node_pool_of
from ..._systems.kai.queue import (
    QUEUE,
    QueueRequest,
    check_can_have_children,
    children_of,
    owner_of_queue,
    pool_labels,
    queue_name,
    remove_queue,
    write_queue,
)
from ..._systems.kai.shares import RESOURCES, UNLIMITED, share, weight
from ..checks import Check
from ..input.gpus import limits_of, read_gpus
from ..input.tenant import Tenant
from ..job import Job, Offboarding, Onboarding
from ..layer import Evidence, Layer
from .departments import ensure_department
from .node_pools import admit_to_node_pools, wanted_guarantees, warn_of_empty_default, warn_of_other_models
from .pool_queue import DEPARTMENT_LABEL, ensure_pool_queue

QUOTA = Check("queue", "high", "The queue has the declared guarantee and cap")


class Queues(Layer):
    variables = {
        "department": dns_label,
        "gpus": read_gpus,
        "gpu_limit": limits_of("gpu"),
        "gpu_weight": weight,
        "cpu_limit": limits_of("cpu"),
        "memory_limit": limits_of("memory"),
        "queue_priority": whole_number,
    }
    audit = QUOTA

    def claim(self, job: Onboarding, wanted: Claim, claims: Claims) -> Claim:
        if job.tenant.is_private:
            return wanted
        held = claims.get(job.name)
        guarantees = wanted_guarantees(job, held)
        former = sorted({*(held.queue_pools if held else ())} - {DEFAULT_POOL, *guarantees})
        department = str(job.spec.department) if job.tenant.has_host_queue else ""
        return replace(wanted.guaranteed(guarantees), department=department, former_pools=former)

    def check_claim(self, job: Onboarding, granted: Claim, claims: Claims) -> None:
        held = claims.get(job.name)
        had = held.queue_pools if held and held.department == granted.department else []
        for pool in granted.queue_pools if granted.department else ():
            if pool not in had:
                _check_are_free(job.kube, job.tenant, granted.department, pool)
        warn_of_empty_default(job)
        if held:
            warn_of_other_models(job, held)

    def ensure(self, job: Onboarding) -> None:
        if not job.tenant.has_host_queue:
            return
        kube, run, given = job.kube, job.run, job.wanted.guarantees
        ensure_department(kube, run, job.ledger, job.wanted.department)
        for pool in (pool for pool in job.wanted.queue_pools if pool not in given):
            with run.noting(partial(_closing, pool)):
                _ensure_queue(kube, run, job.tenant, pool, 0, 0)
        for pool, gpus in given.items():
            _ensure_queue(kube, run, job.tenant, pool, gpus, cap_in(job.spec, pool))
        admit_to_node_pools(job)

    def ensure_inside(self, job: Onboarding, inside: Kube | None) -> None:
        """Give a private tenant a queue in its own cluster. Its nodes are its quota, unless a number says less."""
        spec, run = job.spec, job.run
        if not job.tenant.is_private or spec.runai:
            return
        gpus, cap = plain_gpus(spec), cap_in(spec, DEFAULT_POOL)
        gpus = cap if gpus is None else gpus
        if inside is None or (run.check_mode and not inside.kind(QUEUE.api_version, QUEUE.name)):
            run.change(Subject(QUEUE.name, job.name, f"Queue {job.name} in its own cluster"), None, {"gpus": gpus})
            return
        parent = QueueRequest(str(spec.department), shares={name: share(UNLIMITED) for name in RESOURCES}, labels=OURS)
        retry_conflicts(lambda: write_queue(inside, run, parent, inside.get(QUEUE, parent.name)))
        _ensure_queue(inside, run, job.tenant, DEFAULT_POOL, gpus, cap)

    def describe(self, job: Onboarding) -> Object:
        held = {"department": job.wanted.department, "gpus": job.wanted.gpus, "gpu_limit": job.spec.gpu_limit}
        held |= {} if job.wanted.pools else {"gpu_limit": _spelt_cap(job, DEFAULT_POOL)}
        pools = [
            {"name": pool, "gpus": gpus, "gpu_limit": _spelt_cap(job, pool), "queue": queue_name(job.name, pool)}
            for pool, gpus in job.wanted.pools.items()
        ]
        first = queue_name(job.name, next(iter(job.wanted.guarantees)))
        return {**held, "queue": None if job.spec.runai else first, "node_pools": pools}

    def remove(self, job: Offboarding) -> None:
        for queue in job.kube.find(QUEUE, labels=f"{TENANT_LABEL}={job.name}"):
            if name_of(queue) == queue_name(job.name, node_pool_of(queue)):
                remove_queue(job.kube, job.run, name_of(queue), leaving=job.request.namespace)

    def release_shared(self, job: Offboarding) -> None:
        if job.claim:
            for department in job.claim.departments:
                ensure_department(job.kube, job.run, job.ledger, department, job.claim.queue_pools)
        ensure_pool_queue(job.kube, job.run, job.ledger)

    def evidence(self, job: Onboarding) -> Evidence:
        held = "; ".join(
            f"{counted(gpus, 'GPU')} guaranteed{in_node_pool(pool)}, {_reach(job, pool)}"
            for pool, gpus in job.wanted.guarantees.items()
        )
        return {QUOTA: f"Under {job.wanted.department}: {held}."} if job.tenant.has_host_queue else {}

    def evidence_inside(self, job: Onboarding) -> Evidence:
        has_own_queue = job.tenant.is_private and not job.spec.runai
        return {QUOTA: "The queue in its own cluster is as declared."} if has_own_queue else {}

    def audit_of(self, subject: Subject, job: Job, *, is_inside: bool) -> Check | None:
        """Leave the host's departments to the audit of the fleet."""
        is_own = subject.kind != QUEUE.name or owner_of_queue(subject.name) == job.name
        return QUOTA if is_inside or is_own else None


def _spelt_cap(job: Onboarding, pool: str) -> float | str:
    cap = cap_in(job.spec, pool)
    return "unlimited" if cap == UNLIMITED else cap


def _reach(job: Onboarding, pool: str) -> str:
    cap = _spelt_cap(job, pool)
    return "on its own nodes only" if cap == "unlimited" and job.spec.isolation == "dedicated" else f"cap {cap}"


def _closing(pool: str, change: Change) -> list[Effect]:
    was_open = dig(change.before, "resources.gpu.limit", 0) != 0
    return [Effect(REVOKES, f"the use of node pool {pool} by new pods")] if was_open else []


def _check_are_free(kube: Kube, tenant: Tenant, department: str, pool: str) -> None:
    for owner, label in ((tenant.name, TENANT_LABEL), (department, DEPARTMENT_LABEL)):
        name = queue_name(owner, pool)
        live = kube.get(QUEUE, name)
        if live is None or labels_of(live).get(label) == owner:
            continue
        if not tenant.cluster.adopt:
            raise Failure(f"queue {name} exists and is not ours", "choose another name, or set tenant_adopt: true.")
        if owner == department:
            check_can_have_children(kube, name)
        elif children := children_of(kube, name):
            raise Failure(
                f"queue {name} has children ({listed(children)}), so it can run no jobs", "choose another name."
            )


def _ensure_queue(kube: Kube, run: Run, tenant: Tenant, pool: str, gpus: float, cap: float) -> None:
    spec = tenant.spec
    cpu, memory = cap_in(spec, pool, "cpu"), cap_in(spec, pool, "memory")
    request = QueueRequest(
        queue_name(tenant.name, pool),
        fields={"parentQueue": queue_name(str(spec.department), pool), "priority": spec.queue_priority},
        shares={
            "gpu": share(gpus, cap, spec.gpu_weight),
            # With a CPU or memory quota of zero, no pod would have the right to reclaim.
            "cpu": share(cpu, cpu),
            "memory": share(memory, memory),
        },
        labels={**OURS, TENANT_LABEL: tenant.name, **pool_labels(pool)},
    )
    retry_conflicts(lambda: write_queue(kube, run, request, kube.get(QUEUE, request.name)))

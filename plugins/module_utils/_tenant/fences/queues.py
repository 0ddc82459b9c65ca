"""Internal: a tenant's KAI queue, and its department's above it."""

from __future__ import annotations

from dataclasses import replace

from ..._core.data import Object, dig
from ..._core.errors import Failure, counted, listed, shown
from ..._core.input import Reader, dns_label, whole_number
from ..._core.names import OURS, TENANT_LABEL
from ..._core.run import Run, Subject
from ..._core.turns import turn_to_write
from ..._kube.client import Kube, retry_conflicts, write_until_current
from ..._kube.objects import labels_of, name_of
from ..._state.claim import Claim, Claims, total_gpus
from ..._state.ledger import Ledger
from ..._systems.gpu_operator.health import PRESENT
from ..._systems.kai.capacity import gpus_of
from ..._systems.kai.queue import (
    QUEUE,
    QueueRequest,
    check_can_have_children,
    children_of,
    remove_queue,
    write_queue,
)
from ..._systems.kai.shares import RESOURCES, UNLIMITED, amount, share, weight
from ..checks import Check
from ..input.tenant import Tenant
from ..job import Job, Offboarding, Onboarding
from ..layer import Evidence, Layer
from .pool_queue import DEPARTMENT_LABEL, POOL_QUEUE, ensure_pool_queue

QUOTA = Check("queue", "high", "The queue has the declared guarantee and cap")


def _gpus(what: str, value: object) -> float:
    gpus = amount(what, "gpu", value, may_be_unlimited=False)
    if 0 < gpus < 0.001:
        raise Failure(f"{what} is {shown(value)}", "write 0, or 0.001 or more.")
    return gpus


def limit_of(resource: str) -> Reader:
    """Make a reader for a cap on a resource, which may be unlimited."""

    def read(what: str, value: object) -> object:
        number = amount(what, resource, value)
        return "unlimited" if number == UNLIMITED else number if resource == "gpu" else str(value).strip()

    return read


class Queues(Layer):
    variables = {
        "department": dns_label,
        "gpus": _gpus,
        "gpu_limit": limit_of("gpu"),
        "gpu_weight": weight,
        "cpu_limit": limit_of("cpu"),
        "memory_limit": limit_of("memory"),
        "queue_priority": whole_number,
    }
    audit = QUOTA

    def claim(self, job: Onboarding, wanted: Claim, claims: Claims) -> Claim:
        if job.tenant.is_private:
            return wanted
        own, limit = _own_gpus(job, claims.get(job.name)), amount("tenant_gpu_limit", "gpu", job.spec.gpu_limit)
        default = own if limit == UNLIMITED else min(own, limit)
        department = str(job.spec.department) if job.tenant.has_host_queue else ""
        return replace(wanted, department=department, gpus=default if job.spec.gpus is None else job.spec.gpus)

    def check_claim(self, job: Onboarding, granted: Claim, claims: Claims) -> None:
        held = claims.get(job.name)
        if granted.department and (not held or held.department != granted.department):
            _check_are_free(job.kube, job.tenant, granted.department)

    def ensure(self, job: Onboarding) -> None:
        if job.tenant.has_host_queue:
            ensure_department(job.kube, job.run, job.ledger, job.wanted.department)
            _ensure_queue(job.kube, job.run, job.tenant, job.wanted.gpus)

    def ensure_inside(self, job: Onboarding, inside: Kube | None) -> None:
        """Give a private tenant a queue in its own cluster. Its nodes are its quota, unless a number says less."""
        spec, run = job.spec, job.run
        if not job.tenant.is_private or spec.runai:
            return
        gpus = amount("tenant_gpu_limit", "gpu", spec.gpu_limit) if spec.gpus is None else spec.gpus
        if inside is None or (run.check_mode and not inside.kind(QUEUE.api_version, QUEUE.name)):
            run.change(Subject(QUEUE.name, job.name, f"Queue {job.name} in its own cluster"), None, {"gpus": gpus})
            return
        parent = QueueRequest(str(spec.department), shares={name: share(UNLIMITED) for name in RESOURCES}, labels=OURS)
        retry_conflicts(lambda: write_queue(inside, run, parent, inside.get(QUEUE, parent.name)))
        _ensure_queue(inside, run, job.tenant, gpus)

    def describe(self, job: Onboarding) -> Object:
        held = {"department": job.wanted.department, "gpus": job.wanted.gpus, "gpu_limit": job.spec.gpu_limit}
        return {**held, "queue": None if job.spec.runai else job.name}

    def remove(self, job: Offboarding) -> None:
        if labels_of(job.kube.get(QUEUE, job.name)).get(TENANT_LABEL) == job.name:
            remove_queue(job.kube, job.run, job.name, leaving=job.request.namespace)

    def release_shared(self, job: Offboarding) -> None:
        for department in job.claim.departments if job.claim else ():
            ensure_department(job.kube, job.run, job.ledger, department)
        ensure_pool_queue(job.kube, job.run, job.ledger)

    def evidence(self, job: Onboarding) -> Evidence:
        held = f"{counted(job.wanted.gpus, 'GPU')} guaranteed, cap {job.spec.gpu_limit}"
        return {QUOTA: f"Under {job.wanted.department}: {held}."} if job.tenant.has_host_queue else {}

    def evidence_inside(self, job: Onboarding) -> Evidence:
        has_own_queue = job.tenant.is_private and not job.spec.runai
        return {QUOTA: "The queue in its own cluster is as declared."} if has_own_queue else {}

    def audit_of(self, subject: Subject, job: Job, *, is_inside: bool) -> Check | None:
        """Leave the host's departments to the audit of the fleet."""
        return QUOTA if is_inside or subject.name == job.name else None


def _own_gpus(job: Onboarding, held: Claim | None) -> float:
    """Count its nodes' GPUs. A node offers none while its device plugin restarts, which must not lower the count."""
    count = sum(map(gpus_of, job.host_nodes))
    silent = [name_of(node) for node in job.host_nodes if labels_of(node).get(PRESENT) == "true" and not gpus_of(node)]
    if not silent or job.spec.gpus is not None:
        return count
    job.run.warn(
        f"No GPU is offered by {listed(silent)} just now, so the default of tenant_gpus was not counted in full."
    )
    return max(count, held.gpus) if held and held.nodes == sorted(job.spec.nodes) else count


def _check_are_free(kube: Kube, tenant: Tenant, department: str) -> None:
    for name, label in ((tenant.name, TENANT_LABEL), (department, DEPARTMENT_LABEL)):
        live = kube.get(QUEUE, name)
        if live is None or labels_of(live).get(label) == name:
            continue
        if not tenant.cluster.adopt:
            raise Failure(f"queue {name} exists and is not ours", "choose another name, or set tenant_adopt: true.")
        if name == department:
            check_can_have_children(kube, name)
        elif children := children_of(kube, name):
            raise Failure(
                f"queue {name} has children ({listed(children)}), so it can run no jobs", "choose another name."
            )


def _ensure_queue(kube: Kube, run: Run, tenant: Tenant, gpus: float) -> None:
    spec = tenant.spec
    gpu, cpu, memory = (amount(name, name, getattr(spec, f"{name}_limit")) for name in ("gpu", "cpu", "memory"))
    request = QueueRequest(
        tenant.name,
        fields={"parentQueue": spec.department, "priority": spec.queue_priority},
        shares={
            "gpu": share(gpus, gpu, spec.gpu_weight),
            # With a CPU or memory quota of zero, no pod would have the right to reclaim.
            "cpu": share(cpu, cpu),
            "memory": share(memory, memory),
        },
        labels={**OURS, TENANT_LABEL: tenant.name},
    )
    retry_conflicts(lambda: write_queue(kube, run, request, kube.get(QUEUE, tenant.name)))


def ensure_department(kube: Kube, run: Run, ledger: Ledger, name: str) -> None:
    """Set a department's quota to the sum of its tenants', since KAI shares top down. Delete it once it is empty."""
    if not name:
        return

    def has_written() -> bool:
        # Read the queue before the ledger: a run that then changes the sum makes this write conflict, or writes again.
        live, changes = kube.get(QUEUE, name), len(run.changes)
        members = [claim for claim in ledger.claims().values() if claim.department == name and not claim.closing]
        if len({claim.isolation for claim in members}) > 1:
            run.warn(
                f"Department {name} has both shared and dedicated tenants. While the dedicated ones are idle, the "
                "others can hold that many shared GPUs against other departments; give each kind its own department."
            )
        is_ours = labels_of(live).get(DEPARTMENT_LABEL) == name
        if live and is_ours and not members and not _keeps_children(kube, run, ledger, name):
            if not run.check_mode:
                kube.delete(QUEUE, live, unchanged=True)
            run.change(QUEUE.subject(name), live["spec"], None)
        elif members or is_ours:
            shares = {"gpu": share(total_gpus(members)), "cpu": share(UNLIMITED), "memory": share(UNLIMITED)}
            parent = POOL_QUEUE if dig(live, "spec.parentQueue") == POOL_QUEUE else None
            request = QueueRequest(name, {"parentQueue": parent}, shares, {**OURS, DEPARTMENT_LABEL: name})
            write_queue(kube, run, request, live)
        return len(run.changes) > changes

    with turn_to_write(run, "queues"):
        write_until_current(run, QUEUE.describe(name), has_written)


def _keeps_children(kube: Kube, run: Run, ledger: Ledger, department: str) -> bool:
    # In check mode the queues of the tenants that leave have not moved.
    moved = ledger.claims() if run.check_mode else {}
    return any(child not in moved for child in children_of(kube, department))

"""Internal: a tenant's KAI queue, and its department's above it."""

from __future__ import annotations

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.names import DOMAIN, OURS, TENANT_LABEL
from ..._core.run import Run, Subject
from ..._kube.client import Kube, retry_conflicts
from ..._kube.objects import labels_of
from ..._kube.wait import listed
from ..._state.claim import total_gpus
from ..._state.ledger import Ledger
from ..._systems.kai.queue import QUEUE, QueueRequest, check_can_have_children, children_of, remove_queue, write_queue
from ..._systems.kai.shares import RESOURCES, UNLIMITED, amount
from ..input.tenant import Tenant

DEPARTMENT_LABEL = f"{DOMAIN}/department"


def check_queues_are_free(kube: Kube, tenant: Tenant) -> None:
    department = tenant.spec["department"]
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


def ensure_tenant_queue(kube: Kube, run: Run, tenant: Tenant, gpus: float) -> None:
    spec = tenant.spec
    if spec["runai"]:
        return
    gpu, cpu, memory = (amount(name, name, spec[f"{name}_limit"]) for name in ("gpu", "cpu", "memory"))
    request = QueueRequest(
        tenant.name,
        fields={"parentQueue": spec["department"], "priority": spec["queue_priority"]},
        shares={
            "gpu": _share(gpus, gpu, spec["gpu_weight"]),
            "cpu": _share(cpu, cpu),
            "memory": _share(memory, memory),
        },
        labels={**OURS, TENANT_LABEL: tenant.name},
    )
    retry_conflicts(lambda: write_queue(kube, run, request, kube.get(QUEUE, tenant.name)))


def ensure_own_queues(inside: Kube | None, run: Run, tenant: Tenant) -> None:
    """A private tenant's queue is in its own cluster. Its nodes are its quota, unless a number says less."""
    spec = tenant.spec
    if spec["runai"]:
        return
    gpus = amount("tenant_gpu_limit", "gpu", spec["gpu_limit"]) if spec["gpus"] is None else spec["gpus"]
    if inside is None or (run.check_mode and not inside.kind(QUEUE.api_version, QUEUE.name)):
        run.change(
            Subject("Queue", tenant.name, f"{QUEUE.describe(tenant.name)} in its own cluster"), None, {"gpus": gpus}
        )
        return
    parent = QueueRequest(spec["department"], shares={name: _share(UNLIMITED) for name in RESOURCES}, labels=OURS)
    retry_conflicts(lambda: write_queue(inside, run, parent, inside.get(QUEUE, parent.name)))
    ensure_tenant_queue(inside, run, tenant, gpus)


def remove_tenant_queue(kube: Kube, run: Run, name: str, namespace: str) -> None:
    if labels_of(kube.get(QUEUE, name)).get(TENANT_LABEL) == name:
        remove_queue(kube, run, name, leaving=namespace)


def ensure_department(kube: Kube, run: Run, ledger: Ledger, name: str) -> None:
    """KAI shares top down, so a department's quota is the sum of its tenants'. Without tenants it goes."""
    if not name:
        return

    def has_written() -> bool:
        # The queue is read first: a run that changes the sum after that makes this write conflict, or writes again.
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
            shares = {"gpu": _share(total_gpus(members)), "cpu": _share(UNLIMITED), "memory": _share(UNLIMITED)}
            request = QueueRequest(name, {"parentQueue": None}, shares, {**OURS, DEPARTMENT_LABEL: name})
            write_queue(kube, run, request, live)
        return len(run.changes) > changes

    while retry_conflicts(has_written) and not run.check_mode:
        pass


def _keeps_children(kube: Kube, run: Run, ledger: Ledger, department: str) -> bool:
    # In check mode the queues of the tenants that leave have not moved.
    moved = ledger.claims() if run.check_mode else {}
    return any(child not in moved for child in children_of(kube, department))


def _share(quota: float, limit: float = UNLIMITED, weight: float = 1) -> Object:
    """CPU and memory quota equal their limits: at zero every pod is over quota, and loses its right to reclaim."""
    return {"quota": quota, "limit": limit, "overQuotaWeight": weight}

"""Internal: tenants, queues, namespaces and node marks that nobody declares."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import dig
from ..._core.names import MANAGED_BY_LABEL, TENANT_LABEL
from ..._kube.client import Kube
from ..._kube.kinds import NAMESPACE, NODE
from ..._kube.objects import is_terminating, labels_of, name_of
from ..._systems.kai.queue import QUEUE
from ..._tenant.fences.pool_queue import DEPARTMENT_LABEL
from .checks import FLEET, Result, failed, not_checked, passed
from .drift import offboarding
from .scope import Scope

_KAIS_OWN = ("default-queue", "default-parent-queue")


def check_orphans(kube: Kube, scope: Scope) -> Iterator[Result]:
    if not scope.is_whole_inventory:
        why = "This job may see only a slice of the inventory. If it sees all, set audit_whole_inventory: true."
        yield not_checked("orphans", FLEET, why)
        return
    found = [*_tenants(scope), *_remains(kube, scope), *_queues(kube, scope), *_taints(kube, scope)]
    yield from found or [passed("orphans", FLEET, "Each is declared by the inventory or a survey.")]


def _tenants(scope: Scope) -> Iterator[Result]:
    for name in sorted(filter(scope.is_orphan, scope.origins)):
        evidence = f"Tenant {name} is in the ledger, but neither in the inventory nor from a survey."
        fix = f"Put it in the inventory, or delete it with {offboarding(name)}."
        yield failed("orphans", name if name in scope.audited else FLEET, evidence, fix)


def _remains(kube: Kube, scope: Scope) -> Iterator[Result]:
    by_owner: dict[str, list[str]] = {}
    for kind in (NAMESPACE, QUEUE, NODE):
        for item in kube.find(kind, labels=TENANT_LABEL):
            owner = labels_of(item)[TENANT_LABEL]
            if owner not in scope.origins and owner not in scope.declared and not is_terminating(item):
                by_owner.setdefault(owner, []).append(kind.describe(name_of(item)))
    for owner, items in sorted(by_owner.items()):
        evidence = f"Labelled for {owner}, which is no tenant: {', '.join(items)}."
        yield failed("orphans", FLEET, evidence, f"Run {offboarding(owner)}.")


def _queues(kube: Kube, scope: Scope) -> Iterator[Result]:
    departments = {department for claim in scope.claims.values() for department in claim.departments}
    queues = kube.find(QUEUE)
    parents = {dig(queue, "spec.parentQueue") for queue in queues}
    expected = {*_KAIS_OWN, *scope.origins, *departments, *parents}
    for queue in queues:
        name, labels = name_of(queue), labels_of(queue)
        # Skip a parent queue, since its children are checked instead.
        if name in expected or TENANT_LABEL in labels:
            continue
        if DEPARTMENT_LABEL in labels:
            yield failed("orphans", FLEET, f"Department {name} has no tenant.", f"Run kubectl delete queue {name}.")
        elif MANAGED_BY_LABEL not in labels and not dig(queue, "metadata.ownerReferences"):
            evidence = f"Queue {name} is no tenant's, so the ledger does not count the GPUs that it is given."
            fix = f"Run kubectl delete queue {name} or, if it is wanted, give it the label {MANAGED_BY_LABEL}."
            yield failed("orphans", FLEET, evidence, fix)


def _taints(kube: Kube, scope: Scope) -> Iterator[Result]:
    """Report nodes that have only a tenant's taint. One with a claim or a label is for its owner to repair."""
    claimed = {node for claim in scope.claims.values() for node in claim.nodes}
    for node in kube.find(NODE, labels=f"!{TENANT_LABEL}"):
        for taint in dig(node, "spec.taints", []):
            if taint["key"] == TENANT_LABEL and name_of(node) not in claimed:
                evidence = f"Node {name_of(node)} is tainted for {taint.get('value')}, which has no claim to it."
                yield failed("orphans", FLEET, evidence, f"Run kubectl taint node {name_of(node)} {TENANT_LABEL}-")

"""Internal: hand host nodes to a dedicated tenant, and take them back.

The taint keeps others out and the label lets the tenant in, so the taint goes on first and never comes off before it.
"""

from __future__ import annotations

from collections.abc import Collection

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import DOMAIN, RELEASING_TAINT, SHARED_LABEL, SYNCED_LABEL, TENANT_LABEL
from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._kube.drain import RESERVATIONS, belongs_to_node, drain
from ..._kube.ensure import Patch, ensure_patched
from ..._kube.kinds import NODE
from ..._kube.objects import labels_of, name_of, namespace_of
from ..._kube.placement import tolerates
from ..._state.claim import Claim
from ..._state.ledger import Ledger
from ..._systems.vcluster.eviction import evict_inside
from ..input.tenant import Tenant

CLAIMED_LABEL = f"{DOMAIN}/claimed-by"
"""The label that a node gets once it is drained and clean, which is before the tenant may use it."""
_NO_LABELS = dict.fromkeys((TENANT_LABEL, CLAIMED_LABEL))


def clear_of_others(
    kube: Kube, run: Run, tenant: Tenant, nodes: Collection[str], arriving: Collection[str], deadline: Deadline
) -> None:
    taint = _taint(TENANT_LABEL, tenant.name)
    for node in nodes:
        _mark(kube, run, node, taints=[taint], labels=_NO_LABELS if node in arriving else None)
    drain(kube, run, nodes, lambda pod: is_foreign(pod, tenant), deadline, evict_inside, outside=tenant.namespace)
    # Remove the pool label only after the drain, since vCluster deletes the pods on a node that it no longer shows.
    for node in arriving:
        _mark(kube, run, node, labels={SHARED_LABEL: None})


def is_foreign(pod: Object, tenant: Tenant) -> bool:
    """Say whether a pod must leave the tenant's node. A host pod that tolerates the taint would only come back."""
    if namespace_of(pod) == RESERVATIONS:
        # It tolerates nothing, yet may hold a GPU for the tenant's own fractions. Another's goes with those fractions.
        return False
    is_meant = belongs_to_node(pod) or tolerates(pod, _taint(TENANT_LABEL, tenant.name))
    return namespace_of(pod) != tenant.namespace and (SYNCED_LABEL in labels_of(pod) or not is_meant)


def mark_claimed(kube: Kube, run: Run, tenant: str, nodes: Collection[str], leaving: Collection[str]) -> None:
    """Label the nodes that run the tenant's packages. Unlabel leaving ones, so a failing package cannot block them."""
    for node in nodes:
        _mark(kube, run, node, labels={CLAIMED_LABEL: tenant})
    for node in map(name_of, kube.find(NODE, labels=f"{CLAIMED_LABEL}={tenant}") if leaving else ()):
        if node in leaving:
            _mark(kube, run, node, labels={CLAIMED_LABEL: None})


def hand_over(kube: Kube, run: Run, tenant: str, nodes: Collection[str]) -> None:
    for node in nodes:
        _mark(kube, run, node, labels={TENANT_LABEL: tenant})


def taint_for(kube: Kube, run: Run, tenant: str, nodes: Collection[str]) -> None:
    for node in nodes:
        _mark(kube, run, node, taints=[_taint(TENANT_LABEL, tenant)])


def keep_for(kube: Kube, run: Run, tenant: str, nodes: Collection[str]) -> None:
    """Mark drained, held nodes as still the tenant's. It no longer sees them, and its packages pass them by."""
    for node in nodes:
        _mark(kube, run, node, taints=[_taint(TENANT_LABEL, tenant)], labels=_NO_LABELS)


def leaving_nodes(kube: Kube, tenant: str, ledger: Ledger, held: Claim | None, kept: Collection[str]) -> list[str]:
    """Return the nodes to give back: claimed or wrongly labelled, and not kept. Another owner repairs its own."""
    own = set(held.nodes if held else ())
    stray = set(map(name_of, kube.find(NODE, labels=f"{TENANT_LABEL}={tenant}"))) - own
    if stray:
        stray -= {node for claim in ledger.claims().values() for node in claim.nodes}
    return [node for node in sorted((own | stray) - set(kept)) if kube.get(NODE, node)]


def clear_of_own(kube: Kube, run: Run, tenant: Tenant, nodes: Collection[str], deadline: Deadline) -> None:
    """Drain the tenant's pods before its label comes off, when vCluster would delete them despite their budgets."""
    for node in nodes:
        _mark(kube, run, node, taints=_closing_taints(tenant.name))
    drain(kube, run, nodes, lambda pod: namespace_of(pod) == tenant.namespace, deadline, evict_inside)


def close(kube: Kube, run: Run, tenant: str, nodes: Collection[str]) -> None:
    """Taint and unlabel nodes so that no tenant, their owner included, can schedule on them."""
    for node in nodes:
        _mark(kube, run, node, taints=_closing_taints(tenant), labels=_NO_LABELS)


def free(kube: Kube, run: Run, nodes: Collection[str]) -> None:
    for node in nodes:
        _mark(kube, run, node, taints=[], labels=_NO_LABELS)


def _closing_taints(tenant: str) -> list[Object]:
    return [_taint(TENANT_LABEL, tenant), _taint(RELEASING_TAINT, tenant)]


def _taint(key: str, tenant: str) -> Object:
    return {"key": key, "value": tenant, "effect": "NoSchedule"}


def _mark(kube: Kube, run: Run, name: str, *, taints: list[Object] | None = None, labels: Object | None = None) -> None:
    """Set our taints, some of our labels, or both."""

    def plan(node: Object) -> Patch:
        if not node:
            raise Failure(f"node {name} has just left the cluster", "take it out of tenant_nodes.")
        before: Object = {key: labels_of(node).get(key) for key in labels or {}}
        after = dict(labels or {})
        changes: Object = {"metadata": {"labels": labels or {}}}
        if taints is not None:
            live = dig(node, "spec.taints", [])
            others = [taint for taint in live if taint["key"] not in (TENANT_LABEL, RELEASING_TAINT)]
            before["taints"], after["taints"] = [taint for taint in live if taint not in others], taints
            changes["spec"] = {"taints": [*others, *taints]}
        return Patch(before, after, changes)

    ensure_patched(kube, run, NODE, name, plan)

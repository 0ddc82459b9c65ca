"""Internal: label the shared pool's nodes. Shared tenants see, and run on, only the nodes with that label."""

from __future__ import annotations

from collections.abc import Collection

from ..._core.data import Object
from ..._core.names import SHARED_LABEL, SYNCED_LABEL, TENANT_LABEL
from ..._core.run import Run, Subject
from ..._kube.client import Kube, retry_conflicts
from ..._kube.drain import running_pods
from ..._kube.kinds import NODE
from ..._kube.objects import labels_of, name_of, namespace_of
from ..._state.ledger import Ledger
from ..._systems.vcluster.request import default_namespace
from ..job import Onboarding
from ..layer import Layer
from .control_plane_nodes import is_closed
from .pool_queue import ensure_pool_queue

_SUBJECT = Subject("pool", "shared", "the nodes of the shared pool")


class Pool(Layer):
    """The layer that labels the pool. All shared tenants use it, so the audit checks it once for the fleet."""

    def ensure(self, job: Onboarding) -> None:
        ensure_pool(job.kube, job.run, job.ledger, job.kept_for_control_planes)


def ensure_pool(kube: Kube, run: Run, ledger: Ledger, closed: Collection[str] = ()) -> None:
    """Bring the pool's labels and queue up to date. `closed` names the nodes that this run keeps for control planes."""
    label_pool(kube, run, ledger, closed)
    ensure_pool_queue(kube, run, ledger)


def label_pool(kube: Kube, run: Run, ledger: Ledger, closed: Collection[str] = ()) -> None:
    """Label the pool once a tenant is shared."""
    before: set[str] = set()
    after: set[str] = set()

    def attempt() -> None:
        # Nodes are read before the ledger, so a write conflicts with a run that has just claimed one.
        nodes = kube.find(NODE)
        pool = _pool(kube, ledger, nodes, closed)
        if pool is None:
            return
        for node in nodes:
            name, is_wanted = name_of(node), name_of(node) in pool
            if is_wanted != _is_labelled(node):
                if not run.check_mode:
                    kube.patch(NODE, node, {"metadata": {"labels": {SHARED_LABEL: "true" if is_wanted else None}}})
                (after if is_wanted else before).add(name)

    retry_conflicts(attempt)
    if before or after:
        run.change(_SUBJECT, {"nodes": sorted(before)}, {"nodes": sorted(after)})


def _pool(kube: Kube, ledger: Ledger, nodes: list[Object], closed: Collection[str]) -> set[str] | None:
    """Return the nodes that are to have the label, or None if no tenant is shared."""
    claims = ledger.claims()
    sharers = {default_namespace(name) for name, claim in claims.items() if claim.isolation == "shared"}
    if not sharers:
        return None
    taken = {*ledger.holds(), *(node for claim in claims.values() for node in claim.nodes)}
    arriving = {node for claim in claims.values() for node in claim.arriving}

    def is_in_use(name: str) -> bool:
        # vCluster deletes the pods on a node that it no longer shows, whatever their budgets say.
        return any(namespace_of(pod) in sharers for pod in running_pods(kube, name, labels=SYNCED_LABEL))

    def belongs(node: Object) -> bool:
        name = name_of(node)
        is_for_control_planes = name in closed or is_closed(node)
        if name not in taken and not is_for_control_planes:
            # A node with an owner's label but no claim keeps its pool label as it is, until that is repaired.
            return TENANT_LABEL not in labels_of(node) or _is_labelled(node)
        return (is_for_control_planes or name in arriving or _is_labelled(node)) and is_in_use(name)

    return {name_of(node) for node in nodes if belongs(node)}


def _is_labelled(node: Object) -> bool:
    return bool(labels_of(node).get(SHARED_LABEL) == "true")

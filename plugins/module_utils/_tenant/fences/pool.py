"""Internal: label the shared pool's nodes. Shared tenants see, and run on, only the nodes with that label."""

from __future__ import annotations

from collections.abc import Collection

from ..._core.data import Object
from ..._core.names import SHARED_LABEL, SYNCED_LABEL, TENANT_LABEL
from ..._core.run import Run, Subject
from ..._core.turns import turn_to_write
from ..._kube.client import Kube
from ..._kube.conflicts import retry_conflicts
from ..._kube.drain import running_pods
from ..._kube.kinds import NODE
from ..._kube.objects import labels_of, name_of, namespace_of
from ..._state.ledger import Ledger
from ..._state.node_gpus import Gpus, GpusByNode, remembered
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
    """Bring the pool's labels and queue, and the record of nodes' GPUs, up to date.

    `closed` names the nodes that this run keeps for control planes.
    """
    gpus = label_pool(kube, run, ledger, closed)
    ensure_pool_queue(kube, run, ledger)
    ledger.update_gpus(lambda had: remembered(had, gpus))


def label_pool(kube: Kube, run: Run, ledger: Ledger, closed: Collection[str] = ()) -> GpusByNode:
    """Label the pool once a tenant is shared. Return the GPUs of the nodes that were read for that."""
    before: set[str] = set()
    after: set[str] = set()

    # Nodes are read before the ledger, so a write conflicts with a run that has just claimed one.
    def relabel(nodes: _Nodes, *, writes: bool) -> bool:
        wrong = _wrongly_labelled(kube, nodes, ledger, closed)
        for node in wrong if writes or run.check_mode else ():
            is_wanted = not _is_labelled(node)
            if writes:
                kube.patch(NODE, node, {"metadata": {"labels": {SHARED_LABEL: "true" if is_wanted else None}}})
            (after if is_wanted else before).add(name_of(node))
        return bool(wrong)

    if relabel(seen := kube.once(_Nodes), writes=False) and not run.check_mode:
        with turn_to_write(run, "pool"):
            retry_conflicts(lambda: relabel(kube.once(_Nodes), writes=True))
    if before or after:
        run.change(_SUBJECT, {"nodes": sorted(before)}, {"nodes": sorted(after)})
    return seen.gpus


def _wrongly_labelled(kube: Kube, nodes: _Nodes, ledger: Ledger, closed: Collection[str]) -> list[Object]:
    """Return the nodes whose label is to be added or removed. There are none while no tenant is shared."""
    claims = ledger.claims()
    if not any(claim.isolation == "shared" for claim in claims.values()):
        return []
    taken = {*ledger.holds(), *(node for claim in claims.values() for node in claim.nodes)}
    arriving = {node for claim in claims.values() for node in claim.arriving}

    def is_in_use(name: str) -> bool:
        # vCluster deletes the pods on a node that it no longer shows, whatever their budgets say.
        users = set(map(namespace_of, running_pods(kube, name, labels=SYNCED_LABEL)))
        sharers = (default_namespace(tenant) for tenant, claim in claims.items() if claim.isolation == "shared")
        return bool(users) and not users.isdisjoint(sharers)

    for_control_planes = nodes.closed.union(closed)
    outside = (taken | for_control_planes) & nodes.by_name.keys()
    kept = set(filter(is_in_use, sorted(outside & (for_control_planes | arriving | nodes.labelled))))
    # A node with an owner's label but no claim keeps its pool label as it is, until that is repaired.
    missing = (nodes.unmarked - outside) | (kept - nodes.labelled)
    return [nodes.by_name[name] for name in sorted(missing | ((outside & nodes.labelled) - kept))]


class _Nodes:
    """The host's nodes, with the names of those that have each mark."""

    def __init__(self, kube: Kube) -> None:
        self.by_name = {name_of(node): node for node in kube.find(NODE)}
        self.labelled = {name for name, node in self.by_name.items() if _is_labelled(node)}
        self.closed = {name for name, node in self.by_name.items() if is_closed(node)}
        self.unmarked = {name for name, node in self.by_name.items() if TENANT_LABEL not in labels_of(node)}
        self.unmarked -= self.labelled
        self.gpus = {name: gpus for name, node in self.by_name.items() if (gpus := Gpus.of(node)).count}


def _is_labelled(node: Object) -> bool:
    return bool(labels_of(node).get(SHARED_LABEL) == "true")

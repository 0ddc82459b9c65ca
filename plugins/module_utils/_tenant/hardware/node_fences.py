"""Internal: keep others off the nodes that are a tenant's or held, until the tenant's pods and queue are gone."""

from __future__ import annotations

import contextlib

from ..._core.run import Run
from ..._core.stored import Damaged
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import labels_of
from ..._state.claim import Claim, Claims
from ..._state.hold import Hold
from ..._state.ledger import Ledger
from ..._state.tenant_record import read_record
from ..input.request import TenantRequest
from ..job import Offboarding, Onboarding
from ..layer import Layer
from . import packages as node_packages
from .handover import Handover
from .holds import check_may_take, fence_nodes
from .node_marks import CLAIMED_LABEL, free, leaving_nodes


class NodeFences(Layer):
    """The layer that fences dedicated and held nodes. The audit checks these fences once for the fleet."""

    def check_claim(self, job: Onboarding, granted: Claim, claims: Claims) -> None:
        is_private, nodes = job.tenant.is_private, job.wanted.nodes
        if taken := nodes if is_private else set(granted.arriving).intersection(nodes):
            decides = not is_private and job.request.settings["cleaning_package"] is not None
            own = claims[job.name].nodes if job.name in claims else ()
            check_may_take(taken, job.ledger.holds(), own, decides_cleaning=decides, takes_spares=not is_private)

    def ensure(self, job: Onboarding) -> None:
        if not job.tenant.is_private:
            fence_nodes(job.kube, job.run, job.ledger)

    def remove(self, job: Offboarding) -> None:
        """Return the tenant's nodes to the pool, or hold them."""
        claim = job.claim
        if claim and claim.isolation == "dedicated":
            node_packages.remove(job.kube, job.run, job.name, job.deadline)
        on_host = claim if claim and claim.isolation != "private" else None
        job.freed_nodes = leaving_nodes(job.kube, job.name, job.ledger, on_host, ())
        if claim:
            Handover.of(job).give_back(claim, job.freed_nodes, is_trusted=_is_trusted(job.kube, job.name))
        else:
            _give_back_unclaimed(job.kube, job.run, job.request, job.ledger, job.freed_nodes)


def _is_trusted(kube: Kube, name: str) -> bool:
    """Say whether the record marks the tenant as trusted (a removal reads no variables). No record means no."""
    with contextlib.suppress(Damaged):
        record = read_record(kube, name)
        return bool(record and record.spec.trusted)
    return False


def _owing(hold: Hold | None, tenant: str) -> Hold:
    return hold.given_up(tenant, needs_cleaning=True) if hold else Hold(tenant=tenant)


def _give_back_unclaimed(kube: Kube, run: Run, request: TenantRequest, ledger: Ledger, nodes: list[str]) -> None:
    """Free nodes that are labelled for a tenant without a claim. Hold those that a lost claim had handed over."""
    labels = {node: labels_of(kube.get(NODE, node)) for node in nodes}
    used = [node for node in nodes if labels[node].get(CLAIMED_LABEL) == request.name]
    if used and request.settings["cleaning_package"] != {}:
        ledger.update_holds(lambda _, holds: {node: _owing(holds.get(node), request.name) for node in used})
    if nodes:
        fence_nodes(kube, run, ledger)
    free(kube, run, nodes)

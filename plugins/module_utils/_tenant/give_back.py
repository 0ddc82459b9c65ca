"""Internal: give a tenant's dropped nodes back ahead of its onboarding, so that one run can pass them on or swap them.

Nothing else of its variables is applied, but that access is taken away first. Until its onboarding it may have no node.
"""

from __future__ import annotations

from dataclasses import replace

from .._core.errors import Failure
from .._core.run import Deadline, Run
from .._kube.client import Kube
from .._kube.lock import rehearse_then_apply
from .._state.claim import Claim
from .._state.tenant_record import write_record
from .._systems.vcluster.lifecycle import lock_name
from .access.revoke import has_to_revoke, revoke_first
from .fences.missing import follow_handovers, whole_ledger
from .hardware.handover import Handover
from .hardware.partition import require_fabric
from .hardware.volumes import check_no_volume_is_cut_off
from .input.request import TenantRequest
from .job import Job
from .phases import begin
from .remote_steps import RemoteSteps
from .turn import Turn


def give_back(kube: Kube, run: Run, remote: RemoteSteps, request: TenantRequest) -> None:
    """Give the nodes back under the tenant's Lease. It raises StepPending where the role has to move ports."""
    deadline, turn = Deadline(request.settings["timeout"]), Turn.of(remote)
    if turn.failed:
        raise Failure("it could not get its new nodes, so it keeps those that it has.")

    def steps(step_run: Run) -> None:
        remote.pending = {}
        ledger = whole_ledger(kube, step_run, remote, request)
        give_dropped_nodes(Job(kube, step_run, remote, request, ledger, deadline), turn)

    rehearse_then_apply(kube, run, lock_name(request.namespace), deadline, steps)


def give_dropped_nodes(plain: Job, turn: Turn) -> None:
    follow_handovers(plain.kube, plain.ledger, plain.name)
    job, claims = begin(plain), plain.ledger.claims()
    held = claims.get(job.name)
    if not held or held.closing or not held.isolation == job.spec.isolation == "dedicated":
        raise Failure("another run has changed it since this one was planned", "run again.")
    kept = [node for node in held.nodes if node in job.spec.nodes and node not in held.leaving]
    if kept == held.nodes:
        return
    require_fabric(job.request, held)
    check_no_volume_is_cut_off(job.kube, job.request, claims, replace(held, nodes=sorted(job.spec.nodes)))
    # A drain may take long, or fail. The onboarding repeats this, and answers for it.
    if has_to_revoke(job.kube, job.tenant, job.stored, may_wake=job.may_wake):
        revoke_first(job.kube, job.run, job.tenant)
    if job.stored:
        write_record(job.kube, job.run, job.name, job.stored, job.stored.with_nodes(kept))
    handover, tenant = Handover.of(job), replace(job.tenant, spec=replace(job.spec, nodes=kept))
    handover.change(tenant, held, replace(held, nodes=kept), to_hold=turn.to_hold)
    handover.amend(_without_leaving)


def _without_leaving(claim: Claim) -> Claim:
    nodes = [node for node in claim.nodes if node not in claim.leaving]
    return replace(claim.out_of_cleaning(claim.leaving), nodes=nodes, leaving=[])

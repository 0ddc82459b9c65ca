"""Internal: onboard a tenant: first its fences and cluster on the host, then access, then what goes inside."""

from __future__ import annotations

import contextlib
from functools import partial

from .._core.data import Object
from .._core.errors import Failure
from .._core.run import Deadline, Run
from .._helm.program import Helm
from .._kube.client import Kube
from .._state.ledger import Ledger
from .._state.restore_mark import awaits_data, check_not_restoring
from .._state.tenant_record import read_record
from .._systems.gpu_operator.runtime import check_live_policy
from .._systems.vcluster.access import Access, ensure_access
from .._systems.vcluster.endpoint import find_endpoint
from .access.kubeconfig_file import check_can_deliver, deliver_file
from .access.revoke import not_revoked, not_revoked_while_paused
from .fences.missing import follow_handovers, whole_ledger
from .fences.right_host import check_can_be_a_host
from .give_back import give_back
from .hardware.release import release_former_nodes
from .input.request import TenantRequest
from .job import Job, Onboarding
from .layers import LAYERS
from .lease import Lease
from .phases import ensure_inside, ensure_on_host
from .remote_steps import RemoteSteps, StepPending
from .turn import Turn


def onboard(kube: Kube, helm: Helm, run: Run, remote: RemoteSteps, request: TenantRequest) -> Object:
    """Onboard the tenant. Return its description, which is partial if a step was handed to the role."""
    deadline, described, turn = Deadline(request.settings["timeout"]), first_description(request), Turn.of(remote)

    def on_host(step_run: Run) -> Onboarding:
        remote.pending = {}
        ledger = whole_ledger(kube, step_run, remote, request)
        return settle_host(Job(kube, step_run, remote, request, ledger, deadline), helm, described, turn)

    with contextlib.suppress(StepPending), turn.naming_the_failed(), Lease(kube, run, request) as lease:
        if turn.gives_back:
            give_back(kube, run, remote, request)
            return described
        job = on_host(rehearsal := run.rehearsal())
        check_may_go_on(job)
        if run.check_mode:
            run.changes += rehearsal.changes
        else:
            remote.check_fabric_first()
            if rehearsal.changes:
                lease.take()
                job = on_host(run)
            else:
                lease.take_at_first_write(partial(_check_still_current, job))
            if remote.pending:
                raise StepPending
        # If the rehearsal found nothing to do on the host, the real run continues with the rehearsal's job.
        job.run = run
        settle_inside(job, described)
    return described


def first_description(request: TenantRequest) -> Object:
    """Return the fields of a tenant's description that need no cluster. Each later step adds its own."""
    return {"name": request.name, "kubeconfig_path": str(request.kubeconfig_path)}


def settle_host(plain: Job, helm: Helm, described: Object, turn: Turn) -> Onboarding:
    """Bring all that the tenant has on the host to the wanted state."""
    check_can_be_a_host(plain.kube, plain.ledger, is_pinned=bool(plain.request.settings["cluster_id"]))
    if not turn.restores and awaits_data(held := plain.ledger.claims().get(plain.name)):
        check_not_restoring(plain.name, held)
    follow_handovers(plain.kube, plain.ledger, plain.name)
    job = ensure_on_host(plain, helm, turn)
    described["held"] = release_former_nodes(job, turn.spoken_for)
    return job


def check_may_go_on(rehearsed: Onboarding) -> None:
    """Raise the refusals that belong to no layer, and that the audit therefore does not meet."""
    # Skipped for a pause or a revocation, which a GPU Operator setting that defeats the quota must not block.
    if rehearsed.tenant.has_host_queue and not rehearsed.record.is_revoking and not rehearsed.paused_by:
        check_live_policy(rehearsed.kube)
    # A restore knows the keys by which the files of a former host are recognised.
    if not awaits_data(rehearsed.held):
        check_can_deliver(rehearsed.kube, rehearsed.request, is_needed=rehearsed.tenant.is_private)


def settle_inside(job: Onboarding, described: Object) -> None:
    """Reach the tenant's API, deliver its kubeconfig, and do what goes inside its cluster."""
    job.access = _access(job)
    if job.access.kubeconfig:
        deliver_file(job.kube, job.run, job.request, job.request.kubeconfig_path, job.access.kubeconfig)
    describe(job, described)
    if job.installed.is_paused:
        described |= {"state": "paused", "stacks": {}, "login": None}
        return
    if job.request.settings["wait"] and not job.access.is_ready:
        job.run.leave_open("the start of its cluster")
    ensure_inside(job)
    described |= {"stacks": job.stacks, "login": job.login}


def describe(job: Onboarding, described: Object) -> None:
    for layer in LAYERS:
        described |= layer.describe(job)


def _access(job: Onboarding) -> Access:
    """Reach the tenant's API. Where access is still to be revoked through it, wait whatever tenant_wait says."""
    kube, run, request, deadline = job.kube, job.run, job.request, job.deadline
    cluster, installed, is_revoking = job.tenant.cluster, job.installed, job.record.is_revoking
    if installed.is_paused and is_revoking and not awaits_data(job.held):
        raise not_revoked_while_paused(request.name)
    if installed.is_paused:
        return Access(find_endpoint(kube, cluster, installed.host))
    if not is_revoking:
        return ensure_access(kube, run, cluster, installed, deadline, wait=request.settings["wait"])
    try:
        access = ensure_access(kube, run, cluster, installed, deadline, wait=True)
    except Failure as failure:
        raise not_revoked("its API does not answer", f"mend that and run again: {failure}") from None
    if not access.is_reachable and not run.check_mode:
        raise not_revoked(
            "its API cannot be reached from here", "change tenant_expose, or run inside the host cluster."
        )
    return access


def _check_still_current(job: Onboarding) -> None:
    """Stop if another run changed the tenant meanwhile, since this one could restore what that one revoked."""
    record, claim = read_record(job.kube, job.name), Ledger(job.kube, job.run).claims().get(job.name)
    if not record or record.given != job.record.given or claim != job.held:
        raise Failure("another run has changed it since this one began", "run again.")

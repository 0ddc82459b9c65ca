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
from .._state.tenant_record import note_progress, read_record
from .._systems.vcluster.access import Access, ensure_access
from .._systems.vcluster.endpoint import find_endpoint
from .._systems.vcluster.lifecycle import summary
from .access.kubeconfig_file import check_can_deliver, deliver_file
from .access.login import ensure_login
from .access.revoke import not_revoked, not_revoked_while_paused
from .fences.missing import follow_handovers, whole_ledger
from .fences.preflight import check_quota_holds
from .fences.right_host import check_can_be_a_host
from .hardware.release import release_former_nodes
from .host import Fenced, ensure_on_host
from .input.request import TenantRequest
from .inside import ensure_inside
from .lease import Lease
from .remote_steps import RemoteSteps, StepPending


def onboard(kube: Kube, helm: Helm, run: Run, remote: RemoteSteps, request: TenantRequest) -> Object:
    """The tenant, as far as it is known when the run ends or hands a step to the role."""
    deadline = Deadline(request.settings["timeout"])
    described: Object = {"name": request.name, "kubeconfig_path": str(request.kubeconfig_path)}

    def on_host(step_run: Run) -> Fenced:
        remote.pending = {}
        ledger = whole_ledger(kube, step_run, remote, request)
        check_can_be_a_host(kube, ledger, is_pinned=bool(request.settings["cluster_id"]))
        follow_handovers(kube, ledger, request.name)
        fenced = ensure_on_host(kube, helm, step_run, remote, request, ledger, deadline)
        described["held"] = release_former_nodes(kube, step_run, remote, request, ledger, deadline)
        return fenced

    with contextlib.suppress(StepPending), Lease(kube, run, request) as lease:
        fenced = on_host(rehearsal := run.rehearsal())
        check_quota_holds(kube, fenced.tenant, is_taking_away=fenced.record.is_revoking or bool(fenced.wanted.paused))
        check_can_deliver(kube, request, is_needed=fenced.tenant.is_private)
        if run.check_mode:
            run.changes += rehearsal.changes
        else:
            remote.check_fabric_first()
            if rehearsal.changes:
                lease.take()
                fenced = on_host(run)
            else:
                lease.take_at_first_write(partial(_check_still_current, kube, run, fenced))
            if remote.pending:
                raise StepPending
        tenant, access = fenced.tenant, _access(kube, run, request, fenced, deadline)
        if access.kubeconfig:
            deliver_file(kube, run, request, request.kubeconfig_path, access.kubeconfig)
        described.update(_described(fenced, access))
        if fenced.installed.is_paused:
            return {**described, "state": "paused", "stacks": {}, "login": None}
        described["stacks"] = ensure_inside(kube, run, remote, request, tenant, fenced.held, access, deadline)
        note_progress(kube, run, request.name, fenced.record, is_revoking=False)
        described["login"] = ensure_login(kube, run, request, tenant, access)
    return described


def _access(kube: Kube, run: Run, request: TenantRequest, fenced: Fenced, deadline: Deadline) -> Access:
    """Reach the tenant's API. Where access is still to be revoked through it, wait whatever tenant_wait says."""
    cluster, installed, is_revoking = fenced.tenant.cluster, fenced.installed, fenced.record.is_revoking
    if installed.is_paused and is_revoking:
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


def _check_still_current(kube: Kube, run: Run, fenced: Fenced) -> None:
    """Stop a run that would give back what a later one has taken away."""
    name = fenced.tenant.name
    record, claim = read_record(kube, name), Ledger(kube, run).claims().get(name)
    if not record or record.spec != fenced.record.spec or claim != fenced.held:
        raise Failure("another run has changed it since this one began", "run again.")


def _described(fenced: Fenced, access: Access) -> Object:
    tenant, claim = fenced.tenant, fenced.wanted
    return {
        **{key: tenant.spec[key] for key in ("isolation", "gpu_limit")},
        **{key: getattr(claim, key) for key in ("department", "gpus", "nodes")},
        "pkey": f"{claim.pkey:#x}" if claim.pkey else None,
        "queue": None if tenant.spec.get("runai") else tenant.name,
        "runai": tenant.spec.get("runai") or None,
        "node_packages": [entry["name"] for entry in tenant.spec["node_packages"]],
        **summary(tenant.cluster, fenced.installed, access),
    }

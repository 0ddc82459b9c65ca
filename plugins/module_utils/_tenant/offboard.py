"""Internal: offboard a tenant: take its layers off, the last one first, and prove that nothing remains."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from .._core.data import Object
from .._core.errors import Failure, listed
from .._core.run import Deadline, Run
from .._helm.program import Helm
from .._kube.client import Kube
from .._kube.kinds import NAMESPACE
from .._kube.lock import rehearse_then_apply
from .._systems.vcluster.lifecycle import lock_name
from .._systems.vcluster.removal import warn_of_retained_volumes
from .fences.missing import follow_handovers, ledger_for_removal
from .fences.namespace import is_tenants
from .fences.right_host import check_has_tenants
from .hardware.partition import require_fabric
from .hardware.release import release_former_nodes
from .input.request import TenantRequest
from .job import Job, Offboarding
from .layers import LAYERS
from .remote_steps import RemoteSteps, StepPending


def check_confirmed(request: TenantRequest) -> None:
    confirmed = request.settings["confirm_delete"]
    if confirmed != request.name:
        raise Failure(
            f"offboarding deletes its cluster and data, and tenant_confirm_delete is {confirmed or 'not set'}",
            f"add -e tenant_confirm_delete={request.name} to go ahead.",
        )


def offboard(kube: Kube, helm: Helm, run: Run, remote: RemoteSteps, request: TenantRequest) -> Object:
    deadline = Deadline(request.settings["timeout"])
    described: Object = {"name": request.name, "kubeconfig_path": str(request.kubeconfig_path)}

    def steps(step_run: Run, *, is_proof: bool = False) -> None:
        remote.pending = {}
        ledger = ledger_for_removal(kube, step_run, remote, request)
        job = Job(kube, step_run, remote, request, ledger, deadline)
        _remove(job, helm, is_proof=is_proof)
        described["held"] = release_former_nodes(job)

    with contextlib.suppress(StepPending):
        rehearse_then_apply(kube, run, lock_name(request.namespace), deadline, steps)
        if run.changes and not run.check_mode:
            # The proof that nothing of its own remains: another removal finds nothing to do.
            proof = run.rehearsal()
            steps(proof, is_proof=True)
            if proof.changes:
                raise Failure(f"{listed([str(change.subject) for change in proof.changes])} came back", "run again.")
            warn_of_retained_volumes(kube, run, request.namespace)
    return described


def _remove(job: Job, helm: Helm, *, is_proof: bool) -> None:
    name = job.name
    check_has_tenants(job.kube, job.ledger, is_pinned=bool(job.request.settings["cluster_id"]))
    follow_handovers(job.kube, job.ledger, name)
    claim = job.ledger.update(name, lambda claims: replace(claims[name], closing=True) if name in claims else None)
    namespace = job.kube.get(NAMESPACE, job.request.namespace)
    is_ours = is_tenants(namespace, name, is_claimed=claim is not None)
    removal = Offboarding(**vars(job), helm=helm, claim=claim, namespace=namespace, owns_namespace=is_ours)
    if claim:
        require_fabric(job.request, claim)
        for layer in reversed(LAYERS):
            with job.run.in_layer(layer.name):
                layer.remove_inside(removal, claim)
    for layer in reversed(LAYERS):
        with job.run.in_layer(layer.name):
            layer.remove(removal)
            if not is_proof:
                layer.release_shared(removal)

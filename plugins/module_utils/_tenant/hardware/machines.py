"""Internal: a private tenant's nodes, which are inventory hosts that the role joins and resets over SSH."""

from __future__ import annotations

from collections.abc import Collection

from ..._core.data import Object
from ..._core.effects import DELETES, EVICTS, Effect
from ..._core.errors import Failure, counted, listed, suggestion
from ..._core.input import list_of, options
from ..._core.names import CORDONED
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import annotations_of, name_of
from ..._state.claim import Claim, Claims
from ..._state.ledger import Ledger
from ..._state.spec import TenantSpec
from ..._state.tenant_record import read_record
from ..._systems.vcluster.access import published_kubeconfig
from ..access.kubeconfig_file import check_can_deliver, deliver_file, keeps_files
from ..checks import NODES
from ..input.auto_nodes import AUTO_NODES_OPTIONS
from ..input.request import TenantRequest
from ..job import Offboarding, Onboarding
from ..layer import Evidence, Layer
from ..remote_steps import MACHINES, RemoteSteps, StepPending
from .handover import Handover
from .lease_holder import start_lease_holder
from .private_endpoint import check_endpoint_stays


class Machines(Layer):
    variables = {"auto_nodes": list_of(options(AUTO_NODES_OPTIONS))}
    audit_by_kind = {"machine": NODES}

    def needs_api(self, spec: TenantSpec) -> bool:
        return spec.isolation == "private"

    def check(self, job: Onboarding) -> None:
        check_endpoint_stays(job.kube, job.request, job.tenant, job.stored, job.ledger.claims().get(job.name))

    def check_claim(self, job: Onboarding, granted: Claim, claims: Claims) -> None:
        if job.tenant.is_private:
            own = claims[job.name].nodes if job.name in claims else ()
            _check_are_free(job.kube, job.request, [name for name in job.wanted.nodes if name not in own])

    def ensure(self, job: Onboarding) -> None:
        if job.tenant.is_private:
            reset = were_reset(job.remote, job.request, job.held, job.wanted.nodes)
            job.held = Handover.of(job).change_machines(job.held, job.wanted.nodes, reset)

    def ensure_inside(self, job: Onboarding, inside: Kube | None) -> None:
        if job.tenant.is_private:
            change_machines(inside, job.run, job.remote, job.request, job.held, job.spec.nodes)

    def remove_inside(self, job: Offboarding, claim: Claim) -> None:
        request = job.request
        if claim.isolation == "private" and were_reset(job.remote, request, claim, ()) != claim.nodes:
            check_can_deliver(job.kube, request, is_needed=True)
            if kubeconfig := published_kubeconfig(job.kube, job.name, request.namespace):
                deliver_file(job.kube, job.run, request, request.kubeconfig_path, kubeconfig)
            change_machines(None, job.run, job.remote, request, claim, ())

    def evidence_inside(self, job: Onboarding) -> Evidence:
        joined = counted(len(job.spec.nodes), "declared machine")
        return {NODES: f"It has joined {joined}."} if job.tenant.is_private else {}


def _check_are_free(kube: Kube, request: TenantRequest, names: Collection[str]) -> None:
    for name in names:
        if name not in request.machines:
            raise Failure(
                f"tenant_nodes has {name}, which is no free server of the inventory",
                f"add it as a host, outside the groups control_plane and workers. {suggestion(name, request.machines)}",
            )
        if kube.get(NODE, name):
            raise Failure(
                f"tenant_nodes has {name}, which is a node of the host cluster", "remove it from there first."
            )


def machine_tasks(remote: RemoteSteps, request: TenantRequest, *, is_closing: bool) -> list[Object]:
    """Return the pending joins and resets, as one entry for each machine."""
    common = {"tenant": request.name, "kubeconfig": str(request.kubeconfig_path), "force": is_closing}
    return [
        {"name": name, "state": state, **common}
        for verb, state in (("join", "present"), ("reset", "absent"))
        for name in remote.pending.get(MACHINES, {}).get(verb, [])
    ]


def guard_machines(kube: Kube, run: Run, remote: RemoteSteps, request: TenantRequest, connection: Object) -> None:
    """Keep other runs off the tenant until the role has joined and reset its machines."""
    if MACHINES not in remote.pending or run.check_mode:
        return
    join, reset = (set(remote.pending[MACHINES][verb]) for verb in ("join", "reset"))
    borrowed = None if keeps_files(request) else request.kubeconfig_path
    start_lease_holder(kube, run, request, connection, locks=bool(join or reset), borrowed=borrowed)
    if join or reset:
        # The Lease was free for a moment, so check that no other run has changed the machines.
        claim = Ledger(kube, run).claims().get(request.name)
        record = read_record(kube, request.name) if claim and not claim.closing else None
        kept = set(record.spec.nodes) if record else set()
        if not claim or not join <= kept or not reset <= set(claim.nodes) - kept:
            raise Failure("another run has changed its machines since this one began", "run again.")


def were_reset(remote: RemoteSteps, request: TenantRequest, claim: Claim, kept: Collection[str]) -> list[str]:
    """Return the tenant's former machines that are already reset or abandoned."""
    gone = {*claim.leaving, *remote.done.get(MACHINES, {}).get("reset", []), *request.settings["abandon_nodes"]}
    return sorted(gone & set(claim.nodes) - set(kept))


def change_machines(
    inside: Kube | None, run: Run, remote: RemoteSteps, request: TenantRequest, claim: Claim, kept: Collection[str]
) -> None:
    """Have the role join what is kept and reset the rest. Without a client, no machine counts as joined."""
    nodes = inside.find(NODE) if inside and kept else []
    # A node cordoned by an unfinished removal counts as not joined, so that the role uncordons it.
    joined = {name_of(node) for node in nodes if CORDONED not in annotations_of(node)}
    join = sorted(set(kept) - joined)
    reset = sorted(set(claim.nodes) - {*kept, *were_reset(remote, request, claim, kept)})
    if MACHINES in remote.done:
        if join or reset:
            raise Failure(f"machines {listed([*join, *reset])} changed while the playbook ran", "run again.")
        return
    if unknown := [name for name in (*join, *reset) if name not in request.machines]:
        raise Failure(
            f"its machines {listed(unknown)} are not in the inventory, so they cannot be joined or reset",
            "put them back, or name those that are gone for good in tenant_abandon_nodes.",
        )
    remote.pending[MACHINES] = {"join": join, "reset": reset}
    if not run.check_mode:
        raise StepPending
    for verb, names in (("join", join), ("reset", reset)):
        for name in names:
            effects = _effects_of_reset(name) if verb == "reset" else []
            run.change(
                Subject("machine", name), {"joined": verb == "reset"}, {"joined": verb == "join"}, effects=effects
            )


def _effects_of_reset(name: str) -> list[Effect]:
    return [Effect(EVICTS, f"its pods on machine {name}"), Effect(DELETES, f"its cluster's data on machine {name}")]

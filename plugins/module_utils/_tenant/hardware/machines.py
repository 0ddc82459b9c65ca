"""Internal: a private tenant's nodes, which are inventory hosts that the role joins and resets over SSH."""

from __future__ import annotations

from collections.abc import Collection

from ..._core.data import Object
from ..._core.errors import Failure, suggestion
from ..._core.names import CORDONED
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import annotations_of, name_of
from ..._kube.wait import listed
from ..._state.claim import Claim
from ..._state.ledger import Ledger
from ..._state.tenant_record import read_record
from ..access.kubeconfig_file import keeps_files
from ..input.request import TenantRequest
from ..remote_steps import MACHINES, RemoteSteps, StepPending
from .lease_holder import start_lease_holder


def check_machines(kube: Kube, request: TenantRequest, names: Collection[str]) -> None:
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
    """The pending step, as one entry for each machine."""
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
        # The Lease was free for a moment.
        claim = Ledger(kube, run).claims().get(request.name)
        record = read_record(kube, request.name) if claim and not claim.closing else None
        kept = set(record.spec.get("nodes", ())) if record else set()
        if not claim or not join <= kept or not reset <= set(claim.nodes) - kept:
            raise Failure("another run has changed its machines since this one began", "run again.")


def were_reset(remote: RemoteSteps, request: TenantRequest, claim: Claim, kept: Collection[str]) -> list[str]:
    """The tenant's former machines that no longer run anything of its."""
    gone = {*claim.leaving, *remote.done.get(MACHINES, {}).get("reset", []), *request.settings["abandon_nodes"]}
    return sorted(gone & set(claim.nodes) - set(kept))


def change_machines(
    inside: Kube | None, run: Run, remote: RemoteSteps, request: TenantRequest, claim: Claim, kept: Collection[str]
) -> None:
    """Have the role join what is kept and reset the rest. Without a client, no machine counts as joined."""
    nodes = inside.find(NODE) if inside and kept else []
    # The role also uncordons one whose removal was begun and given up.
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
            run.change(
                Subject("machine", name),
                {"joined": verb == "reset"},
                {"joined": verb == "join"},
                destroys=verb == "reset",
            )

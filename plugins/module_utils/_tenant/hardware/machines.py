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
from ..input.request import Order
from ..relay import MACHINES, Handoff, Relay
from .lease_holder import start_keeper


def check_machines(kube: Kube, order: Order, names: Collection[str]) -> None:
    for name in names:
        if name not in order.machines:
            raise Failure(
                f"tenant_nodes has {name}, which is no free server of the inventory",
                f"add it as a host, outside the groups control_plane and workers. {suggestion(name, order.machines)}",
            )
        if kube.get(NODE, name):
            raise Failure(
                f"tenant_nodes has {name}, which is a node of the host cluster", "remove it from there first."
            )


def machine_tasks(relay: Relay, order: Order, *, is_closing: bool) -> list[Object]:
    """The pending step, as one entry for each machine."""
    common = {"tenant": order.name, "kubeconfig": str(order.kubeconfig_path), "force": is_closing}
    return [
        {"name": name, "state": state, **common}
        for verb, state in (("join", "present"), ("reset", "absent"))
        for name in relay.pending.get(MACHINES, {}).get(verb, [])
    ]


def guard_machines(kube: Kube, run: Run, relay: Relay, order: Order, connection: Object) -> None:
    """Keep other runs off the tenant until the role has joined and reset its machines."""
    if MACHINES not in relay.pending or run.check_mode:
        return
    join, reset = (set(relay.pending[MACHINES][verb]) for verb in ("join", "reset"))
    borrowed = None if keeps_files(order) else order.kubeconfig_path
    start_keeper(kube, run, order, connection, locks=bool(join or reset), borrowed=borrowed)
    if join or reset:
        # The Lease was free for a moment.
        claim = Ledger(kube, run).claims().get(order.name)
        record = read_record(kube, order.name) if claim and not claim.closing else None
        kept = set(record.spec.get("nodes", ())) if record else set()
        if not claim or not join <= kept or not reset <= set(claim.nodes) - kept:
            raise Failure("another run has changed its machines since this one began", "run again.")


def were_reset(relay: Relay, order: Order, claim: Claim, kept: Collection[str]) -> list[str]:
    """The tenant's former machines that no longer run anything of its."""
    gone = {*claim.leaving, *relay.done.get(MACHINES, {}).get("reset", []), *order.settings["abandon_nodes"]}
    return sorted(gone & set(claim.nodes) - set(kept))


def change_machines(
    inside: Kube | None, run: Run, relay: Relay, order: Order, claim: Claim, kept: Collection[str]
) -> None:
    """Have the role join what is kept and reset the rest. Without a client, no machine counts as joined."""
    nodes = inside.find(NODE) if inside and kept else []
    # The role also uncordons one whose removal was begun and given up.
    joined = {name_of(node) for node in nodes if CORDONED not in annotations_of(node)}
    join = sorted(set(kept) - joined)
    reset = sorted(set(claim.nodes) - {*kept, *were_reset(relay, order, claim, kept)})
    if MACHINES in relay.done:
        if join or reset:
            raise Failure(f"machines {listed([*join, *reset])} changed while the playbook ran", "run again.")
        return
    if unknown := [name for name in (*join, *reset) if name not in order.machines]:
        raise Failure(
            f"its machines {listed(unknown)} are not in the inventory, so they cannot be joined or reset",
            "put them back, or name those that are gone for good in tenant_abandon_nodes.",
        )
    relay.pending[MACHINES] = {"join": join, "reset": reset}
    if not run.check_mode:
        raise Handoff
    for verb, names in (("join", join), ("reset", reset)):
        for name in names:
            run.change(
                Subject("machine", name),
                {"joined": verb == "reset"},
                {"joined": verb == "join"},
                destroys=verb == "reset",
            )

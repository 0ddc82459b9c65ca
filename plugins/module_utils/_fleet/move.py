"""Internal: move one host node. The giver lets it go, one write of the ledger passes it on, and the taker takes it."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace

from .._core.data import Object
from .._core.errors import Failure, about, suggestion
from .._core.input import text
from .._core.names import TENANT_LABEL, check_dns_name
from .._core.run import Deadline, Run
from .._kube.client import Kube
from .._kube.drain import HOW_TO_GIVE_UP
from .._kube.kinds import NODE
from .._kube.lock import locked, rehearse_then_apply
from .._kube.objects import labels_of, name_of, selector
from .._state.claim import Claim, Claims
from .._state.hold import how_to_release
from .._state.ledger import Decided, Ledger
from .._state.restore_mark import check_not_restoring
from .._state.tenant_record import Record, read_record
from .._systems.vcluster.lifecycle import lock_name
from .._tenant.fences.claim import Reservation
from .._tenant.fences.enforcement import check_enforcement_for_move
from .._tenant.fences.missing import check_nothing_is_lost, follow_handovers
from .._tenant.fences.pool import ensure_pool
from .._tenant.fences.queues import Queues
from .._tenant.fences.right_host import check_has_tenants
from .._tenant.hardware.handover import Handover
from .._tenant.hardware.node_fences import NodeFences
from .._tenant.input.request import TenantRequest
from .._tenant.input.tenant import checked_tenant
from .._tenant.job import Onboarding
from .._tenant.layers import LAYERS
from .._tenant.pausing import without_gpus
from .._tenant.remote_steps import RemoteSteps, StepPending
from .declared import Declared, playbook_variables

POOL = "pool"

SETTINGS = {"name": (lambda what, value: check_dns_name(what, text(what, value)), None), "to": (text, None)}
_FOLLOWS_NODES = ("gpus", "gpu_limit")


@dataclass(frozen=True)
class Move:
    """One node's move between two owners. A giver or taker of None stands for the pool."""

    node: str
    giver: str | None
    taker: str | None
    is_held: bool = False
    """Whether the node ends up held, and not in the pool."""


def read_move(params: Object) -> tuple[str, str]:
    settings = playbook_variables("move_node_", SETTINGS, params)
    if not settings["name"] or not settings["to"]:
        raise Failure(
            f"name the node and its next owner, with -e move_node_name=NODE -e move_node_to=TENANT or {POOL}."
        )
    return settings["name"], settings["to"]


def move_node(kube: Kube, run: Run, remote: RemoteSteps, declared: Declared, node: str, to: str) -> Move:
    ledger = Ledger(kube, run)
    check_has_tenants(kube, ledger, is_pinned=declared.is_pinned)
    ledger.check_is_whole()
    move = _checked_move(kube, ledger.claims(), declared, node, to)
    declared.check_reach([move.giver, move.taker])
    requests = {}
    for name in sorted(filter(None, {move.giver, move.taker})):
        with about(f"tenant {name}"):
            requests[name] = declared.request(name)
    if not requests:
        return replace(move, is_held=node in ledger.holds())
    deadline = Deadline(max(request.settings["timeout"] for request in requests.values()))
    # Lock in the order of the names, so that two opposite moves cannot deadlock.
    first, *others = (lock_name(request.namespace) for request in requests.values())

    def steps(step_run: Run) -> Move:
        remote.pending = {}
        with contextlib.ExitStack() as locks:
            for lock in () if step_run.check_mode else others:
                locks.enter_context(locked(kube, step_run, lock, deadline))
            ledger = Ledger(kube, step_run)
            if _owner(ledger.claims(), node) != move.giver:
                raise Failure("another run has just moved it", "run again.")
            for name in requests:
                follow_handovers(kube, ledger, name)
            if _owner(ledger.claims(), node) != move.giver:
                raise Failure("the ledger is older than the node's labels", "run onboard_tenant, which mends it.")
            sides = {
                name: Handover(kube, step_run, remote, request, ledger, deadline) for name, request in requests.items()
            }
            _carry_out(move, sides, remote)
            ensure_pool(kube, step_run, ledger)
        if not run.check_mode:
            remote.check_fabric_first()
        return replace(move, is_held=node in ledger.holds())

    with contextlib.suppress(StepPending):
        return rehearse_then_apply(kube, run, first, deadline, steps)
    return move


def outcome(run: Run, move: Move, giver: str, to: str) -> str:
    node = move.node
    if move.is_held:
        verb = "would be" if run.check_mode and run.changes else "is"
        return f"Node {node} {verb} held, and joins the pool when you run {how_to_release([node])}."
    old, new = ("the pool" if owner == POOL else f"tenant {owner}" for owner in (giver, to))
    if run.check_mode and run.changes:
        return f"Node {node} would go{'' if giver == to else f' from {old}'} to {new}."
    return f"Node {node} belongs to {new}." if giver == to else f"Node {node} has gone from {old} to {new}."


def _carry_out(move: Move, sides: dict[str, Handover], remote: RemoteSteps) -> None:
    givers_step: Object = {}
    if taker := sides.get(move.taker or ""):
        with about(f"tenant {taker.request.name}"):
            check_enforcement_for_move(taker.kube, taker.run, taker.request, move.node)
    if move.giver and move.giver != move.taker:
        with about(f"tenant {move.giver}"):
            held, wanted = _change(sides[move.giver], move)
            wanted = sides[move.giver].reachable(held, wanted)
            if move.node in wanted.nodes:
                raise Failure(f"{move.node} is down, and its pods may run.", HOW_TO_GIVE_UP.format(node=move.node))
            sides[move.giver].release_guarantee(held, wanted)
        hold = sides[move.giver].ledger.holds().get(move.node)
        if move.taker and sides[move.taker].package is None and hold and hold.ends_with_cleaning:
            raise Failure(
                f"tenant {move.giver} is not trusted, so {move.node} must be cleaned before {move.taker} gets it",
                "set tenant_cleaning_package, or set it to false to hand the node on as it is. To wipe it yourself, "
                f"move it to the {POOL}, where it is held until you run {how_to_release([move.node])}.",
            )
        sides[move.giver].ledger.update_together(lambda claims: _passed_on(claims, move, sides, wanted))
        givers_step = dict(remote.pending)
    if move.taker:
        with about(f"tenant {move.taker}"):
            sides[move.taker].finish(*_change(sides[move.taker], move))
    # In a preview the fabric cannot plan the taker's part, for the ledger still gives the ports to the giver.
    remote.pending |= givers_step


def _change(side: Handover, move: Move) -> tuple[Claim, Claim]:
    """Apply the tenant's stored spec with the node added or removed, so that no other inventory edit slips in."""
    kube, request = side.kube, side.request
    stored, claim = read_record(kube, request.name), side.ledger.claims().get(request.name)
    if stored is None or claim is None:
        raise Failure("its onboarding did not finish, or its record is missing", "run onboard_tenant for it first.")
    check_not_restoring(request.name, claim)
    check_nothing_is_lost(kube, request, stored)
    if request.name == move.taker and move.node not in stored.spec.nodes:
        _check_is_selected(kube, move.node, stored.spec.node_selector)
    record = _edited(request, stored, move)
    tenant = checked_tenant(request, record.given, record.chosen)
    tenant = without_gpus(tenant) if claim.paused else tenant
    job = Onboarding(**vars(side), layers=LAYERS, tenant=tenant, stored=stored, record=record, paused_by=claim.paused)
    for layer in LAYERS:
        if isinstance(layer, (Reservation, NodeFences, Queues)):
            layer.ensure(job)
    if job.wanted.guarantees.keys() != claim.guarantees.keys():
        side.run.warn(
            f"Tenant {request.name} now has the node pools {', '.join(job.wanted.guarantees)}. Its pods can choose "
            f"among them once you run onboard-tenant.yml -e tenant_name={request.name}."
        )
    onward = [move.node] if move.taker not in (None, request.name) else []
    return side.change(tenant, job.held, job.wanted, onward), job.wanted


def _edited(request: TenantRequest, stored: Record, move: Move) -> Record:
    if stored.origin == "inventory" and request.origin != "inventory":
        raise Failure(
            "it was onboarded from an inventory, but is not in this one", "run with the inventory that has it."
        )
    nodes = list(stored.spec.nodes)
    if request.name == move.taker:
        nodes = list(dict.fromkeys([*nodes, move.node]))
    elif not (nodes := [node for node in nodes if node != move.node]):
        raise Failure(f"{move.node} is its last node", "give it another first, or offboard it.")
    listed, count = request.given.get("nodes", ()), request.given.get("node_count", 0)
    if request.origin == "inventory" and count:
        _check_count(count, len(nodes), is_taker=request.name == move.taker)
    record = stored.with_nodes(listed if set(listed) == set(nodes) and request.origin == "inventory" else nodes)
    spec = {**record.given, "node_count": len(nodes)} if record.chosen else record.given
    # The inventory's GPU numbers assume the inventory's nodes, so they apply only once the tenant has all of those.
    if request.origin == "inventory" and set(listed) <= set(nodes) and count <= len(nodes):
        spec = {key: value for key, value in spec.items() if key not in _FOLLOWS_NODES}
        spec |= {key: request.given[key] for key in _FOLLOWS_NODES if key in request.given}
    return replace(record, given=spec)


def _check_count(declared: int, after: int, *, is_taker: bool) -> None:
    """Refuse a move that goes against the inventory's count. It may be one of several moves towards that count."""
    if declared < after if is_taker else declared > after:
        raise Failure(
            f"the inventory has tenant_node_count {declared}, so the next onboarding would undo it",
            f"set that to {after}."
            + ("" if is_taker else " To have a node replaced, quarantine it with hold-node.yml."),
        )


def _check_is_selected(kube: Kube, node: str, wanted: dict[str, str]) -> None:
    if wanted and not wanted.items() <= labels_of(kube.get(NODE, node)).items():
        raise Failure(
            f"{node} does not match its tenant_node_selector ({selector(wanted)})",
            "move another node, or first onboard it with a wider selector.",
        )


def _passed_on(claims: Claims, move: Move, sides: dict[str, Handover], givers: Claim) -> Decided:
    giver, taker = str(move.giver), move.taker
    if not taker:
        return {giver: givers}
    return {giver: givers, taker: sides[taker].receive(claims[taker], move.node, sides[giver], claims[giver])}


def _checked_move(kube: Kube, claims: Claims, declared: Declared, node: str, to: str) -> Move:
    if to == POOL and POOL in claims and claims[POOL].isolation == "dedicated":
        raise Failure(f"a tenant is named {POOL} too", "edit tenant_nodes and run onboard_tenant instead.")
    move = Move(node, _owner(claims, node), None if to == POOL else to)
    if move.taker and move.taker not in claims:
        advice = "onboard the giver without the node, and then this tenant" if to in declared.tenants else "check it"
        raise Failure(f"move_node_to is {to}, which is not onboarded", f"{advice}. {suggestion(to, [*claims, POOL])}")
    for name in filter(None, (move.giver, move.taker)):
        if claims[name].isolation == "private":
            raise Failure(
                f"tenant {name} is private, so its machines are no nodes of the host",
                "edit tenant_nodes and run onboard_tenant, which resets a machine that it gives up and joins a new "
                "one.",
            )
        if claims[name].isolation == "shared":
            raise Failure(f"tenant {name} is shared and owns no nodes", f"use move_node_to={POOL}.")
    live = kube.get(NODE, node)
    if live is None:
        raise Failure(f"the host has no node {node}.", suggestion(node, map(name_of, kube.find(NODE))))
    if not move.giver and not move.taker and (label := labels_of(live).get(TENANT_LABEL)):
        raise Failure(
            f"no tenant holds {node}, yet it is labelled for {label}", f"onboard {label}, which repairs that."
        )
    _check_inventory(declared, move)
    return move


def _check_inventory(declared: Declared, move: Move) -> None:
    listing = declared.listing(move.node)
    edits = [f"take {move.node} out of tenant_nodes of {name}" for name in listing if name != move.taker]
    if move.taker in declared.tenants and move.taker not in listing and not declared.has_count(str(move.taker)):
        edits.append(f"add {move.node} to tenant_nodes of {move.taker}")
    if edits:
        raise Failure("the inventory says otherwise, so the next onboarding would undo it", f"{', and '.join(edits)}.")


def _owner(claims: Claims, node: str) -> str | None:
    return next((name for name, claim in claims.items() if node in claim.nodes), None)

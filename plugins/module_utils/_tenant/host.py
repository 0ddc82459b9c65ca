"""Internal: the order of onboarding on the host. Each step leaves a safe state, and the next run goes on from it."""

from __future__ import annotations

from dataclasses import dataclass

from .._helm.program import Helm
from .._kube.client import Kube
from .._nodewright import tenant as node_packages
from .._platform.licence import ensure_licence
from .._run import Deadline, Run
from .._vcluster.install import Installed, ensure_release
from . import nodes
from .inside import check_inside
from .ledger import Claim, Ledger
from .machines import were_reset
from .namespace import ensure_tenant_namespace
from .order import Order
from .partition import move_ports
from .policy import ensure_policy
from .preflight import check_host
from .queues import ensure_department, ensure_tenant_queue
from .record import read_record, write_record
from .relay import Relay
from .reserve import reserve
from .spec import Tenant, checked_tenant


@dataclass(frozen=True)
class Fenced:
    tenant: Tenant
    held: Claim
    wanted: Claim
    installed: Installed


def ensure_on_host(kube: Kube, helm: Helm, run: Run, relay: Relay, order: Order, deadline: Deadline) -> Fenced:
    name, stored = order.name, read_record(kube, order.name)
    record = order.decide(run, stored)
    tenant = checked_tenant(order, record.spec)
    check_host(kube, run, tenant, network_policy_enforced=order.settings["network_policy_enforced"])
    if run.check_mode:
        check_inside(helm, run, order, tenant, is_new=stored is None)

    ledger = Ledger(kube, run)
    held, wanted = reserve(kube, run, ledger, relay, order, tenant)
    write_record(kube, run, name, stored, record)

    ensure_policy(kube, run)
    ensure_tenant_namespace(kube, run, tenant)
    if tenant.is_private:
        gone = were_reset(relay, order, held, wanted.nodes)
        held = ledger.amend(name, lambda claim: claim.drained(of_own=gone)) if gone else held
        move_ports(relay, run, order, held)
    else:
        ensure_department(kube, run, ledger, wanted.department)
        ensure_tenant_queue(kube, run, tenant, wanted.gpus)
        held = _move_host_nodes(kube, run, relay, order, tenant, ledger, held, deadline)
    if held != wanted and set(held.nodes) - set(held.leaving) == set(wanted.nodes):
        held = _settle(kube, run, ledger, name, held, wanted)

    if tenant.cluster.gets_licence:
        ensure_licence(kube, run, tenant.namespace, order.settings["licence"])
    return Fenced(tenant, held, wanted, ensure_release(kube, helm, run, tenant.cluster, deadline))


def _move_host_nodes(
    kube: Kube, run: Run, relay: Relay, order: Order, tenant: Tenant, ledger: Ledger, held: Claim, deadline: Deadline
) -> Claim:
    """New nodes first, so that the pods on the old ones have somewhere to go."""
    kept = tenant.spec["nodes"]
    nodes.clear_of_others(kube, run, tenant, kept, deadline)
    if set(held.arriving) & set(kept):
        held = ledger.amend(tenant.name, lambda claim: claim.drained(of_others=kept))
    move_ports(relay, run, order, held)
    if kept:
        claimed = {nodes.CLAIMED_LABEL: tenant.name}
        node_packages.ensure(kube, run, tenant.name, tenant.spec["node_packages"], claimed, deadline)
    nodes.hand_over(kube, run, tenant, kept)

    leaving = nodes.leaving_nodes(kube, tenant.name, ledger, held, kept)
    nodes.clear_of_own(kube, run, tenant, [node for node in leaving if node not in held.leaving], deadline)
    if former := set(held.nodes) - {*kept, *held.leaving}:
        held = ledger.amend(tenant.name, lambda claim: claim.drained(of_own=former))
        move_ports(relay, run, order, held)
    nodes.free(kube, run, leaving)
    if leaving:
        node_packages.forget_released(kube, run, tenant.name)
    return held


def _settle(kube: Kube, run: Run, ledger: Ledger, name: str, held: Claim, wanted: Claim) -> Claim:
    """Give back what the tenant held only while it changed."""
    for department in held.former_departments:
        ensure_department(kube, run, ledger, department)
    ledger.amend(name, lambda _claim: wanted)
    if held.gpus != wanted.gpus:
        ensure_department(kube, run, ledger, wanted.department)
    return wanted

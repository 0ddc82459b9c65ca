"""Internal: make the partitions follow the ledger.

One lock in the cluster covers reading the ledger and writing to the fabric, so no run applies a plan that is stale.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Callable

from ..._core.data import Object
from ..._core.errors import Failure, listed
from ..._core.run import Deadline, Run
from ..._core.stored import Damaged
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.lock import rehearse_then_apply
from ..._kube.objects import name_of
from ..._state.claim import Claims
from ..._state.hold import off_fabric
from ..._state.ledger import Ledger
from ..._state.ports import Facts, Store, parse_node_guids
from ..._state.tenant_record import read_record
from ..._systems.infiniband.base.pkeys import DEFAULT_POOL_PKEY, DEFAULT_RANGE, parse_pkey
from ..._systems.infiniband.layout import Layout, Wanted
from ..._systems.network_operator.devices import rdma_pods
from ..._systems.vcluster.request import default_namespace
from .ownership import Fleet, Site, Tenant

Apply = Callable[[Layout, Run], list[int]]
"""A function that applies a layout to the fabric, wherever its manager is, and returns the PKeys it then has."""

SITE_OPTIONS: Object = {
    "node_guids": {"type": "raw"},
    "pool_pkey": {"type": "raw", "default": DEFAULT_POOL_PKEY, "no_log": False},
    "pkey_range": {"type": "raw", "default": DEFAULT_RANGE, "no_log": False},
    "shared_pkeys": {"type": "raw", "no_log": False},
}
# Many tenants may be waiting their turn.
_LOCK_SECONDS = 1800


def read_fleet(kube: Kube, run: Run, params: Object, facts: Facts) -> Fleet:
    given = parse_node_guids("ib_fabric_node_guids", params["node_guids"])
    ledger = Ledger(kube, run)
    holds = ledger.holds()
    host_nodes = set(map(name_of, kube.find(NODE))) - {node for node, hold in holds.items() if hold.is_off_fabric}
    # To the fabric, a node that is set aside and drained has left its tenant.
    claims = {name: claim.drained(of_own=off_fabric(claim, holds)) for name, claim in ledger.claims().items()}
    return Fleet(Site.from_options(params), facts.with_nodes(given), claims, host_nodes)


def tenants_needing_keys(kube: Kube, claims: Claims) -> list[str]:
    """Return the tenants on the fabric that only its keys hold. One whose record is lost may be such a tenant."""

    def needs_keys(name: str) -> bool:
        with contextlib.suppress(Damaged):
            if record := read_record(kube, name):
                spec, namespace = record.spec, default_namespace(name)
                # Pods keep their device after tenant_rdma is turned off.
                return spec.needs_fabric_keys or (not spec.trusted and bool(rdma_pods(kube, namespace)))
        return True

    return sorted(name for name, claim in claims.items() if claim.pkey and needs_keys(name))


def check_tenant(kube: Kube, run: Run, params: Object, apply: Apply) -> None:
    """Refuse whatever would stop the tenant's ports from moving later."""
    fleet, tenant = read_fleet(kube, run, params, Store(kube, run).facts), Tenant.from_options(params["tenant"])
    tenant = replace(tenant, pkey=tenant.pkey or fleet.pkey_for(tenant.name))
    needs_keys = params["tenant"]["needs_keys"]
    apply(replace(fleet.tenant_layout(tenant), needs_keys=needs_keys, trial=True), run.rehearsal())


def sync_tenant(kube: Kube, run: Run, params: Object, apply: Apply) -> None:
    tenant = Tenant.from_options(params["tenant"])

    def steps(step: Run) -> None:
        store = Store(kube, step)
        fleet = read_fleet(kube, step, params, store.facts)
        layout = fleet.tenant_layout(tenant)
        if not run.check_mode:
            fleet.check_claimed(tenant)
        _carry_out(kube, step, store, fleet.facts, layout, apply, ended={tenant.pkey} if tenant.closing else set())

    if tenant.pkey:
        rehearse_then_apply(kube, run, "fabric", Deadline(_LOCK_SECONDS), steps)
    elif tenant.nodes:
        raise Failure(f"tenant {tenant.name} has no PKey", "onboard it again, so that the ledger gives it one.")


def sync_all(kube: Kube, run: Run, params: Object, apply: Apply) -> None:
    def steps(step: Run) -> None:
        # Without its claim, a tenant's partition would look like a former one, and be emptied.
        Ledger(kube, step).check_is_whole()
        store = Store(kube, step)
        fleet = read_fleet(kube, step, params, store.facts)
        layout, in_use = fleet.whole_layout(prune=params["prune"]), fleet.members().keys()
        pkeys = _carry_out(kube, step, store, fleet.facts, layout, apply, ended=set(fleet.facts.pkeys - in_use))
        if others := [hex(pkey) for pkey in pkeys if not layout.names(pkey)]:
            run.warn(
                f"Partition {listed(others)} belongs to no tenant and was left alone. Add it to ib_fabric_shared_pkeys "
                "if it is shared on purpose; inside ib_fabric_pkey_range, ib_fabric_prune removes it."
            )
        if bare := sorted(name for name, claim in fleet.claims.items() if claim.nodes and not claim.pkey):
            run.warn(f"Tenant {listed(bare)} has nodes but no partition; onboard it again.")

    rehearse_then_apply(kube, run, "fabric", Deadline(_LOCK_SECONDS), steps)


def remove_all(kube: Kube, run: Run, params: Object, apply: Apply) -> None:
    pool = Site.from_options(params).pool
    if not params["confirm_delete"] or parse_pkey("ib_fabric_confirm_delete", params["confirm_delete"]) != pool:
        raise Failure("shared tenants would lose RDMA", f"to go on, set ib_fabric_confirm_delete: {pool:#x}.")

    def steps(step: Run) -> None:
        ledger = Ledger(kube, step)
        ledger.check_is_whole()
        if tenants := sorted(name for name, claim in ledger.claims().items() if claim.pkey):
            raise Failure(f"tenant {listed(tenants)} still has a partition", "offboard it first.")
        store = Store(kube, step)
        kube.before_write()
        apply(Layout([Wanted(pkey, []) for pkey in sorted(store.facts.pkeys)]), step)
        store.save(Facts())

    rehearse_then_apply(kube, run, "fabric", Deadline(_LOCK_SECONDS), steps)


def _carry_out(
    kube: Kube, run: Run, store: Store, facts: Facts, layout: Layout, apply: Apply, *, ended: set[int]
) -> list[int]:
    """Apply the layout. Each partition is on record from before it is created until after it is removed."""
    ours = facts.pkeys | {each.pkey for each in layout.wanted}
    store.save(replace(facts, pkeys=ours))
    # Fails if the lock has been lost.
    kube.before_write()
    pkeys = apply(layout, run)
    store.save(replace(facts, pkeys=ours - ended))
    return pkeys

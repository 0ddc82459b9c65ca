"""Internal: check all that a tenant asks for, and claim it in the ledger."""

from __future__ import annotations

from dataclasses import replace

from ..._core.data import Object
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import labels_of, name_of
from ..._kube.wait import listed
from ..._state.claim import Claim, Claims
from ..._state.ledger import Ledger
from ..._systems.gpu_operator.health import PRESENT
from ..._systems.kai.capacity import backing_gpus, gpus_of
from ..._systems.kai.shares import UNLIMITED, amount
from ..apps.runai import check_runai
from ..hardware.fabric_keys import comes_to_need_keys, needs_keys
from ..hardware.holding import check_may_take
from ..hardware.machines import check_machines
from ..hardware.partition import check_there_is_no_fabric, choose_pkey, require_fabric
from ..hardware.volumes import check_no_volume_is_cut_off
from ..input.request import TenantRequest
from ..input.tenant import Tenant
from ..remote_steps import FABRIC_CHECK, RemoteSteps
from . import preflight
from .grant import Capacity, grant
from .namespace import check_namespace
from .queues import check_queues_are_free


def reserve(
    kube: Kube, run: Run, ledger: Ledger, remote: RemoteSteps, request: TenantRequest, tenant: Tenant
) -> tuple[Claim, Claim]:
    """What the tenant holds now, old and new together, and what it is to hold in the end."""
    nodes = [] if tenant.is_private else preflight.wanted_nodes(kube, tenant)
    wanted = _wanted(tenant, _own_gpus(run, ledger, tenant, nodes))
    is_counted = not request.settings["overcommit"] and not tenant.is_private

    def count() -> Capacity:
        # The hold of a node that the tenant takes ends as that node arrives.
        return backing_gpus(kube.find(NODE), ledger.holds().keys() - set(wanted.nodes))

    def decide(claims: Claims) -> Claim:
        held = claims.get(tenant.name)
        check_runai(kube, run, request, tenant, held)
        pkey = 0 if wanted.isolation == "shared" else choose_pkey(request, tenant.spec["ib_pkey"], claims)
        granted = grant(tenant.name, replace(wanted, pkey=pkey), claims, count if is_counted else None)
        new = [node for node in wanted.nodes if not held or node not in held.nodes]
        if taken := wanted.nodes if tenant.is_private else set(granted.arriving).intersection(wanted.nodes):
            decides = not tenant.is_private and request.settings["cleaning_package"] is not None
            check_may_take(taken, ledger.holds(), held.nodes if held else (), decides_cleaning=decides)
        if tenant.is_private:
            check_machines(kube, request, new)
        preflight.check_claimable(kube, tenant, [node for node in nodes if name_of(node) in new])
        # A move puts its node into the taker's claim before this runs.
        arriving = {*new, *(held.arriving if held else ())}
        preflight.check_host_pods_can_move(kube, tenant, [name for name in map(name_of, nodes) if name in arriving])
        if not tenant.is_private:
            check_no_volume_is_cut_off(kube, request, claims, wanted)
        check_namespace(kube, tenant, is_claimed=held is not None)
        if wanted.department and (not held or held.department != wanted.department):
            check_queues_are_free(kube, tenant)
        if held and (held.nodes != wanted.nodes or held.arriving or held.leaving):
            require_fabric(request, held)
        if new and not pkey:
            check_there_is_no_fabric(kube, run)
        if pkey and (new or not held or not held.pkey or comes_to_need_keys(kube, tenant)):
            known_pkey = held.pkey if held and held.pkey else tenant.spec["ib_pkey"] or 0
            detail = {"name": tenant.name, "nodes": wanted.nodes, "pkey": known_pkey, "needs_keys": needs_keys(tenant)}
            remote.needs(run, FABRIC_CHECK, detail)
        return granted

    granted = ledger.update(tenant.name, decide) or wanted
    return granted, replace(wanted, pkey=granted.pkey)


def _own_gpus(run: Run, ledger: Ledger, tenant: Tenant, nodes: list[Object]) -> float:
    """A node offers none while its device plugin restarts, which must not lower the default guarantee."""
    counted = sum(map(gpus_of, nodes))
    silent = [name_of(node) for node in nodes if labels_of(node).get(PRESENT) == "true" and not gpus_of(node)]
    if not silent or tenant.spec["gpus"] is not None:
        return counted
    run.warn(f"No GPU is offered by {listed(silent)} just now, so the default of tenant_gpus was not counted in full.")
    held = ledger.claims().get(tenant.name)
    return max(counted, held.gpus) if held and held.nodes == sorted(tenant.spec["nodes"]) else counted


def _wanted(tenant: Tenant, own_gpus: float) -> Claim:
    spec, nodes = tenant.spec, sorted(tenant.spec["nodes"])
    if tenant.is_private:
        return Claim("private", nodes=nodes, runai=spec["runai"])
    limit = amount("tenant_gpu_limit", "gpu", spec["gpu_limit"])
    default = own_gpus if limit == UNLIMITED else min(own_gpus, limit)
    gpus, department = default if spec["gpus"] is None else spec["gpus"], "" if spec["runai"] else spec["department"]
    return Claim(spec["isolation"], department, gpus, nodes, runai=spec["runai"])

"""Internal: a tenant's InfiniBand partition, as far as the ledger is concerned. The role moves the ports."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.run import Run
from ..._state.claim import Claim, Claims
from ..._state.hold import Holds, off_fabric
from ..._state.ports import Store
from ..._systems.infiniband.base.pkeys import format_range, parse_pkey
from ..input.request import TenantRequest
from ..job import Onboarding
from ..layer import Layer
from ..remote_steps import FABRIC_CHECK, PARTITION, RemoteSteps


class Partition(Layer):
    """The layer that claims a PKey. Each handover moves the ports, and the audit asks the fabric itself."""

    variables = {"ib_pkey": parse_pkey}

    def claim(self, job: Onboarding, wanted: Claim, claims: Claims) -> Claim:
        pkey = 0 if wanted.isolation == "shared" else choose_pkey(job.request, job.spec.ib_pkey, claims)
        return replace(wanted, pkey=pkey)

    def check_claim(self, job: Onboarding, granted: Claim, claims: Claims) -> None:
        held, nodes = claims.get(job.name), job.wanted.nodes
        if held and (held.nodes != nodes or held.arriving or held.leaving):
            require_fabric(job.request, held)
        has_new_nodes = bool(set(nodes).difference(held.nodes if held else ()))
        # Without the fabric's variables, new nodes would stay in the pool's partition.
        if has_new_nodes and not granted.pkey and Store(job.kube, job.run).facts.pkeys:
            raise Failure(
                "this site has InfiniBand partitions, so its new nodes need one too",
                "set ib_fabric_backend and the fabric's other variables for group all.",
            )
        needs_keys = job.spec.needs_fabric_keys
        begins_to = needs_keys and not (job.stored and job.stored.spec.needs_fabric_keys)
        if begins_to and granted.pkey and job.request.pkey_range is None:
            raise Failure(
                "it is not trusted, so the fabric's management keys must be checked first",
                "set ib_fabric_backend and the fabric's other variables for this run.",
            )
        if granted.pkey and (has_new_nodes or not held or not held.pkey or begins_to):
            known_pkey = held.pkey if held and held.pkey else job.spec.ib_pkey or 0
            detail = {"name": job.name, "nodes": nodes, "pkey": known_pkey, "needs_keys": needs_keys}
            job.remote.needs(job.run, FABRIC_CHECK, detail)

    def describe(self, job: Onboarding) -> Object:
        return {"pkey": hex(job.wanted.pkey) if job.wanted.pkey else None}


def choose_pkey(request: TenantRequest, wanted: int | None, claims: Claims) -> int:
    """Return the PKey for a tenant with its own nodes, or 0 where there is no fabric."""
    held = claims[request.name].pkey if request.name in claims else 0
    if held and wanted not in (None, held):
        raise Failure(
            f"tenant_ib_pkey is fixed once given, and would change from {held:#x} to {wanted:#x}", "restore it."
        )
    if held:
        return held
    if request.pkey_range is None:
        if wanted:
            raise Failure("tenant_ib_pkey is set but there is no fabric", "set ib_fabric_backend, or remove it.")
        return 0
    owners = {claim.pkey: name for name, claim in claims.items()}
    if wanted in owners:
        raise Failure(f"tenant_ib_pkey is {wanted:#x}, which tenant {owners[wanted]} owns", "choose another.")
    free = wanted or next((pkey for pkey in request.pkey_range if pkey not in owners), None)
    if free is None:
        raise Failure(f"every PKey of {format_range(request.pkey_range)} is taken", "widen ib_fabric_pkey_range.")
    return free


def require_fabric(request: TenantRequest, claim: Claim) -> None:
    if claim.pkey and request.pkey_range is None:
        raise Failure(
            f"its nodes are in InfiniBand partition {claim.pkey:#x}, and cannot change hands without their ports",
            "set ib_fabric_backend and the fabric's other variables for this run.",
        )


def move_ports(
    remote: RemoteSteps,
    run: Run,
    request: TenantRequest,
    claim: Claim,
    parting: Collection[str],
    holds: Holds,
) -> None:
    """Have the role move ports until the fabric matches the claim. The `parting` nodes are not drained yet."""
    if claim.pkey and request.pkey_range is not None:
        drained = off_fabric(claim, holds)
        members = sorted(set(claim.nodes) - {*claim.arriving, *claim.leaving, *drained})
        # A held node that is not yet drained may well be down, which must not block the tenant's other changes.
        parting = {*parting, *holds}
        detail = {"name": request.name, "pkey": claim.pkey, "nodes": members, "leaving": claim.leaving}
        nobodys = {*claim.cleaning, *drained, *set(claim.leaving).intersection(holds)}
        others = {"cleaning": sorted(nobodys), "parting": sorted(set(members).intersection(parting))}
        detail.update({key: names for key, names in others.items() if names}, closing=claim.closing)
        remote.needs(run, PARTITION, detail)

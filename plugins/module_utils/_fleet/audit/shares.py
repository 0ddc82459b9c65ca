"""Internal: what all tenants share on the host: the admission policy, the departments, and the GPUs themselves."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import Object
from ..._core.errors import counted, listed
from ..._core.run import Run
from ..._kube.client import Kube
from ..._state.claim import Claim, Claims, total_gpus, unlike_members
from ..._state.gpu_quota import in_node_pool
from ..._state.ledger import Ledger
from ..._state.rebuild import Gap
from ..._systems.kai.capacity import DEFAULT_POOL
from ..._tenant.fences.departments import ensure_department
from ..._tenant.fences.policy import POLICY_NAME, ensure_policy
from ..._tenant.fences.pool_queue import ensure_pool_queue
from .checks import FLEET, Result, failed, passed, sentence
from .drift import describe, onboarding


def check_policy(kube: Kube, claims: Claims) -> Iterator[Result]:
    if not claims:
        return
    rehearsal = Run(check_mode=True)
    ensure_policy(kube, rehearsal)
    if rehearsal.changes:
        yield failed("admission-policy", FLEET, " ".join(map(describe, rehearsal.changes)), f"Run {onboarding(FLEET)}.")
    else:
        yield passed("admission-policy", FLEET, f"Policy {POLICY_NAME} is in force in every tenant's namespace.")


def check_gap(gap: Gap, tenant: str) -> Result:
    if gap.doubt and not gap.lacks_pkey:
        return failed("ledger", tenant, sentence(str(gap.refusal)), f"Then run {onboarding(gap.name)}.")
    return failed("ledger", tenant, sentence(gap.fault), f"Run {onboarding(gap.name)}, which rebuilds the claim.")


def check_departments(kube: Kube, claims: Claims) -> Iterator[Result]:
    a_member = {claim.department: name for name, claim in claims.items() if claim.department and not claim.closing}
    faults = []
    for department, member in sorted(a_member.items()):
        rehearsal = Run(check_mode=True)
        ensure_department(kube, rehearsal, Ledger(kube, rehearsal), department)
        fix = f"Run {onboarding(member)}."
        faults += [failed("departments", FLEET, describe(change), fix) for change in rehearsal.changes]
        if unlike := unlike_members(claims[member], claims):
            evidence = (
                f"Department {department} has both shared and dedicated tenants, such as {unlike[0]} and {member}."
            )
            fix = "Give one kind another tenant_department, and onboard those tenants."
            faults.append(failed("departments", FLEET, evidence, fix))
    if a_member:
        rehearsal = Run(check_mode=True)
        ensure_pool_queue(kube, rehearsal, Ledger(kube, rehearsal))
        faults += [
            failed("departments", FLEET, describe(each), f"Run {onboarding(FLEET)}.") for each in rehearsal.changes
        ]
        yield from faults or [passed("departments", FLEET, f"As the ledger says: {listed(sorted(a_member), 10)}.")]


def check_capacity(owner: str, guaranteed: float, nodes: list[Object], pool: str | None = DEFAULT_POOL) -> Result:
    """Check that the ready GPUs of a tenant's nodes, or of the pool if there is no owner, cover the guarantee.

    Only the nodes of one node pool count, unless that is None.
    """
    own = [node for node in nodes if node["owner"] == owner and pool in (None, node["node_pool"] or DEFAULT_POOL)]
    ready = sum(node["backing"] for node in own if node["state"] == "ready")
    where = "its nodes have" if owner else "the shared pool has"
    evidence = (
        f"Guaranteed: {counted(guaranteed, 'GPU')}{in_node_pool(pool or DEFAULT_POOL)}, and {where} {ready} ready."
    )
    if guaranteed <= ready:
        return passed("capacity", owner, evidence)
    away = listed([f"{node['name']} ({node['state']})" for node in own if node["state"] != "ready"])
    fix = f"{'Bring those nodes back' if away else 'Add nodes'}, or lower tenant_gpus."
    return failed("capacity", owner, f"{evidence} Out of service: {away}." if away else evidence, fix)


def check_shared_capacity(claims: Claims, nodes: list[Object]) -> Iterator[Result]:
    shared = [claim for claim in claims.values() if claim.isolation == "shared"]
    for pool in [DEFAULT_POOL, *sorted({pool for claim in shared for pool in claim.pools} - {DEFAULT_POOL})]:
        yield check_capacity(FLEET, total_gpus(shared, pool), nodes, pool)


def check_own_capacity(name: str, claim: Claim, guaranteed: float, nodes: list[Object]) -> Iterator[Result]:
    """Check a tenant's own nodes. Run:ai uses them whatever node pool of KAI's they are in."""
    for pool, gpus in (claim.pools or {DEFAULT_POOL: guaranteed}).items():
        yield check_capacity(name, gpus, nodes, None if claim.runai else pool)

"""Internal: what all tenants share on the host: the admission policy, the departments, and the GPUs themselves."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import Object
from ..._core.errors import counted, listed
from ..._core.run import Run
from ..._kube.client import Kube
from ..._state.claim import Claims, total_gpus, unlike_members
from ..._state.ledger import Ledger
from ..._state.rebuild import Gap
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
        yield passed("admission-policy", FLEET, f"Policy {POLICY_NAME} denies in every tenant's namespace.")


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


def check_capacity(owner: str, guaranteed: float, nodes: list[Object]) -> Result:
    """Check that the ready GPUs of a tenant's nodes, or of the pool if there is no owner, cover the guarantee."""
    own = [node for node in nodes if node["owner"] == owner]
    ready = sum(node["backing"] for node in own if node["state"] == "ready")
    where = "its nodes have" if owner else "the shared pool has"
    evidence = f"Guaranteed: {counted(guaranteed, 'GPU')}, and {where} {ready} ready."
    if guaranteed <= ready:
        return passed("capacity", owner, evidence)
    away = listed([f"{node['name']} ({node['state']})" for node in own if node["state"] != "ready"])
    fix = f"{'Bring those nodes back' if away else 'Add nodes'}, or lower tenant_gpus."
    return failed("capacity", owner, f"{evidence} Out of service: {away}." if away else evidence, fix)


def shared_guarantees(claims: Claims) -> float:
    return total_gpus([claim for claim in claims.values() if claim.isolation == "shared"])

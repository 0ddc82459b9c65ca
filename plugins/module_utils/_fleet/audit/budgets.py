"""Internal: the disruption budgets of a tenant that would block a plain kubectl drain of the host, or fail to."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import Object, dig
from ..._core.errors import listed
from ..._kube.budgets import guarding, is_plain
from ..._kube.client import Kube
from ..._kube.kinds import DISRUPTION_BUDGET, POD
from ..._systems.vcluster.eviction import is_copy, name_inside, strays
from ..._tenant.input.tenant import Tenant
from .checks import Result, failed, passed

_FIX = (
    "The playbooks ask the tenant's own API, and so get as far as each budget allows. For kubectl drain, the tenant "
    "needs a whole number in minAvailable that spares a pod, and labels that no other of its namespaces uses."
)


def check_budgets(kube: Kube, tenant: Tenant) -> Iterator[Result]:
    budgets = kube.find(DISRUPTION_BUDGET, tenant.namespace)
    pods = kube.find(POD, tenant.namespace)
    copies = {"/".join(name_inside(budget)): budget for budget in budgets if is_copy(budget)}
    faults = [f"{name} {fault}" for name, copy in sorted(copies.items()) if (fault := _fault(copy, budgets, pods))]
    if faults:
        yield failed("budgets", tenant.name, f"On the host, budget {'; '.join(faults)}.", _FIX)
    elif copies:
        yield passed("budgets", tenant.name, f"A plain drain keeps to {listed(sorted(copies))}, and gets through.")


def _fault(copy: Object, budgets: list[Object], pods: list[Object]) -> str:
    guarded = [pod for pod in pods if guarding([copy], pod)]
    if not guarded:
        return ""
    if any(len(guarding(budgets, pod)) > 1 for pod in guarded):
        return "blocks kubectl drain, since it shares pods with another budget"
    if not dig(copy, "status.disruptionsAllowed"):
        why = "it allows no disruption now" if is_plain(copy) else "it is not a whole number in minAvailable"
        return f"blocks kubectl drain, since {why}"
    return "lets kubectl drain take too many pods, since it counts other namespaces'" if strays(copy, guarded) else ""

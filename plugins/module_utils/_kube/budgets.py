"""Internal: which disruption budgets cover a pod, and whether they let it be evicted."""

from __future__ import annotations

from collections.abc import Iterable

from .._core.data import Object, dig
from .._core.errors import listed
from .._core.names import DOMAIN, SYNCED_LABEL
from .objects import full_name, is_terminating, labels_of, matches, namespace_of

GUARD_LABEL = f"{DOMAIN}/guard-for"
"""The label of a budget that only keeps others from evicting pods which a rollout evicts in its own way."""


def is_guard(budget: Object) -> bool:
    """Say whether a budget is a guard of ours. A tenant can put that label on its own, too."""
    return GUARD_LABEL in labels_of(budget) and SYNCED_LABEL not in labels_of(budget)


def is_plain(budget: Object) -> bool:
    """Say whether a budget can be judged without knowing how many pods its controllers want."""
    return isinstance(dig(budget, "spec.minAvailable"), int)


def covers(budget: Object, pod: Object) -> bool:
    selector = dig(budget, "spec.selector")
    return selector is not None and namespace_of(budget) == namespace_of(pod) and matches(selector, labels_of(pod))


def guarding(budgets: Iterable[Object], pod: Object) -> list[Object]:
    """Return the budgets that an eviction of the pod consults. It consults none unless the pod is running."""
    is_running = dig(pod, "status.phase") not in ("Pending", "Succeeded", "Failed") and not is_terminating(pod)
    return [budget for budget in budgets if is_running and covers(budget, pod)]


def refusal(budgets: Iterable[Object], pod: Object) -> str:
    """Say why these budgets would refuse the pod's eviction, or return an empty string."""
    found = guarding(budgets, pod)
    if len(found) > 1:
        return f"it has more than one PodDisruptionBudget: {listed([full_name(each) for each in found])}"
    if found and not dig(found[0], "status.disruptionsAllowed"):
        return f"PodDisruptionBudget {full_name(found[0])} allows no disruption"
    return ""

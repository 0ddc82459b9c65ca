"""Internal: disruption budgets of our own, which keep NodeWright's drain from evicting what it would misjudge."""

from __future__ import annotations

from collections.abc import Iterable

from ..._core.data import Object
from ..._core.names import OURS
from ..._core.run import Run
from ..._kube.budgets import GUARD_LABEL, is_guard
from ..._kube.client import Kube
from ..._kube.drain import RESERVATIONS
from ..._kube.ensure import ensure_applied, ensure_deleted
from ..._kube.kinds import DISRUPTION_BUDGET, NAMESPACE
from ..._kube.objects import is_terminating, namespace_of

_MORE_THAN_EXIST = 1_000_000


def ensure_guards(kube: Kube, run: Run, rollout: str, lax_budgets: Iterable[Object]) -> None:
    """Guard KAI's reservation pods for good, and the pods of these budgets until the rollout ends."""
    reservations = kube.get(NAMESPACE, RESERVATIONS)
    if reservations and not is_terminating(reservations):
        # Once a reservation pod is evicted, KAI deletes the pods that share its GPU, whatever their budgets say.
        _ensure(kube, run, "gpufleet-reservations", RESERVATIONS, {"labels": OURS}, {})
    for uid, budget in {budget["metadata"]["uid"]: budget for budget in lax_budgets}.items():
        owner = {"apiVersion": budget["apiVersion"], "kind": budget["kind"], "name": budget["metadata"]["name"]}
        metadata = {"labels": {**OURS, GUARD_LABEL: rollout}, "ownerReferences": [{**owner, "uid": uid}]}
        _ensure(kube, run, f"{rollout}-{uid[:8]}", namespace_of(budget), metadata, budget["spec"]["selector"])


def remove_guards(kube: Kube, run: Run, *rollouts: str) -> None:
    labelled = kube.find(DISRUPTION_BUDGET, labels=f"{GUARD_LABEL} in ({','.join(rollouts)})") if rollouts else []
    for guard in filter(is_guard, labelled):
        ensure_deleted(kube, run, DISRUPTION_BUDGET, guard)


def _ensure(kube: Kube, run: Run, name: str, namespace: str | None, metadata: Object, selector: Object) -> None:
    spec = {"minAvailable": _MORE_THAN_EXIST, "selector": selector}
    ensure_applied(kube, run, DISRUPTION_BUDGET, DISRUPTION_BUDGET.new(name, namespace, metadata=metadata, spec=spec))

"""Internal: what NodeWright's drain does to the pods of a node, and whose they are."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from ..._core.data import Object, dig
from ..._core.names import SYNCED_LABEL, TENANT_LABEL
from ..._kube.budgets import guarding, is_guard, is_plain, refusal
from ..._kube.client import Kube
from ..._kube.drain import RESERVATIONS, Evictor, running_pods
from ..._kube.kinds import DISRUPTION_BUDGET, NAMESPACE
from ..._kube.objects import annotations_of, full_name, is_terminating, labels_of, matches, name_of, namespace_of
from ..._kube.placement import tolerates
from .api import SKYHOOK
from .fleet import Fleet

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_GPU_GROUP = "runai-gpu-group"
_USUAL_GRACE_SECONDS = 30


@dataclass(frozen=True)
class Fate:
    node: str
    pod: str
    tenant: str
    reason: str
    """Why it blocks the drain; empty if it is evicted."""

    def __str__(self) -> str:
        owner = f" of tenant {self.tenant}" if self.tenant else ""
        return f"pod {self.pod}{owner}" + (f" ({self.reason})" if self.reason else "")


@dataclass
class Drain:
    """What a drain of one node would meet now."""

    fates: list[Fate] = field(default_factory=list)
    is_refused: bool = False
    """Whether one of the operator's evictions would be refused."""
    for_evictor: list[Object] = field(default_factory=list)
    """The pods that only the evictor can remove, and that may go now."""
    lax_budgets: list[Object] = field(default_factory=list)
    """The budgets that could let the operator evict a pod which is the evictor's to judge."""
    slow_to_stop: list[Fate] = field(default_factory=list)
    """The pods that ask for more than the usual time to stop, and that are evicted sooner or later."""


class Drains:
    """Predicts a drain's effect from the pods, since older operators report no blockers and none knows our tenants."""

    def __init__(self, kube: Kube, fleet: Fleet, evictor: Evictor | None = None) -> None:
        self._kube, self._api, self._evictor = kube, fleet.api, evictor
        self._protected: Object = dig(fleet.spec, "podNonInterruptLabels", {})
        self._settings: Object = dig(fleet.spec, "drainConfig", {})

    def of(self, node: str) -> Drain:
        pods = running_pods(self._kube, node)
        protected = [pod for pod in pods if any(self._protected.values()) and matches(self._protected, labels_of(pod))]
        staying = [pod for pod in pods if self._is_exempt(pod) and pod not in protected]
        going = [pod for pod in pods if pod not in protected and pod not in staying]
        asks_budgets = not self._settings.get("disableEviction")
        evicted = [pod for pod in going if asks_budgets and not self._obstacle(pod)]
        guarded = [pod for pod in evicted if guarding(self._budgets, pod)]
        taken_on = self._evictor(self._kube, guarded, dry_run=True) if self._evictor and guarded else {}

        drain = Drain([self._fate(node, pod, "it has the non-interrupt labels") for pod in protected])
        drain.is_refused = not protected and any(refusal(self._budgets, pod) for pod in guarded)
        for pod in going:
            if namespace_of(pod) == RESERVATIONS:
                drain.fates += [self._fate(node, pod, why) for why in _reasons_to_remain(pod, staying)]
                continue
            if full_name(pod) in taken_on:
                reason = taken_on[full_name(pod)]
                drain.for_evictor += [] if reason or protected else [pod]
                budgets = [budget for budget in guarding(self._budgets, pod) if not is_guard(budget)]
                drain.lax_budgets += filter(is_plain, budgets if len(budgets) == 1 else ())
            else:
                reason = self._refusal(pod) if pod in guarded else self._obstacle(pod)
            drain.fates.append(self._fate(node, pod, reason))
            if dig(pod, "spec.terminationGracePeriodSeconds", 0) > _USUAL_GRACE_SECONDS:
                drain.slow_to_stop.append(self._fate(node, pod, ""))
        return drain

    def _fate(self, node: str, pod: Object, reason: str) -> Fate:
        return Fate(node, full_name(pod), self._tenants.get(namespace_of(pod), ""), reason)

    def _is_exempt(self, pod: Object) -> bool:
        return (
            namespace_of(pod) == "kube-system"
            or "kubernetes.io/config.mirror" in annotations_of(pod)
            or self._tolerates_cordon(pod)
            or (_controller(pod) == "DaemonSet" and self._settings.get("ignoreDaemonSets", True))
        )

    def _tolerates_cordon(self, pod: Object) -> bool:
        if self._api == SKYHOOK:  # It goes by the key alone, and so evicts a pod that tolerates everything.
            return any(each.get("key") == _CORDON["key"] for each in dig(pod, "spec.tolerations", []))
        return tolerates(pod, _CORDON)

    def _obstacle(self, pod: Object) -> str:
        if is_terminating(pod):
            return ""
        if not _controller(pod) and not self._settings.get("force", True):
            return "it has no controller, and drain.force is off"
        has_scratch = any("emptyDir" in volume for volume in dig(pod, "spec.volumes", []))
        if has_scratch and not self._settings.get("deleteEmptyDirData", True):
            return "it has an emptyDir, and drain.delete_emptydir_data is off"
        return ""

    def _refusal(self, pod: Object) -> str:
        reason, budgets = refusal(self._budgets, pod), guarding(self._budgets, pod)
        is_misjudged = SYNCED_LABEL in labels_of(pod) and (len(budgets) > 1 or not is_plain(budgets[0]))
        if reason and is_misjudged and not self._evictor:
            return f"{reason}, on the host; only a run that waits asks the tenant's own API"
        return reason

    @cached_property
    def _budgets(self) -> list[Object]:
        return self._kube.find(DISRUPTION_BUDGET)

    @cached_property
    def _tenants(self) -> dict[str | None, str]:
        return {
            name_of(each): labels_of(each)[TENANT_LABEL] for each in self._kube.find(NAMESPACE, labels=TENANT_LABEL)
        }


def _reasons_to_remain(reservation: Object, staying: list[Object]) -> list[str]:
    """Say why KAI would keep a reservation pod, if it would: a fraction of its GPU is not evicted."""
    group = labels_of(reservation).get(_GPU_GROUP)
    users = [full_name(pod) for pod in staying if group in labels_of(pod).values()]
    return [f"it holds a GPU for {user}, which no drain evicts" for user in users[:1]]


def _controller(pod: Object) -> str | None:
    return next((each["kind"] for each in dig(pod, "metadata.ownerReferences", []) if each.get("controller")), None)

"""Internal: what NodeWright's drain does to the pods of a node, and whose they are."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from ..._core.data import Object, dig
from ..._core.names import TENANT_LABEL
from ..._kube.client import Kube
from ..._kube.drain import running_pods
from ..._kube.kinds import DISRUPTION_BUDGET, NAMESPACE
from ..._kube.objects import annotations_of, full_name, is_terminating, labels_of, matches, name_of, namespace_of
from ..._kube.placement import tolerates
from .api import SKYHOOK
from .fleet import Fleet

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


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


class Drains:
    """Predicts a drain's effect from the pods, since older operators report no blockers and none knows our tenants."""

    def __init__(self, kube: Kube, fleet: Fleet) -> None:
        self._kube, self._api = kube, fleet.api
        self._protected: Object = dig(fleet.spec, "podNonInterruptLabels", {})
        self._settings: Object = dig(fleet.spec, "drainConfig", {})

    def fates(self, node: str) -> list[Fate]:
        fates = []
        for pod in running_pods(self._kube, node):
            if any(self._protected.values()) and matches(self._protected, labels_of(pod)):
                reason = "it has the non-interrupt labels"
            elif self._is_exempt(pod):
                continue
            else:
                reason = self._obstacle(pod)
            fates.append(Fate(node, full_name(pod), self._tenants.get(namespace_of(pod), ""), reason))
        return fates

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
        if self._settings.get("disableEviction") or dig(pod, "status.phase") == "Pending":
            return ""
        for budget in self._exhausted_budgets:
            if namespace_of(budget) == namespace_of(pod) and matches(budget["spec"]["selector"], labels_of(pod)):
                return f"PodDisruptionBudget {full_name(budget)} allows no disruption"
        return ""

    @cached_property
    def _exhausted_budgets(self) -> list[Object]:
        budgets = [each for each in self._kube.find(DISRUPTION_BUDGET) if dig(each, "spec.selector") is not None]
        return [budget for budget in budgets if not dig(budget, "status.disruptionsAllowed")]

    @cached_property
    def _tenants(self) -> dict[str | None, str]:
        return {
            name_of(each): labels_of(each)[TENANT_LABEL] for each in self._kube.find(NAMESPACE, labels=TENANT_LABEL)
        }


def _controller(pod: Object) -> str | None:
    return next((each["kind"] for each in dig(pod, "metadata.ownerReferences", []) if each.get("controller")), None)

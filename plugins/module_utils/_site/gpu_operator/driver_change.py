"""Internal: refuse a change that would restart drivers under GPU pods without consent."""

from __future__ import annotations

from pathlib import Path

from ..._core.data import Object, dig, merge
from ..._core.errors import Failure, listed
from ..._core.run import Run
from ..._helm.chart import ChartFiles
from ..._helm.release import Release
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import name_of
from ..._systems.gpu_operator import driver
from ..._systems.gpu_operator.driver_values import REPLACING, changed_values, undone_edits
from ..._systems.gpu_operator.health import CLUSTER_POLICY, NAMESPACE
from ..installer.variables import RoleVariables
from .gpu_pods import gpu_pods, whose


def changed_settings(settings: RoleVariables, release: Release, policy: Object, values: Object) -> list[str]:
    """Name what this run changes in the driver's pods."""
    path, live = settings["chart"].get("path"), policy.get("spec", {})
    files = ChartFiles(Path(path)) if path else None
    new = merge(files.defaults if files else release.default_values, values)
    changed = changed_values(release.effective_values, new, live)
    for manifest in release.manifests:
        if manifest["kind"] == CLUSTER_POLICY.name:
            # An old CRD that stays drops the same fields again.
            changed += undone_edits(manifest["spec"], new, live, restores_missing=settings["upgrade_crds"])
    # The chart's version is a label of the pods.
    if (files.version if files else settings["version"]).removeprefix("v") != release.chart_version.removeprefix("v"):
        changed.append("the chart's version")
    return list(dict.fromkeys(changed))


def check_driver_change(
    kube: Kube, run: Run, settings: RoleVariables, policy: Object, values: Object, changed: list[str]
) -> None:
    was_automatic, is_automatic = map(driver.upgrades_by_itself, (policy.get("spec"), values))
    if not dig(policy, "spec.driver.enabled", True) or (not changed and was_automatic == is_automatic):
        return
    namespace = dig(policy, "status.namespace", NAMESPACE)
    drivers, nodes = driver.pods_by_node(kube, namespace), kube.find(NODE)
    if replacing := [name for name in changed if name in REPLACING]:
        _check_all_are_idle(kube, replacing, set(drivers))
    elif is_automatic:
        restarted = set(drivers) if changed else driver.outdated_nodes(kube, namespace, drivers)
        restarted -= {name_of(node) for node in nodes if driver.is_skipped(node) and not driver.is_upgrading(node)}
        cause = f"changing {listed(changed)}" if changed else "turning gpu_operator_driver_auto_upgrade on"
        _check_may_restart(kube, run, cause, restarted, may_evict=settings["confirm_evict"])
    if not is_automatic and (stranded := [name_of(node) for node in nodes if driver.is_upgrading(node)]):
        run.warn(f"Without automatic upgrades the operator leaves {listed(stranded)} cordoned; uncordon each by hand.")


def _check_all_are_idle(kube: Kube, changed: list[str], nodes: set[str]) -> None:
    """Refuse also with consent: no node is cordoned, so evicted pods would come back and lose their GPUs."""
    if busy := gpu_pods(kube, nodes):
        raise Failure(
            f"changing {listed(changed)} takes the driver off all nodes at once, under {whose(kube, busy)}",
            "stop those pods, or pause their tenants, first. The operator has no rollout for this change.",
        )


def _check_may_restart(kube: Kube, run: Run, cause: str, nodes: set[str], *, may_evict: bool) -> None:
    busy = gpu_pods(kube, nodes)
    if busy and not may_evict:
        raise Failure(
            f"{cause} restarts the driver under {whose(kube, busy)}",
            "set gpu_operator_confirm_evict=true to evict them node by node. To spare a node, label it "
            f"{driver.SKIP}=true; to spare all, turn gpu_operator_driver_auto_upgrade off.",
        )
    if nodes:
        cost = f", and may evict {whose(kube, busy)}" if busy else ""
        run.warn(f"The operator cordons each GPU node in turn, since {cause} restarts the driver{cost}.")

"""Internal: bring a driver upgrade past the nodes at which the operator gives up.

The operator evicts no pod without a controller, as all tenants' are, nor one with an emptyDir. Its setting to force
that would outlive a killed run. So the run itself evicts, on nodes that the operator has cordoned and marked as failed.
"""

from __future__ import annotations

from functools import partial

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.run import Deadline, Run, Subject
from ..._kube.broken_nodes import is_broken
from ..._kube.client import Kube
from ..._kube.diagnose import diagnose
from ..._kube.drain import HOW_TO_GIVE_UP, drain, is_unreachable
from ..._kube.ensure import Patch, ensure_patched, metadata_patch
from ..._kube.kinds import NODE
from ..._kube.nvsentinel import is_under_repair
from ..._kube.objects import annotations_of, condition, name_of
from ..._systems.gpu_operator import driver
from ..._systems.gpu_operator.health import Observed, driver_is_applied
from ..._systems.vcluster.eviction import evict_inside
from .gpu_pods import can_be_evicted, gpu_pods, whose

_UNCORDON = "uncordon-required"


class DriverUpgrade:
    """Gives each failed node one more try in a run."""

    def __init__(self, kube: Kube, run: Run, deadline: Deadline, *, may_evict: bool) -> None:
        self._kube, self._run, self._deadline, self._may_evict = kube, run, deadline, may_evict
        self._retried: set[str] = set()

    def attend(self, seen: Observed) -> None:
        """Send failed nodes on their way again, or fail at once with the reason why that cannot be done."""
        for node in filter(_disown_cordon, seen.nodes):
            self._keep_cordon(name_of(node))
        self._check_no_dead_node_stops_it(seen)
        if not seen.failed or not driver_is_applied(seen):
            return
        pods = driver.pods_by_node(self._kube, seen.namespace)
        outdated = driver.outdated_nodes(self._kube, seen.namespace, pods)
        # The operator itself takes back a node whose driver is up to date and ready.
        for node in seen.failed:
            if (name := name_of(node)) in pods and name not in outdated and _has_crashed(pods[name]):
                if not is_broken(node):
                    raise self._broken_driver(seen, name, pods[name])
                ensure_patched(self._kube, self._run, NODE, name, _give_up_turn, _upgrade_of(name))
        stuck = [node for node in seen.failed if name_of(node) in outdated]
        if stuck:
            skipped = {name_of(node) for node in seen.nodes if driver.is_skipped(node)}
            self._check_can_go_on(list(map(name_of, stuck)), outdated - skipped)
        for node in stuck:
            self._retry(node)

    def _check_no_dead_node_stops_it(self, seen: Observed) -> None:
        """Fail at once, since the operator upgrades no node while a dead one still has its driver pod."""
        dead = {name_of(node) for node in seen.nodes if is_broken(node) and is_unreachable(node)}
        if dead and seen.awaits_new_drivers and not self._run.check_mode:
            for name in sorted(dead & driver.pods_by_node(self._kube, seen.namespace).keys()):
                raise Failure(
                    f"the held node {name} is down, and the operator upgrades no driver while its pod is left there.",
                    HOW_TO_GIVE_UP.format(node=name),
                )

    def _keep_cordon(self, name: str) -> None:
        subject = Subject("cordon", name, f"NVSentinel's cordon of node {name}")
        if ensure_patched(self._kube, self._run, NODE, name, _disown_cordon, subject):
            self._run.warn(f"Node {name} stays cordoned, since NVSentinel is repairing it. Uncordon it after that.")

    def _check_can_go_on(self, stuck: list[str], remaining: set[str]) -> None:
        summary = f"the driver upgrade has stopped at {listed(stuck)} ({driver.FAILED}), which stays cordoned"
        if again := [name for name in stuck if name in self._retried]:
            raise Failure(
                f"{summary}: the operator failed a second time to clear {listed(again)}",
                "look there for a GPU pod of a DaemonSet or one that tolerates the cordon, and read "
                "the log of Deployment gpu-operator. Then run again.",
            )
        # Freeing one node lets the operator go on to all the others, where it evicts the pods that it can.
        if not self._may_evict and (busy := gpu_pods(self._kube, remaining)):
            raise Failure(
                f"{summary}. Going on would evict {whose(self._kube, busy)}",
                "the operator does not try again by itself. Run again with gpu_operator_confirm_evict=true, or once "
                "those pods have ended.",
            )

    def _retry(self, node: Object) -> None:
        name = name_of(node)
        if self._may_evict and not driver.is_skipped(node):
            # Someone may have uncordoned it since, and the evicted pods would come straight back.
            ensure_patched(
                self._kube, self._run, NODE, name, _cordon, Subject("cordon", name, f"cordon of node {name}")
            )
            drain(self._kube, self._run, [name], partial(can_be_evicted, self._kube), self._deadline, evict_inside)
        ensure_patched(self._kube, self._run, NODE, name, _next_state, _upgrade_of(name))
        self._retried.add(name)

    def _broken_driver(self, seen: Observed, node: str, pod: Object) -> Failure:
        report = diagnose(self._kube, seen.namespace, name_of(pod), driver.PODS)
        return Failure(
            f"the new driver does not start on {node} ({driver.FAILED}), which stays cordoned and holds up the others",
            "mend the node, quarantine it with hold-node.yml, or choose another gpu_operator_driver_version, and run "
            f"again.\n{report}",
        )


def _has_crashed(pod: Object) -> bool:
    """Tell a driver that keeps failing from one that is still being built."""
    status = pod.get("status", {})
    containers = [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]
    return condition(pod, "Ready").get("status") != "True" and any(each.get("restartCount") for each in containers)


def _cordon(node: Object) -> Patch:
    return Patch(bool(dig(node, "spec.unschedulable")), True, {"spec": {"unschedulable": True}})


def _disown_cordon(node: Object) -> Patch | None:
    """Plan to tell the operator that the cordon is not its own, if NVSentinel has come to rely on it."""
    if not is_under_repair(node) or not driver.is_upgrading(node) or driver.WAS_CORDONED in annotations_of(node):
        return None
    return metadata_patch(node, "annotations", {driver.WAS_CORDONED: "true"})


def _upgrade_of(node: str) -> Subject:
    return Subject("driver upgrade", node, f"driver upgrade of node {node}")


def _stays_cordoned(node: Object) -> bool:
    return driver.WAS_CORDONED in annotations_of(node) or is_under_repair(node)


def _give_up_turn(node: Object) -> Patch | None:
    """Plan to end the upgrade of a broken node that has the new driver's pod, so that the next node gets its turn."""
    if driver.state_of(node) != driver.FAILED:
        return None
    return metadata_patch(node, "labels", {driver.STATE: driver.DONE if _stays_cordoned(node) else _UNCORDON})


def _next_state(node: Object) -> Patch | None:
    if driver.state_of(node) != driver.FAILED:
        return None
    if driver.is_skipped(node):
        return metadata_patch(node, "labels", {driver.STATE: driver.REQUIRED if _stays_cordoned(node) else _UNCORDON})
    # From upgrade-required another node could take its turn, and both would then go on.
    return metadata_patch(node, "labels", {driver.STATE: "cordon-required"})

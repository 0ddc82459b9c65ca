"""Internal: wait until this generation of a resource has run on every node."""

from __future__ import annotations

from typing import Callable, NamedTuple

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._kube.diagnose import diagnose
from ..._kube.kinds import NODE
from ..._kube.objects import name_of, selector
from ..._kube.wait import Timeout, Wait
from .api import OPERATOR_LABEL, Api, discover
from .apply import policy_of
from .describe import Report
from .fleet import Fleet
from .marks import config_maps, stale_packages
from .rollout import tolerates_failures


class Advice(NamedTuple):
    """What the user of one caller can do about a rollout that has failed, or that is still running."""

    to_retry: str = "run with reset: failed"
    to_wait: str = "run again to keep waiting, or use wait: false"


class Watcher:
    """Follows a rollout by polling, since its state is spread over ConfigMaps, the resource, nodes and pods."""

    def __init__(self, kube: Kube, run: Run, api: Api, name: str, namespace: str, advice: Advice | None = None) -> None:
        self._kube, self._run, self._api, self._name = kube, run, api, name
        self._namespace, self._advice = namespace, advice or Advice()
        self._stale: list[str] = []
        self._report: Report | None = None

    def look(self) -> Report | None:
        """Read the rollout's current state, or return None if the resource is gone."""
        # In this order: the operator marks the nodes before it updates a ConfigMap, so what is read later is no older.
        copies = config_maps(self._kube, self._api, self._name, self._namespace)
        resource = self._kube.get(self._api.kind, self._name)
        if resource is None:
            return None
        nodes = self._kube.find(NODE, labels=selector(dig(resource, "spec.nodeSelectors.matchLabels", {})))
        fleet = Fleet(self._api, resource, nodes)
        self._stale = stale_packages(fleet, copies)
        self._report = Report(self._kube, fleet)
        return self._report

    def result(self) -> Object:
        result = self._report.result() if self._report else {"name": self._name, "status": "absent", "nodes": {}}
        return {**result, "status": "in_progress"} if self._stale and result["status"] == "complete" else result

    def until_finished(self, deadline: Deadline) -> None:
        """Wait for the rollout to finish. A paused or disabled one ends the wait too; the result says so."""

        def missing(report: Report | None) -> str | None:
            if report is None:
                raise Failure(f"{self._api.kind.describe(self._name)} was deleted during its rollout.")
            if report.fleet.hold or not report.fleet.nodes or (report.fleet.is_finished and not self._stale):
                return None
            self.check_failures(report)
            return self.state(report)

        self.until(f"the rollout of {self._name}", deadline, missing)

    def until(self, goal: str, deadline: Deadline, missing: Callable[[Report | None], str | None]) -> None:
        try:
            Wait(self._run, goal, deadline, self._explain).poll(lambda: missing(self.look()))
        except Timeout as timeout:
            raise Timeout(timeout.cause, timeout.fix, result=self.result()) from None

    def state(self, report: Report) -> str:
        fleet = report.fleet
        if not fleet.is_acknowledged:
            return "the operator has not seen the change yet"
        if self._stale:
            return f"the operator has not taken up the files of {listed(self._stale)} yet; {report.progress}"
        is_idle = not any(node.status == "in_progress" for node in fleet.nodes)
        ahead = self._ahead(fleet) if is_idle and fleet.unfinished else []
        return report.progress + (f", queued behind {listed(ahead)}" if ahead else "")

    def check_failures(self, report: Report) -> None:
        fleet = report.fleet
        if not fleet.has_failed:
            return
        others_can_go_on = not fleet.stopped and any(not n.has_failed and not n.is_ignored for n in fleet.unfinished)
        if others_can_go_on and (policy := policy_of(self._kube, self._api, fleet.spec)) and tolerates_failures(policy):
            return
        raise Failure(
            f"the rollout of {self._name} {'has stopped' if fleet.stopped else 'failed'} at {report.progress}. "
            "A node that was drained stays cordoned.",
            f"Correct the package, or mend the node and {self._advice.to_retry}.\n"
            + report.failure_logs(self._namespace),
            result=self.result(),
        )

    def _ahead(self, fleet: Fleet) -> list[str]:
        """Return the resources that must finish on these nodes first."""

        def place(each: Fleet) -> tuple[int, str]:
            return each.spec.get("priority", 200), each.name

        def holds_us(other: Fleet) -> bool:
            is_barrier = other.spec.get("sequencing") == "all" and dig(other.resource, "status.status") != "complete"
            return place(other) < place(fleet) and not other.is_set("disable") and bool(other.unfinished or is_barrier)

        nodes = [node.object for node in fleet.unfinished]
        return [name_of(each) for each in self._kube.find(self._api.kind) if holds_us(Fleet(self._api, each, nodes))]

    def _explain(self) -> str:
        advice = f"The rollout goes on in the cluster; {self._advice.to_wait}."
        if self._report and self._report.fleet.is_acknowledged:
            return advice
        return f"{advice}\n{diagnose(self._kube, self._namespace, '', OPERATOR_LABEL)}"


def warn_of_gaps(run: Run, result: Object) -> None:
    """Warn about what a rollout has left undone, where that does not fail the task."""
    name, status = result["name"], result["status"]
    if ignored := [node for node, facts in result["nodes"].items() if facts["detail"] == "ignored"]:
        run.warn(f"{name} has not run on ignored nodes: {listed(ignored)}.")
    if status == "no_nodes":
        run.warn(f"{name} selects no node yet, so nothing has run.")
    if status == "erroring":
        run.warn(f"The rollout of {name} has failed at {result['summary']}.")


def read_rollouts(kube: Kube, run: Run, namespace: str, only: str | None = None) -> tuple[Api | None, list[Object]]:
    """Return the API generation in use and each resource's progress. The namespace is the operator's."""
    api, resources = discover(kube)
    names = [name for name in map(name_of, resources) if only in (None, "", name)]
    watchers = [Watcher(kube, run, api, name, namespace) for name in names] if api else []
    return api, [watcher.result() for watcher in watchers if watcher.look()]

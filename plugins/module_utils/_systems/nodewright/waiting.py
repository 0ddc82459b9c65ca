"""Internal: wait until this generation of a resource has run on every node."""

from __future__ import annotations

from typing import Callable, NamedTuple

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._kube.diagnose import diagnose
from ..._kube.drain import PAST_A_BUDGET, Evictor
from ..._kube.kinds import NODE
from ..._kube.objects import name_of, selector
from ..._kube.wait import Timeout, Wait
from .api import OPERATOR_LABEL, Api, Operator, discover, read_operator
from .assist import Assistant, can_go_on
from .describe import Report
from .fleet import Fleet
from .guards import remove_guards
from .images import HOW_TO_MEND
from .marks import config_maps, stale_packages

PULL_SECONDS = 20
"""How long a pull may keep failing: a registry may stumble, and a corrected package's old pod takes a moment to go."""


class Advice(NamedTuple):
    """What the user of one caller can do about a rollout that has failed, or a node that is down."""

    to_retry: str = "run with reset: failed"
    to_skip: str = "skip it with ignore_nodes: [{node}]"


class Watcher:
    """Follows a rollout by polling, since its state is spread over ConfigMaps, the resource, nodes and pods."""

    def __init__(
        self,
        kube: Kube,
        run: Run,
        api: Api,
        name: str,
        operator: Operator,
        advice: Advice | None = None,
        evictor: Evictor | None = None,
    ) -> None:
        self._kube, self._run, self._api, self._name = kube, run, api, name
        self._operator, self._advice, self._evictor = operator, advice or Advice(), evictor
        self._assistant = Assistant(kube, run, evictor)
        self._pulls: dict[str, Deadline] = {}
        self._stale: list[str] = []
        self._report: Report | None = None

    def look(self) -> Report | None:
        """Read the rollout's current state, or return None if the resource is gone."""
        # In this order: the operator marks the nodes before it updates a ConfigMap, so what is read later is no older.
        copies = config_maps(self._kube, self._api, self._name, self._operator.namespace)
        resource = self._kube.get(self._api.kind, self._name)
        if resource is None:
            return None
        nodes = self._kube.find(NODE, labels=selector(dig(resource, "spec.nodeSelectors.matchLabels", {})))
        fleet = Fleet(self._api, resource, nodes, self._operator)
        self._stale = stale_packages(fleet, copies)
        self._report = Report(self._kube, fleet, self._evictor)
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
            return self.follow(report)

        self.until(f"the rollout of {self._name}", deadline, missing)
        if self._report and self._report.fleet.is_finished:
            remove_guards(self._kube, self._run, self._name)

    def until(self, goal: str, deadline: Deadline, missing: Callable[[Report | None], str | None]) -> None:
        try:
            Wait(self._run, goal, deadline, self._explain).poll(lambda: missing(self.look()))
        except Timeout as timeout:
            raise Timeout(timeout.cause, timeout.fix, result=self.result()) from None

    def follow(self, report: Report) -> str:
        """Fail if an unfinished rollout cannot go on. Otherwise help it along, and return its state."""
        self._assistant.keep_repairs_going(report.fleet)
        self._check_failures(report)
        self._check_nodes_are_up(report)
        self._check_pulls(report)
        self._assistant.assist(report)
        fleet = report.fleet
        if not fleet.is_acknowledged:
            return "the operator has not seen the change yet"
        if self._stale:
            return f"the operator has not taken up the files of {listed(self._stale)} yet; {report.progress}"
        is_idle = not any(node.status == "in_progress" for node in fleet.nodes)
        ahead = report.ahead(fleet.unfinished) if is_idle and fleet.unfinished else []
        return report.progress + (f", queued behind {listed(ahead)}" if ahead else "")

    def _check_failures(self, report: Report) -> None:
        fleet = report.fleet
        if fleet.has_failed and not can_go_on(self._kube, fleet):
            raise Failure(
                f"the rollout of {self._name} {'has stopped' if fleet.stopped else 'failed'} at {report.progress}. "
                "A node that was drained stays cordoned.",
                f"Correct the package, or mend the node and {self._advice.to_retry}.\n{report.failure_logs()}",
                result=self.result(),
            )

    def _check_nodes_are_up(self, report: Report) -> None:
        """Fail once a node that is down holds the rollout up. An earlier rollout may just be rebooting it."""
        left = [node for node in report.fleet.unfinished if not node.is_passed_over and not node.has_failed]
        is_last = all(node.is_down for node in left)
        down = [node for node in left if node.is_down and (is_last or node.is_picked)]
        if down and not report.ahead(down):
            raise Failure(
                f"node {down[0].name} is down, and the rollout of {self._name} cannot go on at {report.progress}.",
                f"Bring it back and run again, or {self._advice.to_skip.format(node=down[0].name)}.",
                result=self.result(),
            )

    def _check_pulls(self, report: Report) -> None:
        self._pulls = {node: self._pulls.get(node) or Deadline(PULL_SECONDS) for node in report.pull_faults}
        for node, deadline in self._pulls.items():
            if not deadline.remaining:
                raise Failure(
                    f"{node} {report.pull_faults[node]}, so the rollout of {self._name} cannot go on. A node that was "
                    "drained stays cordoned.",
                    HOW_TO_MEND,
                    result=self.result(),
                )

    def _explain(self) -> str:
        advice = "The rollout goes on in the cluster; run again to keep waiting."
        if self._report and self._report.fleet.is_acknowledged:
            return f"{advice} {PAST_A_BUDGET}" if self._report.blockers else advice
        return f"{advice}\n{diagnose(self._kube, self._operator.namespace, '', OPERATOR_LABEL)}"


def warn_of_gaps(run: Run, result: Object) -> None:
    """Warn about what a rollout has left undone, where that does not fail the task."""
    name, status = result["name"], result["status"]
    if ignored := [node for node, facts in result["nodes"].items() if facts["detail"] == "ignored"]:
        run.warn(f"{name} has not run on ignored nodes: {listed(ignored)}.")
    if away := [node for node, facts in result["nodes"].items() if facts["detail"] == "is held and down"]:
        run.warn(f"{name} has not run on {listed(away)}, held and down. NodeWright runs it there once it is back.")
    if status == "no_nodes":
        run.warn(f"{name} selects no node yet, so nothing has run.")
    if status == "erroring":
        run.warn(f"The rollout of {name} has failed at {result['summary']}.")


def read_rollouts(
    kube: Kube, run: Run, deployment: Object | None, only: str | None = None
) -> tuple[Api | None, list[Object]]:
    """Return the API generation in use and each resource's progress. The Deployment is the operator's."""
    api, resources = discover(kube)
    names = [name for name in map(name_of, resources) if only in (None, "", name)]
    watchers = [Watcher(kube, run, api, name, read_operator(api, deployment)) for name in names] if api else []
    return api, [watcher.result() for watcher in watchers if watcher.look()]

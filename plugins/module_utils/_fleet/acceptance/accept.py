"""Internal: hold nodes, test them, and release those that pass.

The module is called again after each step of the fabric. How far the run has come travels with those steps, and is
stored nowhere, so no later run can release a node on this one's results.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from ..._core.data import Object, dig
from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.lock import rehearse_then_apply
from ..._kube.objects import name_of
from ..._state.claim import Claims
from ..._state.hold import AWAITING_ACCEPTANCE, QUARANTINED, SPARE, Hold, Holds, set_aside
from ..._state.ledger import Ledger
from ..._state.node_gpus import Gpus
from ..._systems.diagnostics.diagnostic import FAILED, NO_VERDICT, NOT_RUN, PASSED, Finding
from ..._systems.gpu_operator.model import model_of
from ..._systems.network_operator.devices import site_resources
from ..._tenant.fences.pool import ensure_pool
from ..._tenant.hardware.holding import Holding, check_owners
from ..._tenant.hardware.holds import HoldJob, clear_acceptance, fence_nodes
from ..._tenant.hardware.release import Release
from ..._tenant.remote_steps import RemoteSteps
from ..declared import Declared
from ..release import HOLDS_LOCK
from .choosing import check_are_idle, waiting_nodes
from .jobs import Jobs, runtime_class
from .remains import CLEAN_FIRST, Remains
from .report import Folder, as_table
from .requirement import ensure_requirement
from .results import HEALTH, NodeResult
from .runner import Runner, prepare
from .settings import AcceptSettings
from .suite import Step, Suites, needs_fabric

T = TypeVar("T")
Job = TypeVar("Job", bound=HoldJob)
Results = Mapping[str, NodeResult]

_PROGRESS = "acceptance"
_PORTS_MOVE = "follow its acceptance"
_LONGEST_NOTE = 300


@dataclass(frozen=True)
class Acceptance:
    kube: Kube
    run: Run
    remote: RemoteSteps
    declared: Declared
    settings: AcceptSettings

    def only_require(self) -> list[str]:
        """Apply accept_required and test nothing. Return a sentence on what that has changed."""
        return self._locked(HoldJob, self._require)

    def carry_out(self) -> Object:
        """Return the module's result. Raise StepPending whenever the fabric has a step to take."""
        folder = Folder(self.settings.output_dir)
        folder.check()
        if not self._progress:
            begun = self._locked(Holding, self._begin)
            if self.run.check_mode or not begun["nodes"]:
                return _preview(begun)
            folder.clear(begun["nodes"])
            self._go_on(**begun)
        job = self._job(HoldJob, self.run)
        if "results" not in self._progress:
            job.move_ports("testing", self._progress["on_fabric"])
            self._go_on(results={node: result.to_data() for node, result in self._test(folder).items()})
        if "is_off_fabric" not in self._progress:
            # That is for all nodes, since a run that was killed may have left the ports of any in a partition.
            job.move_ports("tested", job.with_ports(self._progress["nodes"], _PORTS_MOVE))
            self._go_on(is_off_fabric=True)
        results = {node: NodeResult.from_data(data) for node, data in sorted(self._progress["results"].items())}
        self._release(results)
        nodes = {node: result.to_data() for node, result in results.items()}
        return {
            "acceptance": {"passed": all(each.verdict == PASSED for each in results.values()), "nodes": nodes},
            "reports": folder.write_reports(results),
            "summary": [*self._progress["news"], *as_table(results), f"Reports and logs: {folder.path}"],
        }

    @property
    def _progress(self) -> Object:
        return dict(self.remote.done.get(_PROGRESS, {}))

    @property
    def _remains(self) -> Remains:
        return Remains(self.declared, are_named=bool(self.settings.node_names))

    def _go_on(self, **progress: object) -> None:
        """Note that a stage is over, and forget the fabric's steps for it."""
        self.remote.done = {_PROGRESS: {**self._progress, **progress}}

    def _job(self, kind: type[Job], run: Run) -> Job:
        deadline = Deadline(self.declared.setting("", "timeout"))
        return kind(self.kube, run, self.remote, Ledger(self.kube, run), deadline, self.declared.has_fabric)

    def _locked(self, kind: type[Job], stage: Callable[[Job], T]) -> T:
        """Carry out a stage that changes holds. The tests run without this lock, so they delay no quarantine."""

        def steps(run: Run) -> T:
            self.remote.pending = {}
            return stage(self._job(kind, run))

        result = rehearse_then_apply(self.kube, self.run, HOLDS_LOCK, self._job(kind, self.run).deadline, steps)
        self.remote.pending = {}
        return result

    def _require(self, job: HoldJob) -> list[str]:
        required = self.settings.required
        return [] if required is None else ensure_requirement(job.kube, job.run, job.ledger, is_required=required)

    def _begin(self, job: Holding) -> Object:
        """Hold the nodes, and mark each hold with this attempt."""
        ledger, news = job.ledger, self._require(job)
        names = list(self.settings.node_names) or waiting_nodes(self.kube, job.run, ledger)
        if not names:
            return {"nodes": [], "news": [*news, "No node awaits its acceptance. Name others with accept_node_names."]}
        check_are_idle(self.kube, ledger, names)

        def owing(claims: Claims, holds: Holds) -> Holds:
            check_owners(names, AWAITING_ACCEPTANCE, claims)
            return {node: _owing(holds.get(node)) for node in names}

        ledger.update_holds(owing)
        draining = {node: hold.reason for node, hold in ledger.holds().items() if node in names and hold.is_draining}
        for reason in sorted(set(draining.values())):
            job.carry_out([node for node in draining if draining[node] == reason], reason)
        fence_nodes(self.kube, job.run, ledger)
        ensure_pool(self.kube, job.run, ledger)
        with_ports = job.with_ports(names, _PORTS_MOVE)
        news += self._remains.clean(job, self._suites(ledger), with_ports)
        results, suites = self._plan(job, self._nodes(names))
        on_fabric = [node for node in with_ports if needs_fabric(suites.get(node, []))]
        attempt = "new" if job.run.check_mode else secrets.token_hex(4)

        def begun_holds(claims: Claims, holds: Holds) -> Holds:
            joining = set(on_fabric) - self._remains.unclean(claims, holds)
            return {node: replace(holds[node], attempt=attempt, is_testing_fabric=node in joining) for node in names}

        ledger.update_holds(begun_holds)
        planned = {node: [step.test.name for step in steps] for node, steps in suites.items()}
        obstacles = {node: result.reason for node, result in results.items() if node not in suites}
        begun = {"nodes": names, "news": news, "attempt": attempt, "on_fabric": on_fabric}
        return {**begun, "planned": planned, "obstacles": obstacles} if self.run.check_mode else begun

    def _nodes(self, names: list[str]) -> dict[str, Object]:
        """Read the Nodes as they are now. One that has left is empty."""
        self.kube.node_cache.forget()
        present = {name_of(node): node for node in self.kube.find(NODE)}
        return {name: present.get(name, {}) for name in names}

    def _suites(self, ledger: Ledger) -> Suites:
        holds = ledger.holds()
        kept = {node for claim in ledger.claims().values() for node in set_aside(claim, holds)}
        promised = {node: gpus for node, gpus in ledger.gpus_had().items() if node in kept}
        return Suites(self.settings, self.declared.setting("", "node_conditions"), site_resources(self.kube), promised)

    def _plan(self, job: HoldJob, nodes: Mapping[str, Object]) -> tuple[Results, dict[str, list[Step]]]:
        """Return each node's result so far, and the tests of those that can still pass."""
        suites, holds, results, due = self._suites(job.ledger), job.ledger.holds(), {}, {}
        unclean = job.with_ports(self._remains.unclean(job.ledger.claims(), holds) & nodes.keys(), _PORTS_MOVE)
        for name, node in nodes.items():
            health = suites.judge_node(name, node)
            steps = suites.steps(node, holds.get(name, Hold())) if health.verdict == PASSED else []
            if name in unclean and needs_fabric(steps):
                health = Finding(NO_VERDICT, reason=CLEAN_FIRST)
            elif steps:
                due[name] = steps
            findings = {HEALTH: health, **{step.test.name: Finding(NOT_RUN) for step in due.get(name, ())}}
            results[name] = NodeResult(model_of(node), findings, outcome="held")
        return results, due

    def _test(self, folder: Folder) -> Results:
        nodes = self._nodes(self._progress["nodes"])
        results, suites = self._plan(self._job(HoldJob, self.run), nodes)
        for name in sorted(results.keys() - suites.keys()):
            self.run.progress(f"{name} cannot pass: {results[name].reason}")
        try:
            prepare(self.kube, self.run, nodes)
            if suites:
                jobs = Jobs(self.settings, self._progress["attempt"], runtime_class(self.kube))
                Runner(self.kube, self.run, jobs, results, folder.keep_log).run(suites)
            self._locked(HoldJob, lambda job: self._record(job, nodes, results))
        finally:
            folder.write_reports(results)
        return results

    def _record(self, job: HoldJob, tested: Mapping[str, Object], results: Results) -> None:
        """Enter the verdicts in the holds. A pass counts only if the node and its hold are still as they were."""
        ledger, attempt = job.ledger, self._progress["attempt"]
        suites, holds = self._suites(ledger), ledger.holds()
        own = [node for node in results if node in holds and holds[node].attempt == attempt]
        for name, node in self._nodes(list(results)).items():
            if results[name].verdict != PASSED:
                continue
            if name not in own:
                finding = Finding(NO_VERDICT, reason="another run changed its hold during the tests")
            elif _identity(node) != _identity(tested[name]):
                finding = Finding(NO_VERDICT, reason="it restarted or left the cluster during the tests")
            else:
                finding = suites.judge_node(name, node)
            results[name].findings[HEALTH] = finding
        passed = {node: tested[node] for node in own if results[node].verdict == PASSED}
        clear_acceptance(self.kube, job.run, ledger, passed)
        # A node that has passed is right as it is, whichever GPUs it once had.
        ledger.update_gpus(lambda had: {**had, **{name: Gpus.of(node) for name, node in passed.items()}})
        ledger.update_holds(
            lambda _, holds: {node: _judged(holds[node], results[node]) for node in own if node in holds}
        )
        fence_nodes(self.kube, job.run, ledger)

    def _release(self, results: Results) -> None:
        """Release the nodes that have passed, and note in each result what has become of its node."""

        def release(job: Release) -> list[str]:
            holds = job.ledger.holds()
            due = [node for node in results if results[node].verdict == PASSED and _is_due(holds.get(node))]
            packages = {node: self.declared.setting(holds[node].tenant, "cleaning_package") for node in due}
            return job.after_acceptance(packages) if due else []

        cleaned, ledger = self._locked(Release, release), Ledger(self.kube, self.run)
        holds, owners = ledger.holds(), {node: name for name, claim in ledger.claims().items() for node in claim.nodes}
        for node, result in results.items():
            if node in holds:
                result.outcome = f"held ({holds[node].reason.replace('-', ' ')})"
            else:
                place = f"back with {owners[node]}" if node in owners else "released"
                result.outcome = f"cleaned and {place}" if node in cleaned else place


def _owing(hold: Hold | None) -> Hold:
    """Return the hold of a node that is to be tested. A release that was cut short may have opened it already."""
    hold = hold or Hold(AWAITING_ACCEPTANCE, is_draining=True)
    return replace(hold, needs_acceptance=True, is_ending=False, is_draining=hold.is_draining or hold.is_ending)


def _identity(node: Object) -> list[object]:
    return [dig(node, path) for path in ("metadata.uid", "status.nodeInfo.bootID")]


def _judged(hold: Hold, result: NodeResult) -> Hold:
    """Return the hold after a verdict. A spare that passes stays one, and so does a hold that ends only by name."""
    if result.verdict == PASSED:
        reason = hold.reason if hold.reason == SPARE or hold.needs_naming else AWAITING_ACCEPTANCE
        return hold.with_reason(reason, "passed its acceptance")
    what = "failed its acceptance" if result.verdict == FAILED else "its acceptance had no verdict"
    note = f"{what}: {result.reason}"[:_LONGEST_NOTE]
    return hold.with_reason(QUARANTINED if result.verdict == FAILED else hold.reason, note)


def _is_due(hold: Hold | None) -> bool:
    return bool(hold and not hold.needs_acceptance and not hold.needs_naming)


def _preview(begun: Object) -> Object:
    planned, obstacles = begun.get("planned", {}), begun.get("obstacles", {})
    lines = [f"Node {node} would be held, and tested by {', '.join(tests)}." for node, tests in planned.items()]
    lines += [f"Node {node} would be held, and cannot pass: {reason}." for node, reason in obstacles.items()]
    return {"acceptance": {"passed": not obstacles, "nodes": {}}, "reports": {}, "summary": [*begun["news"], *lines]}

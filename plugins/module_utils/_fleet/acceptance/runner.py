"""Internal: run the tests on all nodes at once, and each node's in order until one does not pass."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from ..._core.data import Object, dig
from ..._core.errors import Failure, counted, listed
from ..._core.run import Deadline, Run
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.diagnose import diagnose
from ..._kube.ensure import ensure_namespace, ensure_patched, metadata_patch
from ..._kube.kinds import NAMESPACE as NAMESPACE_KIND
from ..._kube.kinds import POD, SERVICE_ACCOUNT
from ..._kube.objects import condition, is_terminating, labels_of, name_of
from ..._kube.wait import Wait, still_there
from ..._stack.health import JOB
from ..._systems.diagnostics.diagnostic import NO_VERDICT, PASSED, Finding, quoted
from .jobs import ATTEMPT_LABEL, NAMESPACE, NAMESPACE_LABELS, NODE_LABEL, Jobs, node_key
from .results import NodeResult
from .suite import Step

KeepLog = Callable[[str, str, str], None]
"""A function that takes a node, a test and its log."""

PLACING_SECONDS = 60
"""How long a Job may go without a pod, or its pod without a place on the node."""
_PREPARING_SECONDS = 120
_MOST_LOG_BYTES = 4 * 2**20
_JOB_LABEL = "batch.kubernetes.io/job-name"
_STARTING = ("ContainerCreating", "PodInitializing")


def prepare(kube: Kube, run: Run, nodes: Collection[str]) -> None:
    """Make the namespace, and remove what earlier attempts have left on these nodes, since it may hold their GPUs."""
    ensure_namespace(kube, Run(), NAMESPACE, NAMESPACE_LABELS)
    # The site may have made it first, for its pull Secrets.
    ensure_patched(
        kube, Run(), NAMESPACE_KIND, NAMESPACE, lambda live: metadata_patch(live, "labels", NAMESPACE_LABELS)
    )
    deadline, keys = Deadline(_PREPARING_SECONDS), set(map(node_key, nodes))

    def on_nodes(items: list[Object]) -> list[Object]:
        return [item for item in items if labels_of(item).get(NODE_LABEL) in keys]

    for job in on_nodes(kube.find(JOB, NAMESPACE)):
        kube.delete(JOB, job)
    Wait(run, "the pods of an earlier acceptance to stop", deadline).watch(
        kube, POD, NAMESPACE, lambda pods: still_there(on_nodes(pods))
    )
    Wait(run, f"namespace {NAMESPACE}", deadline).poll(
        lambda: None if kube.get(SERVICE_ACCOUNT, "default", NAMESPACE) else "it has no default service account"
    )


@dataclass
class _Started:
    """One test that is under way."""

    step: Step
    job: Object
    since: float
    has_had_pod: bool = False

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.since


class Runner:
    def __init__(self, kube: Kube, run: Run, jobs: Jobs, results: Mapping[str, NodeResult], keep_log: KeepLog) -> None:
        self._kube, self._run, self._jobs, self._results, self._keep_log = kube, run, jobs, results, keep_log
        self._due: dict[str, list[Step]] = {}
        self._started: dict[str, _Started] = {}

    def run(self, suites: Mapping[str, Sequence[Step]]) -> None:
        """Run each node's steps, and enter their findings in its result."""
        self._due = {node: list(steps) for node, steps in suites.items()}
        # Each test ends by its own limit, so this one is only a backstop.
        longest = max(map(len, suites.values())) * (self._jobs.settings.timeout + _PREPARING_SECONDS)
        wait = Wait(self._run, f"the tests of {counted(len(suites), 'node')}", Deadline(longest))
        try:
            for node in suites:
                self._start_next(node)
            labels = f"{ATTEMPT_LABEL}={self._jobs.attempt}"
            wait.watch(self._kube, POD, NAMESPACE, self._advance, labels=labels, longest_pause=5)
        finally:
            # A Job that cannot be removed ends by itself, and must not hide the run's own error.
            with contextlib.suppress(Failure):
                for started in self._started.values():
                    self._kube.delete(JOB, started.job)

    def _start_next(self, node: str) -> None:
        if self._due[node]:
            step = self._due[node].pop(0)
            job = self._jobs.job(node, step)
            self._started[node] = _Started(step, job, time.monotonic())
            self._kube.create(JOB, job)

    def _advance(self, pods: list[Object]) -> str | None:
        """Judge the tests that have ended and start the next ones. Return what still runs."""
        by_job = {labels_of(pod).get(_JOB_LABEL): pod for pod in pods}
        for node, started in list(self._started.items()):
            if finding := self._finding(node, started, by_job.get(name_of(started.job))):
                self._finish(node, started, finding)
        tests = sorted({started.step.test.name for started in self._started.values()})
        return f"{' and '.join(tests)} on {listed(sorted(self._started))}" if tests else None

    def _finish(self, node: str, started: _Started, finding: Finding) -> None:
        test, result = started.step.test.name, self._results[node]
        result.findings[test], result.seconds[test] = finding, round(started.seconds, 1)
        detail = finding.reason or finding.figure
        self._run.progress(f"{node}: {test}: {finding.verdict}" + (f" ({detail})" if detail else ""))
        self._kube.delete(JOB, started.job)
        del self._started[node]
        if finding.verdict == PASSED:
            self._start_next(node)

    def _finding(self, node: str, started: _Started, pod: Object | None) -> Finding | None:
        """Return what the test found, or None while it may still come to an end."""
        state: Object = next((dig(each, "state", {}) for each in dig(pod, "status.containerStatuses", [])), {})
        if pod and "terminated" in state and not is_terminating(pod):
            return self._judge(node, started.step, pod, state["terminated"])
        obstacle = self._obstacle(started, pod, state.get("waiting", {}))
        started.has_had_pod |= pod is not None
        if obstacle and pod and "running" in state:
            with contextlib.suppress(ApiError):
                self._keep_log(node, started.step.test.name, self._log(pod))
        return Finding(NO_VERDICT, reason=obstacle) if obstacle else None

    def _judge(self, node: str, step: Step, pod: Object, end: Object) -> Finding:
        if end.get("reason") not in (None, "Completed", "Error"):
            return Finding(NO_VERDICT, reason=f"its container ended with {_cause(end)}")
        try:
            log = self._log(pod)
        except ApiError as error:
            return Finding(NO_VERDICT, reason=f"its log cannot be read: {quoted(error.reason)}")
        self._keep_log(node, step.test.name, log)
        if len(log.encode()) >= _MOST_LOG_BYTES:
            return Finding(NO_VERDICT, reason=f"its log is longer than the {_MOST_LOG_BYTES >> 20} MiB that are read")
        return step.test.judge(end["exitCode"], log)

    def _log(self, pod: Object) -> str:
        path = f"{POD.path(NAMESPACE, name_of(pod))}/log"
        # Without retries, since a node that has just died would otherwise hold up all the others.
        for _ in range(2):
            with contextlib.suppress(ApiError):
                return str(self._kube.request("GET", path, query={"limitBytes": _MOST_LOG_BYTES}, retry=False))
            time.sleep(1)
        return str(self._kube.request("GET", path, query={"limitBytes": _MOST_LOG_BYTES}, retry=False))

    def _obstacle(self, started: _Started, pod: Object | None, waiting: Object) -> str:
        """Return why the test cannot come to an end, or "" if it still may."""
        timeout = self._jobs.settings.timeout
        if started.seconds >= timeout:
            return f"it did not end within accept_timeout ({timeout} s)"
        if is_terminating(pod) if pod else started.has_had_pod:
            return "its pod was deleted, as when its node goes down or another acceptance of it begins"
        if dig(pod, "status.phase") == "Failed":
            return f"its pod ended with {_cause(dig(pod, 'status'))}"
        if (reason := waiting.get("reason", _STARTING[0])) not in _STARTING:
            image = dig(pod, "spec.containers")[0]["image"]
            is_missing = "Image" in reason or "Registry" in reason
            return f"image {image} {'cannot be pulled' if is_missing else 'does not start'} ({_cause(waiting)})"
        if started.seconds < PLACING_SECONDS or dig(pod, "spec.nodeName"):
            return ""
        if pod:
            return f"its pod finds no room on the node: {quoted(condition(pod, 'PodScheduled').get('message', ''))}"
        events = diagnose(self._kube, NAMESPACE, name_of(started.job), None).splitlines()
        return ": ".join(["its Job made no pod", *(quoted(line.partition(": ")[2]) for line in events[-1:])])


def _cause(state: Object) -> str:
    return quoted(": ".join(filter(None, (state.get("reason"), state.get("message")))) or "no reason")

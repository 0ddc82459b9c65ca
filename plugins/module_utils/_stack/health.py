"""Internal: what must be true in the cluster for a task to be Healthy."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Callable

from .._core.data import Object, dig
from .._core.errors import Failure, listed
from .._core.run import Deadline, Run
from .._kube.client import Kube
from .._kube.diagnose import diagnose
from .._kube.kinds import STORAGE_CLASS, Kind
from .._kube.objects import annotations_of, condition, full_name, name_of, namespace_of, selector
from .._kube.rollout import rollout_pending
from .._kube.wait import Wait

with contextlib.suppress(ImportError):
    import jmespath

JOB = Kind("batch/v1", "Job", "jobs")
WORKLOADS = [("apps/v1", "Deployment"), ("apps/v1", "StatefulSet"), ("apps/v1", "DaemonSet"), ("batch/v1", "Job")]
_CHECK_SECONDS = 2


class TaskFailure(Failure):
    """An error that ends one task of a Stack, with a reason in the Platform's vocabulary."""

    def __init__(self, reason: str, message: str, *, phase: str = "Failed") -> None:
        super().__init__(message)
        self.reason, self.phase = reason, phase


@dataclass(frozen=True)
class Gate:
    """A condition on some objects. `missing` says what they lack, and raises if waiting cannot help."""

    api_version: str
    kind: str
    namespace: str | None
    name: str
    missing: Callable[[list[Object]], str | None]
    labels: str = ""
    related: Callable[[Kube, Object], list[Object]] = field(default=lambda _kube, _item: [])
    """Other objects whose events and logs may explain this one's state."""

    def pending(self, kube: Kube) -> str | None:
        kind = kube.kind(self.api_version, self.kind)
        if not kind:
            return f"the cluster does not serve {self.kind} in {self.api_version}"
        if self.name:
            return self._state(kind, list(filter(None, [kube.get(kind, self.name, self.namespace)])))
        return self._state(kind, kube.find(kind, self.namespace, labels=self.labels))

    def wait(self, kube: Kube, run: Run, goal: str, deadline: Deadline, check: Callable[[], None]) -> None:
        """Wait until the gate is open. Meanwhile `check` is called again and again, and may end the wait by raising."""

        def missing(kind: Kind, items: list[Object]) -> str | None:
            try:
                state = self._state(kind, items)
            except TaskFailure as failure:
                raise TaskFailure(failure.reason, f"{failure}\n{self._explain(kube)}".strip()) from None
            if state:
                check()
            return state

        def unserved() -> str | None:
            check()
            return None if kube.kind(self.api_version, self.kind) else self.pending(kube)

        wait = Wait(run, goal, deadline, lambda: self._explain(kube))
        while not (kind := kube.kind(self.api_version, self.kind)):
            wait.poll(unserved)
        selected: Object = {"name": self.name, "labels": self.labels}
        wait.watch(kube, kind, self.namespace, partial(missing, kind), longest_pause=_CHECK_SECONDS, **selected)

    def _state(self, kind: Kind, items: list[Object]) -> str | None:
        state = self.missing(items)
        return state and f"{kind.describe(self.name or self.labels or '*', self.namespace)}: {state}"

    def _explain(self, kube: Kube) -> str:
        kind = kube.kind(self.api_version, self.kind)
        live = kube.get(kind, self.name, self.namespace) if kind and self.name else None
        return "\n".join(explain(kube, item) for item in ([live, *self.related(kube, live)] if live else []))


def explain(kube: Kube, item: Object) -> str:
    """Return an object's warning events, and the last log lines of its unready pods."""
    # The events of a cluster-scoped object are in the default namespace.
    return diagnose(kube, namespace_of(item) or "default", name_of(item), pod_selector(item))


def pod_selector(item: Object) -> str | None:
    labels = dig(item, "spec.selector.matchLabels") or (item["kind"] == "Pod" and dig(item, "metadata.labels"))
    return selector(labels) if labels else None


def object_gates(kube: Kube, manifests: Sequence[Object], namespace: str) -> Iterator[Gate]:
    """Yield a gate for each object that has a health check. Jobs come first, since only they can fail for good."""
    checks: dict[tuple[str, str], Callable[[Object], str | None]] = {
        **dict.fromkeys(WORKLOADS, rollout_pending),
        ("batch/v1", "Job"): _job_pending,
        ("v1", "Pod"): _pod_pending,
        ("v1", "PersistentVolumeClaim"): partial(_claim_pending, kube),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition"): _definition_pending,
    }
    for manifest in sorted(manifests, key=lambda manifest: manifest["kind"] != "Job"):
        version, kind = manifest["apiVersion"], manifest["kind"]
        if (version, kind) in checks:
            absent = None if dig(manifest, "spec.ttlSecondsAfterFinished") is not None else "not found"
            missing = partial(_one, checks[version, kind], absent)
            yield Gate(version, kind, namespace_of(manifest) or namespace, name_of(manifest), missing)


def _one(check: Callable[[Object], str | None], absent: str | None, items: list[Object]) -> str | None:
    return check(items[0]) if items else absent


def has_failed(job: Object) -> bool:
    return condition(job, "Failed").get("status") == "True"


def _job_pending(job: Object) -> str | None:
    if has_failed(job):
        raise TaskFailure("JobFailed", f"Job {full_name(job)} failed: {condition(job, 'Failed').get('message')}")
    return None if condition(job, "Complete").get("status") == "True" or dig(job, "spec.suspend") else "not complete"


def _pod_pending(pod: Object) -> str | None:
    done = condition(pod, "Ready").get("status") == "True" or dig(pod, "status.phase") == "Succeeded"
    return None if done else "not ready"


def _definition_pending(definition: Object) -> str | None:
    return None if condition(definition, "Established").get("status") == "True" else "not established"


def _claim_pending(kube: Kube, claim: Object) -> str | None:
    if dig(claim, "status.phase") == "Bound":
        return None
    # A WaitForFirstConsumer claim binds only once a pod uses it, and that pod may belong to a later task.
    name = dig(claim, "spec.storageClassName")
    lazy = name and dig(kube.get(STORAGE_CLASS, name), "volumeBindingMode") == "WaitForFirstConsumer"
    return None if lazy and "volume.kubernetes.io/selected-node" not in annotations_of(claim) else "not bound"


def compile_condition(check: Object) -> Any:
    if check.get("name") and check.get("label_selector"):
        raise Failure(f"a health check of task {check['task']} has both name and label_selector", "keep one.")
    try:
        expression = jmespath.compile(check["condition"])
        # An unknown function shows only when it is called.
        with contextlib.suppress(jmespath.exceptions.JMESPathTypeError):
            expression.search({})
    except jmespath.exceptions.JMESPathError as error:
        raise Failure(f"a health check of task {check['task']} is not valid JMESPath: {error}") from None
    return expression


def check_gate(check: Object, namespace: str) -> Gate:
    """Build the gate for one entry of health_checks. Its condition must hold for every object that it selects."""
    expression = compile_condition(check)

    def holds(item: Object) -> bool:
        try:
            return bool(expression.search(item))
        except (jmespath.exceptions.JMESPathError, TypeError):
            return False

    def missing(items: list[Object]) -> str | None:
        if len(items) < check["min_count"]:
            return f"{len(items)} of {check['min_count']} found" if items else "not found"
        failing = sorted(name_of(item) for item in items if not holds(item))
        return f"{check['condition']} does not hold for {listed(failing)}" if failing else None

    return Gate(
        check["api_version"],
        check["kind"],
        check.get("namespace") or namespace,
        check.get("name") or "",
        missing,
        check.get("label_selector") or "",
    )

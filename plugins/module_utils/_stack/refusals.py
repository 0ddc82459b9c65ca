"""Internal: fail a task as soon as one of its pods is refused, by a vCluster's host or by the cluster itself.

An event alone proves nothing. It outlives its cause, vCluster keeps only the first message of a series, and its
retries end up 17 minutes apart. So a refusal counts only if it comes again when the pod is tried anew.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .._core.data import Object, dig
from .._core.names import DOMAIN
from .._core.run import Deadline, Run
from .._helm.custom_resources import is_custom_resource
from .._kube.api_error import ApiError
from .._kube.client import Kube
from .._kube.kinds import DEPLOYMENT, EVENT, POD
from .._kube.objects import full_name, name_of, namespace_of
from .._kube.view import View
from .child import Child, Installed
from .health import JOB, WORKLOADS, TaskFailure
from .owners import Owners, is_outdated, lacks_pods, makes_pods
from .sync_events import Report, admission_refusal, failed_creators, last_reports, may_be_unsynced

SYNC_REQUESTED = f"{DOMAIN}/sync-requested"
"""The annotation whose change makes vCluster try a pod again at once."""

_LOOK_SECONDS = 1
# A policy that was changed just before the Stack takes a moment to come into force.
_GRACE_SECONDS = 4
_RETRY_SECONDS = 30
_SHORTEST_SETTLING_SECONDS, _LONGEST_SETTLING_SECONDS = 3, 20
_MOST_PODS = 50


@dataclass(frozen=True)
class Suspect:
    """A pod that may not have reached the host, or a workload that could not create one."""

    chain: list[Object]
    """The object and its owners, up to the task's own object."""
    report: Report | None = None

    @property
    def item(self) -> Object:
        return self.chain[0]

    @property
    def refusal(self) -> str:
        return self.report.refusal if self.report else ""

    def describe(self, reason: str) -> str:
        root = f"{self.chain[-1]['kind']} {full_name(self.chain[-1])}"
        if self.item["kind"] != POD.name:
            return f"the cluster refuses the pods of {root}: {reason}."
        pod = f"Pod {name_of(self.item)} of {root}" if self.chain[1:] else root
        return f"the host refuses {pod}: {reason}."


@dataclass
class _Trial:
    """Tracks the attempts to have one suspect tried again."""

    due: Deadline = field(default_factory=lambda: Deadline(_GRACE_SECONDS))
    since: str | None = None
    """The time of the last report before the last attempt, or None before the first attempt."""


def reported_refusal(kube: Kube, installed: Installed, namespace: str) -> str | None:
    """Describe a refusal of a pod that no gate covers, by the events alone. It writes nothing, so it suits a plan."""
    with contextlib.suppress(ApiError):
        for suspect in _suspects(kube, _ungated(installed), namespace):
            if suspect.refusal and not is_outdated(suspect.chain):
                return suspect.describe(suspect.refusal)
    return None


def delete_refused_pods(kube: Kube, installed: Installed, namespace: str) -> None:
    """Delete the task's refused bare pods, which never ran, since Helm cannot change a pod's spec."""
    pods = [each for each in installed.objects() if each["kind"] == POD.name]
    # An account that may not list events can still upgrade.
    with contextlib.suppress(ApiError):
        for suspect in _suspects(kube, pods, namespace):
            if suspect.refusal and not suspect.chain[1:]:
                kube.delete(POD, suspect.item)


class RefusalWatch:
    """Watches the pods of one task while it is deployed and waited for. Its checks raise once one is refused."""

    def __init__(self, kube: Kube, run: Run, child: Child) -> None:
        self._kube, self._run, self._child = kube, run, child
        self._next_look = Deadline(_LOOK_SECONDS)
        self._trials: dict[str, _Trial] = {}
        self._replaced: set[str] = set()
        self._is_in_doubt = True

    def check_hook(self) -> None:
        """Check the pods that a running Helm waits for. The others may be about to be corrected."""
        self._look_if_due(is_deploying=True)

    def check(self) -> None:
        self._look_if_due(is_deploying=False)

    def settle(self, installed: Installed, deadline: Deadline, *, is_new: bool) -> None:
        """Give the pods that no gate covers a moment to appear and be refused. Running out of time is no failure."""
        ungated = _ungated(installed)
        is_expecting = is_new and bool(ungated) and self._is_virtual()
        if not is_expecting and not reported_refusal(self._kube, installed, self._child.destination):
            return
        shortest = Deadline(_SHORTEST_SETTLING_SECONDS if any(map(is_custom_resource, ungated)) else 0)
        longest = Deadline(min(_LONGEST_SETTLING_SECONDS, deadline.remaining))
        while longest.remaining:
            is_early = shortest.remaining or (is_expecting and self._awaits_pods(ungated))
            self._look(is_deploying=False)
            if not is_early and not self._is_in_doubt:
                return
            time.sleep(_LOOK_SECONDS / 2)

    def _look_if_due(self, *, is_deploying: bool) -> None:
        if not self._next_look.remaining:
            self._look(is_deploying=is_deploying)
            self._next_look = Deadline(_LOOK_SECONDS)

    def _look(self, *, is_deploying: bool) -> None:
        # A missing right, or a conflict over a pod, must not fail a task that may yet come up.
        with contextlib.suppress(ApiError):
            installed = self._child.observe(self._kube)
            hooks = installed.running_hooks if installed else []
            objects = installed.objects() if installed and (installed.is_past_objects or not is_deploying) else []
            suspects = _suspects(self._kube, [*hooks, *objects], self._child.destination)
            doubts = [self._judge(suspect, hooks) for suspect in suspects]
            self._is_in_doubt = any(doubts)

    def _judge(self, suspect: Suspect, hooks: Sequence[Object]) -> bool:
        """Raise if the suspect is refused for certain. Otherwise say whether it still may be."""
        if is_outdated(suspect.chain):
            return self._replace(suspect)
        trial = self._trials.setdefault(suspect.item["metadata"]["uid"], _Trial())
        is_pod = suspect.item["kind"] == POD.name
        reason = self._try_pod(suspect, trial) if is_pod else self._try_template(suspect.item, trial)
        if reason:
            self._delete_hook(suspect.chain[-1], hooks)
            raise TaskFailure("PodRefused", suspect.describe(reason))
        if is_pod:
            # A busy syncer may not have tried the pod yet.
            return not suspect.report or bool(suspect.refusal)
        return trial.since is None

    def _try_pod(self, suspect: Suspect, trial: _Trial) -> str:
        """Have the syncer try a pod again when that is due. Return the refusal that followed the last try, if any."""
        reported = suspect.report.time if suspect.report else ""
        if suspect.refusal and trial.since is not None and reported > trial.since:
            return suspect.refusal
        if not trial.due.remaining:
            # Without a report it may be a refusal whose event has expired.
            if suspect.report or (trial.since is None and self._is_virtual()):
                self._kube.patch(POD, suspect.item, {"metadata": {"annotations": {SYNC_REQUESTED: str(time.time())}}})
            trial.due, trial.since = Deadline(_RETRY_SECONDS), reported
        return ""

    def _try_template(self, workload: Object, trial: _Trial) -> str:
        """Create a workload's pod as a dry run when that is due, and return the refusal, if any."""
        if trial.due.remaining:
            return ""
        trial.due, trial.since = Deadline(_RETRY_SECONDS), ""
        try:
            path = POD.path(namespace_of(workload))
            self._kube.request("POST", path, _pod_of(workload), query={"dryRun": "All"}, retry=False)
        except ApiError as error:
            return admission_refusal(error.reason)
        return ""

    def _replace(self, suspect: Suspect) -> bool:
        """Delete a StatefulSet's outdated pod if it was refused, since the controller would wait for it for ever."""
        pod, owner = suspect.chain[:2]
        is_stuck = owner["kind"] == "StatefulSet" and pod["kind"] == POD.name and suspect.refusal
        is_known = dig(owner, "status.observedGeneration") == dig(owner, "metadata.generation")
        if is_stuck and is_known and name_of(pod) not in self._replaced:
            self._run.progress(f"replacing Pod {full_name(pod)}, which the host refused")
            self._kube.delete(POD, pod, unchanged=True)
            self._replaced.add(name_of(pod))
            return True
        return False

    def _delete_hook(self, root: Object, hooks: Sequence[Object]) -> None:
        """Delete a refused hook. It would start by itself once it is allowed, and may be in the next run's way."""
        kind = {JOB.name: JOB, POD.name: POD}.get(root["kind"])
        if kind and (root["kind"], name_of(root)) in {(each["kind"], dig(each, "metadata.name")) for each in hooks}:
            self._kube.delete(kind, root)

    def _awaits_pods(self, manifests: Sequence[Object]) -> bool:
        for manifest in manifests:
            if (manifest["apiVersion"], manifest["kind"]) in WORKLOADS:
                kind = self._kube.kind(manifest["apiVersion"], manifest["kind"])
                live = kind and self._kube.get(
                    kind, name_of(manifest), namespace_of(manifest) or self._child.destination
                )
                if live and lacks_pods(live):
                    return True
        return False

    def _is_virtual(self) -> bool:
        """Say whether the cluster is a vCluster, by the DNS server that vCluster deploys."""
        with contextlib.suppress(ApiError):
            return bool(self._kube.find(DEPLOYMENT, "kube-system", labels="k8s-app=vcluster-kube-dns"))
        return False


def _ungated(installed: Installed) -> list[Object]:
    """List the objects whose pods can be missing while the task's gates are open."""
    gated = {(gate.kind, gate.name) for gate in installed.gates}
    return [each for each in filter(makes_pods, installed.objects()) if (each["kind"], name_of(each)) not in gated]


def _suspects(kube: Kube, manifests: Sequence[Object], default_namespace: str) -> Iterator[Suspect]:
    owners = Owners(View(kube), manifests, default_namespace)
    for namespace in owners.namespaces:
        pods = filter(may_be_unsynced, kube.find(POD, namespace, fields="status.phase=Pending"))
        events = kube.find(EVENT, namespace, fields="type=Warning")
        reports = last_reports(events)
        found = [Suspect(chain, reports.get(chain[0]["metadata"]["uid"])) for chain in map(owners.chain, pods) if chain]
        yield from sorted(found, key=lambda suspect: not suspect.refusal)[:_MOST_PODS]
        for reference, report in failed_creators(events):
            workload = owners.follow(reference, namespace)
            if (
                workload
                and dig(workload, "spec.template")
                and lacks_pods(workload)
                and (chain := owners.chain(workload))
            ):
                yield Suspect(chain, report)


def _pod_of(workload: Object) -> Object:
    template = workload["spec"]["template"]
    claims = [{"name": name_of(each), "emptyDir": {}} for each in dig(workload, "spec.volumeClaimTemplates", [])]
    metadata = {key: dig(template, f"metadata.{key}", {}) for key in ("labels", "annotations")}
    spec = {**template["spec"], "volumes": [*dig(template, "spec.volumes", []), *claims]}
    return {"apiVersion": "v1", "kind": POD.name, "metadata": {**metadata, "generateName": "trial-"}, "spec": spec}

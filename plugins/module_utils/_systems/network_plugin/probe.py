"""Internal: find out with real pods whether nodes enforce network policy. Each node does so, or fails to, by itself."""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.run import Deadline, Run
from ..._kube.broken_nodes import is_broken
from ..._kube.client import Kube
from ..._kube.ensure import ensure_namespace, ensure_spec
from ..._kube.kinds import NETWORK_POLICY, NODE, POD, SERVICE_ACCOUNT
from ..._kube.objects import condition, labels_of, name_of
from ..._kube.wait import Timeout, Wait
from . import objects
from .objects import ALLOWED, DENIED, NAMESPACE, PROBE_LABEL
from .results import Result, faults_of, store_results

_MOST_NODES = 32
_WAIT_SECONDS = 120
# A plugin may apply policies a moment after a pod starts, so a node that fails gets a second, slower try.
_DELAY_SECONDS = (2, 15)
_STARTING = ("ContainerCreating", "PodInitializing")
_TIME = "%Y-%m-%dT%H:%M:%SZ"


@dataclass
class Outcome:
    results: dict[str, Result] = field(default_factory=dict)
    obstacles: dict[str, str] = field(default_factory=dict)
    """For each node without a result, why the probe got none."""


def ready_nodes(kube: Kube, labels: str = "") -> list[str]:
    """Return the nodes that can run the probe's pods. No tenant runs on a broken one, so it need not pass."""
    return sorted(
        name_of(node)
        for node in kube.find(NODE, labels=labels)
        if condition(node, "Ready").get("status") == "True" and labels_of(node).get("kubernetes.io/os") != "windows"
        if not is_broken(node)
    )


def most_due(nodes: Collection[str], stored: Mapping[str, Result]) -> list[str]:
    """Pick the nodes for one probe: those that failed or were never probed, then the least recently probed."""
    faults = faults_of(stored)
    by_need = sorted(nodes, key=lambda node: (node not in faults, stored[node].time if node in stored else ""))
    return by_need[:_MOST_NODES]


def probe(kube: Kube, run: Run, nodes: Collection[str], image: str) -> Outcome:
    """Probe these nodes and store the results. Several probes may run at once, and none leaves a pod."""
    _prepare(kube, run)
    attempt = _Probe(kube, run, image)
    try:
        addresses = attempt.start_servers(nodes)
        for seconds in _DELAY_SECONDS:
            attempt.connect(addresses, seconds)
            addresses = {node: addresses[node] for node in faults_of(attempt.outcome.results)}
    finally:
        attempt.remove_pods()
    if attempt.outcome.results:
        store_results(kube, attempt.outcome.results)
    return attempt.outcome


def _prepare(kube: Kube, run: Run) -> None:
    # What the probe needs for itself is no change to report.
    ensure_namespace(kube, Run(), NAMESPACE, objects.NAMESPACE_LABELS)
    for policy in objects.policies():
        ensure_spec(kube, Run(), NETWORK_POLICY, policy)
    Wait(run, f"namespace {NAMESPACE}", Deadline(_WAIT_SECONDS)).poll(
        lambda: None if kube.get(SERVICE_ACCOUNT, "default", NAMESPACE) else "it has no default service account"
    )
    expired = f"{datetime.now(timezone.utc) - timedelta(seconds=objects.LIFETIME_SECONDS):{_TIME}}"
    for pod in kube.find(POD, NAMESPACE, labels=PROBE_LABEL):
        if _has_ended(pod) and pod["metadata"]["creationTimestamp"] < expired:
            kube.delete(POD, pod)


class _Probe:
    def __init__(self, kube: Kube, run: Run, image: str) -> None:
        self._kube, self._run, self._image = kube, run, image
        self._id = uuid.uuid4().hex[:8]
        self._pods: list[Object] = []
        self.outcome = Outcome()

    def start_servers(self, nodes: Collection[str]) -> dict[str, str]:
        """Return the address of each node's server, where it came up."""
        pods = [self._create(objects.server(self._id, self._next_name(), node, self._image)) for node in nodes]
        return {node: pod["status"]["podIP"] for node, pod in self._await("servers", pods, _is_ready)}

    def connect(self, addresses: Mapping[str, str], delay_seconds: int) -> None:
        pods = [
            self._create(objects.client(self._id, self._next_name(), node, self._image, address, delay_seconds))
            for node, address in addresses.items()
        ]
        for node, pod in self._await("clients", pods, lambda pod: _fault(pod) is not None):
            self.outcome.results[node] = Result(f"{datetime.now(timezone.utc):{_TIME}}", _fault(pod) or "")

    def remove_pods(self) -> None:
        # A pod that cannot be removed ends by itself, and must not hide the probe's own error.
        with contextlib.suppress(Failure):
            for pod in self._pods:
                self._kube.delete(POD, pod)

    def _next_name(self) -> str:
        return f"probe-{self._id}-{len(self._pods)}"

    def _create(self, pod: Object) -> Object:
        self._pods.append(pod)
        return self._kube.create(POD, pod)

    def _await(self, what: str, pods: list[Object], is_done: Callable[[Object], bool]) -> Iterator[tuple[str, Object]]:
        """Yield each pod that gets done, with its node, and note why the others did not."""
        latest: dict[str, Object | None] = {pod["spec"]["nodeName"]: pod for pod in pods}
        names = {pod["spec"]["nodeName"]: name_of(pod) for pod in pods}

        def missing(items: list[Object]) -> str | None:
            by_name = {name_of(item): item for item in items}
            latest.update({node: by_name.get(name) for node, name in names.items()})
            waiting = [node for node, pod in latest.items() if pod and not is_done(pod) and not _obstacle(pod)]
            return f"not done on {listed(waiting)}" if waiting else None

        wait = Wait(self._run, f"the network probe's {what}", Deadline(_WAIT_SECONDS))
        with contextlib.suppress(Timeout):
            wait.watch(self._kube, POD, NAMESPACE, missing, labels=f"{PROBE_LABEL}={self._id}")
        for node, pod in latest.items():
            if pod and is_done(pod):
                yield node, pod
            else:
                self.outcome.results.pop(node, None)
                cause = _obstacle(pod) if pod else "its pod was deleted"
                self.outcome.obstacles[node] = cause or f"its pod was not done after {_WAIT_SECONDS} s"


def _fault(client: Object) -> str | None:
    """Return what is wrong with the network, "" if nothing is, or None if the client has no result."""
    # nc exits with 1 if it cannot connect. Any other failure says nothing about the network.
    codes = {each["name"]: dig(each, "state.terminated.exitCode") for each in _containers(client)}
    if codes.get(ALLOWED) == 1:
        return "a connection that the policies allow failed"
    if codes.get(ALLOWED) != 0 or any(codes.get(each) not in (0, 1) for each in DENIED):
        return None
    ignored = [each for each in DENIED if codes[each] == 0]
    return f"connections passed that {' and '.join(ignored)} policy denies" if ignored else ""


def _obstacle(pod: Object) -> str:
    """Return why the pod is stuck, or "" if it can still make progress."""
    for container in _containers(pod):
        if (reason := dig(container, "state.waiting.reason", _STARTING[0])) not in _STARTING:
            return f"image {container['image']} does not start ({reason})"
    if not _has_ended(pod):
        return ""
    reasons = [
        dig(each, "state.terminated.reason") for each in _containers(pod) if dig(each, "state.terminated.exitCode")
    ]
    return f"its pod ended early ({dig(pod, 'status.reason') or next(iter(reasons), 'Completed')})"


def _containers(pod: Object) -> list[Object]:
    return [*dig(pod, "status.initContainerStatuses", []), *dig(pod, "status.containerStatuses", [])]


def _is_ready(pod: Object) -> bool:
    return condition(pod, "Ready").get("status") == "True"


def _has_ended(pod: Object) -> bool:
    return dig(pod, "status.phase") in ("Succeeded", "Failed")

"""Internal: keep the nodes that are held as broken from holding up the DaemonSets of all the others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._core.data import Object, dig
from .._core.names import HELD_LABEL
from .._core.run import Run
from .client import Kube
from .drain import delete_pod
from .kinds import DAEMON_SET, NODE, POD
from .objects import annotations_of, condition, full_name, is_terminating, labels_of, name_of
from .placement import REQUIRED_TERMS, tolerates

_GENERATION, _HASH = "pod-template-generation", "controller-revision-hash"


def is_broken(node: Object) -> bool:
    """Say whether a node is quarantined, or is held and not ready. A healthy spare or a new node must still work."""
    reason = labels_of(node).get(HELD_LABEL)
    return reason == "quarantined" or bool(reason and not _is_ready(node))


class Daemons:
    """The pods of one namespace's DaemonSets. They are read only if a node is broken."""

    def __init__(self, kube: Kube, namespace: str, nodes: Iterable[Object]) -> None:
        self._kube, self._nodes = kube, {name_of(node): node for node in nodes}
        self._broken = {name for name, node in self._nodes.items() if is_broken(node)}
        self._pods = kube.find(POD, namespace) if self._broken else []

    def in_service(self, daemon_set: Object) -> Object:
        """Return the DaemonSet with a status that does not count the broken nodes."""
        pods = self._counted_pods(daemon_set)
        left_out, old = [pod for pod in pods if _node_of(pod) in self._broken], _outdated(daemon_set, pods)
        counts = {
            "desiredNumberScheduled": len(left_out),
            "currentNumberScheduled": len(left_out),
            "updatedNumberScheduled": sum(pod not in old for pod in left_out),
            "numberAvailable": sum(map(_is_ready, left_out)),
        }
        status = dig(daemon_set, "status", {})
        return {**daemon_set, "status": {**status, **{key: status.get(key, 0) - n for key, n in counts.items()}}}

    def lags_on_broken_nodes(self, daemon_set: Object) -> bool:
        pods = self._own_pods(daemon_set)
        old = _outdated(daemon_set, pods)
        return any(pod in old or not _is_ready(pod) for pod in pods if _node_of(pod) in self._broken)

    def move_on(self, run: Run, daemon_set: Object) -> None:
        """Replace the next outdated pod, since Kubernetes stops a rolling update at a new pod that is never ready."""
        is_seen = dig(daemon_set, "status.observedGeneration") == daemon_set["metadata"]["generation"]
        if not is_seen or dig(daemon_set, "spec.updateStrategy.type") != "RollingUpdate":
            return
        pods = self._counted_pods(daemon_set)
        old, unready = _outdated(daemon_set, pods), [pod for pod in pods if is_terminating(pod) or not _is_ready(pod)]
        due = [pod for pod in old if pod not in unready]
        wanted, updated = (dig(daemon_set, f"status.{key}NumberScheduled", 0) for key in ("desired", "updated"))
        if due and unready and updated < wanted == len(pods) and all(_node_of(pod) in self._broken for pod in unready):
            # A new pod that is bad everywhere stops this too, at the first node in service.
            pod = min(due, key=_node_of)
            if run.change(POD.subject(full_name(pod)), {"outdated on": _node_of(pod)}, None):
                delete_pod(self._kube, pod)

    def _own_pods(self, daemon_set: Object) -> list[Object]:
        uid = dig(daemon_set, "metadata.uid")
        return [pod for pod in self._pods for owner in dig(pod, "metadata.ownerReferences", []) if owner["uid"] == uid]

    def _counted_pods(self, daemon_set: Object) -> list[Object]:
        """Return the pods that the status counts. It leaves out a node whose taints bar new pods, like a dead one."""

        def is_counted(pod: Object) -> bool:
            node = self._nodes.get(_node_of(pod))
            taints = [each for each in dig(node, "spec.taints", []) if each["effect"] != "PreferNoSchedule"]
            template = daemon_set["spec"]["template"]
            return bool(node) and all(tolerates(pod, each) or tolerates(template, each) for each in taints)

        return list({_node_of(pod): pod for pod in self._own_pods(daemon_set) if is_counted(pod)}.values())


def move_rollouts_on(kube: Kube, run: Run, namespace: str) -> None:
    """Take each rolling update in the namespace a step further, if only broken nodes have stopped it."""
    if not run.check_mode and any(map(is_broken, kube.find(NODE, labels=HELD_LABEL))):
        daemon_sets = kube.find(DAEMON_SET, namespace)
        daemons = Daemons(kube, namespace, kube.find(NODE))
        for daemon_set in daemon_sets:
            daemons.move_on(run, daemon_set)


def _outdated(daemon_set: Object, pods: Sequence[Object]) -> list[Object]:
    generation = annotations_of(daemon_set).get("deprecated.daemonset.template.generation")
    # After a rollback, a pod of an earlier generation has the present template.
    hashes = {labels_of(pod).get(_HASH) for pod in pods if labels_of(pod).get(_GENERATION) == generation}
    return [pod for pod in pods if labels_of(pod).get(_HASH) not in hashes]


def _node_of(pod: Object) -> str:
    """Name the node that a DaemonSet's pod is on, or is meant for."""
    meant = (each["values"][0] for term in dig(pod, REQUIRED_TERMS, []) for each in term.get("matchFields", []))
    return str(dig(pod, "spec.nodeName") or next(meant, ""))


def _is_ready(item: Object) -> bool:
    return condition(item, "Ready").get("status") == "True"

"""Internal: evict pods from a node, within their disruption budgets."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Callable, Protocol

from .._core.data import Object, dig
from .._core.effects import EVICTS, Effect
from .._core.errors import Failure, listed
from .._core.names import SYNCED_LABEL
from .._core.run import Deadline, Run, Subject
from .api_error import ApiError
from .client import Kube
from .kinds import NODE, POD
from .objects import condition, full_name, is_terminating, labels_of, name_of, namespace_of
from .volumes import stranded
from .wait import Wait

RESERVATIONS = "kai-resource-reservation"
"""The namespace of the pods that hold GPUs for fractions. KAI removes each itself, once its fractions are gone."""
PAST_A_BUDGET = "To end a pod against its budget, delete it: kubectl delete pod --namespace NAMESPACE NAME."
_OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
HOW_TO_GIVE_UP = (
    "Bring it back and run again. Or make sure that it is powered off, run kubectl taint node "
    f"{{node}} {_OUT_OF_SERVICE}=nodeshutdown:NoExecute, and run again: its pods are then removed "
    "whatever their budgets say. Take that taint off once the node is repaired."
)
_ADVICE = f"Wait for those pods or have their owners relax the budget, then run again. {PAST_A_BUDGET}"


class Evictor(Protocol):
    """Evicts those of the pods whose budgets this cluster cannot judge, and leaves the others alone."""

    def __call__(self, kube: Kube, pods: Sequence[Object], *, dry_run: bool = False) -> dict[str, str]:
        """Return the full name of each pod that it took on, with what holds it; an empty string if nothing does."""


def running_pods(kube: Kube, node: str, *, labels: str = "", outside: str = "") -> list[Object]:
    """List a node's unfinished pods. `outside` names a namespace to leave out."""
    fields = f"spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
    return kube.find(POD, labels=labels, fields=f"{fields},metadata.namespace!={outside}" if outside else fields)


def drain(
    kube: Kube,
    run: Run,
    nodes: Collection[str],
    must_leave: Callable[[Object], bool],
    deadline: Deadline,
    evictor: Evictor | None = None,
    *,
    outside: str = "",
) -> None:
    """Evict the pods that must leave these nodes. Taint the nodes first, or the pods' replacements come back.

    `outside` names a namespace whose pods all stay, and so need not be read.
    """

    def leaving(node: str) -> list[Object]:
        return list(filter(must_leave, running_pods(kube, node, outside=outside)))

    def evict_all(node: str) -> str | None:
        pods = remove_dead_pods(kube, leaving(node))
        taken_on = evictor(kube, pods) if evictor else {}
        holds = {full_name(pod): _evict(kube, pod) for pod in pods if full_name(pod) not in taken_on} | taken_on
        held_first = sorted(holds.items(), key=lambda each: (not each[1], each[0]))
        return listed([f"{pod} is held ({why})" if why else f"{pod} is stopping" for pod, why in held_first]) or None

    for node in nodes:
        pods = leaving(node)
        if tied := listed(stranded(kube, pods, nodes)):
            run.warn(f"Draining node {node} strands {tied}: no other node that admits the pod can mount its volume.")
        if not pods:
            continue
        subject = Subject("drain", node, f"pods on node {node}, by eviction")
        if run.change(subject, sorted(map(full_name, pods)), None, effects=[_eviction(pod, node) for pod in pods]):
            Wait(run, f"node {node} to drain", deadline, lambda: _ADVICE).poll(partial(evict_all, node))
        else:
            _out_of_service(kube, pods)


def _eviction(pod: Object, node: str) -> Effect:
    """Say whose pod it is. vCluster's syncer sets its label on every pod of a tenant, which cannot forge it."""
    return Effect(EVICTS, f"on node {node}", labels_of(pod).get(SYNCED_LABEL, ""), (full_name(pod),))


def is_down(node: Object | None) -> bool:
    """Say whether a node's kubelet has stopped reporting. One that reports itself unready can still stop pods."""
    return condition(node or {}, "Ready").get("status") == "Unknown"


def is_unreachable(node: Object | None) -> bool:
    """Say whether a node is down and nobody has declared it out of service, so that its pods may still run."""
    return is_down(node) and not any(taint["key"] == _OUT_OF_SERVICE for taint in dig(node, "spec.taints", []))


def remove_dead_pods(kube: Kube, pods: Sequence[Object]) -> list[Object]:
    """Remove the pods of nodes that are declared out of service, and return the rest. Fail on any other dead node."""
    dead = _out_of_service(kube, pods)
    for pod in pods:
        if dig(pod, "spec.nodeName") in dead:
            delete_pod(kube, pod, grace_seconds=0)
    return [pod for pod in pods if dig(pod, "spec.nodeName") not in dead]


def _out_of_service(kube: Kube, pods: Iterable[Object]) -> set[str]:
    """Return those of the pods' nodes that are down, and fail unless each is declared out of service."""
    names = sorted({name for pod in pods if (name := dig(pod, "spec.nodeName"))})
    down = [node for name in names if (node := kube.get(NODE, name)) and is_down(node)]
    for name in map(name_of, filter(is_unreachable, down)):
        raise Failure(
            f"node {name} is down, so nothing can stop its pods, and they may still be running.",
            HOW_TO_GIVE_UP.format(node=name),
        )
    return set(map(name_of, down))


def belongs_to_node(pod: Object) -> bool:
    """Say whether this is a static or DaemonSet pod, which no drain moves."""
    return any(owner["kind"] in ("DaemonSet", "Node") for owner in dig(pod, "metadata.ownerReferences", []))


def request_eviction(kube: Kube, pod: Object, *, dry_run: bool = False) -> None:
    """Evict this very pod, and not a later one of its name. A refusal raises ApiError."""
    options = {"preconditions": {"uid": pod["metadata"]["uid"]}}
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}, "deleteOptions": options}
    path = f"{POD.path(namespace_of(pod), name_of(pod))}/eviction"
    kube.request("POST", path, body, query={"dryRun": "All" if dry_run else ""}, retry=False)


def delete_pod(kube: Kube, pod: Object, grace_seconds: int | None = None) -> None:
    """Delete this very pod without asking its budgets."""
    options = {"preconditions": {"uid": pod["metadata"]["uid"]}, "gracePeriodSeconds": grace_seconds}
    try:
        kube.request("DELETE", POD.path(namespace_of(pod), name_of(pod)), options)
    except ApiError as error:
        if error.status not in (404, 409):
            raise


def _evict(kube: Kube, pod: Object) -> str:
    """Request a pod's eviction, unless it will go by itself, and return what holds it."""
    if not is_terminating(pod) and namespace_of(pod) != RESERVATIONS:
        try:
            request_eviction(kube, pod)
        except ApiError as error:
            if error.is_transient or error.status == 409:
                return error.reason
            if error.status != 404:
                raise
    return ""

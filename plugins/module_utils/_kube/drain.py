"""Internal: evict pods from a node, within their disruption budgets."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import Callable

from .._core.data import Object, dig
from .._core.errors import listed
from .._core.run import Deadline, Run, Subject
from .client import ApiError, Kube
from .kinds import POD
from .objects import full_name, is_terminating, name_of, namespace_of
from .volumes import stranded
from .wait import Wait

# KAI removes these itself, once the fraction pods whose GPU they hold are gone.
_RESERVATIONS = "kai-resource-reservation"
_ADVICE = "Wait for those pods or have their owners relax the budget, then run again."


def running_pods(kube: Kube, node: str) -> list[Object]:
    return kube.find(POD, fields=f"spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed")


def drain(
    kube: Kube, run: Run, nodes: Collection[str], must_leave: Callable[[Object], bool], deadline: Deadline
) -> None:
    """Evict the pods that must leave these nodes. Taint the nodes first, or the pods' replacements come back."""

    def leaving(node: str) -> list[Object]:
        return list(filter(must_leave, running_pods(kube, node)))

    def evict_all(node: str) -> str | None:
        return listed([f"{full_name(pod)} {_evict(kube, pod)}" for pod in leaving(node)]) or None

    for node in nodes:
        pods = leaving(node)
        if tied := listed(stranded(kube, pods, nodes)):
            run.warn(f"Draining node {node} strands {tied}: no other node that admits the pod can mount its volume.")
        if pods and run.change(
            Subject("drain", node, f"pods on node {node}, by eviction"),
            sorted(map(full_name, pods)),
            None,
            disrupts=True,
        ):
            Wait(run, f"node {node} to drain", deadline, lambda: _ADVICE).poll(partial(evict_all, node))


def belongs_to_node(pod: Object) -> bool:
    """Say whether this is a static or DaemonSet pod, which no drain moves."""
    return any(owner["kind"] in ("DaemonSet", "Node") for owner in dig(pod, "metadata.ownerReferences", []))


def _evict(kube: Kube, pod: Object) -> str:
    """Request a pod's eviction, unless it will go by itself, and return its state for a progress message."""
    if not is_terminating(pod) and namespace_of(pod) != _RESERVATIONS:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
        try:
            kube.request("POST", f"{POD.path(namespace_of(pod), name_of(pod))}/eviction", eviction, retry=False)
        except ApiError as error:
            if error.is_transient or error.status == 409:
                return f"is held ({error.reason})"
            if error.status != 404:
                raise
    return "is stopping"

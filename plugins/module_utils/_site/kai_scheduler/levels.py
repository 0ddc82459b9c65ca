"""Internal: label nodes with their place in each topology, such as their row and rack."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from ..._core import input as read
from ..._core.data import Object
from ..._core.errors import Failure, listed, suggestion
from ..._core.names import DOMAIN, checked_labels
from ..._core.node_ranges import node_list
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.ensure import Patch, ensure_patched
from ..._kube.kinds import NODE
from ..._kube.objects import annotations_of, labels_of, name_of
from ..._systems.kai.capacity import POOL_LABEL, gpus_of
from ..._systems.kai.topology import HOST_NAME, read_topologies

# Which labels are ours, so that one dropped from the inventory goes and other people's stay.
_OWNED = f"{DOMAIN}/topology-labels"
_VARIABLE = "kai_scheduler_topologies"

NodeLabels = dict[str, dict[str, str]]
"""The labels of each node, by its name."""


def read_nodes(what: str, value: object, levels: Sequence[str]) -> NodeLabels:
    """Read a topology's `nodes`, which lists for each level the nodes that have each of its values."""
    found: NodeLabels = {}
    by_level = {str(level).strip(): each for level, each in read.optional(read.mapping, {})(what, value).items()}
    for level, domains in by_level.items():
        if level not in levels:
            raise Failure(f"{what} has {level}, which is not one of its levels.", suggestion(level, levels))
        if level in (HOST_NAME, POOL_LABEL) or level.startswith(f"{DOMAIN}/"):
            raise Failure(f"{what} has {level}, a label that is set in another way", "remove it there.")
        for given, nodes in read.optional(read.mapping, {})(f"{what}.{level}", domains).items():
            domain = checked_labels(what, {level: read.text(f"a name in {what}.{level}", given)})
            if not domain[level]:
                raise Failure(f"{what}.{level} has an empty name", "name it, as in {rack-1: gpu-[01:04]}.")
            for node in read.optional(node_list(), [])(f"{what}.{level}.{given}", nodes):
                _add(what, found, node, domain)
    return found


def wanted_labels(topologies: Sequence[Object]) -> NodeLabels:
    """Gather the labels of all topologies, which may share a level."""
    wanted: NodeLabels = {}
    for topology in topologies:
        for node, labels in topology["node_labels"].items() if topology["state"] == "present" else ():
            _add(_VARIABLE, wanted, node, labels)
    return wanted


def check_levels(kube: Kube, run: Run, topologies: Sequence[Object], *, adopt: bool) -> None:
    """Refuse a misspelt node, and a label that someone else has given another value."""
    wanted = wanted_labels(topologies)
    nodes = {name_of(node): node for node in kube.find(NODE)} if wanted else {}
    absent = sorted(wanted.keys() - nodes.keys())
    unplaced = [name for name, node in nodes.items() if gpus_of(node) and name not in wanted]
    for name in absent:
        if nearest := suggestion(name, unplaced, otherwise=""):
            fix = f"{nearest} If not, list that node too."
            raise Failure(f"{_VARIABLE} names {name}, which is not a node of this cluster.", fix)
    if absent:
        # Such a node may be yet to join, away for repair, or in a private tenant's cluster.
        run.warn(f"{_VARIABLE} names {listed(absent)}, which this cluster does not have. Run again once it does.")
    for name in sorted(wanted.keys() & nodes.keys()) if not adopt else ():
        live = labels_of(nodes[name])
        for level, value in wanted[name].items():
            if live.get(level, value) != value and level not in _owned(nodes[name]):
                raise Failure(
                    f"someone else has labelled node {name} {level}={live[level]}, and {_VARIABLE} says {value}",
                    "correct one of them, or set kai_scheduler_adopt to take the label over.",
                )


def ensure_levels(kube: Kube, run: Run, topologies: Sequence[Object]) -> None:
    """Set the listed labels, and remove our others. A Topology whose line was dropped stays, and so do its labels."""
    wanted, declared = wanted_labels(topologies), {each["name"] for each in topologies}
    nodes = [node for node in kube.find(NODE) if name_of(node) in wanted or _owned(node)]
    undeclared = [levels for name, levels in read_topologies(kube).items() if name not in declared] if nodes else []
    kept = {level for levels in undeclared for level in levels}.difference(*wanted.values())
    for node in nodes:
        name = name_of(node)
        plan = partial(_patch, wanted.get(name, {}), kept)
        if plan(node):
            ensure_patched(kube, run, NODE, name, plan, Subject("topology labels", name, f"topology labels of {name}"))


def _patch(wanted: Mapping[str, str], kept: Collection[str], node: Object) -> Patch | None:
    live, owned = labels_of(node), _owned(node)
    changes: dict[str, str | None] = {level: None for level in owned if level not in wanted and level not in kept}
    dropped = set(changes)
    changes.update({level: value for level, value in wanted.items() if live.get(level) != value})
    if not node or not changes:
        return None
    marks = ",".join(sorted((owned | changes.keys()) - dropped))
    before = {"labels": {level: live[level] for level in changes if level in live}, "ours": sorted(owned)}
    after = {"labels": {level: value for level, value in changes.items() if value}, "ours": _split(marks)}
    return Patch(before, after, {"metadata": {"labels": changes, "annotations": {_OWNED: marks or None}}})


def _owned(node: Object) -> set[str]:
    return set(_split(annotations_of(node).get(_OWNED, "")))


def _split(marks: str) -> list[str]:
    return [level for level in marks.split(",") if level]


def _add(what: str, found: NodeLabels, node: str, labels: Mapping[str, str]) -> None:
    for level, value in labels.items():
        if (other := found.setdefault(node, {}).setdefault(level, value)) != value:
            raise Failure(f"{what} gives node {node} both {other} and {value} as its {level}", "keep one.")

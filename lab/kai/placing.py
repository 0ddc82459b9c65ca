"""How KAI chooses nodes for pods that start together: the fullest that have room, within a topology's domains."""

from collections.abc import Collection

from ..host import GPU
from ..objects import Json, dig, finished, has_labels, labels, name_of, quantity, selects, tolerates
from .model import demand


class Unschedulable(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(f"{reason}: {message}")
        self.reason = reason


def node_sets(nodes: list[Json], constraint: Json, topology: Json | None, taken: Collection[str]) -> list[list[Json]]:
    """Return the sets of nodes to try in turn, from the preferred level up to the required one.

    A required level keeps a group to the domain of the nodes that it has already `taken`.
    """
    if "topology" not in constraint:
        return [nodes]
    if not topology:
        raise Unschedulable("PodSchedulingErrors", f"there is no topology {constraint['topology']}")
    levels = [level["nodeLabel"] for level in topology["spec"]["levels"]]
    required, preferred = constraint.get("requiredTopologyLevel"), constraint.get("preferredTopologyLevel")
    named = [level for level in (preferred, required) if level]
    if not named or not set(named) <= set(levels):
        raise Unschedulable("PodSchedulingErrors", f"topology {name_of(topology)} lacks the level that was asked for")
    # A node that lacks any level's label is outside the topology.
    inside = [node for node in nodes if labels(node).keys() >= set(levels)]

    def domains(depth: int) -> list[list[Json]]:
        found: dict[tuple[str, ...], list[Json]] = {}
        for node in inside:
            found.setdefault(tuple(labels(node)[level] for level in levels[:depth]), []).append(node)
        return list(found.values())

    widest = levels.index(required) + 1 if required else 0
    if required and taken:
        inside = [node for each in domains(widest) if not set(map(name_of, each)).isdisjoint(taken) for node in each]
    return [each for depth in range(levels.index(named[0]) + 1, widest - 1, -1) for each in domains(depth)]


def fit(pods: list[Json], sets: list[list[Json]], others: list[Json]) -> list[str] | None:
    """Return a node for each pod, from the first set that has room for them all."""
    idle = {
        name_of(node): quantity(dig(node, "status.allocatable", {}).get(GPU, "0")) for each in sets for node in each
    }
    for other in others:
        if other["spec"].get("nodeName") in idle and not finished(other):
            idle[other["spec"]["nodeName"]] -= demand(other)["gpu"]
    for nodes in sets:
        free, chosen = dict(idle), []
        for pod in pods:
            gpus = demand(pod)["gpu"]
            names = [name_of(node) for node in nodes if _admits(node, pod) and round(free[name_of(node)], 6) >= gpus]
            if not names:
                break
            chosen.append(min((free[name], name) for name in names)[1])
            free[chosen[-1]] -= gpus
        else:
            return chosen
    return None


def _admits(node: Json, pod: Json) -> bool:
    spec = pod["spec"]
    taints = [taint for taint in dig(node, "spec.taints", []) if taint["effect"] != "PreferNoSchedule"]
    terms = dig(spec, "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms", [{}])
    asked = {name for each in spec["containers"] for name in dig(each, "resources.limits", {})}
    offered = dig(node, "status.allocatable", {})
    return (
        not dig(node, "spec.unschedulable")
        and all(quantity(offered.get(name, "0")) for name in asked if name.startswith("rdma/"))
        and has_labels(node, spec.get("nodeSelector", {}))
        and any(selects(term, labels(node)) for term in terms)
        and all(tolerates(spec.get("tolerations", []), taint) for taint in taints)
    )

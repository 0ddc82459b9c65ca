"""Internal: which GPU nodes lack a level of a topology, so that KAI places no constrained gang on them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..._core.data import Object
from ..._core.errors import counted, listed
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import name_of
from ..._systems.kai.capacity import gpus_of
from ..._systems.kai.topology import HOST_NAME, missing_levels, read_topologies
from .checks import FLEET, Result, failed, passed

CHECK = "topology"
_MOST_NODES = 40


def check_topology(kube: Kube) -> Iterator[Result]:
    topologies = read_topologies(kube)
    nodes = sorted(filter(gpus_of, kube.find(NODE)), key=name_of) if topologies else []
    for name, levels in topologies.items():
        members = [node for node in nodes if _belongs(node, name, topologies)]
        lacking = {level: [name_of(node) for node in members if missing_levels(node, [level])] for level in levels}
        gaps = [f"{level} is missing on {listed(names, _MOST_NODES)}" for level, names in lacking.items() if names]
        if gaps:
            fix = "List them under that topology's nodes in kai_scheduler_topologies, and run site.yml."
            yield failed(CHECK, FLEET, f"In topology {name}, {'; '.join(gaps)}.", fix)
        else:
            yield passed(CHECK, FLEET, f"Topology {name} has every level of {counted(len(members), 'GPU node')}.")


def _belongs(node: Object, name: str, topologies: Mapping[str, list[str]]) -> bool:
    """Say whether a node should be in a topology. It need not if it is in another, and has no level of only this."""
    others = [levels for other, levels in topologies.items() if other != name]
    own = sorted(set(topologies[name]).difference([HOST_NAME], *others))
    is_elsewhere = any(not missing_levels(node, levels) for levels in others)
    return not is_elsewhere or missing_levels(node, own) != own or not missing_levels(node, topologies[name])

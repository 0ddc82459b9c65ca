"""Internal: KAI's Topologies, and which nodes they cover."""

from __future__ import annotations

from collections.abc import Sequence

from ..._core.data import Object, dig
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.kinds import Kind
from ..._kube.objects import labels_of, name_of

TOPOLOGY = Kind("kai.scheduler/v1alpha1", "Topology", "topologies", namespaced=False)
HOST_NAME = "kubernetes.io/hostname"


def read_topologies(kube: Kube) -> dict[str, list[str]]:
    """Return each Topology's levels, widest first."""
    return {name_of(each): levels_of(each) for each in sorted(kube.find(TOPOLOGY), key=name_of)}


def readable_topologies(kube: Kube) -> dict[str, list[str]] | None:
    """Return the topologies, or None if this account may not list them."""
    try:
        return read_topologies(kube)
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def levels_of(topology: Object | None) -> list[str]:
    return [level["nodeLabel"] for level in dig(topology, "spec.levels", [])]


def missing_levels(node: Object, levels: Sequence[str]) -> list[str]:
    """List the levels that a node has no label for. With any, KAI counts it as outside that topology."""
    labels = labels_of(node)
    return [level for level in levels if level not in labels]

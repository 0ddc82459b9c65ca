"""Internal: what the network probe last found on each node, and when."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from ..._core.data import Object
from ..._core.errors import listed
from ..._core.stored import known_fields
from ..._kube.client import Kube
from ..._kube.conflicts import retry_conflicts
from ..._kube.kinds import CONFIG_MAP, NODE
from ..._kube.objects import name_of
from ..._kube.stored_object import StoredObject
from .objects import NAMESPACE

_STORED = StoredObject(CONFIG_MAP, "results", "delete it, and the next probe writes it again", namespace=NAMESPACE)


@dataclass(frozen=True)
class Result:
    time: str
    fault: str
    """What is wrong; empty if the node enforces network policy."""


def read_results(kube: Kube) -> dict[str, Result]:
    return _parsed(_STORED.get(kube))


def store_results(kube: Kube, results: Mapping[str, Result]) -> None:
    """Add these results to the stored ones, and forget the nodes that have left the cluster."""
    nodes = set(map(name_of, kube.find(NODE)))

    def attempt() -> None:
        live = _STORED.get(kube)
        kept = {node: asdict(result) for node, result in {**_parsed(live), **results}.items() if node in nodes}
        _STORED.swap(kube, live, {"nodes": json.dumps(kept, sort_keys=True)})

    retry_conflicts(attempt)


def faults_of(results: Mapping[str, Result]) -> dict[str, str]:
    return {node: result.fault for node, result in results.items() if result.fault}


def on_nodes(texts: Mapping[str, str]) -> str:
    """Return one clause for each text, with the nodes of which it is true."""
    nodes: dict[str, list[str]] = {}
    for node, text in sorted(texts.items()):
        nodes.setdefault(text, []).append(node)
    return "; ".join(f"on {listed(names)}, {text}" for text, names in nodes.items())


def _parsed(live: Object | None) -> dict[str, Result]:
    if live is None:
        return {}
    where = str(_STORED.subject)
    with _STORED.opened(live, ["nodes"]) as data:
        return {
            node: Result(**{key: str(text) for key, text in known_fields(where, each, Result.__annotations__).items()})
            for node, each in json.loads(data["nodes"]).items()
        }

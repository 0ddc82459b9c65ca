"""Internal: what the host cluster remembers of the fabric: each node's ports, and which partitions are ours."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from .._core.data import dig
from .._core.errors import Failure
from .._core.input import mapping, text
from .._core.names import check_dns_name
from .._core.run import Run
from .._core.stored import MOST_BYTES, known_fields
from .._kube.client import Kube
from .._kube.kinds import CONFIG_MAP
from .._kube.stored_object import StoredObject
from .._systems.infiniband.base.guids import format_guid, format_guids, parse_guids
from .._systems.infiniband.base.pkeys import parse_pkeys

_STORED = StoredObject(CONFIG_MAP, "fabric", "restore it from a backup, or delete it and run site.yml")
_NODE = "node."


@dataclass(frozen=True)
class Facts:
    node_guids: Mapping[str, list[int]] = field(default_factory=dict)
    pkeys: frozenset[int] = frozenset()

    def guids(self, nodes: Iterable[str]) -> list[int]:
        return sorted(guid for node in set(nodes) for guid in self.node_guids.get(node, []))

    def with_nodes(self, given: Mapping[str, list[int]]) -> Facts:
        """Return the facts with these nodes' ports. Other nodes keep theirs, and a node given no ports is forgotten."""
        nodes = {node: guids for node, guids in {**self.node_guids, **given}.items() if guids}
        owners: dict[int, str] = {}
        for node, guids in nodes.items():
            for guid in guids:
                if owners.setdefault(guid, node) != node:
                    raise Failure(
                        f"port {format_guid(guid)} would belong to both {owners[guid]} and {node}",
                        "correct ib_fabric_node_guids. If the adapter has moved, list its old node too, with [] if it "
                        "is gone.",
                    )
        return Facts(nodes, self.pkeys)


def parse_node_guids(what: str, value: object) -> dict[str, list[int]]:
    nodes = {}
    for node, typed in mapping(what, value or {}).items():
        guids = parse_guids(f"{what}.{node}", typed)
        # A blank is more often a failed look-up than a request to forget the node.
        if not guids and str(typed).strip() != "[]":
            raise Failure(f"{what}.{node} is blank", "give its port GUIDs or, to forget the node, write [].")
        nodes[check_dns_name(what, text(what, node), longest=253 - len(_NODE))] = guids
    return nodes


class Store:
    """Loads and saves the fabric's facts in a ConfigMap. Writers must hold the fabric's lock."""

    def __init__(self, kube: Kube, run: Run) -> None:
        self._kube, self._run = kube, run
        self._live, where, data = _STORED.get(kube), str(_STORED.subject), {}
        self._data = dig(self._live, "data", {})
        if self._live:
            with _STORED.opened(self._live) as stored:
                data = stored
        known_fields(where, {key: data[key] for key in data if not key.startswith(_NODE)}, ["pkeys"])
        nodes = {key.removeprefix(_NODE): value for key, value in data.items() if key.startswith(_NODE)}
        self.facts = Facts(parse_node_guids(where, nodes), frozenset(parse_pkeys(where, data.get("pkeys"))))

    def save(self, facts: Facts) -> None:
        data = _as_data(facts)
        changed = [key for key in sorted({*data, *self._data}) if data.get(key) != self._data.get(key)]
        if facts == self.facts:
            return
        if sum(len(key) + len(value) for key, value in data.items()) > MOST_BYTES:
            raise Failure(f"the nodes' GUIDs would take over {MOST_BYTES} bytes", "list only this cluster's nodes.")
        before, after = ({key: side[key] for key in changed if key in side} for side in (self._data, data))
        if self._run.change(_STORED.subject, before if self._data else None, after if data else None):
            if data:
                self._live = _STORED.swap(self._kube, self._live, data)
            elif self._live:
                self._kube.delete(CONFIG_MAP, self._live, unchanged=True)
                self._live = None
        self._data, self.facts = data, facts


def _as_data(facts: Facts) -> dict[str, str]:
    data = {_NODE + node: " ".join(format_guids(guids)) for node, guids in facts.node_guids.items()}
    data |= {"pkeys": " ".join(map(hex, sorted(facts.pkeys)))} if facts.pkeys else {}
    return _STORED.format.stamped(data) if data else {}

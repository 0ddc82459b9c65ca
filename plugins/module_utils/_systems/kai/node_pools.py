"""Internal: KAI's node pools, and which nodes belong in each. A node pool is a SchedulingShard and a node label."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..._core.data import Object, dig
from ..._core.names import DOMAIN
from ..._core.stored import Format, known_fields, reading
from ..._kube.client import Kube
from ..._kube.kinds import Kind
from ..._kube.objects import annotations_of, is_terminating, labels_of, name_of
from .capacity import DEFAULT_POOL, node_pool_of

SHARD = Kind("kai.scheduler/v1", "SchedulingShard", "schedulingshards", namespaced=False)
MEMBERS = f"{DOMAIN}/members"
"""The annotation in which a shard with a selector says which nodes it is for."""

_FORMAT = Format()
# GPU Feature Discovery takes its labels off a node while it restarts.
_DISCOVERED = "nvidia.com/"


@dataclass(frozen=True)
class NodePool:
    name: str
    node_selector: Mapping[str, list[str]] = field(default_factory=dict)
    """For each label, the values of which a node must have one."""
    nodes: list[str] | None = None
    """The nodes that are in it whatever their labels. None means that only KAI's label tells."""

    def selects(self, node: Object) -> bool:
        labels = labels_of(node)
        return bool(self.node_selector) and all(
            labels.get(key) in self.node_selector[key] for key in self.node_selector
        )

    def keeps(self, node: Object) -> bool:
        """Say whether a member stays because nothing tells just now whether it belongs."""
        lacking = self.node_selector.keys() - labels_of(node).keys()
        return self.nodes is None or any(key.startswith(_DISCOVERED) for key in lacking)

    def to_stored(self) -> str:
        return json.dumps(_FORMAT.stamped({"node_selector": self.node_selector, "nodes": self.nodes}), sort_keys=True)


NodePools = Mapping[str, NodePool]


def read_node_pools(kube: Kube) -> NodePools:
    """Return the node pools that have a scheduler, other than the default one."""
    pools = (_from_shard(shard) for shard in kube.find(SHARD) if not is_terminating(shard))
    return {pool.name: pool for pool in pools if pool.name}


def homes_of(node: Object, pools: NodePools) -> list[str]:
    """Return the node pool that a node belongs in, or several if they overlap. A list wins over a selector."""
    if listing := [pool.name for pool in pools.values() if name_of(node) in (pool.nodes or ())]:
        return listing
    current = node_pool_of(node)
    if current != DEFAULT_POOL and pools.get(current, NodePool(current)).keeps(node):
        return [current]
    return [pool.name for pool in pools.values() if pool.selects(node)] or [DEFAULT_POOL]


def _from_shard(shard: Object) -> NodePool:
    name, text = dig(shard, "spec.partitionLabelValue", ""), annotations_of(shard).get(MEMBERS)
    if not text:
        return NodePool(name)
    where = f"annotation {MEMBERS} of {SHARD.describe(name_of(shard))}"
    with reading(where, "remove it, and run site.yml"):
        data = known_fields(where, _FORMAT.migrated(where, json.loads(text)), ("node_selector", "nodes"))
        return NodePool(name, {key: list(values) for key, values in data["node_selector"].items()}, list(data["nodes"]))

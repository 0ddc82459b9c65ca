"""Internal: the GPUs that each node has had. A Node forgets a GPU that is missing when its device plugin starts."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

from .._core.data import Object, dig
from .._kube.objects import labels_of
from .._systems.gpu_operator.model import model_of
from .._systems.kai.capacity import count_gpus, gpus_of

_MIG_LAYOUT = "nvidia.com/mig.config"
_REPLICAS = "nvidia.com/gpu.replicas"
# A site that renames its nodes all the time must not fill the ledger.
_MOST_ABSENT = 1000


class Gpus(NamedTuple):
    count: int  # type: ignore[assignment]
    product: str = ""
    layout: str = ""
    """How the cards are split or shared, if they are. Only counts under the same layout can be compared."""

    @classmethod
    def of(cls, node: Object) -> Gpus:
        """Return the GPUs that a node has now, with those that its device plugin calls unhealthy."""
        labels = labels_of(node)
        parts = (labels.get(_MIG_LAYOUT), labels.get(_REPLICAS))
        layout = ",".join(part for part in parts if part and part not in ("all-disabled", "0", "1"))
        return cls(max(gpus_of(node), int(count_gpus(dig(node, "status.capacity", {})))), model_of(node), layout)

    def after(self, now: Gpus) -> Gpus:
        """Return what to remember. A loss or another product is a fault, and so never replaces what was."""
        if self.product and now.product and self.product != now.product:
            return self
        count = max(self.count, now.count) if self.layout == now.layout else now.count
        return Gpus(count, now.product or self.product, now.layout)


GpusByNode = Mapping[str, Gpus]


def remembered(had: GpusByNode, now: GpusByNode) -> GpusByNode:
    """Return what to remember of each node, given those that have GPUs now."""
    if now.items() <= had.items():
        return had
    absent = {} if len(had.keys() - now.keys()) > _MOST_ABSENT else had
    return {**absent, **{name: had.get(name, gpus).after(gpus) for name, gpus in now.items()}}


def to_stored(had: GpusByNode) -> list[Object]:
    """Group the nodes that are alike, since most are."""
    groups: dict[Gpus, list[str]] = {}
    for name, gpus in sorted(had.items()):
        groups.setdefault(gpus, []).append(name)
    return [{**gpus._asdict(), "nodes": names} for gpus, names in sorted(groups.items())]


def from_stored(text: str) -> GpusByNode:
    """Read the ledger's entry. Call this inside `reading`."""
    return {
        str(name): Gpus(int(group["count"]), str(group["product"]), str(group["layout"]))
        for group in json.loads(text)
        for name in group["nodes"]
    }

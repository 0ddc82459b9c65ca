"""Internal: what a node's labels say of its GPUs, and what a device or a fraction of one counts as."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

from ..._core.names import HELD_LABEL, TENANT_LABEL
from ..._core.spans import Span, joined, overlaid
from ..._systems.kai.capacity import DEFAULT_POOL
from ..._systems.prometheus import series

UNKNOWN = "unknown"
GPU = "nvidia_com_gpu"

_MIG = "nvidia_com_mig_"
_SHARED = "-SHARED"


class Use(NamedTuple):
    model: str
    pool: str
    gpus: Decimal
    """What is billed."""
    quota: Decimal
    """What KAI counts against the guarantee."""


@dataclass(frozen=True)
class Node:
    product: str = ""
    count: Decimal = Decimal(0)
    memory: Decimal = Decimal(0)
    replicas: Decimal = Decimal(0)
    """How many time slices each GPU is offered as."""
    pool: str = DEFAULT_POOL
    owner: str = ""
    is_held: bool = False

    @classmethod
    def of(cls, labels: Mapping[str, str], offered: Mapping[str, Decimal]) -> Node:
        """Read a node from its labels and, for one that has no count among them, the resources that it offers."""
        count, memory, replicas = (number(labels.get(key)) for key in (series.COUNT, series.MEMORY, series.REPLICAS))
        # MIG devices do not tell how many cards they are on.
        if not count and offered.keys() == {GPU}:
            count = offered[GPU] / (replicas or 1)
        place = labels.get(series.POOL) or DEFAULT_POOL, labels.get(TENANT_LABEL, ""), HELD_LABEL in labels
        return cls(labels.get(series.PRODUCT, ""), count, memory, replicas, *place)

    @property
    def model(self) -> str:
        """Name the model. Time slices stay a model of their own where their number is not known."""
        return (self.product.removesuffix(_SHARED) if self.replicas else self.product) or UNKNOWN

    def use_of_devices(self, resource: str, count: Decimal) -> Use:
        """Count devices. A MIG profile is a model of its own, under the name that the single strategy gives it."""
        if not resource.startswith(_MIG):
            return Use(self.model, self.pool, count / (self.replicas or 1), count)
        profile = resource.removeprefix(_MIG).replace("_", ".")
        slices = re.match(r"(\d+)g\.", profile)
        card = self.model.removesuffix(_SHARED).partition("-MIG-")[0]
        return Use(f"{card}-MIG-{profile}", self.pool, count, count * int(slices[1] if slices else 1))

    def use_of_fraction(self, fraction: Decimal, memory: Decimal, devices: Decimal) -> Use:
        share = min(Decimal(1), max(fraction, memory / self.memory if self.memory else Decimal(0)))
        return Use(self.model, self.pool, share * devices, share * devices)


def timeline(seen: Iterable[Span], period: Span) -> list[Span]:
    """Return a node for each moment of the period, from spans that may overlap or leave some of it out.

    The GPUs' labels vanish while a driver restarts, and the node then has the GPUs that it was last seen with.
    """
    pieces = [
        piece._replace(value=max(filter(None, piece.value), key=lambda node: bool(node.product), default=None))
        for piece in overlaid([period._replace(value=None), *seen])
    ]
    nodes: list[Node] = [piece.value for piece in pieces if piece.value]
    known, result = max(nodes, key=_detail, default=Node()), []
    for piece in pieces:
        node = piece.value or replace(known, owner="")
        if _detail(node) < _detail(known):
            node = replace(known, pool=node.pool, owner=node.owner, is_held=node.is_held)
        known = node
        result.append(piece._replace(value=node))
    return joined(result)


def number(text: str | None) -> Decimal:
    """Parse a number that a tenant may have written. One that KAI would give no GPU for is 0."""
    with contextlib.suppress(ArithmeticError):
        parsed = Decimal(text or 0)
        if 0 < parsed < 10**9:
            return parsed
    return Decimal(0)


def _detail(node: Node) -> tuple[bool, bool]:
    return bool(node.product), bool(node.count)

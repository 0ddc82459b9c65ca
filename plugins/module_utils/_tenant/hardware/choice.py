"""Internal: choose a tenant's nodes by number. Nothing here reads a cluster, or depends on the input's order."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import takewhile

from ..._state.node_gpus import Gpus

Place = tuple[str, ...]
"""A node's labels in the site's topology, widest first, such as its row and its rack. Empty if it has none."""
Room = Mapping[str, float]
"""For each node pool, the shared GPUs that are guaranteed to nobody. A pool that is missing has no limit."""


class Use(IntEnum):
    """Says what a node does now. A lower one is taken, or given up, first."""

    OWN = 0
    """It is on its way out of this very tenant."""
    SPARE = 1
    IDLE = 2
    CPU_WORK = 3
    GPU_WORK = 4


@dataclass(frozen=True)
class Free:
    """Holds a node that the tenant could take."""

    name: str
    model: Gpus
    place: Place = ()
    use: Use = Use.IDLE
    busy_gpus: float = 0
    pool: str = ""
    cost: float = 0
    """The GPUs that its node pool would lose."""
    is_planned: bool = False


@dataclass(frozen=True)
class Owned:
    """Holds a node that the tenant has."""

    name: str
    model: Gpus
    place: Place = ()
    has_failed: bool = False
    heirs: frozenset[str] | None = None
    """The only nodes that may replace it, or None for any."""
    worth: tuple[int, ...] = ()
    """A tenant that shrinks gives up the node with the least."""


@dataclass
class Choice:
    nodes: dict[str, Gpus]
    unreplaced: list[str] = field(default_factory=list)
    """The failed nodes that stay, for lack of a replacement."""
    missing: int = 0
    """How many more nodes it would take to reach the count."""


def choose(count: int, owned: Collection[Owned], free: Collection[Free], room: Room) -> Choice:
    """Keep the healthy nodes, replace failed ones by their own model, and add or give up nodes to fit the count."""
    kept = _without_surplus(owned, count)
    nodes: list[Owned | Free] = [node for node in kept if not node.has_failed]
    left, unreplaced = dict(room), list[Owned]()

    def take(number: int, among: Iterable[Free]) -> int:
        names = {node.name for node in nodes}
        picked = _best(number, [node for node in among if node.name not in names], nodes, left)
        nodes.extend(picked)
        for node in picked:
            _spend(left, node)
        return len(picked)

    for alike in _by_need([node for node in kept if node.has_failed]):
        model, heirs = alike[0].model, alike[0].heirs
        fit = (node for node in free if can_replace(node.model, model) and (heirs is None or node.name in heirs))
        unreplaced += alike[take(len(alike), fit) :]
    nodes += unreplaced
    take(count - len(nodes), free)
    models = {node.name: node.model for node in sorted(nodes, key=lambda node: node.name)}
    return Choice(models, sorted(node.name for node in unreplaced), count - len(nodes))


def can_replace(new: Gpus, old: Gpus) -> bool:
    """Say whether these GPUs are of the old ones' model, split in the same way, and no fewer."""
    return old.product in ("", new.product) and new.layout == old.layout and new.count >= old.count


def _without_surplus(owned: Collection[Owned], count: int) -> list[Owned]:
    """Give up failed nodes first. Among nodes of equal worth, give up the one with the fewest others in its rack."""
    kept = sorted(owned, key=lambda node: node.name, reverse=True)
    while len(kept) > count:
        racks = Counter(node.place for node in kept if node.place)
        kept.remove(min(kept, key=lambda node: (not node.has_failed, node.worth, racks[node.place])))
    return kept[::-1]


def _by_need(failed: Sequence[Owned]) -> list[list[Owned]]:
    """Group the nodes that the same nodes could replace. Those that are hardest to replace come first."""
    groups: dict[object, list[Owned]] = {}
    for node in sorted(failed, key=lambda node: (node.heirs is None, not node.model.product, -node.model.count)):
        groups.setdefault((node.model, node.heirs), []).append(node)
    return list(groups.values())


def _best(number: int, free: Sequence[Free], kept: Sequence[Owned | Free], room: Room) -> list[Free]:
    """Return the best `number` nodes, or as many as there is room for."""
    if not number or not free:
        return []
    sizes, own_models = Counter(node.place for node in free), {node.model for node in kept}

    def score(picked: list[Free]) -> tuple[object, ...]:
        uses, together = Counter(node.use for node in picked), [*kept, *picked]
        return (
            -len(picked),
            -sum(node.is_planned for node in picked),
            -uses[Use.OWN],
            len({node.model for node in together}),
            -sum(node.model in own_models for node in picked),
            [-uses[use] for use in Use],
            _spread([node.place for node in together], max(map(len, sizes))),
            sum(node.busy_gpus for node in picked),
            # The fullest rack that will do, which leaves the empty ones to larger tenants.
            sum(sizes[place] for place in {node.place for node in picked}),
            sorted(node.name for node in picked),
        )

    return min((_first(number, order, room) for order in _orders(free, {node.place for node in kept})), key=score)


def _orders(free: Sequence[Free], own_places: Collection[Place]) -> Iterator[list[Free]]:
    """Yield an order of preference around each model in each rack, and one that fits the most nodes into the room."""
    alike = Counter((node.model, node.use, node.place) for node in free)

    def rank(node: Free, model: Gpus, centre: Place) -> tuple[object, ...]:
        nearness = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(node.place, centre))))
        rack = (-nearness, node.place not in own_places, -alike[node.model, node.use, node.place], node.place)
        return not node.is_planned, node.use != Use.OWN, node.model != model, node.use, rack, node.busy_gpus, node.name

    for around in {(node.model, node.place) for node in free}:
        yield [node for _, node in sorted((rank(node, *around), node) for node in free)]
    yield sorted(free, key=lambda node: (node.cost, node.use, node.name))


def _first(number: int, order: Iterable[Free], room: Room) -> list[Free]:
    left, picked = dict(room), list[Free]()
    for node in order:
        # A node that costs nothing is also taken where the guarantees are short already.
        if len(picked) < number and (not node.cost or node.cost <= left.get(node.pool, math.inf)):
            _spend(left, node)
            picked.append(node)
    return picked


def _spend(room: dict[str, float], node: Free) -> None:
    if node.pool in room:
        room[node.pool] -= node.cost


def _spread(places: Sequence[Place], depth: int) -> list[int]:
    """Count the rows, the racks and so on. A node without a place counts as one of its own."""
    return [len({place[: level + 1] for place in places if place}) + places.count(()) for level in range(depth)]

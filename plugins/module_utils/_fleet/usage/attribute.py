"""Internal: give a day's GPU time to its tenants: shared ones by their pods, and the others by their nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from ..._core.spans import MINUTE, Span, overlaid, within
from ..._state.history import Terms
from ..._systems.kai.capacity import DEFAULT_POOL
from .day import BORROWED, GUARANTEED, NODES, UNCLASSIFIED, Day, Entry
from .hardware import Node, Use
from .observe import Observed
from .tenures import Tenure, Tenures


def recorded_from(tenures: Tenures, period: Span) -> int:
    return min(max(tenures.since, period.start), period.end)


def attribute(observed: Observed, tenures: Tenures) -> Day:
    period = observed.period
    entries, begins = _Entries(period, tenures), recorded_from(tenures, period)
    terms: dict[str, list[Span]] = defaultdict(list)
    for tenure in tenures.all():
        # A tenant that leaves at the stroke of midnight must still be seen to leave.
        if tenure.offboarded == period.start:
            entries.of(tenure, period.start)
        for span in within(tenure.terms, period):
            entry = entries.of(tenure, span.start)
            terms[tenure.name] += [span] if span.seconds else []
            for node in span.value.nodes:
                _add_node(entry, node, span, observed)
    # Before the record, the nodes' own labels still show whose they were.
    for spans in observed.nodes.values():
        for span in within(spans, Span(period.start, begins)):
            if span.value.owner and not span.value.is_held:
                _add_whole(entries.named(span.value.owner, span.start), span)
    knows_pools = any(span.value.pool != DEFAULT_POOL for spans in observed.nodes.values() for span in spans)
    for name, uses in observed.uses.items():
        for piece in overlaid([*uses, *terms[name], Span(period.start, begins)]):
            if seconds := list(_of_pods(name, piece, is_recorded=piece.start >= begins, knows_pools=knows_pools)):
                entry = entries.named(name, piece.start)
                for key, amount in seconds:
                    entry.seconds[key] += amount
    return Day(period, observed.gaps, begins, entries.in_order())


class _Entries:
    def __init__(self, period: Span, tenures: Tenures) -> None:
        self._period, self._tenures = period, tenures
        self._entries: dict[object, tuple[int, Entry]] = {}

    def named(self, name: str, time: int) -> Entry:
        """Return the entry of whoever had a name at some time. If that is not on record, it has only the name."""
        if tenure := self._tenures.holder(name, time):
            return self.of(tenure, time)
        return self._entries.setdefault(name, (time, Entry(name)))[1]

    def of(self, tenure: Tenure, time: int) -> Entry:
        if tenure not in self._entries:
            start, end = self._period[:2]
            last: Terms = [tenure.terms[0], *(span for span in tenure.terms if span.start < end)][-1].value
            # A tenant that is restored goes on with the account that the kept days have for it.
            times = None if tenure.terms[0].value.is_restoring else tenure.onboarded, tenure.offboarded
            came, left = (when if when and start <= when < end else None for when in times)
            entry = Entry(tenure.name, last.isolation, last.department, last.labels, came, left)
            self._entries[tenure] = time, entry
        return self._entries[tenure][1]

    def in_order(self) -> list[Entry]:
        return [entry for _time, entry in sorted(self._entries.values(), key=lambda each: (each[1].name, each[0]))]


def _add_node(entry: Entry, name: str, held: Span, observed: Observed) -> None:
    # A host node that has the name of a private machine is another computer.
    pieces = [held._replace(value=Node())] if entry.isolation == "private" else observed.node(name, held)
    for piece in pieces:
        if piece.value.count:
            _add_whole(entry, piece)
        else:
            entry.machines[name] = entry.machines.get(name, 0) + piece.seconds


def _add_whole(entry: Entry, span: Span) -> None:
    node: Node = span.value
    if node.count:
        entry.seconds[node.model, GUARANTEED] += node.count * span.seconds
        entry.seconds[node.model, NODES] += span.seconds


def _of_pods(
    name: str, piece: Span, *, is_recorded: bool, knows_pools: bool
) -> Iterator[tuple[tuple[str, str], Decimal]]:
    """Yield GPU-seconds by model and kind. In each node pool, all models share the guarantee in proportion."""
    terms = next((value for value in piece.value if isinstance(value, Terms)), None)
    placed: list[tuple[Use, Node]] = [value for value in piece.value if isinstance(value, tuple)]
    if terms and terms.isolation != "shared":
        return
    # A pod counts to the end of its last minute, by when its tenant may be gone.
    if is_recorded and not terms and piece.seconds < MINUTE:
        return
    uses = [use for use, node in placed if use.gpus and (terms or node.owner != name or not node.count)]
    guarantees = terms.guarantees if terms else {}
    # If the pools' label is not exported, every node seems to be in the default one.
    if not knows_pools and any(gpus for pool, gpus in guarantees.items() if pool != DEFAULT_POOL):
        guarantees = {}
    counted: dict[str, Decimal] = defaultdict(Decimal)
    for use in uses:
        counted[use.pool] += use.quota
    for use in uses:
        seconds = use.gpus * piece.seconds
        if use.pool in guarantees:
            inside = seconds * min(Decimal(1), Decimal(str(guarantees[use.pool])) / counted[use.pool])
            yield (use.model, GUARANTEED), inside
            yield (use.model, BORROWED), seconds - inside
        else:
            yield (use.model, UNCLASSIFIED), seconds

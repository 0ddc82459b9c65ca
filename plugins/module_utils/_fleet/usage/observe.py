"""Internal: what Prometheus saw in a day: the nodes, the GPUs that pods held, and the minutes that it missed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal

from ..._core.data import Object
from ..._core.run import Run
from ..._core.spans import MINUTE, Span, joined, overlaid, within
from ..._systems.prometheus import series
from ..._systems.prometheus.client import Prometheus
from ..._systems.prometheus.series import exported
from .hardware import Node, number, timeline
from .queries import CLAIM, RESERVATIONS, TENANTS, Queries, spellings

SILENT = "silent"
CAUSES = {
    SILENT: "Prometheus has no samples from kube-state-metrics",
    "phases": f"{series.PHASE} is missing, or the scrape has overwritten its namespace",
    "requests": f"{series.REQUESTS} is missing, or the scrape has overwritten its namespace",
    "nodes": f"{series.LABELS} is missing; check kube-state-metrics' allow-list of node labels",
    "fractions": "KAI held GPUs for fractions that no series shows; check the allow-list of pod annotations",
    "memory": f"a pod has {series.FRACTION_MEMORY}, and its node's label {series.MEMORY} is not exported",
    "claims": "a pod on a shared node has a DRA claim, whose GPUs cannot be counted",
}
"""Why a minute is a gap, by the key that a kept day has."""

BLIND = (SILENT, "phases", "requests")
"""The causes under which no pod is seen at all. Under the others, some use is."""

_KINDS = ("phases", "requests", "nodes")
# A reservation starts before its fraction has a node, and ends after it.
_RESERVATION_LAG = 5 * MINUTE


@dataclass
class Observed:
    period: Span
    gaps: list[Span]
    """The minutes that are missing in whole or in part, each with its cause."""
    nodes: dict[str, list[Span]] = field(default_factory=dict)
    uses: dict[str, list[Span]] = field(default_factory=lambda: defaultdict(list))
    """For each tenant's name, spans of a Use and the Node that it is on."""

    def node(self, name: str, window: Span) -> Iterator[Span]:
        return within(self.nodes.get(name) or [self.period._replace(value=Node())], window)

    def add_use(self, namespace: str, span: Span) -> None:
        if namespace.startswith(TENANTS):
            self.uses[namespace.removeprefix(TENANTS)].append(span)

    def add_claim(self, namespace: str, node: str, span: Span) -> None:
        """List a tenant's DRA claim as a gap, unless it is on a node that the tenant pays for as a whole."""
        if namespace.startswith(TENANTS):
            pieces = (piece for piece in self.node(node, span) if TENANTS + piece.value.owner != namespace)
            self.gaps += [piece._replace(value="claims") for piece in pieces]


class Observer:
    def __init__(self, prometheus: Prometheus, run: Run, labels: dict[str, str]) -> None:
        self._prometheus, self._run, self._queries = prometheus, run, Queries(labels)

    def running_pods(self, namespace: str, time: int) -> set[str]:
        """Return the UIDs of the pods that ran in the minute before some time."""
        found = self._ask(self._queries.running_in(namespace), Span(time - MINUTE, time))
        return {labels["uid"] for labels, _span in found if "uid" in labels}

    def gaps(self, period: Span) -> list[Span]:
        """Find the minutes that lack a kind of series."""
        seen = [span._replace(value=labels["kind"]) for labels, span in self._ask(self._queries.coverage(), period)]

        def cause(kinds: list[str]) -> str | None:
            missing = [kind for kind in _KINDS if kind not in kinds]
            return SILENT if len(missing) == len(_KINDS) else next(iter(missing), None)

        pieces = (piece._replace(value=cause(piece.value)) for piece in overlaid([period, *seen]))
        return joined(piece for piece in pieces if piece.value)

    def observe(self, period: Span, gaps: list[Span]) -> Observed:
        observed = Observed(period, list(gaps))
        if gaps == [period._replace(value=SILENT)]:
            return observed
        observed.nodes = self._nodes(period)
        unexplained: dict[str, list[Span]] = defaultdict(list)
        self._add_devices(observed, unexplained)
        self._add_fractions(observed, unexplained)
        for spans in unexplained.values():
            hidden = (piece._replace(value="fractions") for piece in overlaid(spans) if sum(piece.value) > 0)
            observed.gaps += [span for span in joined(hidden) if span.seconds >= _RESERVATION_LAG]
        causes = list(CAUSES)
        pieces = overlaid(observed.gaps)
        observed.gaps = joined(piece._replace(value=min(piece.value, key=causes.index)) for piece in pieces)
        return observed

    def _nodes(self, period: Span) -> dict[str, list[Span]]:
        offered: dict[str, dict[str, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
        for labels, span in self._ask(self._queries.offered(), period):
            most = offered[labels.get("node", "")]
            most[labels["resource"]] = max(most[labels["resource"]], number(span.value))
        keys = {exported("label", key): key for key in series.NODE_LABELS}
        seen: dict[str, list[Span]] = defaultdict(list)
        for labels, span in self._ask(self._queries.nodes(), period):
            name, own = labels.get("node", ""), {keys[key]: labels[key] for key in labels.keys() & keys}
            seen[name].append(span._replace(value=Node.of(own, offered[name])))
        return {name: timeline(spans, period) for name, spans in seen.items()}

    def _add_devices(self, observed: Observed, unexplained: dict[str, list[Span]]) -> None:
        """Add the whole devices. Each that KAI has reserved must be explained by a fraction on the same node."""
        for labels, span in self._ask(self._queries.devices(), observed.period):
            if labels["resource"] == CLAIM:
                observed.add_claim(labels["namespace"], labels["node"], span)
                continue
            count = number(span.value)
            if labels["namespace"] == RESERVATIONS:
                unexplained[labels["node"]].append(span._replace(value=count))
            for piece in observed.node(labels["node"], span):
                use = piece.value.use_of_devices(labels["resource"], count)
                observed.add_use(labels["namespace"], piece._replace(value=(use, piece.value)))

    def _add_fractions(self, observed: Observed, unexplained: dict[str, list[Span]]) -> None:
        names = self._prometheus.label_names(self._queries.selector(series.ANNOTATIONS), observed.period)
        if not names:
            self._run.warn(
                f"Prometheus has no {series.ANNOTATIONS}, so any minute in which GPU fractions ran is a gap. "
                f"Give kube-state-metrics the allow-list pods=[{','.join(series.POD_ANNOTATIONS)}]."
            )
        found = [spellings(annotation, names) for annotation in series.POD_ANNOTATIONS]
        if not found[0] and not found[1]:
            return
        for labels, span in self._ask(self._queries.fractions(found[0] + found[1], found[2]), observed.period):
            fraction, memory, each = (max([number(None), *(number(labels.get(key)) for key in keys)]) for keys in found)
            if not fraction and not memory:
                continue
            devices = max(each, Decimal(1)) * number(span.value)
            unexplained[labels["node"]].append(span._replace(value=-devices))
            for piece in observed.node(labels["node"], span):
                if memory and not piece.value.memory:
                    observed.gaps.append(piece._replace(value="memory"))
                use = piece.value.use_of_fraction(fraction, memory, devices)
                observed.add_use(labels["namespace"], piece._replace(value=(use, piece.value)))

    def _ask(self, query: str, period: Span) -> Iterator[tuple[Object, Span]]:
        return self._prometheus.minutes(query, period)

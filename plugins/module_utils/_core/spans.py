"""Internal: values that hold for a stretch of time, in seconds since 1970 and with an exclusive end."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from typing import Any, NamedTuple

MINUTE, HOUR, DAY = 60, 3600, 86400


class Span(NamedTuple):
    start: int
    end: int
    value: Any = None

    @property
    def seconds(self) -> int:
        return self.end - self.start


def within(spans: Iterable[Span], window: Span) -> Iterator[Span]:
    """Yield the part of each span that lies in the window."""
    for start, end, value in spans:
        if start < window.end and end > window.start:
            yield Span(max(start, window.start), min(end, window.end), value)


def overlaid(spans: Iterable[Span]) -> Iterator[Span]:
    """Cut time wherever a span starts or ends, and yield each piece with the list of the values that hold in it."""
    edges: dict[int, list[tuple[int, Any]]] = defaultdict(list)
    for index, span in enumerate(spans):
        edges[span.start].append((index, span.value))
        edges[span.end].append((index, span.value))
    times = sorted(edges)
    holding: dict[int, Any] = {}
    for start, end in zip(times, times[1:]):
        for index, value in edges[start]:
            if index in holding:
                del holding[index]
            else:
                holding[index] = value
        if holding:
            yield Span(start, end, list(holding.values()))


def joined(spans: Iterable[Span]) -> list[Span]:
    """Join neighbours that have the same value. The spans must be in order."""
    result: list[Span] = []
    for span in spans:
        if result and (result[-1].end, result[-1].value) == (span.start, span.value):
            result[-1] = result[-1]._replace(end=span.end)
        else:
            result.append(span)
    return result


def as_timestamp(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%dT%H:%M:%SZ}"


def as_date(seconds: int) -> str:
    return as_timestamp(seconds)[:10]

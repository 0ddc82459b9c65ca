"""Internal: who had each tenant's name, when, and on what terms. A name that is reused has several tenures."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ..._core.spans import Span
from ..._state.history import Event, Page, Terms

_FOR_EVER = 2**40


@dataclass(eq=False)
class Tenure:
    name: str
    onboarded: int | None
    """None if that was before the record began."""
    terms: list[Span] = field(default_factory=list)

    @property
    def offboarded(self) -> int | None:
        return self.terms[-1].end if self.terms and self.terms[-1].end != _FOR_EVER else None


class Tenures:
    def __init__(self, current: Mapping[str, Terms], pages: Iterable[Page], start: int, ledger_made: int) -> None:
        """Go back from today's terms until `start`, or as far as the pages reach."""
        events: dict[str, list[Event]] = defaultdict(list)
        for page in pages:
            self.since = page.since
            for event in reversed(page.events):
                events[event.tenant].append(event)
            if page.since < start:
                break
        self._ledger_made = min(ledger_made, self.since)
        self._by_name = {
            name: _tenures(name, events[name][::-1], current.get(name), self.since)
            for name in sorted({*current, *events})
        }

    def all(self) -> Iterable[Tenure]:
        return itertools.chain.from_iterable(self._by_name.values())

    def holder(self, name: str, time: int) -> Tenure | None:
        """Return the tenant that had a name at some time.

        Before the record, that is the one which had it when the record began. Before the ledger itself, as on a host
        that was rebuilt, it is one that was restored.
        """
        for tenure in self._by_name.get(name, ()):
            is_restored = tenure.terms[0].value.is_restoring and time < self._ledger_made
            has_begun = tenure.onboarded is None or tenure.onboarded <= time or is_restored
            if has_begun and time < tenure.terms[-1].end:
                return tenure
        return None

    def presumed_holder(self, name: str, time: int) -> Tenure | None:
        """Guess who had a name before the ledger was made: the first tenant that got it afterwards."""
        return next(iter(self._by_name.get(name, ())), None) if time < self._ledger_made else None


def _tenures(name: str, events: list[Event], current: Terms | None, since: int) -> list[Tenure]:
    times = [since, *(event.time for event in events), _FOR_EVER]
    states = [*(event.before for event in events), current]
    tenures: list[Tenure] = []
    for index, terms in enumerate(states):
        if terms and not (index and states[index - 1]):
            tenures.append(Tenure(name, times[index] if index else None))
        if terms:
            tenures[-1].terms.append(Span(times[index], times[index + 1], terms))
    return tenures

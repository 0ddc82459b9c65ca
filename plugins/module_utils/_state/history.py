"""Internal: what each tenant held in the past, which a bill needs and the ledger's claims no longer show.

The history is an undo log: an event has a tenant's terms from before a change, so reading starts at today's claims and
old events can simply go. The newest page is an entry of the ledger, and so is written in one step with the change.
"""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import NamedTuple

from .._core.data import Object, dig
from .._core.names import ARCHIVE_LABEL
from .._core.stored import Damaged, known_fields, reading
from .._kube.client import Kube
from .._kube.kinds import CONFIG_MAP
from .._kube.stored_object import StoredObject
from .claim import Claim
from .hold import Holds

HISTORY_KEY = "history"

PAGE_BYTES = 16_000
PAGES = 128
"""Full pages take turns in this many ConfigMaps, which bounds the history at about 20,000 changes."""


@dataclass(frozen=True)
class Terms:
    """The part of a claim that a tenant is billed by."""

    isolation: str
    department: str = ""
    guarantees: dict[str, float] = field(default_factory=dict)
    """A shared tenant's GPUs in each node pool."""
    nodes: list[str] = field(default_factory=list)
    """Its nodes that it can use: not those that are changing hands, or held."""
    labels: dict[str, str] = field(default_factory=dict)
    is_restoring: bool = False
    """Tells a tenant that comes back on a new host from a new one of its name."""

    @classmethod
    def of(cls, claim: Claim, holds: Holds) -> Terms:
        away = {*claim.arriving, *claim.leaving}
        nodes = [node for node in claim.nodes if node not in away and node not in holds]
        pools = {**dict.fromkeys(claim.former_pools, 0), **claim.guarantees}
        guarantees = pools if claim.isolation == "shared" else {}
        return cls(claim.isolation, claim.department, guarantees, nodes, claim.labels, bool(claim.restoring))

    def to_stored(self) -> Object:
        return {key: value for key, value in asdict(self).items() if value}


class Event(NamedTuple):
    time: int
    tenant: str
    before: Terms | None
    """None if the tenant did not exist."""


class Page(NamedTuple):
    number: int
    since: int
    """From when the page has every change, in seconds since 1970."""
    events: list[Event]

    @property
    def end(self) -> int:
        return self.events[-1].time if self.events else self.since

    def to_stored(self) -> str:
        events = [(event.time, event.tenant, event.before and event.before.to_stored()) for event in self.events]
        return json.dumps({**self._asdict(), "events": events}, separators=(",", ":"))


def with_events(kube: Kube, ledger: Object | None, before: Mapping[str, Terms | None]) -> str:
    """Return the ledger's page with these tenants' former terms added. A full page is first stored by itself."""
    page = _newest_page(ledger)
    if len(full := page.to_stored()) > PAGE_BYTES:
        # Runs that race all store the same text here, since none adds to a full page.
        _stored(page.number).save(kube, {"page": full})
        page = Page(page.number + 1, page.end, [])
    # Control machines' clocks differ, and events must stay in order.
    now = max(int(time.time()), page.end)
    return page._replace(events=[*page.events, *(Event(now, *each) for each in sorted(before.items()))]).to_stored()


def pages(kube: Kube, ledger: Object | None) -> Iterator[Page]:
    """Yield the pages, the newest first, until one is missing or does not join the next."""
    page = _newest_page(ledger)
    while True:
        yield page
        stored, earlier = _stored(page.number - 1), None
        if page.number and (live := stored.get(kube)):
            with contextlib.suppress(Damaged), stored.opened(live, ["page"]) as data:
                earlier = _parsed(str(stored.subject), data["page"])
        if earlier is None or (earlier.number, earlier.end) != (page.number - 1, page.since):
            return
        page = earlier


def seconds_of(timestamp: str) -> int:
    return int(datetime.strptime(timestamp, "%Y-%m-%dT%H:%M:%S%z").timestamp())


def _newest_page(ledger: Object | None) -> Page:
    where = f"entry {HISTORY_KEY} of the ledger"
    with contextlib.suppress(Damaged), reading(where, "delete it"):
        return _parsed(where, dig(ledger, "data", {})[HISTORY_KEY])
    # Without a history, all that is known is that no claim has changed since the ledger was last written.
    written = [seconds_of(each["time"]) for each in dig(ledger, "metadata.managedFields", []) if "time" in each]
    return Page(0, max(written, default=int(time.time())), [])


def _parsed(where: str, text: str) -> Page:
    data = known_fields(where, json.loads(text), Page._fields)
    events = [
        Event(int(when), str(tenant), Terms(**known_fields(where, terms, Terms.__annotations__)) if terms else None)
        for when, tenant, terms in data["events"]
    ]
    return Page(int(data["number"]), int(data["since"]), events)


def _stored(number: int) -> StoredObject:
    return StoredObject(CONFIG_MAP, f"history-{number % PAGES}", "delete it", labels={ARCHIVE_LABEL: "history"})

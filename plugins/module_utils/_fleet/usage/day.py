"""Internal: one day's usage, and the ConfigMap that keeps it after Prometheus has dropped its samples."""

from __future__ import annotations

import base64
import json
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal

from ..._core.data import Object
from ..._core.names import ARCHIVE_LABEL
from ..._core.run import Run
from ..._core.spans import DAY, MINUTE, Span, as_date
from ..._core.stored import known_fields
from ..._kube.client import Kube
from ..._kube.conflicts import retry_conflicts
from ..._kube.kinds import CONFIG_MAP
from ..._kube.stored_object import StoredObject
from .observe import BLIND

GUARANTEED, BORROWED, UNCLASSIFIED = KINDS = ("guaranteed", "borrowed", "unclassified")
NODES = "nodes"

_PRECISION = Decimal("0.000001")


@dataclass
class Tally:
    """What one tenant used in some stretch of time."""

    name: str
    isolation: str = ""
    department: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    onboarded: int | None = None
    offboarded: int | None = None
    """Like `onboarded`, this is set only if it happened in that time."""
    seconds: dict[tuple[str, str], Decimal] = field(default_factory=lambda: defaultdict(Decimal))
    """GPU-seconds by model and kind. The kind NODES has the seconds of whole nodes."""


@dataclass
class Entry(Tally):
    """A tenant's tally of one day."""

    machines: dict[str, int] = field(default_factory=dict)
    """The seconds for which it held each node whose GPUs Prometheus does not know."""

    def to_stored(self) -> Object:
        seconds = [[*key, str(value.quantize(_PRECISION))] for key, value in sorted(self.seconds.items()) if value]
        return {key: value for key, value in {**vars(self), "seconds": seconds}.items() if value}

    @classmethod
    def from_stored(cls, where: str, fields: Object) -> Entry:
        seconds = {(model, kind): _decimal(value) for model, kind, value in fields.get("seconds", [])}
        return cls(**{**known_fields(where, fields, vars(cls(""))), "seconds": seconds})


@dataclass
class Day:
    period: Span
    """The whole day, or as much as has passed of today."""
    gaps: list[Span]
    recorded_from: int
    """When in the day the history of claims begins: at its start if it covers all of it, at its end if none."""
    entries: list[Entry]

    @property
    def has_data(self) -> bool:
        return sum(gap.seconds for gap in _blind(self.gaps)) < self.period.seconds

    def could_improve(self, gaps: list[Span], recorded_from: int) -> bool:
        """Say whether another measurement with these limits has every minute of this one, and more."""
        return _lacks(gaps) < _lacks(self.gaps) and recorded_from <= self.recorded_from

    def to_stored(self) -> Object:
        tenants = json.dumps([entry.to_stored() for entry in self.entries], separators=(",", ":"))
        return {
            "gaps": json.dumps(self.gaps),
            "recorded_from": str(self.recorded_from),
            "tenants": base64.b64encode(zlib.compress(tenants.encode())).decode(),
        }

    @classmethod
    def from_stored(cls, where: str, period: Span, data: Object) -> Day:
        tenants = json.loads(zlib.decompress(base64.b64decode(data["tenants"])))
        gaps = [Span(int(start), int(end), str(cause)) for start, end, cause in json.loads(data["gaps"])]
        return cls(period, gaps, int(data["recorded_from"]), [Entry.from_stored(where, each) for each in tenants])


def kept_day(kube: Kube, start: int) -> Day | None:
    return _opened(start, _stored(start).get(kube))


def keep_day(kube: Kube, run: Run, day: Day) -> Day:
    """Store a finished day, unless one that is no worse is kept. Return the one to bill by."""
    start = day.period.start
    stored, data = _stored(start), day.to_stored()

    def attempt() -> Day:
        live = stored.get(kube)
        kept = _opened(start, live)
        if kept and not kept.could_improve(day.gaps, day.recorded_from):
            return kept
        if not run.check_mode:
            stored.swap(kube, live, data)
        run.change(stored.subject, kept and _described(kept), _described(day))
        # As a later run will read it, so that both give the same figures.
        return Day.from_stored(str(stored.subject), day.period, data)

    return retry_conflicts(attempt)


def _opened(start: int, live: Object | None) -> Day | None:
    if live is None:
        return None
    stored = _stored(start)
    with stored.opened(live, ("gaps", "recorded_from", "tenants")) as data:
        return Day.from_stored(str(stored.subject), Span(start, start + DAY), data)


def _stored(start: int) -> StoredObject:
    fix = "restore it from a backup, or delete it, and the day is measured again if Prometheus still has it"
    return StoredObject(CONFIG_MAP, f"usage-{as_date(start)}", fix, labels={ARCHIVE_LABEL: "usage"})


def _described(day: Day) -> Object:
    return {"tenants": len(day.entries), "missing_minutes": len(_minutes(day.gaps))}


def _lacks(gaps: list[Span]) -> set[tuple[int, str]]:
    """Return what is missing of each minute, so that a minute which is seen in part beats one that is not seen."""
    return {(minute, "part") for minute in _minutes(gaps)} | {(minute, "rest") for minute in _minutes(_blind(gaps))}


def _blind(gaps: list[Span]) -> list[Span]:
    return [gap for gap in gaps if gap.value in BLIND]


def _minutes(gaps: Iterable[Span]) -> set[int]:
    return {minute for gap in gaps for minute in range(gap.start, gap.end, MINUTE)}


def _decimal(text: str) -> Decimal:
    try:
        return Decimal(text)
    except ArithmeticError:
        raise ValueError(text) from None

"""Internal: how the ledger's ConfigMap holds its entries, and how they are read and written."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Optional

from .._core.data import Object, dig
from .._core.errors import Failure
from .._core.run import Change, Run, Subject
from .._core.stored import MOST_BYTES, Damaged, Format, reading
from .._kube.client import Kube
from .._kube.kinds import CONFIG_MAP
from .._kube.stored_object import StoredObject
from . import node_gpus
from .claim import Claim, Claims
from .history import HISTORY_KEY, Terms, with_events
from .hold import Hold, Holds, rebuilt_hold
from .node_gpus import GpusByNode
from .rebuild import Gap

LEDGER_NAME = "ledger"
_FIX = "restore it from a backup, or delete it, and the next run rebuilds its claims"
# Format 2 adds holds, which an earlier release would overlook.
_STORED = StoredObject(CONFIG_MAP, LEDGER_NAME, _FIX, Format(lambda entries: entries))

_KEY = "tenant."
_HOLD_KEY = "hold."
GPUS_KEY = "gpus"
ACCEPTANCE_KEY = "acceptance"
_WHERE = _STORED.subject

Decided = Mapping[str, Optional[Claim]]
FormerTerms = Mapping[str, Optional[Terms]]
DecidedHolds = Mapping[str, Optional[Hold]]


@dataclass(frozen=True)
class Contents:
    live: Object | None
    entries: Object
    """The ConfigMap's data in the current format."""
    stored: Claims
    holds: Holds
    gaps: Mapping[str, Gap] = field(default_factory=dict)

    @cached_property
    def claims(self) -> Claims:
        return {**self.stored, **{name: gap.claim for name, gap in self.gaps.items()}}

    @cached_property
    def damaged(self) -> set[str]:
        return {key.removeprefix(_KEY) for key in self.entries if key.startswith(_KEY)} - self.stored.keys()

    @property
    def gpus(self) -> GpusByNode:
        return _gpus(self.entries.get(GPUS_KEY, "[]"))

    def changes(self, decided: Decided, holds: DecidedHolds) -> list[tuple[str, Change]]:
        """Return the key and the change of each entry that differs."""
        return [
            *_changes(_KEY, "claim", "tenant", self.stored, decided),
            *_changes(_HOLD_KEY, "hold", "node", self.holds, holds),
        ]


def write_entries(
    kube: Kube, run: Run, contents: Contents, entries: Mapping[str, object], former: FormerTerms | None = None
) -> None:
    """Set or remove entries, and add the former terms to the history. A conflict means that another run wrote."""
    written = {key: json.dumps(entry, separators=(",", ":")) if entry else None for key, entry in entries.items()}
    size = sum(len(key) + len(value) for key, value in contents.entries.items())
    # The size limit refuses only new claims, since a new hold must never keep a tenant from leaving.
    if any(key.startswith(_KEY) for key in written.keys() - contents.entries.keys()) and size > MOST_BYTES:
        raise Failure(f"the ledger has reached {MOST_BYTES} bytes", "offboard a tenant, or use another host cluster.")
    if not run.check_mode:
        data = {key: entry for key, entry in {**contents.entries, **written}.items() if entry is not None}
        if former or HISTORY_KEY not in data:
            data[HISTORY_KEY] = with_events(kube, contents.live, former or {})
        _STORED.swap(kube, contents.live, data)


def claimed_names(kube: Kube) -> set[str]:
    """Return the names of the tenants that the ledger has an entry for, without opening any."""
    return {key.removeprefix(_KEY) for key in dig(_STORED.get(kube), "data", {}) if key.startswith(_KEY)}


def contents_of(saved: Object | None) -> tuple[Claims, Holds]:
    """Return the claims and holds in a copy of the ledger's ConfigMap."""
    contents = _parsed(saved)
    return contents.stored, contents.holds


def stored_contents(kube: Kube) -> Contents:
    return _parsed(_STORED.get(kube))


def _parsed(live: Object | None) -> Contents:
    with _STORED.opened({"data": {"format": 1, **dig(live, "data", {})}}) as entries:
        claims = {key.removeprefix(_KEY): _claim(key, text) for key, text in entries.items() if key.startswith(_KEY)}
    holds = {key.removeprefix(_HOLD_KEY): _hold(key, entries[key]) for key in entries if key.startswith(_HOLD_KEY)}
    return Contents(live, entries, {name: claim for name, claim in claims.items() if claim}, holds)


def latest_contents(kube: Kube) -> Contents:
    return stored_contents(kube.live)


# A run reads the ledger a dozen times, and few entries change in between.
@lru_cache(maxsize=2**14)
def _claim(key: str, text: str) -> Claim | None:
    """Read a claim, or return None if it is damaged."""
    where = f"entry {key} of {_WHERE}"
    with contextlib.suppress(Damaged), reading(where, "rebuild it"):
        return Claim.from_stored(where, json.loads(text))
    return None


def _changes(
    prefix: str, kind: str, holder: str, stored: Claims | Holds, decided: Decided | DecidedHolds
) -> Iterator[tuple[str, Change]]:
    for name, after in decided.items():
        if after != stored.get(name):
            old, new = (entry.to_stored() if entry else None for entry in (stored.get(name), after))
            yield prefix + name, Change(Subject(kind, name, f"the {kind} of {holder} {name}"), old, new)


def former_terms(contents: Contents, decided: Decided, decided_holds: DecidedHolds) -> FormerTerms:
    """Return the present terms of each tenant whose terms a write would change."""
    holds = {node: hold for node, hold in {**contents.holds, **decided_holds}.items() if hold}
    owners = (name for name, claim in contents.claims.items() if decided_holds.keys() & claim.nodes)
    former = {}
    for name in {*decided, *(owners if decided_holds else ())}:
        old = contents.claims.get(name)
        new = decided.get(name, old)
        before = Terms.of(old, contents.holds) if old else None
        if before != (Terms.of(new, holds) if new else None):
            former[name] = before
    return former


def _hold(key: str, text: str) -> Hold:
    """Read a hold. One that is damaged still holds its node."""
    where = f"entry {key} of {_WHERE}"
    with contextlib.suppress(Damaged), reading(where, "release the node"):
        return Hold.from_stored(where, json.loads(text))
    return rebuilt_hold("")


@lru_cache(maxsize=4)
def _gpus(text: str) -> GpusByNode:
    """Read what the nodes had. If that is damaged, the next onboarding records what they have then."""
    with contextlib.suppress(Damaged), reading(f"entry {GPUS_KEY} of {_WHERE}", "delete it"):
        return node_gpus.from_stored(text)
    return {}


def fault_of(name: str, *, is_damaged: bool) -> str:
    return f"entry {_KEY}{name} of {_WHERE} is {'damaged' if is_damaged else 'missing'}"

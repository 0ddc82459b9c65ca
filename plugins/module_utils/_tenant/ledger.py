"""Internal: who owns which name, nodes and GPUs.

All claims share one ConfigMap, so that one compare-and-swap grants a tenant all that it asks for, or nothing.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from decimal import Decimal
from typing import Callable, Optional

from .._data import Object, dig
from .._errors import Failure
from .._kai.shares import plain
from .._kube.client import Kube, retry_conflicts
from .._kube.kinds import CONFIG_MAP
from .._names import OURS, STATE_NAMESPACE
from .._run import Run
from .._stored import check_format

FORMAT = "1"
MOST_BYTES = 900_000

_NAME = "ledger"
_KEY = "tenant."


@dataclass(frozen=True)
class Claim:
    isolation: str
    department: str = ""
    """A private tenant has none, and no host queue."""
    gpus: float = 0
    nodes: list[str] = field(default_factory=list)
    pkey: int = 0
    """Its InfiniBand partition, if it has one."""
    arriving: list[str] = field(default_factory=list)
    """Those of its nodes that may still run others' pods."""
    leaving: list[str] = field(default_factory=list)
    """Those of its nodes that no longer run its own."""
    cleaning: dict[str, str] = field(default_factory=dict)
    """Those arriving or leaving that run nobody's pods and belong in no partition, each with its cleaning's ID."""
    cleaned: list[str] = field(default_factory=list)
    """Those whose cleaning has ended."""
    paused: str = ""
    """Who paused it: the inventory or a survey."""
    former_departments: list[str] = field(default_factory=list)
    """Whose queues may still count this tenant."""
    runai: str = ""
    """dedicated or central for a tenant with Run:ai, which has no department and no host queue."""
    closing: bool = False
    """Offboarding has begun. All stays claimed until it ends."""

    @property
    def departments(self) -> list[str]:
        return list(filter(None, [self.department, *self.former_departments]))

    def on_the_way_to(self, wanted: Claim) -> Claim:
        """What a tenant holds while it changes: the old, until that is given back, and the new."""
        in_use = set(self.nodes) - set(self.leaving)
        new = set(wanted.nodes) - in_use if wanted.isolation == "dedicated" else set()
        return replace(
            wanted,
            gpus=max(self.gpus, wanted.gpus),
            nodes=sorted({*self.nodes, *wanted.nodes}),
            arriving=sorted({*self.arriving, *new}),
            leaving=sorted(set(self.leaving) - set(wanted.nodes)),
            cleaning=self.cleaning,
            cleaned=self.cleaned,
            paused=wanted.paused or self.paused,
            former_departments=sorted(set(self.departments) - {wanted.department}),
        )

    def drained(self, *, of_others: Collection[str] = (), of_own: Collection[str] = ()) -> Claim:
        return replace(
            self,
            arriving=sorted(set(self.arriving) - {*of_others, *of_own}),
            leaving=sorted({*self.leaving, *of_own} & set(self.nodes)),
        )

    def out_of_cleaning(self, nodes: Collection[str]) -> Claim:
        return replace(
            self,
            cleaning={node: each for node, each in self.cleaning.items() if node not in nodes},
            cleaned=sorted(set(self.cleaned) - set(nodes)),
        )


Claims = Mapping[str, Claim]
Decided = Mapping[str, Optional[Claim]]


class Ledger:
    """In check mode it remembers what it would have written, so that later steps plan on it."""

    def __init__(self, kube: Kube, run: Run) -> None:
        self._kube, self._run = kube, run
        self._planned: dict[str, Claim] | None = None

    def claims(self) -> Claims:
        return self._read()[1]

    def update(self, name: str, decide: Callable[[Claims], Claim | None]) -> Claim | None:
        """Set or remove a tenant's claim."""
        return self.update_together(lambda claims: {name: decide(claims)})[name]

    def update_together(self, decide: Callable[[Claims], Decided]) -> Decided:
        """Set or remove claims in one write. If another run writes first, the decision is made again."""

        def attempt() -> Decided:
            live, claims = self._read()
            decided = decide(claims)
            changed = {name: claim for name, claim in decided.items() if claim != claims.get(name)}
            if changed:
                self._write(live, changed)
            for name, after in changed.items():
                sides = (claim and _fields(claim) for claim in (claims.get(name), after))
                self._run.change(f"the claim of tenant {name}", *sides)
            if self._run.check_mode:
                self._planned = {name: claim for name, claim in {**claims, **decided}.items() if claim}
            return decided

        return retry_conflicts(attempt)

    def amend(self, name: str, change: Callable[[Claim], Claim]) -> Claim:
        claim = self.update(name, lambda claims: change(claims[name]) if name in claims else None)
        if claim is None:
            raise Failure("its claim has just vanished from the ledger; run again.")
        return claim

    def _read(self) -> tuple[Object | None, dict[str, Claim]]:
        if self._planned is not None:
            return None, self._planned
        live = self._kube.get(CONFIG_MAP, _NAME, STATE_NAMESPACE)
        data = dig(live, "data", {})
        where = f"ConfigMap {STATE_NAMESPACE}/{_NAME}"
        if live:
            check_format(where, data, FORMAT)
        claims = {}
        for key, value in data.items():
            try:
                if key.startswith(_KEY):
                    claims[key.removeprefix(_KEY)] = Claim(**json.loads(value))
            except (ValueError, TypeError):
                raise Failure(f"entry {key} of {where} is damaged; restore it from a backup.") from None
        return live, claims

    def _write(self, live: Object | None, claims: Decided) -> None:
        entry = {
            _KEY + name: each and json.dumps(_fields(each), separators=(",", ":")) for name, each in claims.items()
        }
        data = dig(live, "data", {})
        if entry.keys() - data.keys() and sum(len(key) + len(value) for key, value in data.items()) > MOST_BYTES:
            raise Failure(f"the ledger has reached {MOST_BYTES} bytes; offboard a tenant, or use another host cluster.")
        if self._run.check_mode:
            return
        if live:
            self._kube.patch(CONFIG_MAP, live, {"data": entry})
        else:
            ledger = CONFIG_MAP.new(_NAME, STATE_NAMESPACE, metadata={"labels": OURS}, data={"format": FORMAT, **entry})
            self._kube.create(CONFIG_MAP, ledger)


def total_gpus(claims: list[Claim]) -> float:
    # In floats, 0.1 and 0.2 would not fit into 0.3.
    return plain(sum((Decimal(str(claim.gpus)) for claim in claims), Decimal(0)))


def _fields(claim: Claim) -> Object:
    return {key: value for key, value in asdict(claim).items() if value or key == "gpus"}

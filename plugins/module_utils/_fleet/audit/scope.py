"""Internal: which tenants a run audits, and what the inventory and the ledger say of each."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from ..._core.errors import Failure, suggestion
from ..._core.run import Run
from ..._kube.client import Kube
from ..._state.claim import Claims
from ..._state.hold import Holds
from ..._state.ledger import Ledger
from ..._state.node_gpus import GpusByNode
from ..._state.rebuild import Gap
from ..._state.tenant_record import labelled_as_surveys, read_record
from ..declared import Declared


@dataclass(frozen=True)
class Scope:
    claims: Claims
    gaps: Mapping[str, Gap]
    origins: Mapping[str, str]
    """The origin of each tenant in the ledger, or an empty string if its record was not, or cannot be, read."""
    declared: Collection[str]
    audited: list[str]
    is_whole_inventory: bool
    holds: Holds
    gpus_had: GpusByNode = field(default_factory=dict)

    @cached_property
    def left_out(self) -> list[str]:
        return sorted({*self.origins, *self.declared}.difference(self.audited))

    def is_orphan(self, name: str) -> bool:
        return self.is_whole_inventory and name not in self.declared and self.origins.get(name) == "inventory"


def read_scope(kube: Kube, run: Run, declared: Declared, limit: Collection[str] | None, *, is_whole: bool) -> Scope:
    ledger = Ledger(kube, run)
    claims = ledger.claims()
    undeclared = claims.keys() - declared.tenants.keys()
    surveys = labelled_as_surveys(kube) if undeclared else set()
    origins = dict.fromkeys(claims, "")
    origins |= {name: "survey" if name in surveys else _origin(kube, name) for name in undeclared}
    # In a slice, an inventory tenant's variables may be in another job.
    names = {*declared.tenants, *(name for name in origins if is_whole or origins[name] == "survey")}
    if only := declared.chosen:
        if only not in {*origins, *names}:
            nearest = suggestion(only, {*origins, *names})
            raise Failure(f"tenant_name is {only}, and there is no such tenant.", nearest)
        if limit is not None and only not in limit:
            raise Failure(f"tenant_name is {only}, which --limit leaves out", "remove one of the two.")
        names &= {only}
    elif limit is not None:
        names.intersection_update(limit)
    origins |= {name: _origin(kube, name) for name in names & claims.keys()}
    return Scope(
        claims,
        ledger.gaps(),
        origins,
        set(declared.tenants),
        sorted(names),
        is_whole,
        ledger.holds(),
        ledger.gpus_had(),
    )


def _origin(kube: Kube, name: str) -> str:
    # The tenant's own checks report a record that is damaged.
    with suppress(Failure):
        record = read_record(kube, name)
        return record.origin if record else ""
    return ""

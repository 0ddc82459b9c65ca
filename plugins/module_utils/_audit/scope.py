"""Internal: which tenants a run audits, and what the inventory and the ledger say of each."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from .._errors import Failure, suggestion
from .._kube.client import Kube
from .._kube.kinds import SECRET
from .._kube.objects import labels_of, name_of
from .._names import STATE_NAMESPACE, TENANT_LABEL
from .._run import Run
from .._tenant.declared import Declared
from .._tenant.ledger import Claims, Ledger
from .._tenant.record import read_record


@dataclass(frozen=True)
class Scope:
    claims: Claims
    origins: Mapping[str, str]
    """Of the tenants that the cluster knows; blank without a readable record."""
    declared: Collection[str]
    audited: list[str]
    is_whole_inventory: bool

    @property
    def left_out(self) -> list[str]:
        return sorted({*self.origins, *self.declared}.difference(self.audited))

    def is_orphan(self, name: str) -> bool:
        return self.is_whole_inventory and name not in self.declared and self.origins.get(name) != "survey"


def read_scope(kube: Kube, run: Run, declared: Declared, limit: Collection[str] | None, *, is_whole: bool) -> Scope:
    claims = Ledger(kube, run).claims()
    origins = {name: _origin(kube, name) for name in {*claims, *_recorded(kube)}}
    # In a slice, an inventory tenant's variables may be in another job.
    names = {*declared.tenants, *(name for name in origins if is_whole or origins[name] == "survey")}
    if only := declared.chosen:
        if only not in {*origins, *names}:
            nearest = suggestion(only, {*origins, *names})
            raise Failure(f"tenant_name is {only}, and there is no such tenant. {nearest}")
        if limit is not None and only not in limit:
            raise Failure(f"tenant_name is {only}, which --limit leaves out; remove one of the two.")
        names &= {only}
    elif limit is not None:
        names.intersection_update(limit)
    return Scope(claims, origins, set(declared.tenants), sorted(names), is_whole)


def _recorded(kube: Kube) -> list[str]:
    secrets = kube.find(SECRET, STATE_NAMESPACE, labels=TENANT_LABEL)
    return [name for each in secrets if name_of(each) == f"tenant-{(name := labels_of(each)[TENANT_LABEL])}"]


def _origin(kube: Kube, name: str) -> str:
    # The tenant's own checks report a record that is damaged.
    with suppress(Failure, KeyError, ValueError):
        record = read_record(kube, name)
        return record.origin if record else ""
    return ""

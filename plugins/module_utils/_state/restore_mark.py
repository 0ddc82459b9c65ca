"""Internal: how far a tenant's restore has come. It is a part of the claim, which every run reads anyway."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace

from .._core.errors import Failure
from .._core.stored import known_fields, reading
from .claim import Claim
from .ledger import Ledger

BEGUN, LOADING, LOADED = STAGES = ("begun", "loading", "loaded")
"""Its data is untouched; its data may be half replaced; only its onboarding is left."""
RUNNING, STOPPED, LOST, OFFBOARDED = STATES = ("running", "stopped", "lost", "offboarded")


@dataclass(frozen=True)
class RestoreMark:
    source: str
    """The URL of the backup or snapshot."""
    was: str
    """The state of its control plane before the restore."""
    stage: str = BEGUN
    revision: str = ""
    """The Helm revision to go back to if the restore fails, where it changes versions."""

    @property
    def is_gone(self) -> bool:
        return self.was in (LOST, OFFBOARDED)


def restore_mark(claim: Claim | None) -> RestoreMark | None:
    if not claim or not claim.restoring:
        return None
    where = "the note of a restore in the ledger"
    with reading(where, "remove `restoring` from the tenant's claim, and restore it again"):
        mark = RestoreMark(**known_fields(where, claim.restoring, RestoreMark.__annotations__))
        if mark.stage not in STAGES or mark.was not in STATES:
            raise ValueError(mark)
        return mark


def with_mark(claim: Claim, mark: RestoreMark | None) -> Claim:
    return replace(claim, restoring={key: value for key, value in asdict(mark).items() if value} if mark else {})


def write_restore_mark(ledger: Ledger, name: str, mark: RestoreMark | None) -> Claim:
    return ledger.amend(name, lambda claim: with_mark(claim, mark))


def awaits_data(claim: Claim | None) -> bool:
    """Say whether a restore keeps the tenant's control plane stopped."""
    mark = restore_mark(claim)
    return bool(mark and mark.stage != LOADED)


def how_to_restore(name: str) -> str:
    return f"restore.yml -e tenant_name={name} -e tenant_confirm_restore={name}"


def check_not_restoring(name: str, claim: Claim | None) -> None:
    if claim and claim.restoring:
        raise Failure("its restore has not ended", f"let it end or, if it was stopped, run {how_to_restore(name)}.")

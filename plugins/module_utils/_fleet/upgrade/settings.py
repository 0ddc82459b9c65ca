"""Internal: the upgrade_* variables."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.input import mapping, names, text, whole_number
from ..._core.names import check_dns_label
from ..._core.run import Run
from ..._systems.vcluster.snapshot import Store, read_store
from ..declared import playbook_variables

_LARGEST_BATCH = 64
_LONGEST_SOAK_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Budget:
    """How many tenants after the canaries may fail."""

    number: int = 0
    is_percent: bool = False

    def of(self, tenants: int) -> int:
        return self.number * tenants // 100 if self.is_percent else self.number


@dataclass(frozen=True)
class UpgradeSettings:
    canaries: list[str]
    skip: list[str]
    max_batch: int
    failure_budget: Budget
    soak_seconds: int
    without_snapshot: list[str]
    snapshots: Store | None
    """The store that the user has chosen."""


def _budget(what: str, value: object) -> Budget:
    found = re.fullmatch(r"([0-9]{1,6}) *(%?)", str(value).strip())
    if not found or (found[2] and int(found[1]) > 100):
        raise Failure(f"{what} is {value!r}", "write a number of tenants, such as 2, or a share, such as 10%.")
    return Budget(int(found[1]), bool(found[2]))


_names = names(check_dns_label)
SETTINGS: Object = {
    "canaries": (_names, []),
    "skip": (_names, []),
    "max_batch": (whole_number, 8),
    "failure_budget": (_budget, Budget()),
    "soak_seconds": (whole_number, 30),
    "without_snapshot": (_names, []),
    "snapshot_url": (text, ""),
    "snapshot_options": (mapping, {}),
}


def read_upgrade_settings(params: Object, run: Run) -> UpgradeSettings:
    given = playbook_variables("upgrade_", SETTINGS, params)
    if not 1 <= given["max_batch"] <= _LARGEST_BATCH:
        raise Failure(f"upgrade_max_batch is {given['max_batch']}", f"write a number from 1 to {_LARGEST_BATCH}.")
    if given["soak_seconds"] > _LONGEST_SOAK_SECONDS:
        raise Failure(f"upgrade_soak_seconds is {given['soak_seconds']}", f"write at most {_LONGEST_SOAK_SECONDS}.")
    url, options = given.pop("snapshot_url"), given.pop("snapshot_options")
    if options and not url:
        raise Failure(
            "upgrade_snapshot_options is set, but it has no store to apply to", "set upgrade_snapshot_url too."
        )
    return UpgradeSettings(**given, snapshots=read_store(run, "upgrade_snapshot", url, options) if url else None)

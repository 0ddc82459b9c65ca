"""Internal: the audit_* variables, read as people and surveys give them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ..._core.data import Object, dig
from ..._core.files import expand_home
from ..._core.input import Reader, one_of, switch, text, whole_number
from ..declared import playbook_variables
from .checks import SEVERITIES

PREFIX = "audit_"
SETTINGS: dict[str, tuple[Reader, object]] = {
    "fail_on": (one_of(*SEVERITIES, "never"), "high"),
    "output_dir": (text, "audit-reports"),
    "certificate_days": (whole_number, 30),
    "backup_hours": (whole_number, None),
    "whole_inventory": (switch, None),
}
_MOST_DAYS = 36500


@dataclass(frozen=True)
class AuditSettings:
    fail_on: str
    output_dir: Path
    certificate_days: int
    whole_inventory: bool
    backup_hours: int | None


def read_audit_settings(params: Object) -> AuditSettings:
    # Other roles use this prefix too, as for auditd.
    values = playbook_variables(PREFIX, SETTINGS, params, is_shared=True)
    started_in = Path(next(iter(dig(params, "inventory.others.search_path", [])), Path.cwd()))
    return AuditSettings(
        values["fail_on"],
        started_in / expand_home(values["output_dir"]),
        min(values["certificate_days"], _MOST_DAYS),
        not params["may_be_sliced"] if values["whole_inventory"] is None else values["whole_inventory"],
        values["backup_hours"] and min(values["backup_hours"], 24 * _MOST_DAYS),
    )

"""Internal: the restore_* variables."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime, timezone

from ..._core.data import Object
from ..._core.errors import Failure, shown
from ..._core.input import names, switch, whole_number
from ..._core.names import check_dns_label
from ..._systems.vcluster.datastore import MOST_MIB
from ..backup.layout import HOST_ID, STAMP
from ..declared import playbook_variables

PREFIX = "restore_"
UPGRADE = "upgrade"
_END_OF_TIME = "99999999-999999"


@dataclass(frozen=True)
class Wish:
    """Says which backup is wanted. Without any field, that is the newest."""

    url: str = ""
    """One backup or snapshot, or the word for the snapshot of an unfinished upgrade."""
    host: str = ""
    """The cluster ID of the host that made it."""
    until: str = _END_OF_TIME
    """The latest stamp that it may have."""

    @property
    def is_snapshot(self) -> bool:
        """Say whether it names one of vCluster's own snapshots, which has no keys and no manifest."""
        return (
            self.url == UPGRADE or self.url.startswith(("container:", "file:", "oci:")) or self.url.endswith(".tar.gz")
        )


@dataclass(frozen=True)
class RestoreSettings:
    wish: Wish
    skip: list[str]
    site_only: bool
    without_undo: list[str]
    max_mib: int


def read_wish(what: str, value: object) -> Wish:
    given = str(value).strip()
    if given.lower() == "latest":
        return Wish()
    if given.lower() == UPGRADE:
        return Wish(UPGRADE)
    if re.fullmatch(r"(s3://|oci://|container:///|file:///)[^?@\s]+", given):
        return Wish(given)
    found = re.fullmatch(rf"(?:({HOST_ID})(?:/|\Z))?([-+:.0-9TZ ]*)", given, re.IGNORECASE)
    try:
        if found:
            return Wish(host=(found[1] or "").lower(), until=_stamp(found[2]) if found[2] else _END_OF_TIME)
    except ValueError:
        pass
    raise Failure(
        f"{what} is {shown(given.partition('?')[0].rpartition('@')[2])}",
        "write latest, a time in UTC such as 2026-11-30T04:00, a host's cluster ID, a backup's URL, or upgrade.",
    )


def _stamp(time: str) -> str:
    if re.fullmatch(r"[0-9]{8}-[0-9]{6}", time):
        return datetime.strptime(f"{time}+0000", f"{STAMP}%z").strftime(STAMP)
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", time):
        time += "T23:59:59"
    if not re.match(r"[0-9]{4}-", time):
        raise ValueError(time)
    moment = datetime.fromisoformat(time.upper().replace("Z", "+00:00"))
    return (moment.astimezone(timezone.utc) if moment.tzinfo else moment).strftime(STAMP)


_names = names(check_dns_label)
SETTINGS: Object = {
    "from": (read_wish, Wish()),
    "skip": (_names, []),
    "site_only": (switch, False),
    "without_undo": (_names, []),
    "max_mib": (whole_number, MOST_MIB),
}


def read_restore_settings(params: Object) -> RestoreSettings:
    given = playbook_variables(PREFIX, SETTINGS, params, is_shared=True)
    return RestoreSettings(given.pop("from"), **given)

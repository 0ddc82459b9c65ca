"""Internal: whether backups are recent and rotations have finished, by the cluster's own records of them."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta

from ..._core.data import Object, dig
from ..._core.errors import Failure, counted
from ..._core.names import STATE_NAMESPACE
from ..._kube.client import Kube
from ..._kube.kinds import NAMESPACE
from ..._state.backups import LAST_BACKUPS, LastBackup
from ..._state.rotations import ROTATIONS, Rotation
from ..._systems.vcluster.request import default_namespace
from .checks import FLEET, Result, failed, not_checked, passed
from .scope import Scope

_DEFAULT_HOURS = 26


def check_backups(kube: Kube, scope: Scope, hours: int | None, now: datetime) -> Iterator[Result]:
    """Judge the last backups. A site that has never made one is judged only if audit_backup_hours is set."""
    rotations, recorded = ROTATIONS.read(kube), LAST_BACKUPS.read(kube)
    if not rotations and not recorded and hours is None:
        return
    most = _DEFAULT_HOURS if hours is None else hours
    for name, namespace in _namespaces(kube, scope):
        rotation = rotations.get(name, Rotation())
        if rotation.unfinished == namespace["uid"]:
            evidence = "Its rotation did not finish, so the old credentials may still work."
            yield failed("rotation", name, evidence, f"Run rotate-credentials.yml -e tenant_name={name}.")
        if recorded or hours is not None:
            yield judge_backup(name, _own(recorded.get(name), namespace), namespace, rotation, most, now)


def last_backups(kube: Kube, scope: Scope) -> list[Object]:
    """Return the time of each last backup, for the report."""
    try:
        recorded = LAST_BACKUPS.read(kube)
        found = {name: _own(recorded.get(name), each) for name, each in _namespaces(kube, scope)} if recorded else {}
    # The check has reported it.
    except Failure:
        return []
    return [{"tenant": name, "time": last.time} for name, last in found.items() if last]


def judge_backup(
    name: str, last: LastBackup | None, namespace: Object, rotation: Rotation, hours: int, now: datetime
) -> Result:
    fix, oldest = f"Run backup.yml{f' -e tenant_name={name}' if name else ''}.", now - timedelta(hours=hours)
    whose, allowed = "Its" if name else "The site's", counted(hours, "hour")
    if last is None and name and _parsed(namespace["creationTimestamp"]) > oldest:
        return not_checked("backup", name, f"It is less than {allowed} old, and has no backup yet.")
    if last is None:
        return failed("backup", name, f"{whose} state has no backup.", fix)
    if last.authority in rotation.revoked:
        return failed("backup", name, f"Its last backup, of {last.time}, has the keys that a rotation revoked.", fix)
    if _parsed(last.time) < oldest:
        return failed("backup", name, f"{whose} last backup is of {last.time}, more than {allowed} ago.", fix)
    return passed("backup", name, f"{whose} last backup is of {last.time}, and was read back.")


def _namespaces(kube: Kube, scope: Scope) -> Iterator[tuple[str, Object]]:
    """Yield the metadata of the site's namespace, and of each audited tenant's."""
    present = (name for name in scope.audited if name in scope.claims and not scope.claims[name].closing)
    for name in (FLEET, *present):
        if metadata := dig(kube.get(NAMESPACE, default_namespace(name) if name else STATE_NAMESPACE), "metadata"):
            yield name, metadata


def _own(last: LastBackup | None, namespace: Object) -> LastBackup | None:
    """Leave out the backup of an earlier tenant of the same name, or of an earlier host."""
    return last if last and last.instance == namespace["uid"] else None


def _parsed(time: str) -> datetime:
    return datetime.strptime(time, "%Y-%m-%dT%H:%M:%S%z")

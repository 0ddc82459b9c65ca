"""Internal: delete Run:ai's departments and projects. What a project holds is never left behind as an orphan."""

from __future__ import annotations

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.run import Run
from .client import Refused
from .organization import Organization
from .units import projects_of, settings_of, subject_of


def remove_department(org: Organization, run: Run, name: str) -> None:
    live = org.units("department").get(name)
    if not live:
        return
    if projects := projects_of(org, live):
        raise Failure(f"department {name} still has projects ({listed(projects)})", "delete them first.")
    if run.change(subject_of(org, "department", name), settings_of(org, "department", live), None):
        org.api.delete(f"org-unit/departments/{live['id']}")
        _wait_until_gone(org, "department", live)
    del org.units("department")[name]


def remove_project(org: Organization, run: Run, name: str, *, is_confirmed: bool, consent: str) -> None:
    """Delete a project that is empty or confirmed. `consent` tells the user how to confirm this one."""
    live = org.units("project").get(name)
    if not live:
        return
    contents = check_may_remove(org, live, is_confirmed=is_confirmed, consent=consent)
    before = {**settings_of(org, "project", live), **({"contents": contents} if contents else {})}
    if run.change(subject_of(org, "project", name), before, None, destroys=True):
        try:
            # Run:ai's default would leave the workloads running, with no project to own them.
            org.api.delete(f"org-unit/projects/{live['id']}", deleteType="Cascade" if contents else "IfEmpty")
        except Refused:
            # Run:ai refuses to repeat a deletion, as after a lost reply. Or else a workload has just started.
            current = _read_again(org, "project", live)
            if current and not _is_deleting(current):
                check_may_remove(org, current, is_confirmed=is_confirmed, consent=consent)
                raise
        _wait_until_gone(org, "project", live)
    del org.units("project")[name]


def check_may_remove(org: Organization, project: Object, *, is_confirmed: bool, consent: str) -> list[str]:
    """Return what the project's deletion would destroy, or refuse it if nobody has confirmed that."""
    contents = [] if _is_deleting(project) else org.read_contents(project)
    if contents and not is_confirmed:
        raise Failure(
            f"{subject_of(org, 'project', project['name'])} still has {listed(contents)}",
            f"delete those in Run:ai first, or let them be deleted with it by {consent}.",
        )
    return contents


def _is_deleting(project: Object) -> bool:
    return bool(dig(project, "status.phase") == "Deleting")


def _read_again(org: Organization, kind: str, unit: Object) -> Object | None:
    found = org.read_units(kind, name=unit["name"]).get(unit["name"])
    return found if found and found["id"] == unit["id"] else None


def _wait_until_gone(org: Organization, kind: str, unit: Object) -> None:
    def missing() -> str | None:
        left = _read_again(org, kind, unit)
        return f"it is {dig(left, 'status.phase', 'still there')}" if left else None

    advice = f"Check that cluster {org.cluster} is connected, and run again."
    org.api.wait(f"Run:ai to delete {kind} {unit['name']}", missing, advice)

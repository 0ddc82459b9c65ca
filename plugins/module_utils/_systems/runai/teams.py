"""Internal: make a cluster's projects, departments and access rules those of a tenant's declared teams."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from decimal import Decimal
from functools import partial
from typing import Callable

from ..._core.data import Object
from ..._core.errors import Failure, listed
from ..._core.run import Run
from ..kai.shares import UNLIMITED, exceeds, plain
from .access import ensure_rule, identity, like, new_rule, remove_rule
from .client import Client, Refused
from .organization import Organization, PlannedOrganization, Scope
from .record import Record
from .removal import check_may_remove, remove_department, remove_project
from .units import DEFAULT, UnitRequest, ensure_unit, projects_of, quotas_of, subject_of

DEPARTMENT = "teams"
"""The department of teams that name none. Run:ai's default one is not ours, so its quota could not follow theirs."""


def converge_teams(
    api: Client, run: Run, record: Record, teams: list[Object], adopt: bool = False, confirmed: Collection[str] = ()
) -> None:
    """Make Run:ai match the teams from `read_teams`. What the record does not list is never changed or removed.

    A team that is no longer declared goes only if it is empty, or if `confirmed` names it.
    """
    if not teams and not record.made:
        return

    def converge(each: Run) -> None:
        made = _Made(each, record)
        _Teams(Organization(api, record.name, record.uuid), each, made, teams, adopt).converge(confirmed)
        made.save()

    rehearsal = run.rehearsal()
    converge(rehearsal)
    if run.check_mode:
        run.changes += rehearsal.changes
    elif rehearsal.changes:
        converge(run)


def unconfirmed_removals(record: Record, teams: list[Object], confirmed: Collection[str]) -> list[str]:
    """Name the recorded teams that a run would remove without a confirmation. It sends no request."""
    recorded = {key.removeprefix("project/") for key in record.made if key.startswith("project/")}
    return sorted(recorded - {team["name"] for team in teams} - set(confirmed))


def check_teams_are_empty(api: Client, run: Run, record: Record, names: Collection[str]) -> None:
    """Refuse if any of these recorded teams still has workloads or data volumes."""
    org, made = Organization(api, record.name, record.uuid), _Made(run, record)
    for name, live in sorted(org.units("project").items()):
        if name in names and made.owns(f"project/{name}", live):
            check_may_remove(org, live, is_confirmed=False, consent=_consent(name))


def planned_teams(run: Run, teams: list[Object], cluster: str) -> None:
    """Report check mode's changes for a cluster that is not registered yet."""
    rehearsal = run.rehearsal()
    _Teams(PlannedOrganization(cluster), rehearsal, _Made(rehearsal, None), teams, adopt=False).converge(confirmed=())
    run.changes += rehearsal.changes


class _Made:
    """Tracks the objects that we own. Each is noted before it is created, so that a killed run loses none."""

    def __init__(self, run: Run, record: Record | None) -> None:
        self._run, self._record, self._changes = run, record, len(run.changes)
        self._noted = dict(record.made) if record else {}
        self._kept: dict[str, str] = {}

    def owns(self, key: str, live: Object) -> bool:
        """Say whether a live object is ours, and not somebody's replacement of the same name."""
        return self._noted.get(key) in ("", str(live["id"]))

    def keep(self, key: str, live: Object) -> None:
        self._noted[key] = self._kept[key] = str(live["id"])

    def create(self, key: str, create: Callable[[], Object]) -> None:
        self._noted[key] = ""
        self._save(self._noted)
        try:
            self.keep(key, create())
        except Refused:
            del self._noted[key]
            self._save(self._noted)
            raise

    def save(self) -> None:
        """Save the objects that this run kept, and forget the others."""
        if self._record and self._record.made != self._kept:
            if len(self._run.changes) == self._changes:
                self._run.change(self._record.subject, self._record.made, self._kept)
            self._save(self._kept)

    def _save(self, made: dict[str, str]) -> None:
        if self._record and not self._run.check_mode:
            self._record.made = dict(made)
            self._record.save()


class _Teams:
    def __init__(self, org: Organization, run: Run, made: _Made, teams: list[Object], adopt: bool) -> None:
        self._org, self._run, self._made, self._adopt = org, run, made, adopt
        self._teams = {team["name"]: team for team in teams}

    def converge(self, confirmed: Collection[str]) -> None:
        """Apply the teams. Access is revoked first and granted last, and projects never exceed their department."""
        self._claim_projects()
        for name in self._ours("project"):
            if name in self._teams:
                self._revoke(self._org.scope("project", name))
            else:
                remove_project(self._org, self._run, name, is_confirmed=name in confirmed, consent=_consent(name))
        departments = self._departments()
        projects = [self._project(team) for team in self._teams.values()]
        lowered = [request for request in map(self._lowered, projects) if request.shares]
        for request in (*lowered, *departments, *projects):
            self._ensure(request)
        for name in sorted(set(self._ours("department")) - {each.name for each in departments}):
            self._remove_department(name)
        for name in self._teams:
            self._grant(self._org.scope("project", name))

    def _ours(self, kind: str) -> list[str]:
        return [name for name, live in self._org.units(kind).items() if self._made.owns(f"{kind}/{name}", live)]

    def _claim_projects(self) -> None:
        live = self._org.units("project")
        for name in sorted(self._teams.keys() & live.keys() - set(self._ours("project"))):
            if not self._adopt:
                raise Failure(
                    f"Run:ai cluster {self._org.cluster} already has a project {name} that was not made for a team",
                    "rename the team, or take the project over with tenant_adopt (in role runai, runai_adopt).",
                )
            self._run.change(subject_of(self._org, "project", name), {"ours": False}, {"ours": True})
            self._made.keep(f"project/{name}", live[name])

    def _project(self, team: Object) -> UnitRequest:
        pool = team.get("node_pool", DEFAULT)
        share = {"gpus": 0, "gpu_limit": UNLIMITED, **{key: team[key] for key in team if key.startswith("gpu")}}
        return UnitRequest(
            "project",
            team["name"],
            self._exactly("project", team["name"], {pool: share}),
            description=team.get("description", ""),
            default_node_pools=[pool],
            department=team.get("department", DEPARTMENT),
            namespace=team.get("namespace"),
            resets_weights=True,
        )

    def _departments(self) -> list[UnitRequest]:
        """Return requests for our departments and the missing ones, each with the sum of its teams' guarantees."""
        sums: dict[str, dict[str, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
        for team in self._teams.values():
            pools = sums[team.get("department", DEPARTMENT)]
            pools[team.get("node_pool", DEFAULT)] += Decimal(str(team.get("gpus", 0)))
        requests = []
        for name, pools in sums.items():
            live = self._org.units("department").get(name)
            shares = {pool: {"gpus": plain(gpus), "gpu_limit": UNLIMITED} for pool, gpus in pools.items()}
            if not live or self._made.owns(f"department/{name}", live):
                requests.append(UnitRequest("department", name, self._exactly("department", name, shares)))
            else:
                self._check_can_guarantee(live, shares)
        return requests

    def _check_can_guarantee(self, department: Object, shares: Object) -> None:
        for pool, quota in quotas_of(department).items():
            if pool in shares and exceeds(shares[pool]["gpus"], quota["gpus"]):
                raise Failure(
                    f"Run:ai department {self._org.cluster}/{department['name']} is not ours, and has "
                    f"{quota['gpus']:g} GPUs in node pool {pool}, but its teams are guaranteed "
                    f"{shares[pool]['gpus']:g}",
                    "raise its quota with runai_department, or lower theirs.",
                )

    def _exactly(self, kind: str, name: str, shares: Object) -> Object:
        """Return the shares, plus a zero guarantee for any other node pool in which the unit has one."""
        held = quotas_of(self._org.units(kind).get(name))
        return {**{pool: {"gpus": 0} for pool, quota in held.items() if quota["gpus"]}, **shares}

    def _lowered(self, project: UnitRequest) -> UnitRequest:
        """Return a request with only the guarantees that the project lowers, in each node pool."""
        held = quotas_of(self._org.units("project").get(project.name))
        wanted = {pool: share["gpus"] for pool, share in project.shares.items() if pool in held}
        less = {pool: {"gpus": gpus} for pool, gpus in wanted.items() if gpus < held[pool]["gpus"]}
        return UnitRequest("project", project.name, less)

    def _ensure(self, request: UnitRequest) -> None:
        key, ensure = f"{request.kind}/{request.name}", partial(ensure_unit, self._org, self._run, request)
        if request.name in self._org.units(request.kind):
            self._made.keep(key, ensure())
        else:
            self._made.create(key, ensure)

    def _remove_department(self, name: str) -> None:
        live = self._org.units("department")[name]
        if projects := projects_of(self._org, live):
            self._run.warn(f"Run:ai department {self._org.cluster}/{name} stays, since it has {listed(projects)}.")
            self._made.keep(f"department/{name}", live)
        else:
            remove_department(self._org, self._run, name)

    def _wanted_rules(self, scope: Scope) -> list[Object]:
        return [new_rule(self._org, scope, member) for member in self._teams[scope.name].get("members", [])]

    def _revoke(self, scope: Scope) -> None:
        wanted = set(map(identity, self._wanted_rules(scope)))
        for live in list(self._org.rules(scope)):
            if not self._made.owns(_rule_key(scope, live), live):
                continue
            if identity(live) in wanted:
                self._made.keep(_rule_key(scope, live), live)
            else:
                remove_rule(self._org, self._run, scope, live)

    def _grant(self, scope: Scope) -> None:
        for rule in self._wanted_rules(scope):
            if not like(rule, self._org.rules(scope)):
                self._made.create(_rule_key(scope, rule), partial(ensure_rule, self._org, self._run, scope, rule))


def _consent(team: str) -> str:
    return f"-e tenant_confirm_delete_teams={team} (in role runai, runai_confirm_delete_teams)"


def _rule_key(scope: Scope, rule: Object) -> str:
    return f"access/{scope.name}/{identity(rule)}"

"""Internal: read the chosen tenants' variables, connect to their hosts, and make one plan for each host."""

from __future__ import annotations

import contextlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.files import expand_home
from ..._core.run import Run
from ..._core.variables import read_given
from ..._kube.connection import CONNECTION_OPTIONS, connect
from ..._kube.identity import check_pin, cluster_id
from ..._tenant.input.request import TenantRequest
from ..._tenant.input.variables import PREFIX, SETTINGS
from ..._tenant.reading import read_request
from ..view import fleet_view
from .host import Extent, plan_host
from .model import FleetPlan, TenantPlan, Verdict
from .rehearsal import Candidate, message_of
from .schedule import Task

_OF_A_TENANT = ("name", "variables", "origin", "answered", "search_path", "fabric")


@dataclass
class Plans:
    plans: list[FleetPlan] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    hosts: dict[str, TenantPlan] = field(default_factory=dict)
    """The plan of each tenant that is not refused, by its name in the inventory."""
    folder: Path | None = None
    """Where the plan is to be written."""


@dataclass(frozen=True)
class _Read:
    host: str
    request: TenantRequest
    run: Run
    connection: Object


def plan_fleet(params: Object, run: Run) -> Plans:
    refused: list[Task] = []
    tenants = _read_all(params, refused)
    found = Plans(folder=_folder(params["tenants"]))
    names = {*params["others"], *(str(entry["name"]).strip() for entry in params["tenants"])}
    # A run for a few tenants of a large fleet counts its capacity only if somebody is to read the plan.
    counts_capacity = run.check_mode or params["is_whole"] or bool(found.folder)
    with contextlib.ExitStack() as exits:
        hosts = _by_host(tenants, run, exits, refused)
        refused.sort(key=lambda task: task.name)
        unread = [TenantPlan(task.name, Verdict.REFUSED, refusal=task.refusal) for task in refused]
        unplaced = names.difference(each.name for candidates in hosts for each in candidates)
        for candidates in hosts:
            # A tenant that the inventory now puts on another host is one that this host's inventory lacks.
            inventory = unplaced.union(each.name for each in candidates) if params["is_whole"] else None
            plan, tasks = plan_host(candidates, Extent(counts_capacity, inventory, unread if len(hosts) == 1 else ()))
            found.plans.append(plan)
            found.tasks += tasks
            by_name = {tenant.name: tenant for tenant in plan.tenants if not tenant.refusal}
            found.hosts |= {each.host: by_name[each.name] for each in candidates if each.name in by_name}
    if unread and len(hosts) != 1:
        found.plans.append(FleetPlan("", "", unread))
    found.tasks = sorted([*found.tasks, *refused], key=lambda task: task.host)
    return found


def _folder(entries: Sequence[Object]) -> Path | None:
    """Return the first tenant_plan_dir, also of a tenant that is refused, since the plan says why."""
    for entry in entries:
        with contextlib.suppress(Failure):
            given = read_given(PREFIX, {"plan_dir": SETTINGS["plan_dir"]}, entry.get("variables") or {})
            if given.get("plan_dir"):
                return Path((entry.get("search_path") or ["."])[0]).absolute() / expand_home(given["plan_dir"])
    return None


def _read_all(params: Object, refused: list[Task]) -> list[_Read]:
    tenants, machines = [], frozenset(params["machines"])
    for entry in params["tenants"]:
        own = Run(check_mode=True)
        given = {**params, **{key: entry.get(key) for key in _OF_A_TENANT}, "state": "present", "machines": machines}
        given["kubeconfig"] = entry.get("kubeconfig") or params["kubeconfig"]
        try:
            if entry.get("error"):
                raise Failure(entry["error"])
            request = read_request(given, own)
            options = request.connection(given)
            tenants.append(
                _Read(entry["inventory_host"], request, own, {name: options[name] for name in CONNECTION_OPTIONS})
            )
        except Failure as failure:
            refused.append(Task(entry["inventory_host"], entry["name"], message_of(own, failure)))
    return tenants


def _by_host(
    tenants: Sequence[_Read], run: Run, exits: contextlib.ExitStack, refused: list[Task]
) -> list[list[Candidate]]:
    """Group the tenants by their host's ID, since several kubeconfigs may lead to one cluster."""
    by_connection: dict[str, list[_Read]] = {}
    for each in tenants:
        by_connection.setdefault(json.dumps(each.connection, sort_keys=True), []).append(each)
    hosts: dict[str, list[Candidate]] = {}
    for group in by_connection.values():
        try:
            kube = exits.enter_context(connect(group[0].connection, run))
            identity, view = cluster_id(kube), fleet_view(kube, run, [each.request.name for each in group])
        except Failure as failure:
            refused += [Task(each.host, each.request.name, message_of(run, failure)) for each in group]
            continue
        for each in group:
            try:
                check_pin(kube, each.request.settings["cluster_id"])
                hosts.setdefault(identity, []).append(Candidate(each.host, each.request, view, each.run))
            except Failure as failure:
                refused.append(Task(each.host, each.request.name, message_of(run, failure)))
    return list(filter(None, (_without_twins(candidates, refused) for candidates in hosts.values())))


def _without_twins(tenants: Sequence[Candidate], refused: list[Task]) -> list[Candidate]:
    """Refuse the inventory hosts that stand for one tenant, and return the others by name."""
    counts = Counter(each.name for each in tenants)
    for each in tenants:
        if counts[each.name] > 1:
            refusal = f"{counts[each.name]} hosts of the inventory have this tenant_name; give each its own."
            refused.append(Task(each.host, each.name, refusal))
    return sorted((each for each in tenants if counts[each.name] == 1), key=lambda each: each.name)

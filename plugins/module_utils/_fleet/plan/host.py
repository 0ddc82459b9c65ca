"""Internal: plan for the tenants of one host cluster, and say what Ansible is to run for each."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ..._core.errors import Failure
from ..._core.run import Change, Run
from ..._kube.client import Kube
from ..._kube.identity import cluster_id
from ..._kube.kinds import NODE
from ..._state.claim import Claims, total_gpus
from ..._state.guarantees import shared_gpus
from ..._state.hold import held_from
from ..._state.ledger import Ledger
from ..._state.tenant_record import read_record
from ..._systems.kai.capacity import DEFAULT_POOL, capacity_of
from ..._tenant.fences.departments import ensure_department
from ..._tenant.fences.missing import whole_ledger
from ..._tenant.remote_steps import RemoteSteps, StepPending
from .judge import Judge, Judgement, Ruling
from .model import Capacity, FleetPlan, TenantPlan, Verdict
from .rehearsal import Candidate, Rehearsal, message_of
from .schedule import Task, for_the_fabric
from .shared import carriers, distinct, finders, is_shared

_UNKNOWN = "Tenant {} could not be judged with the others, so its own task says what it does."


@dataclass(frozen=True)
class Extent:
    """Says how much of the fleet a plan reports on, beside the chosen tenants."""

    counts_capacity: bool
    inventory: Collection[str] | None
    """The names of the inventory's tenants that may be on this host, if the run is for all of them."""
    unread: Sequence[TenantPlan]
    """The tenants that were refused before they reached a host, where the run has no other host than this."""


def plan_host(tenants: Sequence[Candidate], extent: Extent) -> tuple[FleetPlan, list[Task]]:
    view, mending = tenants[0].view, Run(check_mode=True)
    try:
        ledger = whole_ledger(view, mending, RemoteSteps({}), tenants[0].request).fork(mending)
    except (Failure, StepPending) as obstacle:
        return _without_ledger(tenants, obstacle, extent)
    for warning in mending.warnings:
        view.run.warn(warning)
    judge = Judge(tenants, ledger)
    outcome = _Outcome(tenants, ledger, judge, judge.judge(), mending.changes)
    after, claims = outcome.judgement.ledger, ledger.claims()
    unread = (replace(each, before=claims.get(each.name), after=claims.get(each.name)) for each in extent.unread)
    plan = FleetPlan(
        view.configuration.host,
        cluster_id(view),
        _by_name([*(outcome.plan_of(each.name) for each in tenants), *unread]),
        outcome.shared_changes(view),
        [] if extent.inventory is None else _undeclared(view, claims, extent.inventory),
        *([_capacity(view, ledger), _capacity(view, after)] if extent.counts_capacity else []),
    )
    return plan, outcome.tasks()


class _Outcome:
    """A judgement, divided into what is each tenant's own and what they share."""

    def __init__(
        self, tenants: Sequence[Candidate], before: Ledger, judge: Judge, judgement: Judgement, mended: Sequence[Change]
    ) -> None:
        self._tenants, self._before, self._judge = {each.name: each for each in tenants}, before, judge
        self.judgement, self._mended = judgement, mended
        self._accepted = {name: each for name, each in judgement.rulings.items() if each.rehearsal.is_accepted}
        self._own: dict[str, list[Change]] = {}
        self._shared: dict[str, list[Change]] = {}
        for name, ruling in self._accepted.items():
            # The onboarding finds again what the giving back only planned.
            early = ruling.giving_back.on_host if ruling.giving_back else ()
            on_host = [*mended, *early, *(change for change in ruling.rehearsal.on_host if change not in early)]
            self._own[name], self._shared[name] = self._divided(name, on_host)
            self._own[name] += ruling.rehearsal.inside.changes

    def plan_of(self, name: str) -> TenantPlan:
        ruling, before = self.judgement.rulings[name], self._before.claims().get(name)
        found = ruling.rehearsal
        if found.refusal:
            return TenantPlan(name, Verdict.REFUSED, (), found.refusal, found.warnings, before, before)
        if found.is_unknown:
            return TenantPlan(name, Verdict.UPDATE, warnings=[_UNKNOWN.format(name)], before=before, after=before)
        differs = self._own[name] or found.inside.fault
        verdict = Verdict.CREATE if before is None else Verdict.UPDATE if differs else Verdict.UNCHANGED
        warnings = [*(ruling.giving_back.warnings if ruling.giving_back else ()), *found.warnings]
        if found.inside.fault:
            warnings.append(f"Tenant {name} would get the changes that are listed, and then fail: {found.inside.fault}")
        return TenantPlan(
            name,
            verdict,
            self._own[name],
            warnings=list(dict.fromkeys(warnings)),
            before=before,
            after=found.claim,
            waits_for=sorted(ruling.waits_for),
            description=found.description,
            summary=found.summary,
        )

    def shared_changes(self, view: Kube) -> list[Change]:
        """Compare the shared things with the ledger as the run leaves it, since each tenant saw only its own step."""
        after = self.judgement.ledger
        if after is self._before:
            return distinct(change for changes in self._shared.values() for change in changes)
        changes = [change for change in self._mended if change.subject.name not in self._own]
        for name in finders(self._shared):
            found = self._judge.rehearse(name, after, self._accepted[name].rehearsal)
            changes += self._divided(name, found.on_host)[1] if found.is_accepted else self._shared[name]
        left, claims = Run(check_mode=True), self._before.claims()
        had = [claims[name] for name in self._own.keys() & claims]
        pools = {pool for claim in had for pool in claim.queue_pools}
        for department in sorted({each for claim in had for each in claim.departments}):
            ensure_department(view, left, after.fork(left), department, pools)
        return distinct([*changes, *left.changes])

    def tasks(self) -> list[Task]:
        running = {name for name, each in self._accepted.items() if self._own[name] or _has_work(each.rehearsal)}
        carrying = carriers(self._shared, running)
        return [
            self._task(name, ruling, is_carrier=name in carrying)
            for name, ruling in self.judgement.rulings.items()
            if name in running or name in carrying or name not in self._accepted
        ]

    def _task(self, name: str, ruling: Ruling, *, is_carrier: bool) -> Task:
        host, found, claims = self._tenants[name].host, ruling.rehearsal, self._before.claims()
        if not found.is_accepted:
            return Task(host, name, found.refusal, wave=0 if found.refusal else 1, is_unknown=found.is_unknown)
        former = {*held_from(self._before.holds(), name), *(claims[name].nodes if name in claims else ())}
        others = {node for other, claim in claims.items() if other != name for node in claim.nodes}
        early = ruling.giving_back.pending if ruling.giving_back else {}
        return Task(
            host,
            name,
            fault=found.inside.fault,
            differs=bool(self._own[name] or self._shared[name] or is_carrier),
            wave=ruling.wave,
            gives_back=ruling.giving_back is not None,
            to_hold=ruling.to_hold,
            spoken_for=sorted((former & self._judge.spoken_for).difference(found.claim.nodes if found.claim else ())),
            planned=found.chosen,
            waits_for=sorted(self._tenants[each].host for each in self._all_awaited(name)),
            fabric=for_the_fabric({**found.pending, **early}, others),
        )

    def _all_awaited(self, name: str) -> set[str]:
        """Return the tenants that this one waits for, also through others."""
        awaited, rulings = set[str](), self.judgement.rulings
        fresh = set(rulings[name].waits_for)
        while fresh:
            awaited |= fresh
            fresh = {each for other in fresh for each in rulings[other].waits_for} - awaited
        return awaited - {name}

    def _divided(self, name: str, on_host: Sequence[Change]) -> tuple[list[Change], list[Change]]:
        claims = (self._before.claims().get(name), self._accepted[name].rehearsal.claim)
        nodes = {*held_from(self._before.holds(), name), *(node for claim in claims if claim for node in claim.nodes)}
        own = [change for change in on_host if not is_shared(change, name, nodes)]
        return own, [change for change in on_host if is_shared(change, name, nodes)]


def _by_name(tenants: Sequence[TenantPlan]) -> list[TenantPlan]:
    return sorted(tenants, key=lambda tenant: tenant.name)


def _has_work(found: Rehearsal) -> bool:
    # Only the role can compare a partition's ports, or a machine, with what they should be.
    return found.is_left_open or bool(found.pending) or bool(found.inside.fault)


def _without_ledger(tenants: Sequence[Candidate], obstacle: Exception, extent: Extent) -> tuple[FleetPlan, list[Task]]:
    """Refuse every tenant or, where only the fabric can tell a lost claim, leave each to its own task."""
    view, plans, tasks = tenants[0].view, [], []
    for each in tenants:
        if isinstance(obstacle, Failure):
            plans.append(TenantPlan(each.name, Verdict.REFUSED, refusal=message_of(view.run, obstacle)))
            tasks.append(Task(each.host, each.name, plans[-1].refusal))
        else:
            plans.append(TenantPlan(each.name, Verdict.UPDATE, warnings=[_UNKNOWN.format(each.name)]))
            tasks.append(Task(each.host, each.name, wave=1, is_unknown=True))
    return FleetPlan(view.configuration.host, cluster_id(view), _by_name([*plans, *extent.unread])), tasks


def _undeclared(view: Kube, claims: Claims, inventory: Collection[str]) -> list[str]:
    def is_from_an_inventory(name: str) -> bool:
        # The audit reports a record that is damaged.
        with contextlib.suppress(Failure):
            record = read_record(view, name)
            return bool(record and record.origin == "inventory")
        return False

    return sorted(filter(is_from_an_inventory, claims.keys() - set(inventory)))


def _capacity(view: Kube, ledger: Ledger) -> Capacity:
    claims, holds = list(ledger.claims().values()), ledger.holds()
    capacity, shared = capacity_of(view.find(NODE), holds), [claim for claim in claims if claim.isolation == "shared"]
    gpus = {node: count for nodes in capacity.values() for node, count in nodes.items()}
    dedicated = {node for claim in claims if claim.isolation == "dedicated" for node in claim.nodes}
    return Capacity(
        shared_gpus=shared_gpus(claims, capacity, DEFAULT_POOL),
        guaranteed_gpus=total_gpus(shared),
        dedicated_gpus=sum(gpus.get(node, 0) for node in dedicated),
        shared_nodes=sum(bool(count) for node, count in gpus.items() if node not in dedicated),
        dedicated_nodes=len(dedicated),
        held_nodes=len(holds.keys() - dedicated),
        node_pools={
            pool: Capacity(shared_gpus(claims, capacity, pool), total_gpus(shared, pool))
            for pool in sorted(set(capacity).union(*(claim.pools for claim in shared)) - {DEFAULT_POOL})
        },
    )

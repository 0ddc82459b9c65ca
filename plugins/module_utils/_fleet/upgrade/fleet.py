"""Internal: upgrade the fleet. Every tenant's plan is checked before the first is touched."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from dataclasses import replace

from ..._core.data import Object
from ..._core.errors import Failure, listed, suggestion
from ..._core.run import Deadline, Run
from ..._helm.program import Helm, helm_for
from ..._kube.client import Kube
from ..._kube.connection import connect
from ..._kube.identity import host_line
from ..._kube.lock import locked
from ..._state.claim import Claims
from ..._state.ledger import Ledger
from ..._state.restore_mark import check_not_restoring
from ..._state.tenant_record import read_record
from ..._systems.vcluster.lifecycle import lock_name
from ..._tenant.fences.right_host import check_has_tenants
from ..declared import Declared
from .batches import plan_batches, roll_out
from .plan import Plan, check_plan, plan_upgrade
from .settings import UpgradeSettings
from .snapshots import choose_store
from .tenant import begin, check_healthy, finish


def upgrade_fleet(
    kube: Kube, run: Run, declared: Declared, settings: UpgradeSettings, limit: Collection[str] | None
) -> Object:
    """Upgrade the selected tenants and return the report. A Failure after the first write carries the report too."""
    declared.check_host(kube)
    ledger, host = Ledger(kube, run), host_line(kube)
    check_has_tenants(kube, ledger, is_pinned=declared.is_pinned)
    claims = ledger.claims()
    names = _selected(claims, settings, declared.chosen, limit)
    if strangers := [name for name in names if _is_of_another_inventory(kube, declared, name)]:
        run.warn(f"Left out, since they were onboarded from an inventory but are not in this one: {listed(strangers)}.")
    plans = _checked_plans(kube, declared, settings, claims, [name for name in names if name not in strangers])
    # Those with the least to lose go first.
    due = sorted((name for name, plan in plans.items() if plan.is_due), key=lambda name: _risk(claims, name))
    # A tenant whose upgrade has not passed its gate stays a canary, or a rerun would go on to the others.
    named = [name for name in settings.canaries if name in plans and not plans[name].is_paused]
    canaries = list(dict.fromkeys([*(name for name in due if plans[name].unfinished), *named]))
    given_up = [name for name in due if plans[name].wanted == plans[name].last_good]
    batches = plan_batches(due, canaries, settings.max_batch, given_up)
    if due and (missing := [name for name in settings.canaries if name not in named]):
        run.warn(f"Canary {listed(missing)} is paused or left out of this run, which begins with {listed(batches[0])}.")
    tenants = {name: _entry(plan) for name, plan in plans.items()}
    if asleep := [name for name, plan in plans.items() if plan.is_paused and plan.needs_helm]:
        run.warn(f"Paused, and so not upgraded: {listed(asleep)}. Run this again once they are resumed.")

    def succeeds(name: str) -> bool:
        own_run = replace(run, show=lambda line: run.show(f"{name}: {line}"))
        try:
            _upgrade(own_run, declared, settings, plans[name], tenants[name])
        except Failure as failure:
            tenants[name].update(status="failed", message=run.redact(str(failure)))
        return bool(tenants[name]["status"] != "failed")

    at_once = 1 if run.check_mode else settings.max_batch
    # A canary that was upgraded earlier may have failed since, which must show before anyone is touched.
    current = [name for name in canaries if due and name not in due]
    writing = [[name for name in batch if name in due] for batch in batches]
    budget = settings.failure_budget.of(len(due))
    stopped = roll_out([current], succeeds, 0, at_once) or roll_out(writing, succeeds, budget, at_once)
    summary = [*_summary(batches, tenants), host]
    report = {"upgrade": {"batches": batches, "tenants": tenants}, "summary": summary}
    failures = [f"{name}: {entry['message']}" for name, entry in tenants.items() if entry["status"] == "failed"]
    if failures:
        verdict = stopped or "the rollout reached its end within upgrade_failure_budget, but not every tenant is well"
        advice = "Mend these and run again, or name them in upgrade_skip."
        raise Failure("\n".join([f"{verdict}. {advice}", *failures]), result=report)
    return report


def _selected(claims: Claims, settings: UpgradeSettings, only: str, limit: Collection[str] | None) -> list[str]:
    named = {
        "tenant_name": [only] if only else [],
        "upgrade_canaries": settings.canaries,
        "upgrade_skip": settings.skip,
        "upgrade_without_snapshot": settings.without_snapshot,
    }
    for variable, names in named.items():
        for name in sorted(set(names) - claims.keys()):
            raise Failure(f"{variable} has {name}, which is not onboarded.", suggestion(name, claims))
    chosen = set([only] if only else claims).intersection(claims if limit is None else limit) - set(settings.skip)
    if not chosen and (only or limit is not None):
        raise Failure("no onboarded tenant is selected", "check tenant_name, upgrade_skip and --limit.")
    return sorted(name for name in chosen if not claims[name].closing)


def _is_of_another_inventory(kube: Kube, declared: Declared, name: str) -> bool:
    """Say whether another inventory onboarded the tenant. If so, it may have been kept off this group's versions."""
    record = None if name in declared.tenants else read_record(kube, name)
    return bool(record and record.origin == "inventory")


def _checked_plans(
    kube: Kube, declared: Declared, settings: UpgradeSettings, claims: Claims, names: list[str]
) -> dict[str, Plan]:
    plans, refusals = {}, []
    with contextlib.ExitStack() as exits:
        helms: dict[str, Helm] = {}
        for name in names:
            try:
                check_not_restoring(name, claims[name])
                request = declared.request(name)
                if request.helm_binary not in helms:
                    helms[request.helm_binary] = exits.enter_context(helm_for(kube, request.helm_binary))
                helm = helms[request.helm_binary]
                plans[name] = plan_upgrade(kube, helm, request, is_paused=bool(claims[name].paused))
                if plans[name].is_due:
                    check_plan(kube, helm, plans[name])
                    if not plans[name].resumed:
                        choose_store(kube.run, plans[name], settings)
            except Failure as failure:
                refusals.append(f"{name}: {failure}")
    if refusals:
        raise Failure("\n".join(["no tenant was touched, since some cannot be upgraded.", *refusals]))
    return plans


def _upgrade(run: Run, declared: Declared, settings: UpgradeSettings, plan: Plan, entry: Object) -> None:
    """Upgrade one tenant with a client of its own, since a lock guards every write of the client that took it."""
    request = declared.request(plan.cluster.name)
    timeout = request.settings["timeout"]
    with contextlib.ExitStack() as exits:
        kube = exits.enter_context(connect(declared.connection, run))
        helm = exits.enter_context(helm_for(kube, request.helm_binary))
        if not plan.is_due:
            check_healthy(kube, run, plan, timeout)
            return
        if not run.check_mode:
            exits.enter_context(locked(kube, run, lock_name(request.namespace), Deadline(timeout)))
            # Hours may have passed since the plan was made.
            claim = Ledger(kube, run).claims().get(request.name)
            check_not_restoring(request.name, claim)
            planned, plan = plan, plan_upgrade(kube, helm, request, is_paused=bool(claim and claim.paused))
            if not claim or claim.closing or plan.is_paused or plan.installed != planned.installed:
                raise Failure("it was paused, removed or upgraded while this run waited, and was left as it is.")
        mark = begin(kube, run, plan, settings, timeout)
        entry["snapshot"] = mark.snapshot
        finish(kube, helm, run, plan, mark, settings, timeout)
        entry["status"] = "planned" if run.check_mode else "upgraded"


def _risk(claims: Claims, name: str) -> tuple[int, float, str]:
    return ("shared", "dedicated", "private").index(claims[name].isolation), claims[name].gpus, name


def _entry(plan: Plan) -> Object:
    return {
        "status": "paused" if plan.is_paused else "untouched" if plan.is_due else "current",
        "from": plan.last_good._asdict(),
        "to": plan.wanted._asdict(),
        "snapshot": None,
        "message": "",
    }


def _summary(batches: list[list[str]], tenants: Object) -> list[str]:
    if not batches:
        return ["No running tenant differs from its tenant_chart_version and tenant_kubernetes_version."]
    lines = []
    for number, batch in enumerate(batches):
        for name in batch:
            entry = tenants[name]
            steps = [
                f"{key.removesuffix('_version')} {old} to {entry['to'][key]}"
                for key, old in entry["from"].items()
                if old != entry["to"][key]
            ]
            facts = [entry["status"], *steps, *([f"snapshot {entry['snapshot']}"] if entry["snapshot"] else [])]
            lines.append(f"{f'Batch {number}' if number else 'Canary'}, {name}: {', '.join(facts)}")
    return lines

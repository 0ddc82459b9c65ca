"""Internal: keep the values that a diff hides out of a plan's refusals and warnings, which may quote any input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..._core.data import Object
from ..._core.run import Run
from ..._core.secrecy import quotable_texts
from ..._tenant.reading import free_form_values
from .fleet import Plans
from .model import TenantPlan
from .schedule import Task


def without_quotes(found: Plans, entries: Sequence[Object]) -> Plans:
    """Return the plans with such values masked. `entries` has each tenant's name and variables."""
    variables: dict[str, list[Object]] = {}
    for entry in entries:
        variables.setdefault(str(entry["name"]).strip(), []).append(entry.get("variables") or {})

    def masked(name: str, *messages: str) -> list[str]:
        own = variables.get(str(name).strip(), []) if any(messages) else []
        run = Run(secrets=quotable_texts([value for each in own for value in free_form_values(each)]))
        return list(map(run.redact, messages))

    def of_tenant(tenant: TenantPlan) -> TenantPlan:
        refusal, *warnings = masked(tenant.name, tenant.refusal, *tenant.warnings)
        return replace(tenant, refusal=refusal, warnings=warnings)

    def of_task(task: Task) -> Task:
        refusal, fault = masked(task.name, task.refusal, task.fault)
        return replace(task, refusal=refusal, fault=fault)

    plans = [replace(plan, tenants=list(map(of_tenant, plan.tenants))) for plan in found.plans]
    return replace(found, plans=plans, tasks=list(map(of_task, found.tasks)))

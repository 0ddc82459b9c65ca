"""Internal: the plan as plan.json has it, from which the text and plan.md are made.

It has no object's content, only the names of the fields that change, since it is meant to be published.
The description of the role's variable tenant_plan_dir documents each field.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..._core.data import Object
from ..._core.effects import DELETES, KINDS, Effect
from ..._core.run import Change
from ..._state.claim import Claim
from ..._tenant.input.variables import PREFIX
from .model import Capacity, FleetPlan, TenantPlan, Verdict

FORMAT = 1
DISRUPTS = "disrupts"
"""The kind of effect of a change that disrupts and does not say how."""


def document(plans: Sequence[FleetPlan]) -> Object:
    hosts = [_host(plan) for plan in sorted(plans, key=lambda plan: (plan.server, plan.cluster_id))]
    kinds = {effect["kind"] for host in hosts for effect in host["effects"]}
    return {
        "format": FORMAT,
        "totals": {verdict.value: sum(host["totals"][verdict.value] for host in hosts) for verdict in Verdict},
        "disrupts": bool(kinds - {DELETES}),
        "destroys": DELETES in kinds,
        "hosts": hosts,
    }


def _host(plan: FleetPlan) -> Object:
    return {
        "server": plan.server,
        "cluster_id": plan.cluster_id,
        "effects": _effects(plan),
        "tenants": [_tenant(tenant) for tenant in sorted(plan.tenants, key=lambda tenant: tenant.name)],
        "shared_changes": sorted(map(_change, plan.shared_changes), key=lambda each: (each["kind"], each["name"])),
        "undeclared": sorted(plan.undeclared),
        "totals": plan.totals,
        "capacity": {"before": _capacity(plan.before), "after": _capacity(plan.after)},
    }


def _effects(plan: FleetPlan) -> list[Object]:
    """List each effect once, with deletions first and then by the tenant that suffers it."""
    found: dict[tuple[str, str, str], tuple[set[str], set[str]]] = {}
    for cause, changes in [("", plan.shared_changes), *((tenant.name, tenant.changes) for tenant in plan.tenants)]:
        for effect in (effect for change in changes for effect in _effects_of(change)):
            tenant = cause if effect.tenant is None else effect.tenant
            pods, causes = found.setdefault((tenant, effect.kind, effect.what), (set(), set()))
            pods.update(effect.pods)
            causes.update(filter(None, [cause]))
    order = [*KINDS, DISRUPTS]
    return [
        {"tenant": tenant or None, "kind": kind, "what": what, "pods": sorted(pods), "caused_by": sorted(causes)}
        for key in sorted(found, key=lambda key: (key[1] != DELETES, key[0], order.index(key[1]), key[2]))
        for (tenant, kind, what), (pods, causes) in [(key, found[key])]
    ]


def _effects_of(change: Change) -> Iterator[Effect]:
    yield from change.effects
    kinds = {effect.kind for effect in change.effects}
    if change.destroys and DELETES not in kinds:
        yield Effect(DELETES, f"{'' if change.verb == 'delete' else 'data of '}{change.subject}")
    if change.disrupts and not kinds - {DELETES}:
        yield Effect(DISRUPTS, str(change.subject))


def _tenant(tenant: TenantPlan) -> Object:
    return {
        "name": tenant.name,
        "verdict": tenant.verdict.value,
        "refusal": tenant.refusal or None,
        "warnings": list(tenant.warnings),
        "waits_for": sorted(tenant.waits_for),
        "claim": {"before": _claim(tenant.before), "after": _claim(tenant.after)},
        "variables": [variable for change in tenant.changes for variable in _variables(change)],
        "changes": list(map(_change, tenant.changes)),
    }


def _variables(change: Change) -> Iterator[Object]:
    """Yield the variables that a change of the tenant's record alters. A record without an origin is only progress."""
    if change.subject.kind == "record" and "origin" in (change.after or {}):
        old, new = ({**(side or {}), "origin": None} for side in (change.before, change.after))
        for path, before, after in _differences(old, new):
            yield {"name": PREFIX + path[0], "path": list(path[1:]), "before": before, "after": after}


def _change(change: Change) -> Object:
    differences = _differences(change.before, change.after) if change.verb == "update" else ()
    return {
        "layer": change.layer,
        "kind": change.subject.kind,
        "name": change.subject.name,
        "title": str(change.subject),
        "verb": change.verb,
        "fields": [".".join(path) for path, _before, _after in differences if path],
        "disrupts": change.disrupts,
        "destroys": change.destroys,
    }


def _differences(before: Any, after: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """Yield the path and both values of each field that differs. A list counts as one value."""
    if before == after:
        return
    if (before or after) and all(side is None or isinstance(side, Mapping) for side in (before, after)):
        old, new = before or {}, after or {}
        for key in sorted({**old, **new}, key=str):
            yield from _differences(old.get(key), new.get(key), (*path, str(key)))
    else:
        yield path, before, after


def _claim(claim: Claim | None) -> Object | None:
    if claim is None:
        return None
    return {
        "isolation": claim.isolation,
        "department": claim.department or None,
        "gpus": claim.gpus,
        **({"node_pools": claim.pools} if claim.pools else {}),
        "nodes": sorted(claim.nodes),
        "pkey": hex(claim.pkey) if claim.pkey else None,
        "paused": bool(claim.paused),
    }


def _capacity(capacity: Capacity | None) -> Object | None:
    if capacity is None:
        return None
    counts = {key: value for key, value in vars(capacity).items() if key != "node_pools"}
    pools = {
        name: {key: getattr(each, key) for key in ("shared_gpus", "guaranteed_gpus", "free_gpus")}
        for name, each in capacity.node_pools.items()
    }
    return {**counts, "free_gpus": capacity.free_gpus, **({"node_pools": pools} if pools else {})}

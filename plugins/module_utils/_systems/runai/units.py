"""Internal: Run:ai's departments and projects, which its API calls units, with their GPU quotas."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..._core.data import Object, dig, merge
from ..._core.errors import Failure
from ..._core.run import Run, Subject
from ..kai.shares import UNLIMITED, exceeds
from .organization import Organization

DEFAULT = "default"
"""The name of the department and of the node pool that every cluster has."""

_SHARE_FIELDS = {"gpus": "deserved", "gpu_limit": "limit", "gpu_weight": "overQuotaWeight"}
_WEIGHT_WITHOUT_GPUS = 0.01
_NO_WEIGHT = 1
"""What the scheduler gives a unit that has no weight in a pool with adjustable ones."""
# A PUT resets whatever it leaves out.
_UPDATABLE = ("description", "resources", "defaultNodePools", "schedulingRules", "nodeTypes", "enforceRunaiScheduler")


@dataclass(frozen=True)
class UnitRequest:
    """The requested settings of a department or project. What is None or left out keeps its value."""

    kind: str
    name: str
    shares: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For each node pool, any of gpus, gpu_limit and gpu_weight."""
    description: str | None = None
    default_node_pools: list[str] | None = None
    department: str | None = None
    namespace: str | None = None
    resets_weights: bool = False
    """Whether a share without gpu_weight means no weight, rather than the one that the unit has."""


def ensure_unit(org: Organization, run: Run, request: UnitRequest) -> Object:
    kind, name = request.kind, request.name
    live = org.units(kind).get(name)
    if live:
        live = org.with_all_settings(kind, live)
        _check_can_change(org, request, live)
    wanted = _wanted(org, request, live or _new(org, request))
    before, after = live and settings_of(org, kind, live), settings_of(org, kind, wanted)
    _check_limits(request, after["quotas"])
    if before != after and run.change(subject_of(org, kind, name), before, after):
        if live:
            wanted = _update(org, request, live)
        else:
            wanted = org.api.create(f"org-unit/{kind}s", wanted, lambda: org.read_units(kind, name=name).get(name))
    org.units(kind)[name] = {"id": "", **wanted}
    return org.units(kind)[name]


def projects_of(org: Organization, department: Object) -> list[str]:
    return sorted(name for name, each in org.units("project").items() if each.get("parentId") == department["id"])


def quotas_of(unit: Object | None) -> dict[str, Object]:
    return {
        _pool_of(entry): {
            "gpus": dig(entry, "gpu.deserved", 0),
            "gpu_limit": dig(entry, "gpu.limit", UNLIMITED),
            "gpu_weight": dig(entry, "gpu.overQuotaWeight"),
        }
        for entry in dig(unit, "resources", [])
    }


def describe_unit(org: Organization, kind: str, unit: Object) -> Object:
    """Describe a unit as the modules return it."""
    described = {"id": str(unit["id"]), **settings_of(org, kind, unit)}
    return {**described, "phase": dig(unit, "status.phase", "Unknown")} if kind == "project" else described


def settings_of(org: Organization, kind: str, unit: Object) -> Object:
    settings = {
        "name": unit["name"],
        "description": dig(unit, "description", ""),
        "quotas": quotas_of(unit),
        "default_node_pools": dig(unit, "defaultNodePools", []),
    }
    if kind == "project":
        parents = (name for name, each in org.units("department").items() if each["id"] == unit.get("parentId"))
        settings["department"] = dig(unit, "parent.name") or next(parents, "")
        settings["namespace"] = dig(unit, "status.namespace") or dig(unit, "requestedNamespace", "")
    return settings


def _new(org: Organization, request: UnitRequest) -> Object:
    if not any(map(str.isalpha, request.name)):
        raise Failure(f"Run:ai refuses the {request.kind} name {request.name}", "put a letter in it.")
    unit: Object = {"name": request.name, "clusterId": org.uuid, "resources": []}
    if request.kind == "project":
        parent = org.require("department", request.department or DEFAULT)
        unit["parentId"] = parent["id"]
        if not parent["id"]:
            # Only in check mode, where planned departments have no ID to tell them apart.
            unit["parent"] = {"name": parent["name"]}
        if request.namespace:
            unit["requestedNamespace"] = request.namespace
    return unit


def _wanted(org: Organization, request: UnitRequest, unit: Object) -> Object:
    resources = {_pool_of(entry): entry for entry in dig(unit, "resources", [])}
    for pool in request.shares:
        entry = resources.get(pool) or {"nodePool": org.node_pool(pool), "gpu": {"deserved": 0}}
        changes = _with_valid_weight(org, request, pool, dig(entry, "gpu", {}))
        resources[pool] = merge(entry, {"gpu": {_SHARE_FIELDS[key]: value for key, value in changes.items()}})
    for pool in set(request.default_node_pools or ()) - resources.keys():
        org.node_pool(pool)
    given = {"description": request.description, "defaultNodePools": request.default_node_pools}
    return {**unit, **{k: v for k, v in given.items() if v is not None}, "resources": list(resources.values())}


def _with_valid_weight(org: Organization, request: UnitRequest, pool: str, held: Object) -> dict[str, float]:
    """Return the requested share. Unless a pool's weights are adjustable, Run:ai wants each equal to the guarantee."""
    share = dict(request.shares[pool])
    old_gpus: float = held.get("deserved", 0)
    gpus = share.get("gpus", old_gpus)
    if "gpu_weight" in share:
        if org.has_adjustable_weights(pool) is not False:
            return share
        if share.pop("gpu_weight") != gpus:
            raise Failure(
                f"{request.kind} {request.name} has a gpu_weight, but node pool {pool} has no adjustable weights, so "
                "its weight follows its gpus",
                "leave gpu_weight out, or turn over-quota weights on in Run:ai.",
            )
    weight = held.get("overQuotaWeight")
    if weight is None or (gpus == old_gpus and not request.resets_weights):
        return share
    follows_gpus = weight in (old_gpus, old_gpus or _WEIGHT_WITHOUT_GPUS) and not org.has_adjustable_weights(pool)
    if follows_gpus and gpus != old_gpus:
        share["gpu_weight"] = gpus
    elif not follows_gpus and request.resets_weights:
        share["gpu_weight"] = _NO_WEIGHT
    return share


def _update(org: Organization, request: UnitRequest, listed: Object) -> Object:
    """Write the request over the unit as it is now, so that nothing which others have set is lost."""
    path = f"org-unit/{request.kind}s/{listed['id']}"
    live = org.api.get(path, dict)
    wanted = _wanted(org, request, live)
    if {**live, "resources": None} == {**wanted, "resources": None}:
        changed = [entry for entry in wanted["resources"] if entry not in dig(live, "resources", [])]
        org.api.update("PATCH", f"{path}/resources", changed)
    else:
        org.api.update("PUT", path, {key: wanted[key] for key in _UPDATABLE if wanted.get(key) is not None})
    return org.api.get(path, dict)


def _check_can_change(org: Organization, request: UnitRequest, live: Object) -> None:
    subject, settings = f"{request.kind} {request.name}", settings_of(org, request.kind, live)
    if dig(live, "status.phase") == "Deleting":
        raise Failure(f"Run:ai is deleting {subject}", "wait until it is gone and run again.")
    for option, value in (("department", request.department), ("namespace", request.namespace)):
        if value and value != settings[option]:
            raise Failure(
                f"{subject} has the {option} {settings[option] or 'that Run:ai chose'}, and Run:ai cannot change that "
                f"to {value}.",
                "Keep it, or delete the project, which ends its workloads, and create it again.",
            )


def _check_limits(request: UnitRequest, quotas: Mapping[str, Object]) -> None:
    for pool in request.shares:
        gpus, limit = quotas[pool]["gpus"], quotas[pool]["gpu_limit"]
        if exceeds(gpus, limit):
            raise Failure(
                f"{request.kind} {request.name} would have gpus ({gpus:g}) above gpu_limit ({limit:g}) in node pool "
                f"{pool}",
                "lower one or raise the other.",
            )


def _pool_of(entry: Object) -> str:
    return str(dig(entry, "nodePool.name", DEFAULT))


def subject_of(org: Organization, kind: str, name: str) -> Subject:
    return Subject(f"Run:ai {kind}", f"{org.cluster}/{name}")

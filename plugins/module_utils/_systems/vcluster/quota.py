"""Internal: hold a tenant to its caps with ResourceQuotas that leave its control plane out.

Caps on pods, CPU and memory go into a quota whose scope excludes the control plane's priority class, so it starts
however far the tenant is over them. No other cap can have a scope, so the control plane's share is added to those.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import OURS
from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_applied, ensure_deleted, ensure_spec
from ..._kube.kinds import PRIORITY_CLASS, RESOURCE_QUOTA
from ..._kube.objects import is_ours, name_of
from . import headroom, usage
from .request import VCluster
from .values import CONTROL_PLANE_CLASS, SCOPED_KEYS, tenant_caps

# With other values, the chart's quota has room for the control plane, so the chart need not be rendered to see that.
_VALUES_THAT_COUNT = ("policies.resourceQuota", "policies.limitRange", "controlPlane.service", "integrations.istio")
_CONTROL_PLANE_CLASS = PRIORITY_CLASS.new(
    CONTROL_PLANE_CLASS,
    metadata={"labels": OURS},
    value=1_000_000,
    preemptionPolicy="Never",
    description="Tenants' control planes, which do not count against their tenants' quotas.",
)


@dataclass(frozen=True)
class Quotas:
    """The changes that bring a tenant's own ResourceQuotas up to date."""

    outdated: list[Object]
    """The quotas to write, in their wanted form."""
    dropped: list[Object]
    needs_class: bool = False


def plan_quotas(
    kube: Kube, cluster: VCluster, values: Object, render: Callable[[], list[Object]], *, will_restart: bool
) -> Quotas:
    """Plan the quotas, and refuse any, the chart's too, under which the control plane could not start."""
    live, caps = _own_quotas(kube, cluster), usage.amounts(tenant_caps(cluster))
    is_customised = any(dig(cluster.values, path) for path in _VALUES_THAT_COUNT)
    if not (caps or live or (will_restart and is_customised)):
        return Quotas([], [])
    manifests = render()
    charts = [each for each in manifests if each["kind"] == RESOURCE_QUOTA.name]
    keys = {*caps, *(key for each in charts for key in dig(each, "spec.hard", {}))}
    objects = _objects_share(kube, cluster, values, manifests, keys)

    specs: dict[str, Object] = {}
    pod_quota, other_quota = headroom.own_quota_names(cluster.name)
    exempt: list[str] = []
    if scoped := {key: cap for key, cap in caps.items() if key in SCOPED_KEYS}:
        exempt = _classes_to_exempt(kube, manifests, values)
        scope = {"scopeName": "PriorityClass", "operator": "NotIn", "values": exempt}
        specs[pod_quota] = {"hard": _spelt(scoped), "scopeSelector": {"matchExpressions": [scope]}}
    share = usage.total([objects, usage.pods_of_control_plane(manifests, in_a_rollout=True)])
    if others := {key: cap + share.get(key, 0) for key, cap in caps.items() if key not in scoped}:
        specs[other_quota] = {"hard": _spelt(others)}

    outdated = [
        RESOURCE_QUOTA.new(name, cluster.namespace, metadata={"labels": OURS}, spec=spec)
        for name, spec in specs.items()
        if not _has_spec(live.get(name), spec)
    ]
    if will_restart:
        headroom.check_chart_admits_itself(manifests, objects)
    headroom.check_pods_fit(kube, cluster, manifests, [*outdated, *(charts if will_restart else [])])
    return Quotas(outdated, [each for name, each in live.items() if name not in specs], CONTROL_PLANE_CLASS in exempt)


def ensure_quotas(kube: Kube, run: Run, quotas: Quotas, deadline: Deadline) -> None:
    if quotas.needs_class:
        ensure_applied(kube, run, PRIORITY_CLASS, _CONTROL_PLANE_CLASS)
    for quota in quotas.outdated:
        ensure_spec(kube, run, RESOURCE_QUOTA, quota)
        if not run.check_mode:
            headroom.wait_until_enforced(kube, quota, deadline)
    for quota in quotas.dropped:
        ensure_deleted(kube, run, RESOURCE_QUOTA, quota)


def remove_quotas(kube: Kube, run: Run, cluster: VCluster) -> None:
    for quota in _own_quotas(kube, cluster).values():
        ensure_deleted(kube, run, RESOURCE_QUOTA, quota)


def _own_quotas(kube: Kube, cluster: VCluster) -> dict[str, Object]:
    names = headroom.own_quota_names(cluster.name)
    found = kube.find(RESOURCE_QUOTA, cluster.namespace)
    return {name_of(each): each for each in found if name_of(each) in names and is_ours(each)}


def _objects_share(
    kube: Kube, cluster: VCluster, values: Object, manifests: list[Object], keys: set[str]
) -> usage.Usage:
    """Count the control plane's objects, and ask the host only for what one of the keys needs."""
    has_classes = any(".storageclass." in key for key in keys)
    storage_class = usage.storage_class_in_use(kube, cluster.name, cluster.namespace) if has_classes else ""
    share = usage.objects_of_control_plane(kube, cluster.namespace, manifests, values, storage_class)
    caps_services = tenant_caps(cluster).keys() & {"services", "count/services", "count/endpoints"}
    of_syncer = usage.services_of_syncer(kube, values) if caps_services else {}
    return usage.total([share, {key: of_syncer[key] for key in caps_services & of_syncer.keys()}])


def _classes_to_exempt(kube: Kube, manifests: list[Object], values: Object) -> list[str]:
    """Return the control plane's priority classes, and refuse one that the tenant's pods could have too."""
    classes = {dig(each, "spec.template.spec.priorityClassName", "") for each in usage.workloads_in(manifests)}
    for name in sorted(classes - {CONTROL_PLANE_CLASS}):
        if (
            name in ("", dig(values, "sync.toHost.pods.priorityClassName"))
            or dig(values, "sync.fromHost.priorityClasses.enabled")
            or dig(kube.get(PRIORITY_CLASS, name), "globalDefault")
        ):
            raise Failure(
                f"the tenant's pods can have the same priority class as its control plane ({name or 'none'}), so its "
                "quota could not leave the control plane out",
                "remove scheduling.priorityClassName from its values.",
            )
    return sorted(classes)


def _has_spec(live: Object | None, spec: Object) -> bool:
    """Say whether a live quota has this spec. Amounts are compared by value, since the API server reformats them."""
    sides = [{**side, "hard": usage.amounts(dig(side, "hard", {}))} for side in (dig(live, "spec", {}), spec)]
    return sides[0] == sides[1]


def _spelt(caps: usage.Usage) -> dict[str, str]:
    return {key: headroom.spelt(key, amount) for key, amount in caps.items()}

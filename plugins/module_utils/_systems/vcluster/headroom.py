"""Internal: make sure that no quota or limit range in a tenant's namespace blocks its control plane, or Helm."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from decimal import Decimal

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import SYNCED_LABEL
from ..._core.run import Deadline
from ..._helm.release import Release
from ..._kube.client import Kube
from ..._kube.kinds import POD, RESOURCE_QUOTA
from ..._kube.objects import full_name, name_of, namespace_of
from ..._kube.wait import Wait
from . import usage
from .caps import is_in_bytes
from .request import VCluster
from .values import CHART_QUOTA, SCOPED_KEYS

_WHERE_CAPS_GO = "tenant_quota (the module's quota), to which the control plane's share is added"
_KEYS_OF_OUR_WRITES = ("secrets", "count/secrets", "configmaps", "count/configmaps")
# One for our write, and one in case the tenant's syncer is quicker.
_ROOM = 2


def own_quota_names(name: str) -> tuple[str, str]:
    """Return the names of the quota on a tenant's pods, and of the one on all else."""
    return f"{name}-pod-caps", f"{name}-caps"


def spelt(key: str, amount: Decimal) -> str:
    """Format an amount as a quantity, rounded up to the thousandths that the API server keeps."""
    for unit, size in (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20)) if amount and is_in_bytes(key) else ():
        if int(amount) // size * size == amount:
            return f"{int(amount) // size}{unit}"
    return str(int(amount)) if amount == int(amount) else f"{math.ceil(amount * 1000)}m"


def check_chart_admits_itself(manifests: list[Object], objects: usage.Usage) -> None:
    """Refuse a release whose own ResourceQuota or LimitRange forbids a part of it."""
    share = usage.total([objects, usage.pods_of_control_plane(manifests)])
    hard = {key: cap for each in manifests if _covers_all(each) for key, cap in _hard(each).items()}
    for key in sorted(hard.keys() & share.keys()):
        if hard[key] < share[key]:
            raise Failure(
                f"{CHART_QUOTA} allows {spelt(key, hard[key])} of {key}, and the tenant's own API needs "
                f"{spelt(key, share[key])}",
                f"leave that key out of the Helm values, and set it in {_WHERE_CAPS_GO}.",
            )
    limit_range = usage.container_limits_in(manifests)
    for workload in usage.workloads_in(manifests):
        spec = workload["spec"]["template"]["spec"]
        for container in [*dig(spec, "initContainers", []), *spec["containers"]]:
            for fault in _faults(usage.container_usage(container, limit_range), limit_range, hard):
                raise Failure(
                    f"container {container['name']} of its control plane {fault}, so the host would refuse its pod",
                    "change that container's resources in the Helm values, or policies.limitRange.",
                )


def check_pods_fit(kube: Kube, cluster: VCluster, manifests: list[Object], quotas: list[Object]) -> None:
    """Refuse a cap that the tenant's running pods fill so far that a restarted control plane would not get in."""
    own = usage.pods_of_control_plane(manifests)
    caps = [(key, cap) for each in quotas if _covers_all(each) for key, cap in _hard(each).items() if key in own]
    running = "status.phase!=Succeeded,status.phase!=Failed"
    pods = kube.find(POD, cluster.namespace, labels=SYNCED_LABEL, fields=running) if caps else []
    used = usage.total(usage.pod_usage(pod["spec"], {}) for pod in pods)
    for key, cap in caps:
        if used.get(key, 0) + own[key] > cap:
            other_way = f", or set it in {_WHERE_CAPS_GO}" if key in SCOPED_KEYS else ""
            raise Failure(
                f"its pods use {spelt(key, used[key])} of {key}, so under the new cap its control plane could not "
                "restart",
                f"lower the cap once it uses less or while it is paused{other_way}.",
            )


def check_can_restart(kube: Kube, release: Release) -> None:
    """Refuse to restart a control plane whose new pod a quota that is already exceeded would keep out."""
    own = usage.pods_of_control_plane(release.manifests)
    for quota in filter(_covers_all, kube.find(RESOURCE_QUOTA, release.namespace)):
        used = usage.amounts(dig(quota, "status.used", {}))
        for key, cap in _hard(quota).items():
            if key in own and used.get(key, 0) > cap:
                raise Failure(
                    f"it uses {spelt(key, used[key])} of {key}, and ResourceQuota {full_name(quota)} allows "
                    f"{spelt(key, cap)}, so its control plane could not restart",
                    "onboard it first, or raise that cap.",
                )


@contextlib.contextmanager
def room_for_our_writes(kube: Kube, name: str, namespace: str, deadline: Deadline) -> Iterator[None]:
    """Raise the caps on Secrets and ConfigMaps for a moment, if a tenant at its cap would block Helm or a snapshot."""
    with contextlib.ExitStack() as exits:
        for quota in kube.find(RESOURCE_QUOTA, namespace):
            hard, used = dig(quota, "spec.hard", {}), usage.amounts(dig(quota, "status.used", {}))
            needed = {key: used[key] + _ROOM for key in _KEYS_OF_OUR_WRITES if key in used and key in hard}
            raised = {key: spelt(key, cap) for key, cap in needed.items() if cap > _hard(quota)[key]}
            if raised and name_of(quota) in (f"vc-{name}", *own_quota_names(name)):
                exits.callback(_swap_caps, kube, quota, raised, hard)
                _swap_caps(kube, quota, {key: hard[key] for key in raised}, raised)
                wait_until_enforced(kube, quota, deadline)
        yield


def wait_until_enforced(kube: Kube, quota: Object, deadline: Deadline) -> None:
    """Wait for the quota's status, which is what admission reads."""

    def pending(found: list[Object]) -> str | None:
        is_behind = any(dig(each, "status.hard") != dig(each, "spec.hard") for each in found)
        return "the host's controller manager has not counted it yet" if is_behind else None

    waiting = Wait(kube.run, f"ResourceQuota {full_name(quota)}", deadline)
    waiting.watch(kube, RESOURCE_QUOTA, namespace_of(quota), pending, name=name_of(quota))


def _swap_caps(kube: Kube, quota: Object, old: Object, new: Object) -> None:
    """Give the caps that still have their old amount the new one. Helm may have set others meanwhile."""

    def changes_for(live: Object) -> Object:
        changes = {key: new[key] for key, cap in usage.amounts(old).items() if _hard(live).get(key) == cap}
        return changes and {"spec": {"hard": changes}}

    kube.edit(RESOURCE_QUOTA, name_of(quota), namespace_of(quota), changes_for)


def _covers_all(item: Object) -> bool:
    return item["kind"] == RESOURCE_QUOTA.name and not dig(item, "spec.scopes") and not dig(item, "spec.scopeSelector")


def _hard(quota: Object | None) -> usage.Usage:
    return usage.amounts(dig(quota, "spec.hard", {}))


def _faults(container: usage.Usage, limit_range: Object, hard: usage.Usage) -> Iterator[str]:
    least, most = (usage.amounts(dig(limit_range, bound, {})) for bound in ("min", "max"))
    for name in ("cpu", "memory", "ephemeral-storage"):
        request, limit = container.get(f"requests.{name}", Decimal()), container.get(f"limits.{name}")
        if limit is not None and request > limit:
            yield f"requests {spelt(name, request)} of {name} and would get a limit of {spelt(name, limit)}"
        if request < least.get(name, 0):
            yield f"requests less {name} than policies.limitRange.min"
        if limit is not None and limit > most.get(name, limit):
            yield f"has a higher limit of {name} than policies.limitRange.max"
    for key in sorted(hard.keys() & SCOPED_KEYS - {"pods", "count/pods", *container}):
        yield f"sets no {key}, which {CHART_QUOTA} caps"

"""Internal: audit the fleet, and gather what every report is made from."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from functools import partial

from ..._core.data import Object
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.identity import cluster_id
from ..._kube.objects import namespace_of
from ..._kube.view import View, WideView
from ..._state.gpu_quota import cap_in, plain_gpus
from ..._state.ledger import claimed_names
from ..._systems.kai.capacity import DEFAULT_POOL
from ..._systems.kai.queue import owner_of_queue
from ..._systems.kai.shares import UNLIMITED
from ..._systems.vcluster.request import default_namespace
from ..declared import Declared
from ..view import fleet_view
from .backups import check_backups, last_backups
from .checks import FLEET, Result, guarded
from .credentials import Neighbours
from .driver import check_gpu_driver
from .enforcement import check_enforcement
from .expiry import check_site_expiry
from .fabric import check_fabric
from .health import check_rollouts, check_stacks
from .holds import check_held_nodes, check_node_policy, check_pool, held_rows
from .node_health import check_gpu_health
from .node_pools import check_node_pools, node_pool_rows, tenant_pool_rows
from .orphans import check_orphans
from .probes import probe_rows
from .rdma import check_device_plugin
from .runtime import check_default_runtime
from .sampling import Sampler
from .scope import Scope, read_scope
from .settings import AuditSettings
from .shares import check_departments, check_gap, check_own_capacity, check_policy, check_shared_capacity
from .tenant import Examined, Site, examine_tenant
from .topology import check_topology
from .usage import HOST, Usage, read_queues, read_usage, tidy
from .verdict import by_check, judge, plain_text, worst

FORMAT = 1
_TENANTS_AT_ONCE = 6
_RETRY_SECONDS = 15
_MOST_OTHERS_READ = 10


def audit_fleet(client: Kube, run: Run, declared: Declared, settings: AuditSettings, params: Object) -> Object:
    now, writing, run = datetime.now(timezone.utc), run, run.rehearsal()
    conditions = declared.setting("", "node_conditions")
    kube = fleet_view(client, run, _likely_audited(client, declared, params["limit"]), reads_pods=True)
    kube.recovery_seconds = _RETRY_SECONDS
    scope = read_scope(kube, run, declared, params["limit"], is_whole=settings.whole_inventory)
    # A few tenants of a large fleet are audited without reading the others' pods and kubeconfigs.
    is_partial = len(scope.left_out) > _MOST_OTHERS_READ and not isinstance(kube, WideView)
    usage, queues = _host_usage(kube, scope, is_partial=is_partial), read_queues(kube)
    neighbours = Neighbours(kube, scope.claims.keys(), scope.audited if is_partial else None)
    answered, sampler = frozenset(params["answered"] or ()), Sampler(len(scope.audited))
    site = Site(kube, declared, answered, scope, neighbours, sampler, settings.certificate_days, now)
    with ThreadPoolExecutor(_TENANTS_AT_ONCE) as pool:
        examined = list(pool.map(partial(examine_tenant, site, run), scope.audited))
    results = list(_check_host(kube, run, scope, usage, params["fabric_audit"]))
    held = held_rows(kube, scope, conditions)
    results += check_held_nodes(scope.holds, held)
    results += guarded(
        ["gpu-health"], FLEET, lambda: check_gpu_health(kube, FLEET, conditions, now, scope.gpus_had, scope.holds)
    )
    results += guarded(["expiry"], FLEET, lambda: check_site_expiry(kube, settings.certificate_days, now))
    closed = [each.name for each in examined if not each.spec.rdma and each.spec.isolation != "private"]
    results += guarded(["rdma"], FLEET, lambda: check_device_plugin(kube, closed))
    results += guarded(["backup"], FLEET, lambda: check_backups(kube, scope, settings.backup_hours, now))
    # Last, so that the probe's pods are in no other check's view.
    results += guarded(["network-enforcement"], FLEET, lambda: check_enforcement(client, writing, declared, scope))

    tenants = [_tenant_row(scope, usage, each) for each in examined]
    for row, each in zip(tenants, examined):
        results += each.results
        if row["isolation"] in ("dedicated", "private") and row["allocated"] is not None:
            own_nodes = (each.usage or usage).nodes
            results += check_own_capacity(each.name, scope.claims[each.name], row["guaranteed"], own_nodes)
    verdict = judge(results, settings.fail_on)
    checks, left_out = by_check(verdict["results"]), set(scope.left_out)
    for row in tenants:
        row["status"] = worst(each["status"] for own in checks.get(row["name"], {}).values() for each in own)
    node_pools = node_pool_rows(scope.claims, usage.nodes, is_partial=is_partial)
    if is_partial:
        usage.nodes = [node for node in usage.nodes if node["used"] or node["owner"] in scope.audited]
        queues = _with_ancestors(queues, scope.audited)
    private = {each.name: each.usage for each in examined if each.usage}
    pending = [pod for pod in usage.pending if pod["tenant"] not in left_out]
    pending += [pod for each in examined for pod in (each.usage.pending if each.usage else each.refused)]
    report: Object = plain_text(
        {
            "format": FORMAT,
            "time": f"{now:%Y-%m-%dT%H:%M:%SZ}",
            "host": client.configuration.host,
            "cluster_id": cluster_id(client),
            "left_out": scope.left_out,
            "is_partial": is_partial,
            **verdict,
            "probes": probe_rows(results),
            "tenants": tenants,
            "node_pools": node_pools,
            "nodes": [{**node, "cluster": name} for name, own in {"": usage, **private}.items() for node in own.nodes],
            "backups": last_backups(kube, scope),
            "held": held,
            "queues": [
                *({**queue, "cluster": ""} for queue in queues),
                *({**queue, "cluster": each.name} for each in examined for queue in each.queues),
            ],
            "pending": sorted(pending, key=lambda pod: (pod["tenant"], pod["pod"])),
        }
    )
    return report


def _likely_audited(kube: Kube, declared: Declared, limit: Collection[str] | None) -> Collection[str]:
    if declared.chosen:
        return [declared.chosen]
    return {*declared.tenants, *claimed_names(kube)} if limit is None else limit


def _host_usage(kube: View, scope: Scope, *, is_partial: bool) -> Usage:
    tenants = {default_namespace(name): name for name in scope.origins}
    owners = {node: name for name, claim in scope.claims.items() for node in claim.nodes}
    return read_usage(
        kube,
        lambda pod: tenants.get(namespace_of(pod) or "", HOST),
        lambda node: owners.get(node, ""),
        scope.holds,
        list(map(default_namespace, scope.audited)) if is_partial else [None],
    )


def _with_ancestors(queues: list[Object], names: Collection[str]) -> list[Object]:
    parents = {queue["name"]: queue["parent"] for queue in queues}
    kept = {name for name in parents if owner_of_queue(name) in names}
    while above := {parents[name] for name in kept if name in parents} - kept:
        kept |= above
    return [queue for queue in queues if queue["name"] in kept]


def _check_host(kube: Kube, run: Run, scope: Scope, usage: Usage, fabric_audit: Object | None) -> Iterator[Result]:
    yield from (check_gap(gap, FLEET) for name, gap in scope.gaps.items() if name not in scope.audited)
    yield from guarded(["admission-policy"], FLEET, lambda: check_policy(kube, scope.claims))
    yield from guarded(["node-policy"], FLEET, lambda: check_node_policy(kube))
    yield from guarded(["pool"], FLEET, lambda: check_pool(kube))
    yield from guarded(["departments"], FLEET, lambda: check_departments(kube, scope.claims))
    yield from check_shared_capacity(scope.claims, usage.nodes)
    yield from guarded(["node-pools"], FLEET, lambda: check_node_pools(kube, scope.claims))
    yield from guarded(["fabric"], FLEET, lambda: check_fabric(kube, run, scope, fabric_audit))
    yield from guarded(["default-runtime"], FLEET, lambda: check_default_runtime(kube))
    yield from guarded(["topology"], FLEET, lambda: check_topology(kube))
    yield from guarded(["gpu-driver"], FLEET, lambda: check_gpu_driver(kube))
    yield from (each.redacted(run) for each in guarded(["stacks"], FLEET, lambda: check_stacks(kube, run, FLEET)))
    yield from guarded(["rollouts"], FLEET, lambda: check_rollouts(kube, FLEET))
    yield from guarded(["orphans"], FLEET, lambda: check_orphans(kube, scope))


def _tenant_row(scope: Scope, on_host: Usage, examined: Examined) -> Object:
    """Return a tenant's row of the report. A number is None if it is unknown, and the cap also if there is none."""
    name, spec, claim = examined.name, examined.spec, scope.claims.get(examined.name)
    is_private = claim is not None and claim.isolation == "private"
    usage = examined.usage if is_private else on_host
    limits = [cap_in(spec, pool) for pool in (claim.guarantees if claim else [DEFAULT_POOL])]
    caps = [] if UNLIMITED in limits else [sum(limits)]
    if claim and claim.isolation != "shared" and usage:
        caps.append(sum(node["gpus"] for node in usage.nodes if node["owner"] == name))
    capped = 0 if claim and claim.paused else min(caps, default=None)
    guaranteed: float | None = claim.gpus if claim else 0
    if is_private:
        guaranteed = capped if spec.gpus is None else plain_gpus(spec)
    numbers = {
        "guaranteed": guaranteed,
        "capped": capped,
        "allocated": usage.allocated[name] if usage else None,
        "requested": usage.requested[name] if usage else None,
    }
    state = "absent" if claim is None else "closing" if claim.closing else "paused" if claim.paused else "present"
    return {
        "name": name,
        "state": state,
        "origin": scope.origins.get(name, ""),
        "pkey": hex(claim.pkey) if claim and claim.pkey else "",
        "node_pools": tenant_pool_rows(name, spec, claim, on_host) if claim else [],
        "rdma": bool(spec.rdma),
        **{key: getattr(claim, key, "") for key in ("isolation", "department", "runai")},
        **{key: None if number is None else tidy(number) for key, number in numbers.items()},
    }

"""Internal: the order of onboarding. Each step leaves a safe state, and the next run goes on from it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from .._data import Object
from .._errors import Failure
from .._helm.program import Helm
from .._kai.shares import UNLIMITED, amount
from .._kube.client import Kube
from .._kube.connection import connect
from .._kube.kinds import NODE
from .._kube.lock import rehearse_then_apply
from .._kube.objects import name_of
from .._run import Deadline, Run
from .._vcluster.access import Access, ensure_access, may_reach, tenant_connection
from .._vcluster.install import Installed, ensure_release
from .._vcluster.lifecycle import lock_name, summary
from .._vcluster.request import default_namespace
from . import kubeconfig_file, preflight
from .claims import gpus_of, grant
from .groups import ensure_groups, has_groups
from .ledger import Claim, Claims, Ledger
from .namespace import check_namespace, ensure_tenant_namespace
from .nodes import hand_over, leaving_nodes, take_back
from .order import Order
from .policy import ensure_policy
from .queues import check_queues_are_free, ensure_department, ensure_tenant_queue
from .record import read_record, write_record
from .spec import Tenant, checked_tenant


@dataclass(frozen=True)
class _Fenced:
    tenant: Tenant
    claim: Claim
    installed: Installed


def onboard(kube: Kube, helm: Helm, run: Run, order: Order) -> Object:
    deadline = Deadline(order.settings["timeout"])
    kubeconfig_file.check_writable(order.kubeconfig_path)
    lock = lock_name(default_namespace(order.name))
    fenced = rehearse_then_apply(kube, run, lock, deadline, partial(_on_host, kube, helm, order, deadline))
    tenant = fenced.tenant

    access = ensure_access(kube, run, tenant.cluster, fenced.installed, deadline, wait=order.settings["wait"])
    if access.kubeconfig:
        kubeconfig_file.ensure_file(run, order.kubeconfig_path, access.kubeconfig)
    _inside(kube, run, tenant, access)
    return {
        "name": tenant.name,
        **{key: tenant.spec[key] for key in ("isolation", "department", "gpu_limit")},
        "gpus": fenced.claim.gpus,
        "nodes": fenced.claim.nodes,
        "queue": tenant.name,
        **summary(tenant.cluster, fenced.installed, access),
        "kubeconfig_path": str(order.kubeconfig_path),
    }


def _on_host(kube: Kube, helm: Helm, order: Order, deadline: Deadline, run: Run) -> _Fenced:
    name, stored = order.name, read_record(kube, order.name)
    record = order.decide(run, stored)
    tenant = checked_tenant(order, record.spec)
    _check_reach(tenant)
    preflight.check_host(kube, run, tenant, network_policy_enforced=order.settings["network_policy_enforced"])

    ledger = Ledger(kube, run)
    wanted = _claim(kube, ledger, order, tenant)
    write_record(kube, run, name, stored, record)

    ensure_policy(kube, run)
    ensure_tenant_namespace(kube, run, tenant)
    ensure_department(kube, run, ledger, wanted.department)
    ensure_tenant_queue(kube, run, tenant, wanted.gpus)
    # New nodes first, so that pods on the old ones have somewhere to go.
    hand_over(kube, run, name, tenant.namespace, wanted.nodes, deadline)
    claims = ledger.claims()
    take_back(kube, run, name, tenant.namespace, leaving_nodes(kube, name, claims, wanted.nodes), deadline)
    if claims[name] != wanted:
        for department in claims[name].former_departments:
            ensure_department(kube, run, ledger, department)
        ledger.update(name, lambda _claims: wanted)
        ensure_department(kube, run, ledger, wanted.department)

    return _Fenced(tenant, wanted, ensure_release(kube, helm, run, tenant.cluster, deadline))


def _claim(kube: Kube, ledger: Ledger, order: Order, tenant: Tenant) -> Claim:
    """Reserve what the tenant wants on top of what it holds, and return what it wants."""
    spec, nodes = tenant.spec, preflight.wanted_nodes(kube, tenant)
    gpus, limit = spec["gpus"], amount("tenant_gpu_limit", "gpu", spec["gpu_limit"])
    if gpus is None:
        gpus = sum(map(gpus_of, nodes)) if limit == UNLIMITED else min(sum(map(gpus_of, nodes)), limit)
    wanted = Claim(spec["isolation"], spec["department"], gpus, sorted(spec["nodes"]))

    def decide(claims: Claims) -> Claim:
        held = claims.get(tenant.name)
        granted = grant(tenant.name, wanted, claims, None if order.settings["overcommit"] else partial(kube.find, NODE))
        preflight.check_claimable(kube, tenant, [node for node in nodes if not held or name_of(node) not in held.nodes])
        check_namespace(kube, tenant, is_claimed=held is not None)
        if not held or held.department != wanted.department:
            check_queues_are_free(kube, tenant)
        return granted

    ledger.update(tenant.name, decide)
    return wanted


def _check_reach(tenant: Tenant) -> None:
    if has_groups(tenant) and not may_reach(tenant.cluster):
        raise _out_of_reach()


def _inside(kube: Kube, run: Run, tenant: Tenant, access: Access) -> None:
    if access.is_reachable and access.kubeconfig:
        with connect(tenant_connection(kube, access.kubeconfig), run) as inside:
            ensure_groups(inside, run, tenant)
    elif run.check_mode and not access.is_ready:
        ensure_groups(None, run, tenant)
    elif has_groups(tenant) and access.is_ready:
        raise _out_of_reach()


def _out_of_reach() -> Failure:
    return Failure(
        "its groups and stacks are set up through its own API, which a ClusterIP hides from this machine; "
        "set tenant_expose.type to node_port, load_balancer, ingress, tls_route or route, "
        "or run inside the host cluster."
    )

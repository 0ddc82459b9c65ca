"""Internal: what onboarding does through a tenant's own API."""

from __future__ import annotations

import contextlib

from .._core.data import Object
from .._core.errors import Failure
from .._core.run import Deadline, Run, Subject
from .._helm.program import Helm, helm_for
from .._kube.client import Kube
from .._state.claim import Claim
from .._state.tenant_record import Record
from .._systems.vcluster.access import Access, may_reach
from .access.groups import ensure_groups, has_groups
from .access.revoke import revoke_access
from .access.token import demands_token
from .apps.runai import ensure_runai
from .apps.stacks import check_stacks, ensure_stacks
from .apps.syncer_repairs import ensure_syncer_repairs
from .fences.images import ensure_pulls_inside
from .fences.queues import ensure_own_queues
from .hardware import packages as node_packages
from .hardware.machines import change_machines
from .input.request import TenantRequest
from .input.tenant import Tenant
from .lease import connect_inside
from .remote_steps import RemoteSteps


def check_inside(helm: Helm, run: Run, request: TenantRequest, tenant: Tenant, stored: Record | None) -> None:
    """What can be refused before the first write."""
    # Access that was granted is taken back through that API too.
    if (_has_work_inside(tenant) or (stored and _grants_access(stored.spec))) and not may_reach(tenant.cluster):
        raise _out_of_reach()
    check_stacks(None if stored else helm, run, request, tenant)


def ensure_inside(
    kube: Kube,
    run: Run,
    remote: RemoteSteps,
    request: TenantRequest,
    tenant: Tenant,
    held: Claim,
    access: Access,
    deadline: Deadline,
) -> Object:
    """The phase and outputs of each stack. In check mode, a cluster that is not up is planned for as an empty one."""
    if not access.is_reachable:
        if access.is_ready and _has_work_inside(tenant):
            raise _out_of_reach()
        if access.is_ready or not run.check_mode:
            return {}
    with contextlib.ExitStack() as stack:
        inside = None
        if access.admin_kubeconfig:
            inside = stack.enter_context(connect_inside(kube, run, access.admin_kubeconfig))
            revoke_access(inside, run, tenant)
            ensure_pulls_inside(inside, run, tenant)
        if tenant.is_private:
            change_machines(inside, run, remote, request, held, tenant.spec["nodes"])
            ensure_own_queues(inside, run, tenant)
            _ensure_node_packages(inside, run, tenant, deadline)
        ensure_syncer_repairs(kube, inside, run, request, tenant)
        helm = stack.enter_context(helm_for(inside or kube, request.helm_binary))
        runai = ensure_runai(kube, inside, helm, run, request, tenant)
        stacks = ensure_stacks(inside, helm, run, request, tenant)
        # People are shut out before anything can fail, and let in only after all has worked.
        ensure_groups(inside, run, tenant)
    return {**runai, **stacks}


def _ensure_node_packages(inside: Kube | None, run: Run, tenant: Tenant, deadline: Deadline) -> None:
    entries = tenant.spec["node_packages"]
    if inside:
        node_packages.ensure(inside, run, tenant.name, entries, node_packages.ALL_NODES, deadline)
    else:
        for entry in entries:
            run.change(Subject("node packages", entry["name"]), None, {"name": entry["name"]})


def _has_work_inside(tenant: Tenant) -> bool:
    spec = tenant.spec
    return tenant.is_private or _grants_access(spec) or bool(spec["stacks"] or spec["runai"])


def _grants_access(spec: Object) -> bool:
    return has_groups(spec) or demands_token(spec)


def _out_of_reach() -> Failure:
    return Failure(
        "its groups, token, stacks and private nodes are set up and taken back through its own API, which a ClusterIP "
        "hides from here",
        "set tenant_expose.type to node_port, load_balancer, ingress, tls_route or route, or run inside the host "
        "cluster.",
    )

"""Internal: the order of onboarding on the host. Each step leaves a safe state, and the next run goes on from it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._core.run import Deadline, Run
from .._helm.program import Helm
from .._kube.client import Kube
from .._state.claim import Claim
from .._state.ledger import Ledger
from .._state.tenant_record import Record, note_progress, read_record, write_record
from .._systems.platform.licence import ensure_licence, remove_licence
from .._systems.vcluster.install import Installed, ensure_release, paused_release
from .._systems.vcluster.rules import licensed_features
from .._systems.vcluster.workload import find_workload, is_stopped, pause
from .access.authentication import ensure_authentication
from .access.revoke import has_to_revoke, revoke_first, waits_for_runai
from .fences.control_plane_nodes import close_control_plane_nodes
from .fences.gpu_fractions import with_fractions_decided
from .fences.images import ensure_pulls_on_host
from .fences.missing import check_nothing_is_lost
from .fences.namespace import ensure_tenant_namespace
from .fences.policy import ensure_policy
from .fences.pool import ensure_pool
from .fences.preflight import check_host
from .fences.reserve import reserve
from .hardware.handover import Handover
from .hardware.machines import were_reset
from .hardware.own_packages import check_own_packages
from .hardware.private_endpoint import check_endpoint_stays
from .input.request import TenantRequest
from .input.tenant import Tenant, checked_tenant, warn_of_idle_variables
from .inside import check_inside
from .pausing import GRACE_SECONDS, Pause, choose_pause, how_to_resume, without_gpus
from .remote_steps import RemoteSteps


@dataclass(frozen=True)
class Fenced:
    tenant: Tenant
    record: Record
    held: Claim
    wanted: Claim
    installed: Installed


def ensure_on_host(
    kube: Kube, helm: Helm, run: Run, remote: RemoteSteps, request: TenantRequest, ledger: Ledger, deadline: Deadline
) -> Fenced:
    name, stored = request.name, read_record(kube, request.name)
    check_nothing_is_lost(kube, request, stored)
    record = request.decide(run, stored)
    tenant = checked_tenant(request, record.spec)
    warn_of_idle_variables(run, record.spec)
    check_host(kube, run, request, tenant, stored)
    check_endpoint_stays(kube, request, tenant, stored, ledger.claims().get(name))
    if run.check_mode:
        check_inside(helm, run, request, tenant, stored)
        check_own_packages(kube, run, request, tenant, stored)

    handover = Handover(kube, run, remote, request, ledger, deadline)
    paused = choose_pause(run, request, tenant, ledger.claims().get(name))
    tenant = without_gpus(tenant) if paused.by else tenant
    is_revoking = has_to_revoke(kube, tenant, stored, may_wake=paused.may_wake)
    tenant = with_fractions_decided(kube, tenant, may_refuse=not is_revoking and not paused.by)
    record = replace(record, has_cluster=stored.has_cluster if stored else False, is_revoking=is_revoking)
    held, wanted = reserve(kube, run, ledger, remote, request, tenant)
    wanted = replace(wanted, paused=paused.by)
    write_record(kube, run, name, stored, record)
    # Access goes before any step that can fail or wait.
    if is_revoking and revoke_first(kube, run, tenant) and not waits_for_runai(stored, record):
        record = note_progress(kube, run, name, record, is_revoking=False)
    if not tenant.cluster.gets_licence:
        remove_licence(kube, run, tenant.namespace)
    if paused.by:
        held = handover.amend(lambda claim: replace(claim, paused=paused.by))
        pause(kube, run, name, tenant.namespace, deadline, GRACE_SECONDS)

    ensure_policy(kube, run)
    ensure_tenant_namespace(kube, run, tenant)
    closed = close_control_plane_nodes(kube, run, ledger, tenant)
    ensure_pulls_on_host(kube, run, tenant)
    ensure_authentication(kube, run, tenant)
    if tenant.is_private:
        held = handover.change_machines(held, wanted.nodes, were_reset(remote, request, held, wanted.nodes))
    else:
        held = handover.change(tenant, held, wanted)
    # The claim stays paused until the cluster is awake, so that a run stopped before that leaves no pause "by hand".
    held = handover.finish(held, replace(wanted, paused=held.paused))
    ensure_pool(kube, run, ledger, closed)

    if tenant.cluster.gets_licence:
        feature = next(licensed_features(tenant.cluster.values), "it")
        platform = ensure_licence(kube, run, tenant.namespace, request.settings["licence"], feature)
        tenant = replace(tenant, cluster=replace(tenant.cluster, platform_host=platform))
    installed = _ensure_cluster(kube, helm, run, tenant, paused, deadline)
    record = note_progress(kube, run, name, record, has_cluster=True)
    if held.paused != wanted.paused:
        held = handover.amend(lambda claim: replace(claim, paused=wanted.paused))
    return Fenced(tenant, record, held, wanted, installed)


def _ensure_cluster(kube: Kube, helm: Helm, run: Run, tenant: Tenant, paused: Pause, deadline: Deadline) -> Installed:
    workload = None if paused.may_wake else find_workload(kube, tenant.name, tenant.namespace)
    if workload and (paused.by or is_stopped(workload)):
        if not paused.by:
            run.warn(f"Tenant {tenant.name} was paused by hand, and stays so. {how_to_resume(tenant.name)}")
        return paused_release(kube, helm, run, tenant.cluster)
    installed = ensure_release(kube, helm, run, tenant.cluster, deadline, may_wake=paused.may_wake)
    if paused.by:
        # The chart cannot install a cluster that is paused.
        pause(kube, run, tenant.name, tenant.namespace, deadline, GRACE_SECONDS)
    return replace(installed, is_paused=bool(paused.by))

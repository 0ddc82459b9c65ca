"""Internal: a tenant's own Kubernetes cluster, as a Helm release of vCluster."""

from __future__ import annotations

from dataclasses import replace

from .._core.data import Object
from .._core.errors import Failure, listed
from .._core.input import mapping, options
from .._helm.release import find_release
from .._kube.objects import name_of, namespace_of
from .._state.claim import Claim, Claims
from .._state.restore_mark import awaits_data
from .._state.tenant_record import note_progress
from .._systems.platform.licence import remove_registration
from .._systems.vcluster.install import Installed, ensure_release, paused_release, planned_release
from .._systems.vcluster.lifecycle import summary
from .._systems.vcluster.removal import remove_cluster
from .._systems.vcluster.request import EXPOSE_OPTIONS, VCluster
from .._systems.vcluster.workload import control_planes, find_workload, is_stopped, pause
from .checks import ADMITTED, RELEASE, RUNNING
from .job import Offboarding, Onboarding
from .layer import Evidence, Layer
from .pausing import GRACE_SECONDS, how_to_resume


class Cluster(Layer):
    variables = {"quota": mapping, "expose": options(EXPOSE_OPTIONS), "values": mapping}
    audit = RELEASE
    # The audit has a check of its own for network policies, which also finds added ones.
    audit_by_kind = {"control plane": RUNNING, "pods": RUNNING, "Namespace": ADMITTED, "NetworkPolicy": None}

    def check_claim(self, job: Onboarding, granted: Claim, claims: Claims) -> None:
        if job.tenant.cluster.adopt and job.name not in claims:
            _check_is_not_elsewhere(job)

    def ensure(self, job: Onboarding) -> None:
        job.installed = _ensure_cluster(job)
        job.record = note_progress(job.kube, job.run, job.name, job.record, has_cluster=True)
        if job.held.paused != job.paused_by:
            job.held = job.ledger.amend(job.name, lambda claim: replace(claim, paused=job.paused_by))

    def describe(self, job: Onboarding) -> Object:
        return summary(job.tenant.cluster, job.installed, job.access)

    def remove(self, job: Offboarding) -> None:
        # Remove our release even if the namespace lost its labels, so that no fence is lifted while it still runs.
        release = find_release(job.kube, job.name, job.request.namespace) if job.claim else None
        if job.owns_namespace or (job.claim and not job.namespace) or (release and release.is_ours):
            cluster = VCluster(job.name, job.request.namespace, adopt=True)
            # Here and not in the Licence layer, whose turn comes when the Service that identifies the cluster is gone.
            remove_registration(job.kube, job.run, cluster, job.request.settings["licence"])
            remove_cluster(job.kube, job.helm, job.run, cluster, job.deadline)

    def evidence(self, job: Onboarding) -> Evidence:
        versions = f"vCluster {job.installed.chart_version} with Kubernetes {job.installed.kubernetes_version}."
        return {} if job.installed.is_paused else {RELEASE: versions}


def _check_is_not_elsewhere(job: Onboarding) -> None:
    """Refuse an adoption that would miss the cluster that was meant, and install an empty one beside it."""
    own = job.tenant.namespace
    found = {str(namespace_of(each)) for each in control_planes(job.kube, None) if name_of(each) == job.name}
    if found and own not in found:
        raise Failure(
            f"vCluster {job.name} is in namespace {listed(sorted(found))}, but only one in {own} can be adopted",
            "manage it where it is with the module vcluster_tenant, or unset tenant_adopt to get a new, empty cluster.",
        )


def _ensure_cluster(job: Onboarding) -> Installed:
    kube, run, cluster = job.kube, job.run, job.tenant.cluster
    if awaits_data(job.held):
        return planned_release(kube, job.helm, run, cluster)
    workload = None if job.may_wake else find_workload(kube, job.name, cluster.namespace)
    if workload and (job.paused_by or is_stopped(workload)):
        if not job.paused_by:
            run.warn(f"Tenant {job.name} was paused by hand, and stays so. {how_to_resume(job.name)}")
        return paused_release(kube, job.helm, run, cluster)
    installed = ensure_release(kube, job.helm, run, cluster, job.deadline, may_wake=job.may_wake)
    if job.paused_by:
        # The chart cannot install a cluster in the paused state, so pause it afterwards.
        pause(kube, run, job.name, cluster.namespace, job.deadline, GRACE_SECONDS)
    return replace(installed, is_paused=bool(job.paused_by))

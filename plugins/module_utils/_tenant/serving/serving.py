"""Internal: end a change of what a tenant serves, once its cluster has the new values, and give back lost names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..._core.data import Object, dig
from ..._core.run import Deadline
from ..._kube.ensure import ensure_deleted
from ..._kube.kinds import INGRESS, POD, Kind
from ..._kube.objects import annotations_of
from ..._kube.wait import Timeout, Wait, still_there
from ..._state.claim import Claim
from ..._state.served import domains_of, hosts_of
from ..._systems.vcluster.serving import HTTP_ROUTE, INGRESS_SYNC, ROUTE_SYNC
from ..._systems.vcluster.workload import find_workload, own_pods
from ..input.serving import BALANCERS, is_capped_by_hand
from ..job import Onboarding
from ..layer import Layer
from ..policy import Policy
from .domains import SERVING, refused_by_admission, tell_admission, was_served, withdraw
from .excess import copies_of, excess_balancers
from .limits import IS_SERVED, Limits
from .warnings import warning_policy

_RESTART_SECONDS = 120


class Serving(Layer):
    audit = SERVING

    def ensure(self, job: Onboarding) -> None:
        if not job.tenant.is_private:
            _end_serving(job)
            _delete_unsynced(job)
        _give_back(job)

    def policies(self, job: Onboarding, *, can_mutate: bool) -> Sequence[Policy]:
        return [] if job.tenant.is_private else [warning_policy(Limits(job.tenant))]


def _end_serving(job: Onboarding) -> None:
    """Withdraw what goes beyond the new quota or was written meanwhile, and lift the rules that it no longer needs."""
    limits = Limits(job.tenant)
    if not limits.is_served and not was_served(job):
        return
    if not is_capped_by_hand(job.spec, BALANCERS):
        withdraw(job, lambda _job: list(excess_balancers(job.kube, limits)))
    if not job.run.check_mode:
        withdraw(job, refused_by_admission)
    # A paused cluster's release keeps its former quota.
    if not limits.is_served and not job.installed.is_paused:
        tell_admission(job, {IS_SERVED: ""})


def _delete_unsynced(job: Onboarding) -> None:
    """Delete the withdrawn copies of the kinds that the cluster no longer syncs."""
    kinds = {INGRESS: INGRESS_SYNC, **({HTTP_ROUTE: ROUTE_SYNC} if job.held.domains else {})}
    left: list[tuple[Kind, Object]] = [
        (kind, each)
        for kind, sync in kinds.items()
        if not dig(job.installed.values, sync)
        for each in copies_of(job.kube, kind, Limits(job.tenant))
    ]
    if left and not job.run.check_mode:
        try:
            _await_former_syncer(job)
        except Timeout as timeout:
            job.run.warn(f"Tenant {job.name}'s former Ingresses and routes stay, and serve nothing: {timeout}")
            return
    for kind, each in left:
        ensure_deleted(job.kube, job.run, kind, each)


def _await_former_syncer(job: Onboarding) -> None:
    """Wait until no pod has the former values, since that one would delete the tenant's own objects along."""
    namespace = job.tenant.namespace
    current = dig(find_workload(job.kube, job.name, namespace), "spec.template.metadata.annotations", {})

    def former(pods: list[Object]) -> str | None:
        return still_there([pod for pod in pods if not current.items() <= annotations_of(pod).items()])

    waiting = Wait(job.run, "its control plane to restart", Deadline(min(_RESTART_SECONDS, job.deadline.seconds)))
    waiting.watch(job.kube, POD, namespace, former, labels=own_pods(job.name))


def _give_back(job: Onboarding) -> None:
    # A paused cluster's release keeps its API's former name.
    domains, hosts = domains_of(job.spec), job.held.hosts if job.installed.is_paused else hosts_of(job.spec)

    def settled(claim: Claim) -> Claim:
        return replace(claim, domains=domains, hosts=hosts)

    if settled(job.held) != job.held:
        job.held, job.wanted = job.ledger.amend(job.name, settled), settled(job.wanted)

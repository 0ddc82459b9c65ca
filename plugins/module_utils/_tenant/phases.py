"""Internal: take a tenant through its layers, on the host and then inside. The audit rehearses the same steps."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Callable

from .._core.data import Object
from .._core.errors import Failure
from .._core.run import Run
from .._helm.program import Helm, helm_for
from .._state.restore_mark import awaits_data
from .._state.tenant_record import Record, read_record
from .._systems.vcluster.access import may_reach
from .access.groups import has_groups
from .access.token import demands_token
from .fences.missing import check_nothing_is_lost
from .hardware.counted_nodes import ChoiceOutdated
from .input.tenant import checked_tenant, warn_of_idle_variables
from .job import Job, Onboarding
from .layer import Layer
from .layers import LAYERS
from .lease import connect_inside
from .pausing import choose_pause, without_gpus
from .reading import wanted_record
from .turn import Turn


def ensure_on_host(job: Job, helm: Helm, turn: Turn | None = None, *, assumed: Record | None = None) -> Onboarding:
    """Have every layer check the tenant, and then have each bring the host to the wanted state.

    Without a turn, no nodes are chosen. A restore rehearses with the record `assumed`, which it is yet to write.
    """
    while True:
        onboarding = begin(job, assumed)
        onboarding.helm, onboarding.turn = helm, turn
        # A shared tenant's run only counts and labels nodes, and waits for none.
        cache = job.kube.node_cache.used() if onboarding.spec.isolation == "shared" else contextlib.nullcontext()
        with cache, contextlib.suppress(ChoiceOutdated):
            _check_and_ensure(onboarding)
            return onboarding
        if not job.deadline.remaining:
            raise Failure("other runs keep taking the nodes that it chooses", "run again.")


def _check_and_ensure(job: Onboarding) -> None:
    stored = job.stored
    _each_layer(job.run, lambda layer: layer.check(job))
    # Access that was granted is taken back through the tenant's API too.
    had_access = stored and (has_groups(stored.spec) or demands_token(stored.spec))
    if job.run.check_mode and (_needs_api(job) or had_access) and not may_reach(job.tenant.cluster):
        raise _out_of_reach()
    _each_layer(job.run, lambda layer: layer.ensure(job))


def ensure_inside(job: Onboarding) -> None:
    """Do what needs the tenant's own API. In check mode, a cluster that is not up is planned for as an empty one."""
    access = job.access
    if not access.is_reachable and access.is_ready and _needs_api(job):
        raise _out_of_reach()
    with contextlib.ExitStack() as exits:
        if access.is_reachable or (job.run.check_mode and not access.is_ready):
            admin = access.admin_kubeconfig
            job.inside = exits.enter_context(connect_inside(job.kube, job.run, admin)) if admin else None
            job.helm = exits.enter_context(helm_for(job.inside or job.kube, job.request.helm_binary))
            _each_layer(job.run, lambda layer: layer.ensure_inside(job, job.inside))
        _each_layer(job.run, lambda layer: layer.publish(job))


def begin(job: Job, assumed: Record | None = None) -> Onboarding:
    """Combine the request with what is stored, and check the tenant's variables against one another."""
    request, stored = job.request, assumed or read_record(job.kube, job.name)
    held = job.ledger.claims().get(job.name)
    if not awaits_data(held):
        check_nothing_is_lost(job.kube, request, stored)
    record = replace(wanted_record(request, job.run, stored), has_cluster=stored.has_cluster if stored else False)
    if stored and record.spec.node_count:
        record = record.with_nodes(stored.spec.nodes)
    tenant = checked_tenant(request, record.given, record.chosen)
    warn_of_idle_variables(job.run, record.spec)
    pause = choose_pause(job.run, request, tenant, held)
    tenant = without_gpus(tenant) if pause.by else tenant
    paused: Object = {"paused_by": pause.by, "may_wake": pause.may_wake}
    return Onboarding(**vars(job), layers=LAYERS, tenant=tenant, stored=stored, record=record, **paused)


def _each_layer(run: Run, step: Callable[[Layer], None]) -> None:
    for layer in LAYERS:
        with run.in_layer(layer.name):
            step(layer)


def _needs_api(job: Onboarding) -> bool:
    return any(layer.needs_api(job.spec) for layer in LAYERS)


def _out_of_reach() -> Failure:
    return Failure(
        "its groups, token, stacks, datasets and private nodes are set up and taken back through its own API, which a "
        "ClusterIP hides from here",
        "set tenant_expose.type to node_port, load_balancer, ingress, tls_route or route, or run inside the host "
        "cluster.",
    )

"""Internal: claim a tenant's domains, tell admission what it may serve, and withdraw whatever goes beyond that."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import partial
from typing import Callable

from ..._core.data import Object
from ..._core.effects import REVOKES, STOPS, Effect
from ..._core.errors import Failure, counted, listed
from ..._core.input import whole_number
from ..._core.names import SETTING, SYNCED_LABEL
from ..._core.run import Change, Subject
from ..._kube.api_error import ApiError
from ..._kube.ensure import ensure_deleted, ensure_patched, metadata_patch
from ..._kube.kinds import NAMESPACE
from ..._kube.objects import annotations_of, name_of
from ..._kube.wait import Wait
from ..._state.claim import Claim, Claims, domain_conflict
from ..._state.served import domains_of, hosts_of
from ..._systems.vcluster.serving import HTTP_ROUTE
from ..checks import Check
from ..input.serving import read_annotations, read_ingress
from ..job import Offboarding, Onboarding
from ..layer import Evidence, Layer
from .controller import faults, with_gateway
from .dropped_annotations import check_dropped_annotations
from .excess import Excess, excess_backends, excess_policies, excess_routes, unprotected_ingresses
from .host_names import collisions
from .limits import IS_SERVED, Limits

SERVING = Check("serving", "high", "The tenant serves only its own domains, and has only its own load balancers")

# Admission learns of a namespace's new settings a moment late, and until then lets the syncer undo an edit.
_SETTLE_SECONDS = 1


class Domains(Layer):
    variables = {"ingress": read_ingress, "load_balancers": whole_number, "allowed_annotations": read_annotations}
    audit = SERVING

    def check(self, job: Onboarding) -> None:
        if job.tenant.is_private:
            return
        job.tenant = with_gateway(job.kube, job.tenant)
        # A controller that the host has lost must not stand in the way of a pause or a revocation.
        may_refuse = not job.paused_by and not job.record.is_revoking
        for fault in faults(job.kube, job.tenant):
            if may_refuse:
                raise fault
            job.run.warn(f"Tenant {job.name}: {fault}")
        check_dropped_annotations(job)
        limits = Limits(job.tenant)
        if not limits.is_served or was_served(job):
            return
        backends = excess_backends(job.kube, limits) if may_refuse else ()
        if found := [*map(_with_fault, backends), *unprotected_ingresses(job.kube, limits)]:
            raise Failure(
                f"the tenant's {listed(found)} could steer what the host serves",
                "have it remove that. tenant_allowed_annotations allows a harmless annotation, and "
                "tenant_ingress.own_certificates a secretName.",
            )

    def claim(self, job: Onboarding, wanted: Claim, claims: Claims) -> Claim:
        """Keep the former names too. The Serving layer gives them back."""
        held = claims.get(job.name, wanted)
        domains, hosts = {*held.domains, *domains_of(job.spec)}, {*held.hosts, *hosts_of(job.spec)}
        return replace(wanted, domains=sorted(domains), hosts=sorted(hosts))

    def check_claim(self, job: Onboarding, granted: Claim, claims: Claims) -> None:
        if conflict := domain_conflict(job.name, granted, claims):
            raise conflict
        held = claims[job.name].domains if job.name in claims else []
        if new := [each for each in granted.domains if each not in held]:
            for collision in collisions(job.kube, new, claims):
                raise Failure(f"tenant_ingress.domains has {collision}", "choose a domain that leaves that name out.")

    def ensure(self, job: Onboarding) -> None:
        if job.tenant.is_private:
            return
        # The rules on backends stay until nothing leads to them any more. The Serving layer lifts them.
        tell_admission(
            job, {key: value for key, value in Limits(job.tenant).settings().items() if value or key != IS_SERVED}
        )
        withdraw(job, refused_by_admission)

    def describe(self, job: Onboarding) -> Object:
        limits = Limits(job.tenant)
        ingress = {"class": limits.ingress_class, "domains": limits.domains, "gateway": limits.gateway_inside or None}
        return {"ingress": ingress if limits.domains else None, "load_balancers": limits.balancers}

    def remove(self, job: Offboarding) -> None:
        """Delete the routes in a namespace that outlives the cluster, before the claim gives their domains back."""
        if job.claim and job.claim.domains and not job.run.check_mode:
            for route in job.kube.find(HTTP_ROUTE, job.request.namespace, labels=f"{SYNCED_LABEL}={job.name}"):
                ensure_deleted(job.kube, job.run, HTTP_ROUTE, route)

    def evidence(self, job: Onboarding) -> Evidence:
        limits = Limits(job.tenant)
        domains = f"serve {', '.join(limits.domains)} through class {limits.ingress_class}" * bool(limits.domains)
        balancers = f"have {counted(limits.balancers, 'load balancer')}" * bool(limits.balancers)
        return {SERVING: f"It may {' and '.join(filter(None, [domains, balancers]))}."} if limits.is_served else {}


def withdraw(job: Onboarding, find: Callable[[Onboarding], list[Excess]]) -> None:
    """Edit the host's copies that go beyond the limits, and see that the edits last.

    The host must already refuse what `find` looks for, or a tenant that keeps restoring it would hold the run up.
    """
    pending = find(job)
    for each in pending:
        subject = each.kind.subject(name_of(each.live), job.tenant.namespace)
        effect = Effect(STOPS, f"what its {each} may no longer have")
        job.run.change(subject, _before(each.live, each.patch), each.patch, effects=[effect])

    def undone() -> str | None:
        for each in pending:
            _edit(job, each)
        time.sleep(_SETTLE_SECONDS)
        pending[:] = find(job)
        return f"its syncer has restored {listed([str(each) for each in pending])}" if pending else None

    if pending and not job.run.check_mode:
        Wait(job.run, "the host to stop serving what the tenant has lost", job.deadline).poll(undone)


def refused_by_admission(job: Onboarding) -> list[Excess]:
    """Return the copies that admission would not let in now."""
    kube, limits = job.kube, Limits(job.tenant)
    found = [*excess_routes(kube, limits, with_http_routes=bool(job.held.domains)), *excess_policies(kube, limits)]
    if limits.is_served:
        found += excess_backends(kube, limits)
    return found


def _edit(job: Onboarding, excess: Excess) -> None:
    """Patch whatever the object's version is, so that a tenant cannot hold the edit off with edits of its own."""
    path = excess.kind.path(job.tenant.namespace, name_of(excess.live))
    try:
        job.kube.request("PATCH", path, excess.patch, content_type="application/merge-patch+json")
    except ApiError as error:
        if error.status != 404:
            raise


def _before(live: Object, patch: Object) -> Object:
    return {key: _before(live[key], part) if isinstance(part, dict) else live.get(key) for key, part in patch.items()}


def _with_fault(excess: Excess) -> str:
    annotations = excess.lost_annotations
    fault = "ExternalName" if "spec" in excess.patch else listed(annotations) if annotations else "hand-written"
    return f"{excess} ({fault})"


def was_served(job: Onboarding) -> bool:
    return SETTING + IS_SERVED in annotations_of(job.kube.get(NAMESPACE, job.tenant.namespace))


def tell_admission(job: Onboarding, settings: dict[str, str]) -> None:
    def lost_domains(change: Change) -> list[Effect]:
        before, after = ((side.get(f"{SETTING}domains") or "").split(",") for side in (change.before, change.after))
        return [Effect(REVOKES, f"its domain {domain}") for domain in before if domain and domain not in after]

    wanted = {SETTING + name: value or None for name, value in settings.items()}
    plan = partial(metadata_patch, section="annotations", wanted=wanted)
    subject = Subject(NAMESPACE.name, job.tenant.namespace, f"what tenant {job.name} may serve")
    with job.run.noting(lost_domains):
        ensure_patched(job.kube, job.run, NAMESPACE, job.tenant.namespace, plan, subject)

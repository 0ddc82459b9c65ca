"""Internal: take access away before anything else is done, and fail where that was not possible."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from ..._core.effects import REVOKES, Effect
from ..._core.errors import Failure
from ..._core.run import Run, Subject
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.ensure import ensure_deleted
from ..._kube.kinds import SECRET
from ..._state.spec import TenantSpec
from ..._state.tenant_record import Record, note_progress
from ..._systems.platform.licence import remove_licence
from ..._systems.vcluster.access import exported_kubeconfig, is_addressable, may_reach, published_kubeconfig
from ..._systems.vcluster.workload import find_workload, is_stopped
from ..checks import ACCESS, RELEASE, Check
from ..input.tenant import Tenant
from ..job import Job, Onboarding
from ..layer import Layer
from ..lease import connect_inside
from ..pausing import how_to_resume
from .groups import bound_groups, revoke_groups
from .login import login_secret, published_token
from .token import ALL_TOKENS, revoke_token, terms, wants_token

# Give up early, since the rest of the run may be what repairs the tenant's API.
_FIRST_TRY_SECONDS = 3


class Revocation(Layer):
    audit = ACCESS

    def check(self, job: Onboarding) -> None:
        is_revoking = has_to_revoke(job.kube, job.tenant, job.stored, may_wake=job.may_wake)
        job.record = replace(job.record, is_revoking=is_revoking)

    def ensure(self, job: Onboarding) -> None:
        is_done = job.record.is_revoking and revoke_first(job.kube, job.run, job.tenant)
        if is_done and not waits_for_runai(job.stored, job.record):
            self.publish(job)
        if not job.tenant.cluster.gets_licence:
            remove_licence(job.kube, job.run, job.tenant.namespace)

    def ensure_inside(self, job: Onboarding, inside: Kube | None) -> None:
        if inside:
            revoke_access(inside, job.run, job.tenant)
        elif job.stored and job.stored.has_cluster and (effects := _foreseen(job.kube, job.tenant, job.stored.spec)):
            subject = Subject("access", job.name, "the access that is no longer granted")
            job.run.change(subject, [effect.what for effect in effects], None, effects=effects)

    def publish(self, job: Onboarding) -> None:
        """Note that nothing is left to revoke."""
        job.record = note_progress(job.kube, job.run, job.name, job.record, is_revoking=False)

    def audit_of(self, subject: Subject, job: Job, *, is_inside: bool) -> Check | None:
        is_licence = subject.kind == SECRET.name and not is_inside
        return RELEASE if is_licence else super().audit_of(subject, job, is_inside=is_inside)


def has_to_revoke(kube: Kube, tenant: Tenant, stored: Record | None, *, may_wake: bool) -> bool:
    """Say whether access may be in force that the record does not grant. Refuse where a pause would keep it so."""
    if stored and not _loses_access(kube, tenant, stored.spec):
        return stored.is_revoking
    workload = find_workload(kube, tenant.name, tenant.namespace)
    stays_paused = is_stopped(workload) and not may_wake if workload else False
    if stored is None:
        # Nothing tells what a cluster without a record has granted.
        return bool(workload) and not stays_paused and may_reach(tenant.cluster)
    if stays_paused:
        raise not_revoked_while_paused(tenant.name)
    return True


def waits_for_runai(stored: Record | None, record: Record) -> bool:
    """Say whether a team may have lost a member, whose access ends only once Run:ai's teams are updated."""
    if not record.spec.runai:
        return False
    return stored is None or stored.is_revoking or not _members(stored.spec) <= _members(record.spec)


def revoke_access(inside: Kube, run: Run, tenant: Tenant) -> None:
    # Check mode skips this, since the Groups layer reports removed and added groups as one change.
    if not run.check_mode:
        revoke_groups(inside, run, tenant)
    revoke_token(inside, run, tenant.spec)


def revoke_first(kube: Kube, run: Run, tenant: Tenant) -> bool:
    """Revoke through the tenant's API as it runs now, and say whether that worked."""
    name, namespace = tenant.name, tenant.namespace
    published = published_kubeconfig(kube, name, namespace)
    if not published:
        # A cluster that has never started has granted nothing.
        return kube.get(SECRET, f"vc-{name}", namespace) is None
    endpoint = published["clusters"][0]["cluster"]["server"]
    admin = exported_kubeconfig(kube, run, name, namespace, endpoint)
    if not admin or not is_addressable(endpoint) or is_stopped(find_workload(kube, name, namespace)):
        return False
    with contextlib.suppress(ApiError):
        if not run.check_mode:
            with connect_inside(kube, run, admin) as inside:
                inside.recovery_seconds = _FIRST_TRY_SECONDS
                revoke_access(inside, run, tenant)
            # While it is published, the default token counts as still to be revoked.
            if not wants_token(tenant.spec) and published_token(kube, name, namespace):
                ensure_deleted(kube, run, SECRET, kube.get(SECRET, login_secret(name), namespace))
        return True
    return False


def not_revoked(cause: str, fix: str) -> Failure:
    return Failure(f"access that was taken from a group, token or team is still in force, since {cause}", fix)


def not_revoked_while_paused(name: str) -> Failure:
    return not_revoked("its cluster is paused", f"resume it, which revokes, and pause it again. {how_to_resume(name)}")


def _foreseen(kube: Kube, tenant: Tenant, before: TenantSpec) -> list[Effect]:
    """Tell from the record what a run would revoke in a cluster that the plan cannot ask."""
    lost = sorted(bound_groups(before) - bound_groups(tenant.spec))
    ends_tokens = terms(before) != terms(tenant.spec) and published_token(kube, tenant.name, tenant.namespace)
    effects = [Effect(REVOKES, f"role {role} of group {group}") for role, group in lost]
    return [*effects, ALL_TOKENS] if ends_tokens else effects


def _loses_access(kube: Kube, tenant: Tenant, before: TenantSpec) -> bool:
    lost = _grants(before) - _grants(tenant.spec)
    # The default token was issued only where there was no provider and the API could be reached.
    surely_had = _grants(replace(before, token_lifetime=before.token_lifetime or "none"))
    return bool(lost & surely_had or (lost and published_token(kube, tenant.name, tenant.namespace)))


def _grants(spec: TenantSpec) -> set[tuple[str, ...]]:
    return {*bound_groups(spec), *([("token", terms(spec))] if wants_token(spec) else []), *_members(spec)}


def _members(spec: TenantSpec) -> set[tuple[str, ...]]:
    members = ((team["name"], each) for team in spec.runai_teams for each in team.get("members", []))
    return {("team", team, str(sorted(member.items()))) for team, member in members}

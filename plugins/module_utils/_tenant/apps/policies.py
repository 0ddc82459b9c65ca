"""Internal: keep the layers' admission policies, the priority classes and the page inside a tenant's cluster."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import DOMAIN
from ..._core.run import Run, Subject
from ..._helm.release import find_release
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.conflicts import retry_conflicts
from ..._kube.ensure import write_whole
from ..._kube.kinds import Kind
from ..._kube.mutating import mutating_kinds
from ..._kube.objects import is_ours, name_of
from ..._systems.vcluster.eviction import tenant_api
from ..._systems.vcluster.request import minor_version
from ..._systems.vcluster.values import API_FLAGS, MUTATES_FROM, MUTATING_FLAGS
from ..checks import Check
from ..guide.published import ensure_published_page
from ..job import Onboarding
from ..layer import Evidence, Layer
from ..policy import Policy
from .in_force import wait_until_in_force
from .policy_objects import is_default, kinds_of, objects_of
from .priority_classes import ensure_priority_classes

DEFAULTS = Check("defaults", "low", "The policies, priority classes and page in the tenant's cluster are as installed")


class Policies(Layer):
    """The layer that writes what each layer's `policies` returns. It precedes Stacks, whose pods depend on them."""

    audit = DEFAULTS

    def ensure_inside(self, job: Onboarding, inside: Kube | None) -> None:
        if inside:
            _ensure(job, inside)
        elif job.request.settings["wait"]:
            _plan(job)

    def publish(self, job: Onboarding) -> None:
        """Serve a tenant whose address cannot be reached from here, through a port that the host forwards."""
        if not job.access.is_ready or job.access.is_reachable:
            return
        with contextlib.ExitStack() as exits:
            try:
                inside = exits.enter_context(tenant_api(job.kube, job.name, job.tenant.namespace))
                inside.request("GET", "/api", retry=False)
            except Failure as failure:
                job.run.warn(
                    f"Tenant {job.name} may lack its defaults for pods, since no port forward works: {failure}"
                )
                return
            inside.recovery_seconds = job.kube.recovery_seconds
            inside.before_write = lambda: job.kube.before_write()
            _ensure(job, inside)

    def evidence_inside(self, job: Onboarding) -> Evidence:
        return {DEFAULTS: f"It has all that Kubernetes {job.installed.kubernetes_version} can give its pods."}


def _plan(job: Onboarding) -> None:
    """Record what a cluster that is not up yet would get."""
    can_mutate = minor_version(job.installed.kubernetes_version) >= MUTATES_FROM
    for policy in _wanted(job, can_mutate=can_mutate):
        job.run.change(_subject(policy), None, {"name": _subject(policy).name})
    ensure_priority_classes(job, None)
    ensure_published_page(job, None)


def _ensure(job: Onboarding, inside: Kube) -> None:
    mutating = mutating_kinds(inside)
    # A run that changes the API server's flags has restarted it by now, but a rehearsal has not.
    will_mutate = job.run.check_mode and not mutating and _gets_flags(job)
    wanted = _wanted(job, can_mutate=bool(mutating) or will_mutate)
    with _unless_refused(job):
        ensure_priority_classes(job, inside)
    with _unless_refused(job):
        ensure_published_page(job, inside)
    written = []
    for mutates in (True, False):
        own = [policy for policy in wanted if policy.mutates == mutates]
        if kinds := kinds_of(inside, mutates=mutates):
            with _unless_refused(job):
                if _ensure_kind(inside, job.run, kinds, own, wanted) and not job.run.check_mode:
                    written.append(kinds)
        elif mutates:
            for policy in own:
                job.run.change(_subject(policy), None, {"name": _subject(policy).name})
    for kinds in written:
        with _unless_refused(job):
            wait_until_in_force(inside, job.run, job.name, kinds, mutates=kinds == mutating)


def _gets_flags(job: Onboarding) -> bool:
    """Say whether the API server is about to get the flags that make it serve mutating policies."""
    release = find_release(job.kube, job.name, job.tenant.namespace)
    old, new = (dig(values, API_FLAGS, []) for values in (release and release.values, job.installed.values))
    return old != new and set(MUTATING_FLAGS) <= set(new)


def _wanted(job: Onboarding, *, can_mutate: bool) -> list[Policy]:
    return [policy for layer in job.layers for policy in layer.policies(job, can_mutate=can_mutate)]


def _ensure_kind(
    inside: Kube, run: Run, kinds: tuple[Kind, Kind], policies: Sequence[Policy], all_wanted: Sequence[Policy]
) -> bool:
    """Bring either the mutating or the validating policies to the wanted state, and say whether any differed."""
    live = {(kind, name_of(item)): item for kind in kinds for item in inside.find(kind)}
    has_differed = False
    for policy in policies:
        objects = [
            (kind, wanted, live.pop((kind, name_of(wanted)), None)) for kind, wanted in objects_of(policy, kinds)
        ]
        stale = [each for each in objects if not _is_current(*each[1:])]
        has_differed |= bool(stale)
        if stale and run.change(_subject(policy), *_sides(*stale[0][1:])):
            for kind, wanted, __ in stale:
                retry_conflicts(partial(_write, inside, kind, wanted))
    # A policy keeps its name when it turns from refusing to mutating, and release 1.0.0 set only our usual label.
    names = {_subject(policy).name for policy in all_wanted}
    unwanted = {key: item for key, item in live.items() if is_default(item) or (key[1] in names and is_ours(item))}
    for name in sorted({name for __, name in unwanted}):
        has_differed = True
        if run.change(Subject("policy", name, f"policy {name} in its own cluster"), {"name": name}, None):
            for kind in reversed(kinds):
                if item := unwanted.get((kind, name)):
                    inside.delete(kind, item)
    return has_differed


def _is_current(wanted: Object, live: Object | None) -> bool:
    """Compare the whole spec, since an added field can turn a policy off."""
    return bool(live and live["spec"] == wanted["spec"] and is_default(live))


def _sides(wanted: Object, live: Object | None) -> tuple[Object | None, Object]:
    if not live:
        return None, {"name": name_of(wanted)}
    if live["spec"] == wanted["spec"]:
        return {"labels": live["metadata"].get("labels")}, {"labels": wanted["metadata"]["labels"]}
    return live["spec"], wanted["spec"]


def _write(inside: Kube, kind: Kind, wanted: Object) -> None:
    write_whole(inside, kind, wanted, inside.get(kind, name_of(wanted)))


def _subject(policy: Policy) -> Subject:
    return Subject("policy", f"{policy.name}.{DOMAIN}", policy.wording)


@contextlib.contextmanager
def _unless_refused(job: Onboarding) -> Iterator[None]:
    """Only warn if the tenant's own admission refuses a write, since a tenant must not block the operator."""
    try:
        yield
    except ApiError as error:
        # Its policies and webhooks choose the status themselves.
        if not error.status:
            raise
        job.run.warn(f"Some pods of tenant {job.name} may not run as they are written: {error}")

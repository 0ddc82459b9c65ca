"""Internal: the policy that writes a gang's annotations into the pod templates of a tenant's workloads.

Only the workload shows how many pods it has, and the host sees nothing but its pods, which inherit the annotations.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..._core.data import Object
from ..._systems.vcluster.values import MUTATING_FLAGS
from ..apps.node_pool_choice import CHOSEN, Offers, fitting, offer_variables, offers_of
from ..fences.gang_policy import does_gangs
from ..fences.rules.gangs import GANG, GANG_PER, GANG_SIZE
from ..job import Onboarding
from ..layer import Layer
from ..policy import Policy, cel, json_patch, matching, variables
from .owners import LWS, MIN_MEMBER, OWNERS, PLACING, VARIABLES

_NAME = "gangs"
_NOTES = "dyn(object).metadata.?annotations.orValue({})"


class Gangs(Layer):
    """The layer of this policy. A private or Run:ai tenant needs none, since its own scheduler sees the workloads."""

    def check(self, job: Onboarding) -> None:
        if job.tenant.has_host_queue and not does_gangs(job.kube):
            job.run.warn(
                "This host cannot do gangs, and refuses their pods, since it serves no MutatingAdmissionPolicy. "
                "Upgrade it to Kubernetes 1.36, or give the API server of 1.34 or 1.35 the flags "
                f"{' and '.join(MUTATING_FLAGS)}, as vcluster_standalone_gangs: true does. "
                "Until then, a Deployment's GPU pods are preemptible inside their guarantee too."
            )

    def describe(self, job: Onboarding) -> Object:
        return {"gangs": job.tenant.has_host_queue and does_gangs(job.kube)}

    def policies(self, job: Onboarding, *, can_mutate: bool) -> Sequence[Policy]:
        """Return it even where the host does no gangs, so that the host refuses what would start in part."""
        if not job.tenant.has_host_queue:
            return []
        return [deriving_policy(job.name, offers_of(job)) if can_mutate else refusing_policy()]


def deriving_policy(tenant: str, offers: Offers) -> Policy:
    rules = [
        matching(each.group, each.version, each.resource, "CREATE", *(["UPDATE"] if each.is_fixed else []))
        for each in OWNERS
    ]
    rules.append(matching("", "v1", "pods", "CREATE"))
    has_choice = len(offers) > 1
    spec = {
        # An object on which this fails is malformed, and its own validation says so better.
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": [rule for each in rules for rule in each["resourceRules"]]},
        "matchConditions": [{"name": "may-be-a-gang", "expression": cel(f"request.kind.kind != 'Pod' || {_IS_EARLY}")}],
        "variables": variables({**_VARIABLES, **(_common_pool(tenant, offers) if has_choice else {})}),
        "mutations": [json_patch(f"request.kind.kind == 'Pod' ? {_ALONE} : {_patch(has_choice=has_choice)}")],
    }
    return Policy(_NAME, "the policy that makes gangs of workloads", spec)


def refusing_policy() -> Policy:
    """Return the policy for a cluster that cannot mutate, where KAI's annotation would be ignored without a word."""
    own = "dyn(object).spec.template.?metadata.?annotations.orValue({})"
    rule = {
        "expression": f"{_NOTES}[?'{MIN_MEMBER}'].orValue('1') == '1' || '{GANG_SIZE}' in {own}",
        "message": f"in this cluster {MIN_MEMBER} makes no gang: annotate the pod template with {GANG} and {GANG_SIZE}",
        "reason": "Forbidden",
    }
    spec = {"matchConstraints": matching("batch", "v1", "jobs", "CREATE"), "validations": [rule]}
    return Policy(_NAME, "the policy on Jobs that ask for a gang", spec)


def _common_pool(tenant: str, offers: Offers) -> dict[str, str]:
    """Return the variables that end in the first node pool that fits all of a workload's templates.

    A gang runs in one node pool, so a launcher without a selector must follow its workers.
    """
    return {
        **offer_variables(offers),
        "fittings": f"$templates.map(t, {fitting(tenant, 't.pod')})",
        "commonPool": "$fittings[0].filter(pool, $fittings.all(each, pool in each))[?0].orValue('')",
    }


def _is_derived(notes: str) -> str:
    """Return CEL that says whether this policy, and not a user, named the gang in a template's annotations."""
    return f"{notes}[?'{GANG}'].orValue('').startsWith(request.kind.kind + '/')"


def _by_kind(expressions: Sequence[str]) -> str:
    cases = (f"request.kind.kind == '{owner.kind}' ? dyn({each}) : " for owner, each in zip(OWNERS, expressions))
    return f"({''.join(cases)}dyn(null))"


_VARIABLES = {
    "new": "dyn(object)",
    "old": "dyn(oldObject)",
    "spec": "$new.spec",
    "notes": _NOTES,
    "oldNotes": "request.operation == 'CREATE' ? {} : $old.metadata.?annotations.orValue({})",
    **VARIABLES,
    "templates": _by_kind([owner.templates for owner in OWNERS]),
    "isFixed": f"request.operation == 'UPDATE' && {_by_kind([owner.is_fixed or 'true' for owner in OWNERS])}",
    "isByHand": f"""$templates.exists(t, t.has[?'{GANG_SIZE}'].orValue('') == '1'
        || (('{GANG}' in t.has || '{GANG_SIZE}' in t.has) && !{_is_derived("t.has")}))""",
    "name": f"""request.kind.kind == 'Job' && '{GANG}' in $notes ? $notes['{GANG}']
        : request.kind.kind + '/' + $new.metadata.?generateName.orValue($new.metadata.?name.orValue(''))""",
}

_DERIVES = "(!$isByHand && !(t.size in ['0', '1']))"
_BY_HAND = f"('{GANG}' in t.has && !{_is_derived('t.has')})"


def _patch(*, has_choice: bool) -> str:
    """Return CEL for the patch of a workload. In each part, `t` is one of its pod templates."""

    def path(key: str) -> str:
        return f"t.path + '/metadata/annotations/{key.replace('/', '~1')}'"

    def add(when: str, where: str, value: str) -> str:
        return f"$templates.map(t, {when}, JSONPatch{{op: 'add', path: {where}, value: {value}}})"

    def remove(when: str, key: str) -> str:
        return f"$templates.map(t, '{key}' in t.has && {when}, JSONPatch{{op: 'remove', path: {path(key)}}})"

    is_bare = f"size(t.has) == 0 && ($isFixed ? {_is_derived('t.had')} : {_DERIVES})"
    room = [
        add(f"{is_bare} && !has(t.pod.metadata)", "t.path + '/metadata'", "{}"),
        add(is_bare, "t.path + '/metadata/annotations'", "{}"),
    ]
    # Applying a manifest again can replace a template, and so take away what it was given.
    restore = [
        add(f"'{key}' in t.had && !('{key}' in t.has) && ({when})", path(key), f"t.had['{key}']")
        for key, when in (
            *((key, _is_derived("t.had")) for key in (GANG, GANG_SIZE, GANG_PER)),
            *((key, f"{_is_derived('t.had')} || ({_BY_HAND} && '{key}' in $oldNotes)") for key in PLACING),
        )
    ]
    is_outdated = f"!{_DERIVES} && {_is_derived('t.has')}"
    is_whole_job = f"request.kind.kind == 'Job' && {_BY_HAND} && !('{GANG_PER}' in t.has)"
    derive = [
        add(_DERIVES, path(GANG), "$name"),
        add(_DERIVES, path(GANG_SIZE), "t.size"),
        add(f"t.per != '' && ({_DERIVES} || {is_whole_job})", path(GANG_PER), "t.per"),
        *(
            add(f"'{key}' in t.placing && ({_DERIVES} || {_BY_HAND})", path(key), f"t.placing['{key}']")
            for key in PLACING
        ),
        *(remove(is_outdated, key) for key in (GANG, GANG_PER)),
        remove(f"{is_outdated} && t.has['{GANG_SIZE}'] != '1'", GANG_SIZE),
        *(remove(f"'{key}' in $oldNotes && !('{key}' in t.placing)", key) for key in PLACING),
    ]
    if has_choice:
        restore.append(
            add(f"'{CHOSEN}' in t.had && ({_is_derived('t.had')} || {_BY_HAND})", path(CHOSEN), f"t.had['{CHOSEN}']")
        )
        derive.append(add(f"size($templates) > 1 && ({_DERIVES} || {_BY_HAND})", path(CHOSEN), "$commonPool"))
    return f"{' + '.join(room)} + ($isFixed ? {' + '.join(restore)} : {' + '.join(derive)})"


# A LeaderWorkerSet's leader may share its workers' template. A gang smaller than the group is for them alone.
_IS_EARLY = f"""(dyn(object).metadata.?labels[?'{LWS}/worker-index'].orValue('') == '0'
    && {_NOTES}[?'{GANG}'].orValue('').startsWith('LeaderWorkerSet/')
    && {_NOTES}[?'{GANG_SIZE}'] != {_NOTES}[?'{LWS}/size'])"""
_ALONE = f"[JSONPatch{{op: 'add', path: '/metadata/annotations/{GANG_SIZE.replace('/', '~1')}', value: '1'}}]"

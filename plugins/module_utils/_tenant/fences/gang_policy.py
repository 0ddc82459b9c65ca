"""Internal: the host's mutating policy, which puts a gang's pods into one PodGroup of the gang's size.

On the host a tenant's pods have no owner, so KAI's pod-grouper gives each a group of its own, unless Spark's labels
name one. The policy sets those labels, and corrects what the pod-grouper then writes. The fence is rules/gangs.py.
"""

from __future__ import annotations

import string

from ..._core.data import Object
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.mutating import ensure_mutating_policy, mutating_kinds
from ..._systems.kai.capacity import POOL_LABEL
from ..policy import cel, json_patch, variables
from .rules.gangs import GANG, GANG_PER, GANG_POLICY, GANG_SIZE, GROUP_PATTERN, NAME_PATTERN, SIZE_PATTERN
from .rules.queue import QUEUE_OF_POD
from .rules.rule import VARIABLES

_ALPHABET = f"{string.ascii_letters}{string.digits}-_./"
_PRIME = 2**40 - 87

_VARIABLES = {
    **{name: VARIABLES[name] for name in ("tenant", "ownScheduler", "new", "old", "labels", "notes")},
    "size": f"string($notes[?'{GANG_SIZE}'].orValue(''))",
    # With the size in it, a name can serve a larger gang while the earlier one's pods remain.
    "identity": f"""([string($notes['{GANG}']), $size]
        + (['vcluster.loft.sh/namespace'] + string($notes[?'{GANG_PER}'].orValue('')).split(','))
            .map(key, string($labels[?key.trim()].orValue('')))).join(' ')""",
    # A label holds 63 characters, and CEL has no hash function. This sums each character times a scrambled weight for
    # its position. Only the tenant's name separates tenants, so a collision could affect none but its author.
    "digest": f"""$identity.split('').transformList(index, character, ('{_ALPHABET}'.indexOf(character) + 2)
        * [(index + 1) * 1103515245 % 2147483647].map(x, x * x % 2147483629).map(x, x * x % {_PRIME})[0])
        .sum() % {_PRIME}""",
    "selector": "string($labels[?'spark-app-selector'].orValue(''))",
    # A real Spark pod keeps its label, and validation refuses it.
    "joins": f"""!$ownScheduler && $size != '1' && $notes['{GANG}'].matches({NAME_PATTERN})
        && ($selector == '' || ($selector.startsWith($tenant + '.') && $selector.matches({GROUP_PATTERN})))""",
    # The pod-grouper hides a later member's node pool, but passes this label on, for validation to compare.
    "kindOfGang": f"'gang' + ('{POOL_LABEL}' in $labels ? '.' + string($labels['{POOL_LABEL}']) : '')",
    "oldOwners": "$old.metadata.?ownerReferences.orValue([])",
}


def _add(path: str, value: str) -> str:
    return f"JSONPatch{{op: 'add', path: '{path}', value: {value}}}"


# A member without a GPU needs KAI too, or the others would wait for it for ever.
_POD = f"""!$joins ? [] :
    (has($new.metadata.labels) ? [] : [{_add("/metadata/labels", "{}")}])
    + [{_add("/metadata/labels/spark-app-name", "$kindOfGang")},
        {_add("/metadata/labels/spark-app-selector", "$tenant + '.' + '%x'.format([$digest])")}]
    + ('kai.scheduler/queue' in $labels ? [] : [{_add("/metadata/labels/kai.scheduler~1queue", QUEUE_OF_POD)}])
    + ($new.spec.schedulerName != 'default-scheduler' ? [] : [{_add("/spec/schedulerName", "'kai-scheduler'")}])"""

_NEW_GROUP = f"$size.matches({SIZE_PATTERN}) ? [{_add('/spec/minMember', 'int($size)')}] : []"

# For each later member the pod-grouper writes the group anew, with that pod as its only owner. This turns the write
# into an addition to the stored group. So it can take the stored resourceVersion, and members that join at once do not
# conflict, which the pod-grouper would retry ever more slowly.
_JOINED_GROUP = f"""[{_add("/spec/minMember", "$old.spec.minMember")},
        {_add("/metadata/resourceVersion", "$old.metadata.resourceVersion")},
        {_add("/metadata/labels", "$old.metadata.labels")},
        {_add("/metadata/labels/spark-app-name", "$labels[?'spark-app-name'].orValue('gang')")},
        {_add("/metadata/annotations", "$old.metadata.?annotations.orValue({})")},
        {_add("/metadata/ownerReferences", "$oldOwners")}]
    + $new.metadata.?ownerReferences.orValue([]).filter(joiner, !$oldOwners.exists(owner, owner.uid == joiner.uid))
        .map(joiner, {_add("/metadata/ownerReferences/-", "joiner")})
    + ($new.spec.?topologyConstraint.?topology.orValue('') != '' ? []
        : [{_add("/spec/topologyConstraint", "$old.spec.?topologyConstraint.orValue({})")}])"""

# The pod-grouper is known by the minMember of 1 that it writes, since KAI may run in any namespace.
_CONCERNS_A_GANG = f"""request.resource.resource == 'pods' ? '{GANG}' in dyn(object).metadata.?annotations.orValue({{}})
    : request.name.matches({GROUP_PATTERN}) && dyn(object).spec.?minMember.orValue(0) == 1"""


def does_gangs(host: Kube) -> bool:
    """Say whether the host serves the API that gangs need."""
    return mutating_kinds(host) is not None


def ensure_gang_policy(host: Kube, run: Run, tenants: Object) -> None:
    """Keep the policy over the namespaces that `tenants` matches, if the host can have it.

    Pods and groups share one policy, so that neither half can be removed alone.
    """
    resources = [
        {
            "apiGroups": [group],
            "apiVersions": [version],
            "operations": verbs,
            "resources": [name],
            "scope": "Namespaced",
        }
        for group, version, verbs, name in (
            ("", "v1", ["CREATE"], "pods"),
            ("scheduling.run.ai", "v2alpha2", ["CREATE", "UPDATE"], "podgroups"),
        )
    ]
    patch = f"""request.resource.resource == 'pods' ? ({_POD})
        : request.operation == 'CREATE' ? ({_NEW_GROUP}) : ({_JOINED_GROUP})"""
    policy = {
        "failurePolicy": "Fail",
        "reinvocationPolicy": "Never",
        "matchConstraints": {**tenants, "resourceRules": resources},
        "matchConditions": [{"name": "concerns-a-gang", "expression": cel(_CONCERNS_A_GANG)}],
        "variables": variables(_VARIABLES),
        "mutations": [json_patch(patch)],
    }
    ensure_mutating_policy(host, run, GANG_POLICY, policy, tenants)

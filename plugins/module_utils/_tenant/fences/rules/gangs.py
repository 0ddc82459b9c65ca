"""Internal: the rules that refuse a gang which could start in part, or in another tenant's PodGroup.

The policy in gang_policy.py makes gangs work. These rules do not rely on it, and hold on a host that lacks it.
"""

from __future__ import annotations

from ...._core.names import DOMAIN
from .rule import Rule

GANG = f"{DOMAIN}/gang"
GANG_SIZE = f"{DOMAIN}/gang-size"
GANG_PER = f"{DOMAIN}/gang-per"
"""The annotation that lists label keys. Pods that differ in one of those labels are in different gangs."""
GANG_POLICY = f"gangs.{DOMAIN}"
TOPOLOGY = "kai.scheduler/topology"
PLACEMENTS = (f"{TOPOLOGY}-required-placement", f"{TOPOLOGY}-preferred-placement")

NAME_PATTERN = r"r'^[-\w./]{1,253}\z'"
SIZE_PATTERN = r"r'^[1-9][0-9]{0,3}\z'"
GROUP_PATTERN = r"r'^[-a-z0-9]+\.[0-9a-f]{1,10}\z'"
"""A gang's PodGroup is its tenant's name, which has no dot, then a dot and a digest."""
# Each member is an owner of the group, which must fit in etcd.
_LARGEST = 4096

_CANNOT = (
    f"this host cannot start a gang's pods together, since it lacks the MutatingAdmissionPolicy {GANG_POLICY}: ask the "
    f"operator to turn gangs on, or set the annotation {GANG_SIZE} to 1 to start the pods one by one"
)

VARIABLES = {
    "gangSize": f"string($notes[?'{GANG_SIZE}'].orValue(''))",
    "newMember": f"$newPod && ('{GANG}' in $notes || '{GANG_SIZE}' in $notes) && $gangSize != '1'",
    "gangGroup": "string($labels[?'spark-app-selector'].orValue(''))",
    "namesAGang": f"$gangGroup.matches({GROUP_PATTERN})",
    "isGangGroup": "$kind == 'podgroups' && $namesAGang && $gangGroup == $new.metadata.name",
    "oldPlacement": "$old.spec.?topologyConstraint.orValue({})",
}

RULES = (
    Rule(
        "$newPod",
        f"!('{GANG}' in $labels || '{GANG_SIZE}' in $labels)",
        f"as labels, {GANG} and {GANG_SIZE} make no gang: move them to the pod's annotations",
    ),
    Rule(
        "$newMember",
        "!$ownScheduler",
        f"this cluster's own scheduler groups pods by their owner: remove the annotations {GANG} and {GANG_SIZE}",
    ),
    Rule(
        "$newMember",
        f"$notes[?'{GANG}'].orValue('').matches({NAME_PATTERN})",
        f"a gang needs a name: set the annotation {GANG} to at most 253 letters, digits, hyphens, dots and slashes",
    ),
    Rule(
        "$newMember",
        f"$gangSize.matches({SIZE_PATTERN}) && int($gangSize) <= {_LARGEST}",
        f"a gang needs a size: set the annotation {GANG_SIZE} to its number of pods, from 1 to {_LARGEST}",
    ),
    # KAI ignores a placement without a topology, and never places a topology without a placement.
    Rule(
        "$newMember",
        f"($notes[?'{TOPOLOGY}'].orValue('') != '') == {list(PLACEMENTS)}.exists(k, $notes[?k].orValue('') != '')",
        f"a gang's placement needs two annotations: name a topology in {TOPOLOGY}, and one of its levels in "
        f"{' or '.join(PLACEMENTS)}",
    ),
    Rule(
        "$newMember && $gangGroup != ''",
        "$namesAGang && $gangGroup.startsWith($tenant + '.')",
        f"the label spark-app-selector would name this gang's PodGroup: remove that label, or the annotation {GANG}",
    ),
    Rule("$newMember", "$namesAGang && 'spark-app-name' in $labels", _CANNOT),
    Rule("$newMember", "$usesKai", "only KAI starts a gang: remove spec.schedulerName"),
    # A pod can bring both labels along, as one does that returns from a pause.
    Rule(
        "$isGangGroup",
        """string($new.spec.?minMember.orValue(0))
            == (request.operation == 'CREATE' ? $gangSize : string($old.spec.?minMember.orValue(0)))""",
        _CANNOT,
    ),
    Rule(
        "$isGangGroup && request.operation == 'UPDATE'",
        """$new.spec.?priorityClassName.orValue('') == $old.spec.?priorityClassName.orValue('')
            && $new.spec.?preemptibility.orValue('') == $old.spec.?preemptibility.orValue('')""",
        "a gang has one priority: give each of its pods the same priorityClassName and kai.scheduler/preemptibility. "
        "If an earlier gang had this name, delete its pods or choose another name",
    ),
    # KAI would run such a member in the group's node pool, and so on a model that it did not ask for.
    Rule(
        "$isGangGroup && request.operation == 'UPDATE'",
        "$labels[?'spark-app-name'] == $oldLabels[?'spark-app-name']",
        "a gang runs in one node pool: give each of its pods the same label kai.scheduler/node-pool. "
        "If an earlier gang had this name, delete its pods or choose another name",
    ),
    Rule(
        "$isGangGroup && request.operation == 'UPDATE' && 'topology' in $oldPlacement",
        "$new.spec.?topologyConstraint.orValue({}) == $oldPlacement",
        f"a gang has one placement: give each of its pods the same {TOPOLOGY} annotations. "
        "If an earlier gang had this name, delete its pods or choose another name",
    ),
)

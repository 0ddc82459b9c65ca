"""Internal: the rules for Spark's pods, the only ones outside a gang that choose their own PodGroup.

KAI puts pods with both of Spark's labels into the group that spark-app-selector names. It knows a group by its name
alone, in any namespace, and gives it the owner and the priority of the pod that joined last.
"""

from __future__ import annotations

from .rule import Rule, under_kai

_STARTED = "kai.scheduler/last-start-timestamp"

VARIABLES = {
    "newSparkPod": """$newPod && $usesKai && !$newMember
        && 'spark-app-name' in $labels && 'spark-app-selector' in $labels""",
    # A group inherits its pods' labels. A gang's group counts as one of these too.
    "isSparkGroup": "$oldLabels[?'spark-app-selector'].orValue('') == $old.metadata.name",
}

RULES = under_kai(
    # Spark's own IDs are random, so they name no group that a tenant has not made itself.
    Rule(
        "$newSparkPod",
        "$labels['spark-app-selector'].matches('^spark-[0-9a-f]{32}\\\\z')",
        "the label spark-app-selector names a PodGroup: keep the ID that Spark gives it, which is spark- and "
        "32 hexadecimal digits, or remove the label spark-app-name",
    ),
    # A pod that requests nothing would not show in its group's status, which the last rule reads.
    Rule(
        "$newSparkPod",
        """$new.spec.containers.exists(c,
            quantity(string(c.?resources.?requests.?cpu.orValue('0'))).isGreaterThan(quantity('0')))""",
        "a pod with the labels spark-app-name and spark-app-selector needs resources.requests.cpu: set it",
    ),
    # A group inherits its pods' annotations, and KAI spares one that has only just started.
    Rule(
        "$newSparkPod || $newMember || ($oldPod && $usesKai && 'spark-app-selector' in $labels)",
        f"!('{_STARTED}' in $notes) || ($oldPod && $notes[?'{_STARTED}'] == $oldNotes[?'{_STARTED}'])",
        f"only KAI sets {_STARTED}: remove that annotation",
    ),
    Rule(
        "$kind == 'podgroups' && request.operation == 'UPDATE' && $isSparkGroup",
        """$new.spec.?priorityClassName.orValue('') == $old.spec.?priorityClassName.orValue('')
            && $new.spec.?preemptibility.orValue('') == $old.spec.?preemptibility.orValue('')""",
        "a Spark job's pods share one priority: give each the priorityClassName and kai.scheduler/preemptibility "
        "of the first",
    ),
    # The garbage collector tries this once the pod that joined last is gone, and retries until the group is empty.
    Rule(
        "$deletedKind == 'podgroups' && $isSparkGroup && !has(namespaceObject.metadata.deletionTimestamp)",
        "size($old.?status.?resourcesStatus.?requested.orValue({})) == 0",
        "without this PodGroup its pods would count against no queue: delete them first",
    ),
)

"""Internal: the rules that make KAI count each GPU pod against its tenant's queue, until the pod is gone."""

from __future__ import annotations

from ...._state.spec import TenantSpec
from ...._systems.kai.capacity import DEFAULT_POOL, POOL_LABEL
from .rule import Rule, setting, under_kai

_QUEUE = "'kai.scheduler/queue'"
QUEUE_OF_POD = f"$tenant + ('{POOL_LABEL}' in $labels ? '.' + string($labels['{POOL_LABEL}']) : '')"
"""The tenant's queue in the node pool that a pod is labelled for, as CEL."""

# KAI charges a pod's queue with an nvidia.com/mig-* annotation in place of the GPUs that the pod has.
_KAI_NOTES = """k in ['pod-group-name', 'received-resource-type', 'kai.scheduler/skip-podgrouper']
    || k.startsWith('nvidia.com/mig-')"""
_KAI_LABELS = "k.startsWith('runai-gpu-group') || k == 'kai.scheduler/subgroup-name'"
_PLACING_NOTES = f"""{_KAI_NOTES} || k.startsWith('gpu-fraction') || k in ['gpu-memory', 'runai/shared-gpu-configmap']
    || k.startsWith('nvidia.com/container.')"""
_PLACING_LABELS = f"""{_KAI_LABELS} || k == {_QUEUE} || ($usesKai && k in ['priorityClassName',
    'kai.scheduler/preemptibility', 'kai.scheduler/node-pool', 'spark-app-name', 'spark-app-selector'])"""


def _edited_keys(new: str, old: str, matters: str) -> str:
    return f"""{new}.filter(k, ({matters}) && !(k in {old} && {old}[k] == {new}[k]))
        + {old}.filter(k, ({matters}) && !(k in {new}))"""


VARIABLES = {
    "nodePools": setting("node-pools", DEFAULT_POOL),
    "hasNodePools": f"$nodePools != '{DEFAULT_POOL}'",
    "nodePool": f"string($labels[?'{POOL_LABEL}'].orValue('{DEFAULT_POOL}'))",
    "ownQueue": QUEUE_OF_POD,
    "priorities": setting("priority-classes"),
    "maxGrace": setting("max-grace-seconds", TenantSpec.max_grace_seconds),
    "kaiMarks": f"($notes.filter(k, {_KAI_NOTES}) + $labels.filter(k, {_KAI_LABELS})).map(k, string(k)).join(', ')",
    "editedMarks": f"""({_edited_keys("$notes", "$oldNotes", _PLACING_NOTES)}
        + {_edited_keys("$labels", "$oldLabels", _PLACING_LABELS)}).map(k, string(k)).join(', ')""",
    "forbiddenPriorities": """[string($labels[?'priorityClassName'].orValue('')),
        string($new.spec.?priorityClassName.orValue(''))]
        .filter(p, p != '' && !(p in $priorities.split(','))).join(', ')""",
}

RULES = (
    *under_kai(
        Rule(
            "$newPod && $wantsGpu",
            "$usesKai",
            "GPU pods go through KAI: set spec.schedulerName: kai-scheduler and the label "
            "kai.scheduler/queue: {tenant}",
        ),
        Rule(
            "$newPod && $usesKai",
            "$nodePool in $nodePools.split(',')",
            f"this cluster was not given node pool {{nodePool}}: choose from {{nodePools}} with the label {POOL_LABEL}",
        ),
        # No scheduler would see the pod.
        Rule(
            f"$newPod && $usesKai && '{POOL_LABEL}' in $labels",
            f"$nodePool != '{DEFAULT_POOL}'",
            f"node pool {DEFAULT_POOL} is that of the pods without the label {POOL_LABEL}: remove the label",
        ),
        Rule(
            "$newPod && $usesKai && $hasNodePools",
            f"$labels[?{_QUEUE}].orValue('') == $ownQueue",
            "this cluster has one queue in node pool {nodePool}: set the pod's label kai.scheduler/queue: {ownQueue}",
        ),
        # With this label, KAI does not look for a queue in the label project.
        Rule(
            f"$newPod && !$hasNodePools && ($usesKai || {_QUEUE} in $labels)",
            f"$labels[?{_QUEUE}].orValue('') == $tenant",
            "this cluster has one queue: set the pod's label kai.scheduler/queue: {tenant}",
        ),
        Rule("$newPod", "$kaiMarks == ''", "only KAI sets {kaiMarks}: remove that from the pod's metadata"),
        Rule(
            "$oldPod",
            "$editedMarks == ''",
            "a pod's queue, group, priority and GPU share are fixed: undo the edit of {editedMarks}, "
            "or create a new pod",
        ),
        Rule(
            "$newPod && $usesKai",
            "$forbiddenPriorities == ''",
            "priority class {forbiddenPriorities} is not allowed: remove priorityClassName, ask the operator to add "
            "it to tenant_priority_classes, or use one of: {priorities}",
        ),
        Rule(
            "$newPod",
            "$labels[?'kai.scheduler/preemptibility'].orValue('preemptible') in ['preemptible', 'non-preemptible']",
            "set the label kai.scheduler/preemptibility to preemptible or non-preemptible, or remove it",
        ),
        Rule(
            "$newPod && $sharesNodes",
            "!$containers.exists(c, c.?resources.?limits.orValue({}).exists(r, r.startsWith('nvidia.com/gpu.')))",
            "KAI counts no time slice against a queue: set a limit of nvidia.com/gpu, or the annotation gpu-fraction",
        ),
        Rule(
            "$newPod && $sharesNodes && $usesKai",
            # A kubelet waits out a failed probe's own grace period, even once the pod is deleted.
            """$new.spec.?terminationGracePeriodSeconds.orValue(0) <= int($maxGrace) && $containers.all(c,
                c.?livenessProbe.?terminationGracePeriodSeconds.orValue(0) <= int($maxGrace)
                && c.?startupProbe.?terminationGracePeriodSeconds.orValue(0) <= int($maxGrace))""",
            "a terminating pod holds its GPUs outside the quota: set terminationGracePeriodSeconds to {maxGrace} or "
            "less, or ask the operator to raise tenant_max_grace_seconds",
        ),
        # A pod that was admitted with a longer period keeps it, since vCluster names it in every deletion.
        Rule(
            """$deletedKind == 'pods' && $sharesNodes && $old.spec.?schedulerName.orValue('') == 'kai-scheduler'
                && !has($old.metadata.deletionTimestamp)""",
            """[int($maxGrace), int($old.spec.?terminationGracePeriodSeconds.orValue(0))]
                .exists(most, dyn(request).?options.?gracePeriodSeconds.orValue(0) <= most)""",
            "a terminating pod holds its GPUs outside the quota: delete it with gracePeriodSeconds of {maxGrace} or "
            "less, or ask the operator to raise tenant_max_grace_seconds",
        ),
    ),
    Rule(
        "$kind == 'pods' && $ownScheduler",
        "!$usesKai",
        "this cluster has no KAI queue: remove spec.schedulerName, or set it to runai-scheduler",
    ),
    # Run:ai shares GPUs as KAI does. At each start, the host's binder deletes such pods that it did not reserve for.
    Rule(
        "$kind == 'pods' && $ownScheduler",
        "!$labels.exists(k, k.startsWith('runai-gpu-group') && !($oldPod && $oldLabels[?k].orValue('') == $labels[k]))",
        "the host's KAI would delete a pod labelled runai-gpu-group: ask for whole GPUs, since Run:ai's fractions "
        "need private nodes",
    ),
    # Unlike KAI, the default scheduler preempts across tenants.
    Rule(
        "$newPod && !$usesKai",
        f"$new.spec.?priorityClassName.orValue('') in ['', {setting('default-priority-class')}]",
        "priorities work only with KAI: remove spec.priorityClassName, or set spec.schedulerName: kai-scheduler",
    ),
    Rule(
        "$kind == 'pods'",
        "!($labels[?'app'].orValue('') in ['kai-resource-reservation', 'scaling-pod'])",
        "KAI does not count pods labelled app: kai-resource-reservation or app: scaling-pod: give app another value",
    ),
)

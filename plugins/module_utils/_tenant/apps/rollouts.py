"""Internal: the policy inside a tenant that lets a Deployment be updated when its own GPUs leave no room for one more.

With up to three replicas, Kubernetes' default strategy stops no pod before an extra one is ready, and so would wait
for ever. With more, the extra pods would meet the cap and become preemptible. Without a surge, Kubernetes stops at
least one pod first. Only that default is changed, and it comes back at the first update that has room.
"""

from __future__ import annotations

from ..._core.names import DOMAIN
from ..fences.borrowing import PREEMPTIBILITY
from ..policy import Policy, adding, ensuring, json_patch, matching, path_of, variables
from .gpu_pods import NEVER_PREEMPTED, bound, gpus_of_pod
from .node_pool_choice import Offers, by_pool, choosing
from .room import Room

_MARK = f"{DOMAIN}/no-room-to-surge"
_MARK_PATH = path_of("annotations", _MARK)
_SURGE = "/spec/strategy/rollingUpdate/maxSurge"


def rollouts_policy(tenant: str, room: Room, offers: Offers) -> Policy:
    guarantee = by_pool(room, offers, lambda each: bound(each.guarantee))
    most = by_pool(room, offers, lambda each: bound(each.most))
    expressions = {
        "new": "dyn(object)",
        "pod": "$new.spec.template",
        **choosing(tenant, offers, "$pod"),
        "labels": "$pod.metadata.?labels.orValue({})",
        "gpus": gpus_of_pod("$pod"),
        "priority": "$labels[?'priorityClassName'].orValue($pod.spec.?priorityClassName.orValue(''))",
        "cannotBorrow": f"""'{PREEMPTIBILITY}' in $labels ? $labels['{PREEMPTIBILITY}'] == 'non-preemptible'
            : $priority in {NEVER_PREEMPTED} && $gpus <= {guarantee}""",
        "isStuck": f"""$gpus * double($new.spec.replicas + ($new.spec.replicas + 3) / 4)
            > ($cannotBorrow ? {guarantee} : {most})""",
        "strategy": "[$new.spec.strategy.rollingUpdate.maxSurge, $new.spec.strategy.rollingUpdate.maxUnavailable]",
        "wasChanged": f"$strategy == [dyn(0), dyn('25%')] && '{_MARK}' in $new.metadata.?annotations.orValue({{}})",
    }
    patch = f"""$isStuck && $strategy == ['25%', '25%']
        ? {adding(_SURGE, "0")} + {ensuring("annotations")} + {adding(_MARK_PATH, "'true'")}
        : $wasChanged && !$isStuck
        ? {adding(_SURGE, "'25%'")} + [JSONPatch{{op: 'remove', path: '{_MARK_PATH}'}}] : []"""
    rolls = "has(dyn(object).spec.strategy.rollingUpdate) && dyn(object).spec.template != dyn(oldObject).spec.template"
    spec = {
        "matchConstraints": matching("apps", "v1", "deployments", "UPDATE"),
        "matchConditions": [{"name": "rolling-update", "expression": rolls}],
        "failurePolicy": "Ignore",
        "variables": variables(expressions),
        "mutations": [json_patch(patch)],
    }
    return Policy("rollouts", "the policy on rolling updates at full quota", spec)

"""Internal: the policy inside a tenant that gives each GPU pod KAI, the tenant's queue and a priority class.

It only adds labels that a pod lacks, so the host still refuses a wrong one with its own advice.
"""

from __future__ import annotations

import json
from collections.abc import Sequence

from ..._systems.kai.queue import QUEUE_LABEL
from ..fences.borrowing import MAY_BORROW, PREEMPTIBILITY
from ..fences.rules.gangs import GANG, GANG_SIZE
from ..fences.rules.rule import VARIABLES
from ..policy import Policy, adding, ensuring, json_patch, matching, path_of, variables
from .node_pool_choice import Offers, by_pool, choosing, to_chosen_pool
from .room import Room

NEVER_PREEMPTED = "['build', 'inference']"
"""KAI's own classes whose pods must fit the guarantee, as CEL."""

_SCHEDULER = "/spec/schedulerName"
_CLASS = "priorityClassName"


def bound(gpus: float | None) -> str:
    """Return a number of GPUs as CEL, with a margin for the rounding of sums."""
    return "1e9" if gpus is None else f"{gpus + 0.0001:.4f}"


def gpus_of_pod(pod: str) -> str:
    """Return CEL that counts the GPUs of a pod or a template as KAI does. A share of memory counts as the least."""
    of_container = """c.?resources.?limits.orValue({}).map(r, quantity(string(c.resources.limits[r]))
        .asApproximateFloat() * (r == 'nvidia.com/gpu' ? 1.0
            : r.matches('^nvidia.com/mig-[0-9]+g') ? double(r.find('[0-9]+')) : 0.0)).sum()"""
    first, notes = f"{pod}.spec.?initContainers.orValue([])", f"{pod}.?metadata.?annotations.orValue({{}})"

    def number(key: str, default: str) -> str:
        text = f"string({notes}[?'{key}'].orValue('{default}'))"
        return f"(isQuantity({text}) ? quantity({text}).asApproximateFloat() : 0.0)"

    lasting = f"({pod}.spec.containers + {first}.filter(c, has(c.restartPolicy))).map(c, double({of_container})).sum()"
    share = (
        f"('gpu-memory' in {notes} ? 0.01 : {number('gpu-fraction', '0')}) * {number('gpu-fraction-num-devices', '1')}"
    )
    return f"([{lasting}, {share}] + {first}.map(c, double({of_container}))).max()"


def gpu_pods_policy(
    tenant: str, classes: Sequence[str], room: Room, *, is_on_host: bool, on_demand: bool, offers: Offers | None = None
) -> Policy:
    """Return the policy. The tenant's and the classes' names have been checked to be DNS names.

    `on_demand` says that the host makes a pod preemptible once it does not fit, as fences/borrowing.py describes.
    """
    offers = offers or {}
    can_borrow = by_pool(room, offers, lambda each: json.dumps(each.can_borrow))
    expressions = {
        # The host's own expressions, so that both sides agree on what a GPU pod is.
        **{name: VARIABLES[name] for name in ("new", "labels", "notes", "containers", "isFraction", "wantsGpu")},
        **choosing(tenant, offers, "$new"),
        "scheduler": "$new.spec.?schedulerName.orValue('default-scheduler')",
        "forKai": f"""$scheduler == 'kai-scheduler' || '{GANG}' in $notes
            || ($wantsGpu && {_TAKEN_ON_HOST if is_on_host else _TAKEN_ON_PRIVATE_NODES})""",
        "classes": f"dyn({json.dumps(list(classes))})",
        "named": f"""'{_CLASS}' in $labels ? string($labels.{_CLASS})
            : $new.spec.?{_CLASS}.orValue('') in $classes ? string($new.spec.{_CLASS}) : ''""",
        "usual": """'notebook-name' in $labels || $labels[?'component'].orValue('') == 'singleuser-server' ? 'build'
            : $new.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'ReplicaSet') ? 'inference' : ''""",
        "chosen": "$named != '' ? $named : $usual in $classes ? $usual : ''",
        "isMember": f"""('{GANG}' in $notes && $notes[?'{GANG_SIZE}'].orValue('') != '1')
            || 'spark-app-selector' in $labels""",
        # A group's members must agree, so none is judged by its own size.
        "gpus": f"$isMember ? 0.01 : {gpus_of_pod('$new')}",
        "isOurChoice": f"{can_borrow} && $named == '' && $chosen != ''",
        "onDemand": f"{json.dumps(on_demand)} && $isOurChoice && !$isMember",
        # KAI lets a pod borrow only if it can be preempted. A service must borrow to grow, and to be updated.
        "borrows": f"""($isOurChoice && !$onDemand && $chosen == 'inference')
            || ($chosen in {NEVER_PREEMPTED} && $gpus > {by_pool(room, offers, lambda each: bound(each.guarantee))})""",
    }
    may_borrow = adding(path_of("annotations", MAY_BORROW), "'true'")
    # Only one patch may create the annotations, since a second would empty them.
    if offers:
        to_queue = f"{ensuring('annotations')} + {to_chosen_pool(tenant)}"
    else:
        to_queue, may_borrow = (
            _label(QUEUE_LABEL, json.dumps(tenant), "true"),
            f"{ensuring('annotations')} + {may_borrow}",
        )
    to_kai = f"""{adding(_SCHEDULER, "'kai-scheduler'")} + {ensuring("labels")}
        + {to_queue} + {_label(_CLASS, "$chosen", "$chosen != ''")}
        + {_label(PREEMPTIBILITY, "'preemptible'", "$borrows")}
        + ($onDemand && !$borrows && !('{PREEMPTIBILITY}' in $labels) ? {may_borrow} : [])"""
    spec = {
        "matchConstraints": matching("", "v1", "pods", "CREATE"),
        # The tenant's own webhooks run later, and may add a GPU.
        "reinvocationPolicy": "IfNeeded",
        "failurePolicy": "Ignore",
        "variables": variables(expressions),
        "mutations": [json_patch(f"$forKai ? {to_kai} : {_FROM_HUBS_SCHEDULER if is_on_host else '[]'}")],
    }
    return Policy("gpu-pods", "the policy that sends GPU pods to KAI", spec)


def _label(key: str, value: str, when: str) -> str:
    return f"(!('{key}' in $labels) && {when} ? {adding(path_of('labels', key), value)} : [])"


# A member of another scheduler's gang is left for the host to refuse, since KAI would start that gang in part.
_TAKEN_ON_HOST = """($scheduler == 'default-scheduler'
    || !('scheduling.k8s.io/group-name' in $notes || 'scheduling.x-k8s.io/pod-group' in $labels))"""
# There other schedulers work, and the pods of KAI and of the GPU Operator themselves ask for GPUs.
_TAKEN_ON_PRIVATE_NODES = """$scheduler == 'default-scheduler' && $new.spec.?nodeName.orValue('') == ''
    && !($labels[?'app'].orValue('') in ['kai-resource-reservation', 'scaling-pod'])"""
# JupyterHub brings a scheduler for its notebooks, which cannot place a pod on the host.
_FROM_HUBS_SCHEDULER = f"""$scheduler.endsWith('user-scheduler') ? {adding(_SCHEDULER, "'default-scheduler'")} : []"""

"""Internal: the rules on which nodes a tenant's pod may reach, and on how much of a shared node it may take."""

from __future__ import annotations

from ...._core.names import TENANT_LABEL
from ...._state.spec import TenantSpec
from .rule import Rule, setting, under_kai


def _requested(pod: str, resource: str) -> str:
    """Return CEL that sums a pod's requests as the scheduler does: init containers end before the others start."""

    def of(holder: str) -> str:
        return f"quantity(string({holder}.?resources.?requests.?{resource}.orValue('0'))).asApproximateFloat()"

    first = f"{pod}.spec.?initContainers.orValue([])"
    lasting = f"({pod}.spec.containers + {first}.filter(c, has(c.restartPolicy)))"
    return f"([{lasting}.map(c, {of('c')}).sum(), {of(f'{pod}.spec')}] + {first}.map(c, {of('c')})).max()"


def _size_rule(resource: str, most: str) -> Rule:
    requested = _requested("$new", resource)
    return Rule(
        "$sharesNodes && ($newPod || $isResize) && !$wantsGpu",
        # The margin is for the rounding of a sum.
        f"""${most} == 'unlimited' || {requested} <= quantity(${most}).asApproximateFloat() + 0.0001
            || ($isResize && {requested} <= {_requested("$old", resource)})""",
        f"a pod without a GPU can keep a node's GPUs idle: lower resources.requests.{resource} to {{{most}}} in all, "
        f"or ask the operator to raise tenant_max_pod_{resource}",
    )


def may_tolerate(each: str, keys: str, tenant: str) -> str:
    """Return CEL that says whether a toleration with a key is allowed, given a list of further keys and the tenant."""
    return f"""({each}.key.startsWith('node.kubernetes.io/') || {each}.key == 'nvidia.com/gpu'
        || {each}.key.startsWith('nvidia.com/mig-') || {each}.key in {keys}
        || ({each}.key == '{TENANT_LABEL}' && {each}.?operator.orValue('Equal') == 'Equal'
            && {each}.?value.orValue('') == {tenant}))"""


_TOLERATED = f"{setting('tolerated-taints')}.split(',')"

VARIABLES = {
    "nodes": setting("nodes"),
    "maxCpu": setting("max-pod-cpu", TenantSpec.max_pod_cpu),
    "maxMemory": setting("max-pod-memory", TenantSpec.max_pod_memory),
    "isResize": "$oldPod && dyn(request).?subResource.orValue('') == 'resize'",
    "forbiddenTaints": f"""$new.spec.?tolerations.orValue([]).filter(t, has(t.key)
        && !{may_tolerate("t", _TOLERATED, "$tenant")})
        .map(t, string(t.key)).join(', ')""",
}

RULES = (
    *under_kai(
        Rule(
            "$newPod",
            "$new.spec.?nodeName.orValue('') == ''",
            "spec.nodeName skips the scheduler: remove it, and select the node by kubernetes.io/hostname instead",
        ),
        Rule(
            "$newSpec",
            "$new.spec.?tolerations.orValue([]).all(t, has(t.key))",
            "a toleration has no key, and so opens every node: name the taint, such as nvidia.com/gpu",
        ),
        Rule(
            "$newSpec",
            "$forbiddenTaints == ''",
            "the toleration of {forbiddenTaints} opens other nodes: remove it, or ask the operator to add the key to "
            f"tenant_tolerated_taints. Of the gpufleet.io keys only {TENANT_LABEL}={{tenant}} can be tolerated",
        ),
        Rule(
            "$newPod && !$sharesNodes",
            f"$new.spec.?nodeSelector[?'{TENANT_LABEL}'].orValue('') == $tenant",
            f"this cluster runs on its own nodes: set the nodeSelector {TENANT_LABEL}: {{tenant}}",
        ),
        _size_rule("cpu", "maxCpu"),
        _size_rule("memory", "maxMemory"),
    ),
    # Such a tenant has whole nodes and no queue, so all that matters is where its pods land.
    Rule(
        "$newPod && $ownScheduler",
        "$new.spec.?nodeName.orValue('') != '' && $new.spec.nodeName in $nodes.split(',')",
        "this cluster's own scheduler must bind each pod, and only to its nodes: {nodes}",
    ),
)

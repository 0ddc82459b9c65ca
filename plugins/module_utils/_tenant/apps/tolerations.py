"""Internal: the policy inside a tenant that drops the tolerations for which the host would refuse a pod.

Charts tolerate taints that most clusters lack. Without such a toleration a pod can only reach fewer nodes.
"""

from __future__ import annotations

import json
from collections.abc import Sequence

from ..._core.names import DOMAIN
from ..fences.rules.placement import may_tolerate
from ..policy import Policy, adding, ensuring, json_patch, matching, path_of, variables

DROPPED = f"{DOMAIN}/dropped-tolerations"
"""The annotation that tells a pod's author what was dropped."""


def tolerations_policy(tenant: str, tolerated: Sequence[str]) -> Policy:
    """Return the policy. The tenant's name and the taints' keys have been checked, and hold no CEL."""
    keys = json.dumps(list(dict.fromkeys(["nvidia.com/gpu", *tolerated])))
    allowed = f"has(t.key) && {may_tolerate('t', keys, json.dumps(tenant))}"
    expressions = {
        "new": "dyn(object)",
        "given": "$new.spec.?tolerations.orValue([])",
        # Kubernetes lets no update take a toleration away.
        "had": "request.operation == 'UPDATE' ? dyn(oldObject).spec.?tolerations.orValue([]) : []",
        "dropped": f"$given.filter(t, !({allowed}) && !(t in $had))",
        # One that tolerates everything still gets what the tenant may tolerate.
        "narrowed": f"""$dropped.exists(t, !has(t.key)) ? {keys}.map(key, {{'key': key, 'operator': 'Exists'}}) : []""",
    }
    patch = f"""size($dropped) == 0 ? [] :
        {adding("/spec/tolerations", "$given.filter(t, !(t in $dropped)) + $narrowed")} + {ensuring("annotations")}
        + {adding(path_of("annotations", DROPPED), "$dropped.map(t, string(t.?key.orValue('*'))).join(',')")}"""
    is_new = "request.operation == 'CREATE' || dyn(object).spec.?tolerations != dyn(oldObject).spec.?tolerations"
    spec = {
        # Applying a pod's manifest again would bring them back, and the host would refuse that update.
        "matchConstraints": matching("", "v1", "pods", "CREATE", "UPDATE"),
        "matchConditions": [{"name": "new-tolerations", "expression": is_new}],
        "reinvocationPolicy": "IfNeeded",
        "failurePolicy": "Ignore",
        "variables": variables(expressions),
        "mutations": [json_patch(patch)],
    }
    return Policy("tolerations", "the policy that drops forbidden tolerations", spec)

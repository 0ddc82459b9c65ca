"""Internal: the policy inside a tenant that turns NVIDIA_MOFED off in its pods, as the host demands."""

from __future__ import annotations

from ..._systems.network_operator.devices import MOFED
from ..fences.rules.rdma import IS_EARLIER, SETS_MOFED
from ..fences.rules.rule import VARIABLES
from ..policy import Policy, json_patch, matching, variables

_OFF = f"{{'name': '{MOFED}', 'value': 'disabled'}}"


def mofed_policy() -> Policy:
    """Return the policy. It covers fractions too, since the host's KAI gives them NVIDIA's runtime class."""
    patches = " + ".join(map(_turning_off, ("containers", "initContainers", "ephemeralContainers")))
    created, debugged = matching("", "v1", "pods", "CREATE"), matching("", "v1", "pods/ephemeralcontainers", "UPDATE")
    spec = {
        "matchConstraints": {"resourceRules": created["resourceRules"] + debugged["resourceRules"]},
        # The tenant's own webhooks run later, and may add a container.
        "reinvocationPolicy": "IfNeeded",
        "failurePolicy": "Ignore",
        "variables": variables({name: VARIABLES[name] for name in ("new", "old", "notes", "isFraction")}),
        "mutations": [
            json_patch(f"$isFraction || $new.spec.?runtimeClassName.orValue('').contains('nvidia') ? {patches} : []")
        ],
    }
    return Policy("no-mofed", f"the policy that turns {MOFED} off", spec)


def _turning_off(containers: str) -> str:
    path = f"'/spec/{containers}/' + string(index) + (has(c.env) ? '/env/-' : '/env')"
    return f"""$new.spec.?{containers}.orValue([]).transformList(index, c, !{SETS_MOFED} && !{IS_EARLIER},
        JSONPatch{{op: 'add', path: {path}, value: has(c.env) ? dyn({_OFF}) : dyn([{_OFF}])}})"""

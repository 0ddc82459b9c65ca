"""Internal: a policy inside a tenant's cluster that lets kubectl debug work on its GPU pods.

Under NVIDIA's runtime class, the host refuses a debug container whose image could ask for every GPU, and vCluster then
stops copying that pod's status. A tenant that deletes this policy loses only its own convenience.
"""

from __future__ import annotations

from ..fences.rules.devices import DEVICES
from ..policy import Policy, matching

_EXPOSED_CONTAINERS = (
    "dyn(object).spec.?ephemeralContainers.orValue([]).filter(c, "
    "!dyn(oldObject).spec.?ephemeralContainers.orValue([]).exists(old, old.name == c.name) "
    f"&& !c.?env.orValue([]).exists(e, e.name == {DEVICES}))"
)
_HIDE_GPUS = (
    f"Object{{spec: Object.spec{{ephemeralContainers: {_EXPOSED_CONTAINERS}.map(c, Object.spec.ephemeralContainers{{"
    f"name: c.name, env: [Object.spec.ephemeralContainers.env{{name: {DEVICES}, value: 'void'}}]}})}}}}"
)
_MATCHING = {
    "matchConstraints": matching("", "v1", "pods/ephemeralcontainers", "UPDATE"),
    "matchConditions": [
        {"name": "nvidia-runtime", "expression": "dyn(object).spec.?runtimeClassName.orValue('').contains('nvidia')"},
        {"name": "could-see-gpus", "expression": f"size({_EXPOSED_CONTAINERS}) > 0"},
    ],
}


def debug_policy(*, can_mutate: bool) -> Policy:
    """Give debug containers NVIDIA_VISIBLE_DEVICES=void, or where no policy can mutate, tell the user to do so."""
    mutation = {"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": _HIDE_GPUS}}
    advice = "a debug container here could see every GPU: add --env NVIDIA_VISIBLE_DEVICES=void"
    refusal = {"expression": "false", "message": advice, "reason": "Forbidden"}
    effect = {"mutations": [mutation]} if can_mutate else {"validations": [refusal]}
    return Policy("debug-containers", "the policy on debug containers", {**_MATCHING, **effect})

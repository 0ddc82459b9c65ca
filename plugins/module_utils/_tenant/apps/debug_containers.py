"""Internal: a policy inside a tenant's cluster that lets kubectl debug work on its GPU pods.

Under NVIDIA's runtime class, the host refuses a debug container whose image could ask for every GPU, and vCluster then
stops copying that pod's status. A tenant that deletes this policy loses only its own convenience.
"""

from __future__ import annotations

from ..._core.data import Object
from ..._core.names import DOMAIN, OURS
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.compare import drift
from ..._kube.kinds import BINDING, POLICY, Kind
from ..._kube.mutating import mutating_kinds
from ..fences.rules.devices import DEVICES

_NAME = f"debug-containers.{DOMAIN}"

_EXPOSED_CONTAINERS = (
    "dyn(object).spec.?ephemeralContainers.orValue([]).filter(c, "
    "!dyn(oldObject).spec.?ephemeralContainers.orValue([]).exists(old, old.name == c.name) "
    f"&& !c.?env.orValue([]).exists(e, e.name == {DEVICES}))"
)
_HIDE_GPUS = (
    f"Object{{spec: Object.spec{{ephemeralContainers: {_EXPOSED_CONTAINERS}.map(c, Object.spec.ephemeralContainers{{"
    f"name: c.name, env: [Object.spec.ephemeralContainers.env{{name: {DEVICES}, value: 'void'}}]}})}}}}"
)
_RULE = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods/ephemeralcontainers"]}
_MATCHING = {
    "matchConstraints": {"resourceRules": [{**_RULE, "scope": "Namespaced"}]},
    "matchConditions": [
        {"name": "nvidia-runtime", "expression": "dyn(object).spec.?runtimeClassName.orValue('').contains('nvidia')"},
        {"name": "could-see-gpus", "expression": f"size({_EXPOSED_CONTAINERS}) > 0"},
    ],
}


def ensure_debug_policy(inside: Kube, run: Run) -> None:
    """Give debug containers NVIDIA_VISIBLE_DEVICES=void. Before Kubernetes 1.36, tell the user to do so."""
    objects = [
        (kind, kind.new(_NAME, metadata={"labels": OURS}, spec=spec)) for kind, spec in _mutating(inside) or _refusing()
    ]
    stale = [(kind, wanted) for kind, wanted in objects if not (live := inside.get(kind, _NAME)) or drift(wanted, live)]
    if stale and note_debug_policy(run):
        for kind, wanted in stale:
            inside.apply(kind, wanted)


def note_debug_policy(run: Run) -> bool:
    """Record the change, and say whether to make it."""
    return run.change(Subject("policy", _NAME, "the policy on debug containers"), None, {"name": _NAME})


def _mutating(inside: Kube) -> list[tuple[Kind, Object]]:
    if not (kinds := mutating_kinds(inside)):
        return []
    mutation = {"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": _HIDE_GPUS}}
    spec = {**_MATCHING, "mutations": [mutation], "reinvocationPolicy": "Never"}
    return [(kinds.policy, spec), (kinds.binding, {"policyName": _NAME})]


def _refusing() -> list[tuple[Kind, Object]]:
    advice = "a debug container here could see every GPU: add --env NVIDIA_VISIBLE_DEVICES=void"
    spec = {**_MATCHING, "validations": [{"expression": "false", "message": advice, "reason": "Forbidden"}]}
    return [(POLICY, spec), (BINDING, {"policyName": _NAME, "validationActions": ["Deny"]})]

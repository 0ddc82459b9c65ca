"""Internal: the two objects that a policy inside a tenant consists of, exactly as the API server stores them."""

from __future__ import annotations

from ..._core.data import Object
from ..._core.names import DOMAIN, OURS
from ..._kube.client import Kube
from ..._kube.kinds import BINDING, POLICY, Kind
from ..._kube.mutating import mutating_kinds
from ..._kube.objects import labels_of
from ..policy import Policy

_LABEL = f"{DOMAIN}/defaults"
LABELS = {**OURS, _LABEL: "true"}
"""The labels of what is deleted once no layer wants it. Other objects in a tenant's cluster can be ours too."""


def is_default(item: Object) -> bool:
    return _LABEL in labels_of(item)


def kinds_of(inside: Kube, *, mutates: bool) -> tuple[Kind, Kind] | None:
    """Return the kinds of a policy and of its binding, or None if the cluster does not serve them."""
    if mutates:
        return mutating_kinds(inside)
    return (POLICY, BINDING) if inside.kind(POLICY.api_version, POLICY.name) else None


def objects_of(policy: Policy, kinds: tuple[Kind, Kind]) -> list[tuple[Kind, Object]]:
    """Return the policy and its binding, with the API server's defaults so that they can be compared exactly."""
    name, given = f"{policy.name}.{DOMAIN}", policy.spec["matchConstraints"]
    rules = [{"scope": "*", **rule} for rule in given["resourceRules"]]
    matched = {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}, **given}
    defaults = {"failurePolicy": "Fail", **({"reinvocationPolicy": "Never"} if policy.mutates else {})}
    spec = {**defaults, **policy.spec, "matchConstraints": {**matched, "resourceRules": rules}}
    action = "Warn" if policy.warns else "Deny"
    binding = {"policyName": name, **({} if policy.mutates else {"validationActions": [action]})}
    return [
        (kind, kind.new(name, metadata={"labels": LABELS}, spec=each)) for kind, each in zip(kinds, (spec, binding))
    ]

"""Internal: the policy inside a tenant's cluster that tells an author, at kubectl apply, what will have no effect.

It only warns, so that a chart which brings an Ingress or a NetworkPolicy still installs.
"""

from __future__ import annotations

import json
from collections.abc import Iterator

from ..._core.errors import counted
from ..._systems.vcluster.serving import DEFAULT_DENY
from ..fences.rules import serving
from ..fences.rules.network import WIDENING_ADVICE, names_only
from ..fences.rules.rule import VARIABLES, Rule, validation
from ..input.serving import BALANCERS, is_capped_by_hand
from ..policy import Policy, variables
from .limits import Limits

_WATCHED = (
    ("", ["endpoints", "namespaces", "services"]),
    ("discovery.k8s.io", ["endpointslices"]),
    ("gateway.networking.k8s.io", ["httproutes"]),
    ("networking.k8s.io", ["ingresses", "networkpolicies"]),
)
_IS_AUTHOR = (
    "!(request.userInfo.username in ['system:apiserver', 'system:kube-controller-manager']) "
    "&& !request.userInfo.username.startsWith('system:serviceaccount:kube-system:endpoint')"
)
_IS_NOT_THE_API = "!(b.name == 'kubernetes' && b[?'namespace'].orValue(request.namespace) == 'default')"
_POLICY = "$kind == 'networkpolicies'"


def warning_policy(limits: Limits) -> Policy:
    # Each setting has been checked to be a name, and is quoted as JSON, which CEL reads alike.
    settings = {**limits.settings(), "gateway": limits.gateway_inside}
    expressions = {
        **{name: VARIABLES[name] for name in ("kind", "new", "old", "labels", "notes", "oldNotes")},
        **{name: json.dumps(settings[key]) for name, key in serving.SETTINGS.items()},
        **serving.SHARED_VARIABLES,
    }
    rules = (*serving.serving_rules(_IS_NOT_THE_API, "true"), *_balancer_rules(limits), *_network_rules(limits))
    resources = [
        {"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": names}
        for group, names in _WATCHED
    ]
    spec = {
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": resources},
        "matchConditions": [{"name": "written-by-an-author", "expression": _IS_AUTHOR}],
        "variables": variables(expressions),
        "validations": [validation(rule) for rule in rules],
    }
    return Policy("serving", "the policy that warns of Ingresses and policies without effect", spec, warns=True)


def _balancer_rules(limits: Limits) -> Iterator[Rule]:
    if is_capped_by_hand(limits.tenant.spec, BALANCERS):
        return
    # Admission cannot count. vCluster itself returns the quota's refusal of a plain create, and then drops warnings.
    advice = (
        f"this cluster may have {counted(limits.balancers, 'load balancer')}: a Service beyond that gets no address"
        if limits.balancers
        else "this cluster has no load balancer, so this Service gets no address: ask the operator for "
        "tenant_load_balancers"
    )
    yield Rule("$kind == 'services'", "!" + serving.becomes_of_type("LoadBalancer"), advice)


def _network_rules(limits: Limits) -> Iterator[Rule]:
    if not limits.tenant.cluster.serving.narrows:
        if not limits.may_widen:
            yield Rule(_POLICY, "false", "this cluster's NetworkPolicies have no effect: the operator has them off")
        return
    label = f"namespaceObject.metadata.?labels[?'{DEFAULT_DENY}'].orValue('')"
    yield Rule(_POLICY, names_only("!has(p.ipBlock)"), f"this policy has no effect, since {WIDENING_ADVICE}")
    for direction in ("ingress", "egress"):
        yield Rule(
            f"{_POLICY} && '{direction.title()}' in $new.spec.policyTypes",
            f"{label} in ['{direction}', 'all']",
            f"this policy limits no {direction} until its namespace has the label {DEFAULT_DENY}={direction} or "
            f"{DEFAULT_DENY}=all",
        )
    yield Rule(
        "$kind == 'namespaces'",
        f"$labels[?'{DEFAULT_DENY}'].orValue('all') in ['ingress', 'egress', 'all']",
        f"the label {DEFAULT_DENY} has an effect only with the value ingress, egress or all",
    )

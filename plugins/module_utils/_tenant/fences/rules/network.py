"""Internal: the rules that keep a tenant's own NetworkPolicies from opening anything that ours keep closed.

Policies add up. vCluster confines every selector to the tenant's pods, which ours let reach each other anyway. But it
copies an ipBlock, and a rule without peers, as they are.
"""

from __future__ import annotations

from ...._core.names import SYNCED_LABEL
from .rule import Rule, setting

MAY_WIDEN = "may-widen-network"
"""The setting of a trusted tenant whose Helm values turn the sync of its policies on."""

WIDENING_ADVICE = (
    "the host takes a NetworkPolicy only if each rule names pods or namespaces of this cluster: an ipBlock, or a rule "
    "without from or to, could open more than the operator has"
)


def names_only(is_own_peer: str) -> str:
    """Return CEL for a policy in which each rule has peers, and each peer `p` meets the condition."""
    return " && ".join(
        f"$new.spec.?{rules}.orValue([]).all(r, size(r.?{peers}.orValue([])) > 0 && r.{peers}.all(p, {is_own_peer}))"
        for rules, peers in (("ingress", "from"), ("egress", "to"))
    )


def _selects_own_pods(holder: str) -> str:
    return f"{holder}.?podSelector.?matchLabels[?'{SYNCED_LABEL}'].orValue('') == $tenant"


RULES = (
    Rule(
        "request.resource.resource == 'networkpolicies' && request.operation != 'CREATE'",
        f"'{SYNCED_LABEL}' in $oldLabels",
        "this NetworkPolicy is the operator's",
    ),
    Rule(
        f"$kind == 'networkpolicies' && {setting(MAY_WIDEN)} != 'true'",
        f"""'{SYNCED_LABEL}' in $labels && {_selects_own_pods("$new.spec")}
            && {names_only(f"!has(p.ipBlock) && !has(p.namespaceSelector) && {_selects_own_pods('p')}")}""",
        WIDENING_ADVICE,
    ),
)

"""Internal: the rules that keep a tenant's objects from passing for the host's own."""

from __future__ import annotations

from .rule import Rule

RULES = (
    Rule(
        "$kind == 'pods'",
        "!($labels[?'app'].orValue('') in ['loft', 'vcluster-snapshot'])",
        "the host's network policies trust the labels app: loft and app: vcluster-snapshot: give app another value",
    ),
    # Helm would act on its manifests, with the operator's rights.
    Rule(
        "$kind == 'secrets'",
        "$labels[?'owner'].orValue('') != 'helm'",
        "on the host, a Secret labelled owner: helm passes for a Helm release: use a copy without that label",
    ),
    Rule(
        "$kind == 'services'",
        "size($new.spec.?externalIPs.orValue([])) == 0",
        "spec.externalIPs can capture other tenants' traffic: remove it, and ask the operator for a LoadBalancer",
    ),
)

"""Internal: on which nodes a pod may run, by the scheduler's rules."""

from __future__ import annotations

import operator

from .._core.data import Object, dig
from .objects import labels_of, matches, name_of

_COMPARISONS = {"Gt": operator.gt, "Lt": operator.lt}
# Kubernetes' own taints mark a transient state, such as a cordon or a reboot.
_TRANSIENT_TAINTS = "node.kubernetes.io/"
REQUIRED_TERMS = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"


def admits(node: Object, pod: Object) -> bool:
    """Say whether the pod could run on the node, if the node were healthy and had room."""
    barring = [
        taint
        for taint in dig(node, "spec.taints", [])
        if taint["effect"] != "PreferNoSchedule" and not taint["key"].startswith(_TRANSIENT_TAINTS)
    ]
    return (
        dig(pod, "spec.nodeSelector", {}).items() <= labels_of(node).items()
        and fulfils(node, dig(pod, REQUIRED_TERMS, []))
        and all(tolerates(pod, taint) for taint in barring)
    )


def tolerates(pod: Object, taint: Object) -> bool:
    return any(
        toleration.get("key", "") in ("", taint["key"])
        and toleration.get("effect", "") in ("", taint["effect"])
        and (toleration.get("operator") == "Exists" or toleration.get("value") == taint.get("value"))
        for toleration in dig(pod, "spec.tolerations", [])
    )


def fulfils(node: Object, terms: list[Object]) -> bool:
    """Say whether the node matches at least one term of a node selector. Without terms, every node matches."""
    sources = {"matchExpressions": labels_of(node), "matchFields": {"metadata.name": name_of(node)}}

    def selects(term: Object) -> bool:
        results = [_holds(rule, values) for key, values in sources.items() for rule in dig(term, key, [])]
        return bool(results) and all(results)

    return not terms or any(map(selects, terms))


def _holds(rule: Object, values: dict[str, str]) -> bool:
    if compare := _COMPARISONS.get(rule["operator"]):
        try:
            return bool(compare(int(values[rule["key"]]), int(rule["values"][0])))
        except (KeyError, ValueError):
            return False
    return matches({"matchExpressions": [rule]}, values)

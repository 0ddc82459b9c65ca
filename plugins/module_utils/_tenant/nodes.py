"""Internal: hand host nodes to a dedicated tenant, and take them back.

The taint keeps others out and the label lets the tenant in, so the taint goes on first and never comes off before it.
"""

from __future__ import annotations

from collections.abc import Collection

from .._data import Object, dig
from .._errors import Failure
from .._kube.client import Kube, retry_conflicts
from .._kube.drain import belongs_to_node, drain, tolerates
from .._kube.kinds import NODE
from .._kube.objects import labels_of, name_of, namespace_of
from .._names import DOMAIN, TENANT_LABEL
from .._run import Deadline, Run
from .._vcluster.request import SYNCED_LABEL
from .ledger import Claims

# Not a cordon, which DaemonSet pods pass and which an operator may have set for reasons of their own.
RELEASING_TAINT = f"{DOMAIN}/releasing"


def hand_over(kube: Kube, run: Run, tenant: str, namespace: str, nodes: Collection[str], deadline: Deadline) -> None:
    taint = _taint(TENANT_LABEL, tenant)

    def is_foreign(pod: Object) -> bool:
        # A host pod that tolerates the taint was meant to run there, and would only come back.
        may_stay = SYNCED_LABEL not in labels_of(pod) and (belongs_to_node(pod) or tolerates(pod, taint))
        return namespace_of(pod) != namespace and not may_stay

    for node in nodes:
        _mark(kube, run, node, taints=[taint])
    for node in nodes:
        drain(kube, run, node, is_foreign, deadline)
        _mark(kube, run, node, label=tenant)


def leaving_nodes(kube: Kube, tenant: str, claims: Claims, kept: Collection[str]) -> list[str]:
    """What the tenant holds, or is wrongly labelled with, and does not keep. Another's node is its to repair."""
    held = claims[tenant].nodes if tenant in claims else []
    labelled = map(name_of, kube.find(NODE, labels=f"{TENANT_LABEL}={tenant}"))
    others = {node for name, claim in claims.items() if name != tenant for node in claim.nodes}
    return [node for node in sorted({*held, *labelled} - {*kept, *others}) if kube.get(NODE, node)]


def take_back(kube: Kube, run: Run, tenant: str, namespace: str, nodes: Collection[str], deadline: Deadline) -> None:
    for node in nodes:
        _mark(kube, run, node, taints=[_taint(TENANT_LABEL, tenant), _taint(RELEASING_TAINT, tenant)])
    for node in nodes:
        # Once the label is off, vCluster would delete these pods whatever their budgets say.
        drain(kube, run, node, lambda pod: namespace_of(pod) == namespace, deadline)
        free(kube, run, node)


def free(kube: Kube, run: Run, node: str) -> None:
    _mark(kube, run, node, taints=[], label="")


def _taint(key: str, tenant: str) -> Object:
    return {"key": key, "value": tenant, "effect": "NoSchedule"}


def _mark(kube: Kube, run: Run, name: str, *, taints: list[Object] | None = None, label: str | None = None) -> None:
    """Set our taints, our label, or both. An empty label is removed."""

    def attempt() -> None:
        node = kube.get(NODE, name)
        if node is None:
            raise Failure(f"node {name} has just left the cluster; take it out of tenant_nodes.")
        live = dig(node, "spec.taints", [])
        ours = [taint for taint in live if taint["key"] in (TENANT_LABEL, RELEASING_TAINT)]
        before = {"taints": ours, TENANT_LABEL: labels_of(node).get(TENANT_LABEL, "")}
        after = {
            "taints": ours if taints is None else taints,
            TENANT_LABEL: before[TENANT_LABEL] if label is None else label,
        }
        if before == after:
            return
        if not run.check_mode:
            spec = {"taints": [*(taint for taint in live if taint not in ours), *after["taints"]]}
            kube.patch(NODE, node, {"metadata": {"labels": {TENANT_LABEL: after[TENANT_LABEL] or None}}, "spec": spec})
        run.change(NODE.describe(name), before, after)

    retry_conflicts(attempt)

"""Internal: turn on or off the rule that every new node must pass before a tenant gets it."""

from __future__ import annotations

from ..._core.data import dig
from ..._core.errors import Failure, counted
from ..._core.names import ACCEPTED_LABEL, CONTROL_PLANES, DOMAIN, HELD_LABEL, SHARED_LABEL, TENANT_LABEL
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_deleted
from ..._kube.kinds import NODE
from ..._kube.mutating import ensure_mutating_policy, mutating_kinds
from ..._kube.objects import name_of
from ..._kube.placement import tolerates
from ..._state.hold import AWAITING_ACCEPTANCE
from ..._state.ledger import Ledger
from ..._systems.gpu_operator.health import active_policy
from ..._tenant.hardware.holds import fence_nodes, held_taint, mark_accepted
from ..._tenant.policy import adding, cel, json_patch, path_of

NEW_NODES_POLICY = f"new-nodes.{DOMAIN}"

_NEW_NODE = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["nodes"], "scope": "*"}
_EVERYWHERE = {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}}
_LABELS, _TAINTS = "dyn(object).metadata.?labels.orValue({})", "dyn(object).?spec.?taints.orValue([])"
_TAINT = f"Object.spec.taints{{key: '{HELD_LABEL}', value: '{AWAITING_ACCEPTANCE}', effect: 'NoSchedule'}}"
_PATCHES = (
    *(
        f"'{label}' in {_LABELS} ? [JSONPatch{{op: 'remove', path: '{path_of('labels', label)}'}}] : []"
        for label in (ACCEPTED_LABEL, SHARED_LABEL, TENANT_LABEL)
    ),
    f"size({_TAINTS}) == 0 ? {adding('/spec/taints', '[]')} : []",
    f"{_TAINTS}.exists(t, t.key == '{HELD_LABEL}') ? [] : {adding('/spec/taints/-', _TAINT)}",
)
_POLICY = {
    # It only spares such a node the refusal by the node policy, which is the fence.
    "failurePolicy": "Ignore",
    "reinvocationPolicy": "Never",
    "matchConstraints": {**_EVERYWHERE, "resourceRules": [_NEW_NODE]},
    "matchConditions": [{"name": "for-tenants", "expression": cel(f"!('{CONTROL_PLANES}' in {_LABELS})")}],
    "mutations": list(map(json_patch, _PATCHES)),
}


def ensure_requirement(kube: Kube, run: Run, ledger: Ledger, *, is_required: bool) -> list[str]:
    """Make the cluster follow accept_required, and return a sentence on it if that has changed."""
    was_required = ledger.requires_acceptance()
    verb = "would" if run.check_mode else "will"
    if is_required:
        spared = 0 if was_required else _spare_present_nodes(kube, run, ledger)
        ledger.require_acceptance(is_required=True)
        fence_nodes(kube, run, ledger)
        ensure_mutating_policy(kube, run, NEW_NODES_POLICY, _POLICY, _EVERYWHERE)
        news = f"Each new node {verb} need an acceptance. That leaves out {counted(spared, 'present node')}."
        return [] if was_required else [news]
    for kind in mutating_kinds(kube) or ():
        ensure_deleted(kube, run, kind, kube.get(kind, NEW_NODES_POLICY))
    if was_required:
        # The nodes that have joined meanwhile are tainted, so their holds must be on record.
        fence_nodes(kube, run, ledger)
        ledger.require_acceptance(is_required=False)
    if ledger.exists():
        fence_nodes(kube, run, ledger)
    return [f"New nodes {verb} need no acceptance. Those that wait for one stay held."] if was_required else []


def _spare_present_nodes(kube: Kube, run: Run, ledger: Ledger) -> int:
    """Mark the nodes that are here already as accepted, but for those that owe a test."""
    policy = active_policy(kube)
    if policy and not tolerates({"spec": dig(policy, "spec.daemonsets", {})}, held_taint(AWAITING_ACCEPTANCE)):
        raise Failure(
            f"the GPU Operator's pods do not tolerate {HELD_LABEL}, so a new node would never get its driver",
            "first add that key to gpu_operator_tolerations and run site.yml, which restarts the drivers.",
        )
    owing = {name for name, hold in ledger.holds().items() if hold.needs_acceptance}
    present = [node for node in kube.find(NODE) if name_of(node) not in owing]
    mark_accepted(kube, run, ledger, present)
    return len(present)

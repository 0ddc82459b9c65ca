"""Internal: the admission policy that keeps tenants off held nodes and off each other's, by the node's name.

A Node that is deleted registers again without our taints, so they cannot do this alone. The policy lists the nodes
in its own text, which also makes it a copy of the holds that survives the loss of the ledger's namespace.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Mapping
from functools import partial

from .._core.data import Object, dig
from .._core.names import ACCEPTED_LABEL, CONTROL_PLANES, DOMAIN, HELD_LABEL, OURS, SHARED_LABEL, TENANT_LABEL
from .._core.run import Run
from .._kube.client import Kube
from .._kube.conflicts import write_until_current
from .._kube.ensure import ensure_spec
from .._kube.kinds import BINDING, POLICY
from .claim import Claims
from .hold import AWAITING_ACCEPTANCE, Holds

NODE_POLICY_NAME = f"nodes.{DOMAIN}"
NOT_READY = "node.kubernetes.io/not-ready"
NEW_NODES = "*"
"""The policy's entry for all nodes that are yet to join, where a site requires an acceptance of each."""

Owners = Mapping[str, str]
"""Maps each node to the one tenant that may use it. A held node maps to a text that is no tenant's name."""

_HELD = "held:"
_LIST = "nodes"
# A CEL expression may have 100,000 characters, and a node's name 253.
_NODES_IN_A_LIST = 250
# A tenant with a scheduler of its own creates its pods bound, and those pass every taint.
_NAMES_A_NODE = "request.kind.kind != 'Pod' || dyn(object).spec.?nodeName.orValue('') != ''"


def node_owners(claims: Claims, holds: Holds, *, requires_acceptance: bool = False) -> Owners:
    """Return the owners of the nodes outside the shared pool. A drained node that needs no cleaning is in the pool."""
    owned = {
        node: name
        for name, claim in claims.items()
        if claim.isolation == "dedicated"
        for node in claim.nodes
        if node not in claim.leaving or node in claim.cleaning
    }
    if requires_acceptance:
        owned[NEW_NODES] = _HELD + AWAITING_ACCEPTANCE
    return owned | {node: _HELD + hold.reason for node, hold in holds.items() if not hold.is_ending}


def listed_holds(kube: Kube) -> dict[str, str]:
    """Return each node that the live policy lists as held, with the reason."""
    owners = _listed(kube.get(POLICY, NODE_POLICY_NAME))
    return {node: owner.removeprefix(_HELD) for node, owner in owners.items() if owner.startswith(_HELD)}


def ensure_node_policy(kube: Kube, run: Run, read_owners: Callable[[], Owners]) -> None:
    # Another run may change the ledger just before our write, so repeat until a comparison finds no difference.
    write_until_current(run, POLICY.describe(NODE_POLICY_NAME), partial(_write_policy, kube, run, read_owners))
    binding = {"policyName": NODE_POLICY_NAME, "validationActions": ["Deny"]}
    ensure_spec(kube, run, BINDING, BINDING.new(NODE_POLICY_NAME, metadata={"labels": OURS}, spec=binding))


def _write_policy(kube: Kube, run: Run, read_owners: Callable[[], Owners]) -> bool:
    """Write the policy if it differs, and say if it did. It is read before the ledger, so a stale write conflicts."""
    live, owners = kube.get(POLICY, NODE_POLICY_NAME), read_owners()
    spec = _spec(owners)
    if live and live["spec"] == spec:
        return False
    if live and not run.check_mode:
        kube.replace(POLICY, {**live, "spec": spec})
    elif not run.check_mode:
        kube.create(POLICY, POLICY.new(NODE_POLICY_NAME, metadata={"labels": OURS}, spec=spec))
    before = live and {"nodes": _listed(live), "rules": "ours" if live["spec"] == _spec(_listed(live)) else "edited"}
    run.change(POLICY.subject(NODE_POLICY_NAME), before, {"nodes": dict(owners), "rules": "ours"})
    return True


def _listed(policy: Object | None) -> dict[str, str]:
    owners: dict[str, str] = {}
    for variable in dig(policy, "spec.variables", []):
        # A list that was edited by hand may be CEL that is not JSON.
        with contextlib.suppress(AttributeError, ValueError):
            if variable["name"].startswith(_LIST):
                owners |= {node: str(owner) for node, owner in json.loads(variable["expression"]).items()}
    return owners


def _rules_for_new_nodes() -> dict[str, str]:
    """Build the rules that keep the labels by which tenants get a node off one that is not accepted."""

    def has_label(node: str, *keys: str) -> str:
        return f"dyn({node}).metadata.?labels.orValue({{}}).exists(key, key in {json.dumps(keys)})"

    value, opening = f"dyn(object).metadata.labels['{ACCEPTED_LABEL}']", (SHARED_LABEL, TENANT_LABEL)
    return {
        f"!variables.isNode || !{has_label('object', ACCEPTED_LABEL)} || {value} == dyn(object).metadata.uid": (
            f"the label {ACCEPTED_LABEL} is another Node's: leave it to accept-nodes.yml"
        ),
        f"!variables.isNode || {has_label('object', ACCEPTED_LABEL, CONTROL_PLANES)}"
        f" || !{has_label('object', *opening)} || (oldObject != null && {has_label('oldObject', *opening)})": (
            f"this node has not passed its acceptance: leave out the labels {' and '.join(opening)}, "
            "and run accept-nodes.yml"
        ),
    }


def _spec(owners: Owners) -> Object:
    """Build the policy's spec with the API server's defaults, so that the live one can be compared exactly."""
    pairs = sorted(owners.items())
    lists = {
        f"{_LIST}{index}": json.dumps(dict(pairs[start : start + _NODES_IN_A_LIST]))
        for index, start in enumerate(range(0, len(pairs), _NODES_IN_A_LIST))
    }
    look_up = "".join(f".or(variables.{name}[?variables.name])" for name in lists)
    variables = {
        **lists,
        "isNode": "request.resource.resource == 'nodes'",
        "name": "string(variables.isNode ? dyn(object).metadata.name"
        " : has(dyn(object).target) ? dyn(object).target.name : dyn(object).spec.nodeName)",
        "owner": f"optional.none(){look_up}.orValue('')",
    }

    def has_taint(node: str, *keys: str) -> str:
        taints = f"dyn({node}).spec.?taints.orValue([])"
        return f"{taints}.exists(t, t.effect == 'NoSchedule' && t.key in {json.dumps(keys)})"

    rules = {
        # For a pod that comes bound, the tenants' own policy judges all else.
        f"variables.isNode || variables.owner in ['', namespaceObject.metadata.labels['{TENANT_LABEL}']]"
        f" || (request.kind.kind == 'Pod' && !variables.owner.startsWith('{_HELD}'))": (
            "that node is not open to this cluster"
        ),
        # Every new Node gets this taint. Without it, schedulers would choose the empty node again and again.
        f"!variables.isNode || variables.owner == '' || oldObject == null || !{has_taint('oldObject', NOT_READY)}"
        f" || {has_taint('object', NOT_READY, TENANT_LABEL, HELD_LABEL)}": (
            "this node is held or is a tenant's, and lacks its taint: run onboard-tenant.yml or release-node.yml"
        ),
        **(_rules_for_new_nodes() if NEW_NODES in owners else {}),
    }
    core = {"apiGroups": [""], "apiVersions": ["v1"], "scope": "*"}
    return {
        "failurePolicy": "Fail",
        "matchConstraints": {
            "matchPolicy": "Equivalent",
            # Nodes have no namespace, and so always match.
            "namespaceSelector": {"matchExpressions": [{"key": TENANT_LABEL, "operator": "Exists"}]},
            "objectSelector": {},
            "resourceRules": [
                {**core, "operations": ["CREATE"], "resources": ["pods", "pods/binding", "bindings"]},
                {
                    **core,
                    "operations": ["CREATE", "UPDATE"] if NEW_NODES in owners else ["UPDATE"],
                    "resources": ["nodes"],
                },
            ],
        },
        "matchConditions": [{"name": "names-a-node", "expression": _NAMES_A_NODE}],
        "variables": [{"name": name, "expression": expression} for name, expression in variables.items()],
        "validations": [{"expression": rule, "message": text, "reason": "Forbidden"} for rule, text in rules.items()],
    }

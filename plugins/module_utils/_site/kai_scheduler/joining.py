"""Internal: the mutating policy that labels a node for its node pool when it joins, or registers again.

It acts only as a selector's label first appears, and only on a node that backs no guarantee yet. Any other move is
left to a run, which checks the guarantees.
"""

from __future__ import annotations

import json

from ..._core.data import Object
from ..._core.names import DOMAIN, SHARED_LABEL, TENANT_LABEL
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_deleted
from ..._kube.mutating import ensure_mutating_policy, mutating_kinds
from ..._systems.kai.capacity import POOL_LABEL
from ..._systems.kai.node_pools import NodePool, NodePools

JOINING_POLICY = f"node-pools.{DOMAIN}"

_LABELS = "object.metadata.?labels.orValue({})"
# The API server's defaults, so that the live spec can be compared exactly.
_ALL = {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}}


def ensure_joining_policy(kube: Kube, run: Run, pools: NodePools) -> None:
    """Keep the policy while a node pool has a selector."""
    kinds = mutating_kinds(kube)
    if not any(pool.node_selector for pool in pools.values()):
        for kind in reversed(kinds or ()):
            ensure_deleted(kube, run, kind, kube.get(kind, JOINING_POLICY))
    elif kinds:
        ensure_mutating_policy(kube, run, JOINING_POLICY, _spec(pools), _ALL)
    else:
        run.warn("This cluster serves no MutatingAdmissionPolicy, so run site.yml again whenever a GPU node joins.")


def _spec(pools: NodePools) -> Object:
    ordered = [pools[name] for name in sorted(pools)]
    keys = sorted({key for pool in ordered for key in pool.node_selector})
    is_new = (
        f"!('{POOL_LABEL}' in {_LABELS}) && (request.operation == 'CREATE' || {json.dumps(keys)}.exists(key, "
        f"key in {_LABELS} && !(key in oldObject.metadata.?labels.orValue({{}}))))"
    )
    is_unused = (
        f"request.operation == 'CREATE' || !{_LABELS}.exists(key, key in ['{SHARED_LABEL}', '{TENANT_LABEL}']) "
        "|| string(dyn(object).?status.?allocatable[?'nvidia.com/gpu'].orValue('0')) == '0'"
    )
    listed = json.dumps({node: pool.name for pool in ordered for node in sorted(pool.nodes or ())})
    selected = " + ".join(f"({_selects(pool)} ? ['{pool.name}'] : [])" for pool in ordered if pool.node_selector)
    variables = {
        "labels": _LABELS,
        "listed": f"dyn({listed})",
        "name": "object.metadata.name",
        "homes": f"variables.name in variables.listed ? [string(variables.listed[variables.name])] : {selected}",
    }
    path = f"/metadata/labels/{POOL_LABEL.replace('/', '~1')}"
    patch = f"size(variables.homes) == 1 ? [JSONPatch{{op: 'add', path: '{path}', value: variables.homes[0]}}] : []"
    nodes = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"], "scope": "Cluster"}
    return {
        # It must never keep a node out.
        "failurePolicy": "Ignore",
        "reinvocationPolicy": "Never",
        "matchConstraints": {**_ALL, "resourceRules": [{**nodes, "operations": ["CREATE", "UPDATE"]}]},
        "matchConditions": [
            {"name": "newly-labelled", "expression": is_new},
            {"name": "unused", "expression": is_unused},
        ],
        "variables": [{"name": name, "expression": expression} for name, expression in variables.items()],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
    }


def _selects(pool: NodePool) -> str:
    return " && ".join(
        f"'{key}' in variables.labels && variables.labels['{key}'] in {json.dumps(values)}"
        for key, values in sorted(pool.node_selector.items())
    )

"""Internal: edit what NodeWright remembers on nodes and in a status, as its own command-line tool does."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Callable

from ..._core.data import Object, dig
from ..._core.errors import Failure, suggestion
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.kinds import CONFIG_MAP, NODE
from ..._kube.nvsentinel import is_under_repair
from ..._kube.objects import annotations_of, labels_of, name_of
from .api import Api, Operator
from .fleet import Fleet, Node, reset_key
from .rollout import batches

_MERGE = "application/merge-patch+json"
_STRATEGIC = "application/strategic-merge-patch+json"


def patch_resource(kube: Kube, api: Api, name: str, changes: Object, subresource: str = "") -> None:
    """Patch a resource without a precondition, since the operator writes its status all the time."""
    kube.request("PATCH", api.kind.path(None, name) + subresource, changes, content_type=_MERGE)


def patch_node(kube: Kube, name: str, changes: Object) -> None:
    kube.request("PATCH", NODE.path(None, name), changes, content_type=_MERGE)


def config_maps(kube: Kube, api: Api, name: str, namespace: str) -> dict[str, Object]:
    """Return the ConfigMaps in which the operator keeps its copies of the packages' files, by name."""
    return {name_of(each): each for each in kube.find(CONFIG_MAP, namespace, labels=f"{api.key('name')}={name}")}


def config_map_name(fleet: Fleet, package: str) -> str:
    return f"{fleet.name}-{package}-{fleet.packages[package]['version']}".lower()


def stale_packages(fleet: Fleet, copies: dict[str, Object]) -> list[str]:
    """Return the packages whose current files the operator has not copied to a ConfigMap yet."""
    return [
        name
        for name, package in fleet.packages.items()
        if package.get("configMap") and not fleet.is_leaving(name)
        if dig(copies.get(config_map_name(fleet, name)), "data") != package["configMap"]
    ]


def start_over(kube: Kube, api: Api, name: str, packages: Collection[str], operator: Operator, policy: Object) -> None:
    """Make these packages run again everywhere, and failed ones where they failed. The operator must be paused."""
    copies = config_maps(kube, api, name, operator.namespace)
    fleet = Fleet(api, kube.request("GET", api.kind.path(None, name)), kube.find(NODE), operator)

    def forget(current: Object) -> Object:
        node = Node(fleet, current)
        again = {*packages, *(entry["name"] for entry in node.failures if node.has_failed)}
        kept = {key: entry for key, entry in node.entries.items() if entry.get("name") not in again}
        if kept == node.entries and not node.has_failed:
            return {}
        # The cordon stays, for the operator to lift once the node has recovered.
        gone = dict.fromkeys(map(node.key, ("status", "drainStart", "drainBlocked")))
        annotations = {**gone, node.key("nodeState"): json.dumps(kept) if kept else None}
        # The forgotten packages are still on the host, so note them for a later uninstall.
        annotations[reset_key(name)] = ",".join(sorted({*node.reset_packages, *filter(node.has_run, again)})) or None
        return {"metadata": {"annotations": annotations, "labels": {node.key("status"): None}}}

    nodes = [_edit_node(kube, node.object, forget) for node in fleet.nodes]
    for node in fleet.unselected:
        if any(map(node.has_run, packages)):
            _edit_node(kube, node.object, forget)
    for package in fleet.packages.keys() & packages:
        if copy := copies.get(config_map_name(fleet, package)):
            kube.delete(CONFIG_MAP, copy)
    edited = dict.fromkeys(packages)
    fresh = dict.fromkeys(("shouldStop", "consecutiveFailures", "failedNodes", "lastBatchSize", "lastBatchFailed"))
    # Finished nodes that are not counted would pass for one huge batch, and the next would be larger still.
    finished = [node.name for node in Fleet(api, fleet.resource, nodes).nodes if not node.pending]
    counts = {compartment: sum(map(len, groups)) for compartment, groups in batches(policy, nodes, finished).items()}
    states = {
        compartment: {"batchState": {**fresh, "currentBatch": 1, "completedNodes": counts.get(compartment)}}
        for compartment in dig(fleet.resource, "status.compartmentStatuses", {})
    }
    patch_resource(kube, api, name, {"status": {"compartmentStatuses": states, "configUpdates": edited}}, "/status")


def remembering(api: Api, name: str, nodes: Iterable[Object]) -> list[Object]:
    return [node for node in nodes if _keys_of(api, name, annotations_of(node)) or _conditions_of(api, name, node)]


def forget_resource(kube: Kube, run: Run, api: Api, name: str, nodes: Iterable[Object]) -> None:
    """Remove a resource's record from nodes, or a later resource of that name would take the work as done."""

    def forget(node: Object) -> Object:
        annotations = annotations_of(node)
        keys = _keys_of(api, name, annotations)
        cordons = [key for key in annotations if key.startswith((api.key("cordon_"), api.key("runtimeRequiredCordon")))]
        is_only_cordon = cordons == [api.key(f"cordon_{name}")] and not is_under_repair(node)
        spec = {"spec": {"unschedulable": None}} if is_only_cordon else {}
        labels = dict.fromkeys(_keys_of(api, name, labels_of(node)))
        return {"metadata": {"annotations": dict.fromkeys(keys), "labels": labels}, **spec} if keys else {}

    nodes = remembering(api, name, nodes)
    if nodes and run.change(
        Subject("rollout", name, f"the record of {name} on nodes"), sorted(map(name_of, nodes)), None
    ):
        for node in nodes:
            _edit_node(kube, node, forget)
            if conditions := [{"type": each, "$patch": "delete"} for each in _conditions_of(api, name, node)]:
                path = f"{NODE.path(None, name_of(node))}/status"
                kube.request("PATCH", path, {"status": {"conditions": conditions}}, content_type=_STRATEGIC)


def with_ignored(api: Api, nodes: list[Object], ignored: Mapping[str, bool]) -> list[Object]:
    """Return the nodes as they will be once the requested ignore labels are set or cleared."""
    for name in ignored.keys() - set(map(name_of, nodes)):
        raise Failure(f"there is no node {name}.", suggestion(name, map(name_of, nodes)))

    def relabelled(node: Object) -> Object:
        labels = {**labels_of(node), api.key("ignore"): str(ignored[name_of(node)]).lower()}
        return {**node, "metadata": {**node["metadata"], "labels": labels}}

    return [relabelled(node) if name_of(node) in ignored else node for node in nodes]


def set_ignored(kube: Kube, run: Run, api: Api, nodes: list[Object], ignored: Mapping[str, bool]) -> None:
    key = api.key("ignore")
    for node in nodes:
        before = labels_of(node).get(key) == "true"
        after = ignored.get(name_of(node), before)
        if before != after and run.change(NODE.subject(name_of(node)), {key: before}, {key: after}):
            patch_node(kube, name_of(node), {"metadata": {"labels": {key: "true" if after else None}}})


def unpick_ignored(kube: Kube, run: Run, fleet: Fleet) -> None:
    """Take ignored nodes out of the current batch. Older operators keep them, and so never start the next."""
    picked = dig(fleet.resource, "status.nodePriority", {})
    stuck = [node.name for node in fleet.nodes if node.is_ignored and node.name in picked]
    if stuck and run.change(
        Subject("rollout", fleet.name, f"the batch of {fleet.name}"), sorted(picked), sorted(picked.keys() - stuck)
    ):
        patch_resource(kube, fleet.api, fleet.name, {"status": {"nodePriority": dict.fromkeys(stuck)}}, "/status")


def _keys_of(api: Api, name: str, keys: Iterable[str]) -> list[str]:
    return [key for key in keys if key.startswith((api.key(""), reset_key(""))) and key.partition("_")[2] == name]


def _conditions_of(api: Api, name: str, node: Object) -> list[str]:
    """Return the node's conditions that are named after the resource, which the operator never removes."""
    return [each["type"] for each in dig(node, "status.conditions", []) if each["type"].startswith(api.key(f"{name}/"))]


def _edit_node(kube: Kube, node: Object, changes_for: Callable[[Object], Object]) -> Object:
    """Edit a node and return the result. One that needs no change as it was last seen is not read again."""
    if not changes_for(node):
        return node
    return kube.edit(NODE, name_of(node), None, changes_for) or kube.get(NODE, name_of(node)) or node

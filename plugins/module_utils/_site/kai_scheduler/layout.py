"""Internal: KAI's Topologies and node pools."""

from __future__ import annotations

from functools import partial

from ..._core.data import Object
from ..._core.errors import Failure, suggestion
from ..._core.names import OURS
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.ensure import Patch, ensure_applied, ensure_deleted, ensure_patched
from ..._kube.kinds import NODE
from ..._kube.objects import is_ours, labels_of, name_of
from ..._kube.wait import Wait, still_there
from ..._systems.kai.capacity import POOL_LABEL
from ..._systems.kai.topology import TOPOLOGY, levels_of
from ..installer.variables import RoleVariables
from .health import SHARD
from .levels import check_levels, ensure_levels
from .values import scheduler_args


def check_layout(kube: Kube, run: Run, settings: RoleVariables) -> None:
    for kind, entries in ((TOPOLOGY, settings["topologies"]), (SHARD, settings["node_pools"])):
        for entry in entries:
            live = kube.get(kind, entry["name"])
            if live and not is_ours(live) and not settings["adopt"]:
                raise Failure(
                    f"{kind.describe(entry['name'])} is someone else's", "set kai_scheduler_adopt to take it."
                )
    for name in _pool_of_nodes(settings["node_pools"]):
        if not kube.get(NODE, name):
            nearest = suggestion(name, map(name_of, kube.find(NODE)))
            raise Failure(f"kai_scheduler_node_pools names {name}, which is not a node of this cluster.", nearest)
    check_levels(kube, run, settings["topologies"], adopt=settings["adopt"])


def ensure_topology(kube: Kube, run: Run, settings: RoleVariables, topology: Object) -> None:
    name, levels, live = topology["name"], topology["levels"], kube.get(TOPOLOGY, topology["name"])
    if topology["state"] == "absent":
        ensure_deleted(kube, run, TOPOLOGY, live)
        return
    manifest = TOPOLOGY.new(name, metadata={"labels": OURS}, spec={"levels": [{"nodeLabel": each} for each in levels]})
    current = levels_of(live)
    if not live or current == levels:
        ensure_applied(kube, run, TOPOLOGY, manifest)
    elif run.change(
        Subject("Topology", name, f"{TOPOLOGY.describe(name)}, by replacing it"),
        {"levels": current},
        {"levels": levels},
    ):
        # A Topology's levels are immutable, so it must be replaced.
        kube.delete(TOPOLOGY, live)
        Wait(run, "the old Topology to go", settings.deadline()).watch(kube, TOPOLOGY, None, still_there, name=name)
        kube.apply(TOPOLOGY, manifest)


def ensure_shard(kube: Kube, run: Run, settings: RoleVariables, pool: Object) -> None:
    placement = dict.fromkeys(("gpu", "cpu"), pool["placement"] or settings["placement"])
    spec = {"partitionLabelValue": pool["name"], "placementStrategy": placement, "args": scheduler_args(settings)}
    ensure_applied(kube, run, SHARD, SHARD.new(pool["name"], metadata={"labels": OURS}, spec=spec))


def ensure_members(kube: Kube, run: Run, pools: list[Object]) -> None:
    """Label exactly the listed nodes for each pool. An absent pool's nodes are unlabelled before its shard goes."""
    wanted, names = _pool_of_nodes(pools), {pool["name"] for pool in pools}
    labelled = kube.find(NODE, labels=POOL_LABEL) if pools else []
    for name in sorted({*wanted, *(name_of(node) for node in labelled if labels_of(node)[POOL_LABEL] in names)}):
        subject = Subject("node pool", name, f"node pool of {name}")
        ensure_patched(kube, run, NODE, name, partial(_pool_patch, wanted.get(name)), subject)
    for pool in pools:
        if pool["state"] == "absent":
            ensure_deleted(kube, run, SHARD, kube.get(SHARD, pool["name"]))


def remove_layout(kube: Kube, run: Run) -> None:
    ensure_members(
        kube, run, [{"name": name_of(each), "state": "absent"} for each in kube.find(SHARD) if is_ours(each)]
    )
    topologies = list(filter(is_ours, kube.find(TOPOLOGY)))
    ensure_levels(kube, run, [{"name": name_of(each), "state": "absent"} for each in topologies])
    for topology in topologies:
        ensure_deleted(kube, run, TOPOLOGY, topology)


def _pool_of_nodes(pools: list[Object]) -> dict[str, str]:
    return {node: pool["name"] for pool in pools if pool["state"] == "present" for node in pool["nodes"]}


def _pool_patch(pool: str | None, node: Object) -> Patch | None:
    current, body = labels_of(node).get(POOL_LABEL, "default"), {"metadata": {"labels": {POOL_LABEL: pool}}}
    return Patch(current, pool or "default", body) if node else None

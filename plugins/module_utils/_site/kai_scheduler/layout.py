"""Internal: KAI's Topologies and node pools."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.names import OURS
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.ensure import ensure_applied, ensure_deleted, ensure_patched, metadata_patch
from ..._kube.objects import is_ours, name_of
from ..._kube.wait import Wait, still_there
from ..._systems.kai.node_pools import MEMBERS, SHARD, NodePool, NodePools
from ..._systems.kai.topology import TOPOLOGY, levels_of
from ..installer.variables import RoleVariables
from .joining import ensure_joining_policy
from .levels import check_levels, ensure_levels
from .members import check_members, ensure_members, wanted_pools
from .values import node_pools_of, scheduler_args


def check_layout(kube: Kube, run: Run, settings: RoleVariables) -> None:
    for kind, entries in ((TOPOLOGY, settings["topologies"]), (SHARD, node_pools_of(settings))):
        for entry in entries:
            live = kube.get(kind, entry["name"])
            if live and not is_ours(live) and not settings["adopt"]:
                raise Failure(
                    f"{kind.describe(entry['name'])} is someone else's", "set kai_scheduler_adopt to take it."
                )
    check_members(kube, run, node_pools_of(settings), settings["confirm_shortfall"])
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
    name, placement = pool["name"], dict.fromkeys(("gpu", "cpu"), pool["placement"] or settings["placement"])
    spec = {"partitionLabelValue": name, "placementStrategy": placement, "args": scheduler_args(settings)}
    metadata: Object = {"labels": OURS}
    if pool["node_selector"]:
        metadata["annotations"] = {MEMBERS: NodePool(name, pool["node_selector"], pool["nodes"]).to_stored()}
    else:
        ensure_patched(kube, run, SHARD, name, partial(metadata_patch, section="annotations", wanted={MEMBERS: None}))
    ensure_applied(kube, run, SHARD, SHARD.new(name, metadata=metadata, spec=spec))


def remove_absent_pools(kube: Kube, run: Run, entries: Sequence[Object], pools: NodePools) -> None:
    """Take the nodes out of each absent node pool, and then delete its shard. No node may join it meanwhile."""
    ensure_joining_policy(kube, run, pools)
    if absent := [each["name"] for each in entries if each["state"] == "absent"]:
        ensure_members(kube, run, pools, only_from=absent)
    for name in absent:
        ensure_deleted(kube, run, SHARD, kube.get(SHARD, name))


def remove_layout(kube: Kube, run: Run) -> None:
    if entries := [{"name": name_of(each), "state": "absent"} for each in kube.find(SHARD) if is_ours(each)]:
        remove_absent_pools(kube, run, entries, wanted_pools(kube, entries))
    topologies = list(filter(is_ours, kube.find(TOPOLOGY)))
    ensure_levels(kube, run, [{"name": name_of(each), "state": "absent"} for each in topologies])
    for topology in topologies:
        ensure_deleted(kube, run, TOPOLOGY, topology)

"""Internal: the host's nodes as a choice by number sees them: where each is, what it does, and why it cannot be had."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import CONTROL_PLANES, HELD_LABEL, RELEASING_TAINT, SYNCED_LABEL, TENANT_LABEL
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.kinds import NODE, POD
from ..._kube.objects import annotations_of, is_terminating, labels_of, name_of
from ..._kube.view import View
from ..._state.claim import Claim, Claims
from ..._state.gpu_quota import named_gpus
from ..._state.guarantees import free_gpus
from ..._state.hold import SPARE, Hold, Holds
from ..._state.node_gpus import Gpus
from ..._state.rebuild import marked_for
from ..._systems.kai.capacity import capacity_of, gpus_of, node_pool_of, whole_gpus
from ..._systems.kai.topology import HOST_NAME, missing_levels, readable_topologies
from ..._systems.network_operator.devices import rdma_devices
from ..job import Onboarding
from .choice import Free, Place, Room, Use
from .claimable import check_claimable, check_host_pods_can_move
from .health import faults_of
from .volumes import check_no_volume_is_cut_off

_ZONE = "topology.kubernetes.io/zone"
_CONTROL_PLANE_ROLE = "node-role.kubernetes.io/control-plane"
# A tenant's pods tolerate the first, and the others come off in the handover.
_PASSABLE_TAINTS = ("nvidia.com/gpu", HELD_LABEL, TENANT_LABEL, RELEASING_TAINT)
_FOR_CONTROL_PLANES = "for control planes"


class FreeNodes:
    """Reads the nodes and pods once. It can then be asked again whenever the ledger has changed."""

    def __init__(self, job: Onboarding, spoken_for: Collection[str]) -> None:
        self._job, self._spoken_for = job, spoken_for
        self.kube = job.kube if isinstance(job.kube, View) else View(job.kube)
        self._obstacles: dict[str, str] = {}

    @cached_property
    def matching(self) -> dict[str, Object]:
        wanted = self._job.spec.node_selector.items()
        return {name_of(node): node for node in self.kube.find(NODE) if wanted <= labels_of(node).items()}

    def sort_out(self, own: Collection[str], claims: Claims, holds: Holds) -> tuple[list[Free], dict[str, str]]:
        """Return the matching nodes that the tenant could add to its own, and why it cannot have each of the others."""
        owners = {node: name for name, claim in claims.items() for node in claim.nodes}
        had, free, barred = self._job.ledger.gpus_had(), [], {}
        for name in sorted(self.matching.keys() - set(own)):
            node, owner, hold = self.matching[name], owners.get(name), holds.get(name)
            if reason := next(self._reasons(node, owner, hold, had.get(name)), ""):
                barred[name] = reason
                continue
            use = Use.OWN if owner else Use.SPARE if hold and hold.reason == SPARE else self.use_of(name)
            busy, cost = self.kube.once(_work)[0][name], 0 if owner or hold else gpus_of(node)
            free.append(Free(name, Gpus.of(node), self.place_of(node), use, busy, node_pool_of(node), cost))
        return free, barred

    def room(self, claims: Claims, holds: Holds) -> Room:
        if self._job.request.settings["overcommit"]:
            return {}
        return free_gpus(claims, capacity_of(self.kube.find(NODE), holds))

    def can_be_emptied(self, new: Collection[str], claims: Claims) -> bool:
        """Say whether these nodes can be taken together. If not, bar one. Only chosen nodes are worth this work."""
        job, taken = self._job, list[str]()
        held = claims.get(job.name, Claim("dedicated"))
        for name in sorted(set(new) - set(held.nodes)):
            taken.append(name)
            tenant = replace(job.tenant, spec=replace(job.spec, nodes=[*taken]))
            wanted = replace(held, nodes=[*held.nodes, *taken])
            checks: Mapping[str, Callable[[], None]] = {
                _FOR_CONTROL_PLANES: partial(check_claimable, self.kube, tenant, [self.matching[name]]),
                "with a host pod that cannot move": partial(check_host_pods_can_move, self.kube, tenant, taken),
                "with a local volume": partial(check_no_volume_is_cut_off, self.kube, job.request, claims, wanted),
            }
            for obstacle, check in checks.items():
                try:
                    check()
                except ApiError:
                    raise
                except Failure:
                    self._obstacles[name] = obstacle
                    return False
        return True

    def use_of(self, name: str) -> Use:
        gpus, pods = self.kube.once(_work)
        return Use.GPU_WORK if gpus[name] else Use.CPU_WORK if pods[name] else Use.IDLE

    def place_of(self, node: Object | None) -> Place:
        if not node or missing_levels(node, self._levels):
            return ()
        return tuple(labels_of(node)[level] for level in self._levels)

    def is_listed(self, name: str) -> bool:
        return name in self._spoken_for or name in self._listing

    @cached_property
    def _listing(self) -> dict[str, str]:
        others = sorted((name, nodes) for name, nodes in self._job.request.listed.items() if name != self._job.name)
        return {node: name for name, nodes in others for node in nodes or ()}

    @cached_property
    def _levels(self) -> list[str]:
        """Return the levels of the topology that has the most matching nodes and, of those, the most levels."""
        topologies = self.kube.once(readable_topologies) or {}
        options = [[level for level in levels if level != HOST_NAME] for levels in topologies.values()]

        def merit(levels: list[str]) -> tuple[int, int]:
            return sum(not missing_levels(node, levels) for node in self.matching.values()), len(levels)

        return max(filter(None, options), key=merit, default=[_ZONE])

    def _reasons(self, node: Object, owner: str | None, hold: Hold | None, had: Gpus | None) -> Iterator[str]:
        job, name, labels = self._job, name_of(node), labels_of(node)
        taints = {each["key"] for each in dig(node, "spec.taints", []) if each["effect"] != "PreferNoSchedule"}
        if owner not in (None, job.name) or marked_for(node) - {job.name}:
            yield "of other tenants"
        if CONTROL_PLANES in taints or _CONTROL_PLANE_ROLE in labels:
            yield _FOR_CONTROL_PLANES
        if self.is_listed(name):
            yield f"in tenant_nodes of {self._listing.get(name, 'another tenant')}"
        # A waiver of the cleaning is for nodes that somebody has named, and not for any tenant's leftovers.
        if hold and (owner or not hold.may_be_taken(decides_cleaning=bool(job.request.settings["cleaning_package"]))):
            yield f"held as {hold.reason.replace('-', ' ')}" + (" and not cleaned" if hold.needs_cleaning else "")
        if faults_of(node, had, job.request.settings["node_conditions"]) or is_terminating(node):
            yield "unhealthy"
        if not gpus_of(node):
            yield "without GPUs"
        if (pools := named_gpus(job.spec)) and node_pool_of(node) not in pools:
            yield "outside the node pools of tenant_gpus"
        if job.spec.rdma and not rdma_devices(node):
            yield "without an RDMA device"
        if dig(node, "spec.unschedulable"):
            yield "cordoned"
        for key in sorted(taints.difference(_PASSABLE_TAINTS, job.spec.tolerated_taints)):
            yield f"tainted {key}"
        if name in self._obstacles:
            yield self._obstacles[name]
        for other in sorted(other for other, nodes in job.request.listed.items() if nodes is None):
            yield f"perhaps in tenant_nodes of {other}, which cannot be read"


def _work(kube: Kube) -> tuple[Mapping[str, float], Mapping[str, int]]:
    """Count, for each node, the GPUs in use and tenants' pods. Their CoreDNS is everywhere, and moves at no cost."""
    gpus: dict[str, float] = defaultdict(float)
    pods = Counter[str]()
    for pod in kube.find(POD, fields="status.phase!=Succeeded,status.phase!=Failed"):
        node, inside = dig(pod, "spec.nodeName"), annotations_of(pod).get("vcluster.loft.sh/object-namespace")
        gpus[node] += whole_gpus(pod)
        pods[node] += SYNCED_LABEL in labels_of(pod) and inside != "kube-system"
    return gpus, pods

"""Internal: a dedicated tenant's nodes of the host. Each comes and goes through a handover."""

from __future__ import annotations

from dataclasses import replace

from ..._core.data import Object
from ..._core.input import list_of
from ..._core.node_ranges import node_list
from ..._kube.kinds import BINDING, POLICY
from ..._kube.objects import name_of
from ..._state.claim import Claim, Claims
from ..._systems.kai.queue import QUEUE
from ..checks import ADMITTED, NODES, ROLLOUTS, Check
from ..job import Onboarding
from ..layer import Evidence, Layer
from .claimable import check_claimable, check_host_pods_can_move
from .handover import Handover
from .packages import check_entry
from .volumes import check_no_volume_is_cut_off

FOREIGN_PODS = Check("foreign-pods", "critical", "Only the tenant's pods run on its nodes")


class Nodes(Layer):
    """The layer that hands host nodes over. Offboarding gives them back in NodeFences, once the queue is gone."""

    variables = {"nodes": node_list(), "node_packages": list_of(check_entry)}
    audit = NODES
    audit_by_kind = {
        "drain": FOREIGN_PODS,
        "Namespace": ADMITTED,
        **dict.fromkeys(("NodeWright", "Skyhook", "DeploymentPolicy", "PodDisruptionBudget", "rollout"), ROLLOUTS),
        **dict.fromkeys((POLICY.name, BINDING.name, QUEUE.name)),
    }

    def claim(self, job: Onboarding, wanted: Claim, claims: Claims) -> Claim:
        return replace(wanted, nodes=sorted(job.spec.nodes))

    def check_claim(self, job: Onboarding, granted: Claim, claims: Claims) -> None:
        if job.tenant.is_private:
            return
        held = claims.get(job.name, Claim(job.spec.isolation))
        check_claimable(job.kube, job.tenant, [node for node in job.host_nodes if name_of(node) not in held.nodes])
        # A move puts its node into the taker's claim before this runs.
        arriving = [name for name in job.spec.nodes if name not in held.nodes or name in held.arriving]
        check_host_pods_can_move(job.kube, job.tenant, arriving)
        check_no_volume_is_cut_off(job.kube, job.request, claims, job.wanted)

    def ensure(self, job: Onboarding) -> None:
        handover = Handover.of(job)
        if not job.tenant.is_private:
            job.held = handover.change(job.tenant, job.held, job.wanted)
        # Keep the claim paused until the cluster is awake, or an interrupted run would look like a manual pause.
        job.held = handover.finish(job.held, replace(job.wanted, paused=job.held.paused))

    def describe(self, job: Onboarding) -> Object:
        return {"nodes": job.wanted.nodes, "node_packages": [entry["name"] for entry in job.spec.node_packages]}

    def evidence(self, job: Onboarding) -> Evidence:
        if job.tenant.is_private:
            return {}
        if not (nodes := ", ".join(node for node in job.wanted.nodes if node not in job.set_aside)):
            shared = "It runs in the shared pool, so no node is reserved for it."
            return {NODES: "Its nodes are held, and stay reserved for it." if job.set_aside else shared}
        return {
            NODES: f"Reserved for it by a taint and a label: {nodes}.",
            FOREIGN_PODS: f"Only its own pods and the host's node agents run on {nodes}.",
        }

"""Internal: take nodes out of use. Each is held, drained, and only then taken out of its partition."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from ..._core.data import Object
from ..._core.errors import Failure, counted, listed, suggestion
from ..._core.names import SYNCED_LABEL
from ..._kube.drain import HOW_TO_GIVE_UP, belongs_to_node, drain, is_unreachable, running_pods
from ..._kube.kinds import NODE
from ..._kube.objects import labels_of, name_of
from ..._kube.placement import tolerates
from ..._kube.volumes import stranded
from ..._state.claim import Claims
from ..._state.hold import AWAITING_ACCEPTANCE, REASONS, SPARE, Hold, Holds
from ..._state.ledger import Ledger
from ..._state.machine_identity import machines_of
from ..._systems.kai.capacity import whole_gpus
from ..._systems.vcluster.eviction import evict_inside
from ..fences.pool import ensure_pool
from . import leaving_packages, node_marks
from .holds import HoldJob, fence_nodes, held_taint

_TAINTS = list(map(held_taint, REASONS))


class Holding(HoldJob):
    def carry_out(self, nodes: Collection[str], reason: str, note: str | Mapping[str, str] = "") -> dict[str, str]:
        """Hold these nodes, with one note or a note for each. Return why each that is not yet empty is not."""
        notes = dict.fromkeys(nodes, note) if isinstance(note, str) else note
        self.ledger.check_is_whole()
        self._check_are_known(nodes)
        with_ports, machines = self.with_ports(nodes, "leave their partition"), machines_of(self.kube)

        def decide(claims: Claims, holds: Holds) -> dict[str, Hold]:
            check_owners(nodes, reason, claims)
            owners = {node: name for name, claim in claims.items() for node in claim.nodes}
            old = {node: holds.get(node, Hold(reason, is_draining=True)) for node in nodes}
            return {
                node: replace(
                    hold.with_reason(reason, notes.get(node, "")),
                    tenant=owners.get(node, hold.tenant),
                    machine=hold.machine or machines.get(node, ""),
                    # A release that was cut short may have opened the node already.
                    is_draining=hold.is_draining or hold.is_ending,
                )
                for node, hold in old.items()
            }

        self.ledger.update_holds(decide)
        fence_nodes(self.kube, self.run, self.ledger)
        owned = self._by_owner(nodes)
        for tenant, own in owned.items():
            # The tenant's rollouts must not wait for a node that may never answer.
            leaving_packages.set_aside(self.kube, self.run, tenant, own)
            node_marks.mark_claimed(self.kube, self.run, tenant, (), own)
        occupied = {node: why for node in nodes if (why := self._why_it_cannot_drain(node))}
        empty = [node for node in nodes if node not in occupied]
        self._drain(empty, reason)
        for tenant, own in owned.items():
            node_marks.keep_for(self.kube, self.run, tenant, [node for node in own if node in empty])
        self.ledger.update_holds(lambda _, holds: {node: replace(holds[node], is_draining=False) for node in empty})
        ensure_pool(self.kube, self.run, self.ledger)
        self.move_ports("leaving", [node for node in with_ports if node in empty])
        return occupied

    def _check_are_known(self, nodes: Collection[str]) -> None:
        known = {*map(name_of, self.kube.find(NODE)), *self.ledger.holds()}
        known.update(node for claim in self.ledger.claims().values() for node in claim.nodes)
        for node in sorted(set(nodes) - known):
            raise Failure(f"{node} is no node of the host.", suggestion(node, known))

    def _why_it_cannot_drain(self, node: str) -> str:
        if not is_unreachable(self.kube.get(NODE, node)):
            return ""
        pods = [pod for pod in running_pods(self.kube, node) if _is_tenants(pod) or _is_movable(pod)]
        if not pods:
            return ""
        return f"it is down, and {counted(len(pods), 'pod')} may still run there. {HOW_TO_GIVE_UP.format(node=node)}"

    def _drain(self, nodes: list[str], reason: str) -> None:
        """Evict tenants' pods first, since their control planes, which judge their budgets, may be among the rest."""

        def should_move(pod: Object) -> bool:
            # A new site tests all its nodes at once, and the cluster's own services would have nowhere to go.
            return reason != AWAITING_ACCEPTANCE and _is_movable(pod)

        def is_tied(pod: Object) -> bool:
            return not whole_gpus(pod) and bool(stranded(self.kube, [pod], nodes))

        def must_follow(pod: Object) -> bool:
            return should_move(pod) and not is_tied(pod)

        for node in nodes:
            tied = [pod for pod in running_pods(self.kube, node) if should_move(pod) and is_tied(pod)]
            if tied:
                cause = f"{node} runs {listed(stranded(self.kube, tied, nodes))}, whose volume no other node can mount"
                if reason == SPARE:
                    raise Failure(cause, "choose another spare, or first move the pod and its data.")
                self.run.warn(f"Node {cause}. That pod is left running; move it before you switch the node off.")
        try:
            drain(self.kube, self.run, nodes, _is_tenants, self.deadline, evict_inside)
            drain(self.kube, self.run, nodes, must_follow, self.deadline)
        except Failure as failure:
            if self.run.check_mode:
                raise
            raise Failure(
                f"it is held and takes no new pods, but is not drained: {failure.cause}", failure.fix
            ) from None

    def _by_owner(self, nodes: Collection[str]) -> dict[str, list[str]]:
        """Group by tenant those of the nodes that are claimed, and are in the cluster."""
        return {
            name: own
            for name, claim in self.ledger.claims().items()
            if (own := [node for node in nodes if node in claim.nodes and self.kube.get(NODE, node)])
        }


def change_reason(ledger: Ledger, notes: Mapping[str, str], reason: str) -> None:
    """Give held nodes another reason, each with its note. `fence_nodes` then brings their marks up to date."""
    ledger.update_holds(
        lambda _, holds: {node: holds[node].with_reason(reason, note) for node, note in notes.items() if node in holds}
    )


def check_owners(nodes: Collection[str], reason: str, claims: Claims) -> None:
    for name, claim in claims.items():
        for node in sorted(set(nodes).intersection(claim.nodes)):
            if claim.isolation == "private":
                raise Failure(
                    f"{node} is a machine of the private tenant {name}, who is root there and could undo any hold",
                    "take it out of tenant_nodes and run onboard-tenant.yml, which drains, resets and holds it.",
                )
            if node in (*claim.arriving, *claim.leaving):
                raise Failure(
                    f"{node} is changing hands for tenant {name}, and takes no new pods meanwhile",
                    "first repeat that run, with the node taken out of tenant_nodes if it cannot arrive.",
                )
            if reason == SPARE:
                raise Failure(
                    f"{node} belongs to tenant {name}, and a spare is for any tenant",
                    f"first onboard {name} without it.",
                )


def _is_tenants(pod: Object) -> bool:
    return SYNCED_LABEL in labels_of(pod)


def _is_movable(pod: Object) -> bool:
    """Say whether this is a host pod that should leave. One that tolerates the taint would only come back."""
    return not _is_tenants(pod) and not belongs_to_node(pod) and not any(tolerates(pod, each) for each in _TAINTS)

"""Internal: which nodes a run tests, and which it must not take away."""

from __future__ import annotations

from collections.abc import Collection

from ..._core.data import dig
from ..._core.errors import Failure, listed, suggestion
from ..._core.names import SYNCED_LABEL
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.drain import running_pods
from ..._kube.kinds import NODE
from ..._kube.objects import full_name, is_terminating, labels_of, name_of, namespace_of
from ..._state.guarantees import worsened
from ..._state.hold import AWAITING_ACCEPTANCE, QUARANTINED
from ..._state.ledger import Ledger
from ..._systems.gpu_operator.gpu_use import uses_gpus
from ..._systems.gpu_operator.mig import has_slices, offered
from ..._systems.kai.capacity import capacity_of
from ..._systems.network_operator.devices import unfinished_pods
from ..._tenant.hardware.claimable import is_control_plane
from .jobs import NAMESPACE


def waiting_nodes(kube: Kube, run: Run, ledger: Ledger) -> list[str]:
    """Return the nodes that await their acceptance. One that has failed is left out, lest it pass by luck one day."""
    present = set(map(name_of, kube.find(NODE)))
    waiting = {
        node
        for node, hold in ledger.holds().items()
        if node in present and hold.reason != QUARANTINED
        if hold.needs_acceptance or (hold.reason == AWAITING_ACCEPTANCE and not hold.needs_naming)
    }
    testing = {dig(pod, "spec.nodeName") for pod in unfinished_pods(kube, NAMESPACE) if not is_terminating(pod)}
    if left := sorted(waiting & testing):
        run.warn(f"Another run's test is under way on {listed(left)}. To begin again, set accept_node_names.")
    return sorted(waiting - testing)


def check_are_idle(kube: Kube, ledger: Ledger, names: Collection[str]) -> None:
    """Refuse a node that somebody uses or counts on. Taking one away is left to hold-node.yml, which says so."""
    nodes, holds, claims = {name_of(node): node for node in kube.find(NODE)}, ledger.holds(), ledger.claims()
    owners = {node: tenant for tenant, claim in claims.items() for node in claim.nodes}
    for name in names:
        if name not in nodes:
            raise Failure(f"{name} is no node of the host.", suggestion(name, nodes))
        if name in owners and name not in holds:
            raise Failure(f"{name} is a working node of tenant {owners[name]}", _hold_first([name]))
        if name not in holds and not offered(nodes[name]):
            raise Failure(f"{name} offers no GPU to test", "if it has any, run again when its driver is ready.")
        if has_slices(nodes[name]) and not (name in holds and holds[name].needs_acceptance):
            raise Failure(
                f"MIG splits the GPUs of {name}, so it could not pass, and would stay held",
                "first give it the layout all-disabled in gpu_operator_mig_nodes, and run site.yml.",
            )
        busy = [
            full_name(pod)
            for pod in running_pods(kube, name)
            if namespace_of(pod) != NAMESPACE
            if SYNCED_LABEL in labels_of(pod) or is_control_plane(pod) or uses_gpus(kube, pod)
        ]
        if busy:
            raise Failure(f"{name} runs {listed(busy)}", _hold_first([name]))
    if taken := [name for name in names if name not in holds]:
        before, after = (capacity_of(nodes.values(), held) for held in (holds.keys(), {*holds, *taken}))
        for shortfall in worsened(claims, before, after):
            raise Failure(f"without {listed(taken)}, {shortfall}", f"test fewer at once, or {_hold_first(taken)}")


def _hold_first(nodes: list[str]) -> str:
    return f"first run hold-node.yml -e hold_node_name={','.join(nodes)}, which drains within budgets."

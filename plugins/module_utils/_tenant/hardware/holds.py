"""Internal: make the cluster follow the ledger's holds, and end a hold."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import ACCEPTED_LABEL, HELD_LABEL
from ..._core.run import Deadline, Run, Subject
from ..._kube.client import Kube
from ..._kube.ensure import Patch, ensure_patched, metadata_patch
from ..._kube.kinds import NODE
from ..._kube.objects import condition, labels_of, name_of
from ..._state.claim import Claims
from ..._state.hold import AWAITING_CLEANING, SPARE, Hold, Holds, how_to_accept, how_to_release
from ..._state.ledger import Ledger
from ..._state.node_policy import NOT_READY, Owners, ensure_node_policy, node_owners
from ..._state.ports import Store
from ..remote_steps import POOL_PARTITION, RemoteSteps


@dataclass(frozen=True)
class HoldJob:
    """The context of one pass that begins or ends holds."""

    kube: Kube
    run: Run
    remote: RemoteSteps
    ledger: Ledger
    deadline: Deadline
    has_fabric: bool

    def with_ports(self, nodes: Collection[str], goal: str) -> list[str]:
        """Return those of the nodes that are on the fabric, and refuse if this run could not move their ports."""
        facts = Store(self.kube, self.run).facts
        with_ports = [node for node in nodes if facts.pkeys and node in facts.node_guids]
        if with_ports and not self.has_fabric:
            raise Failure(
                f"the InfiniBand ports of {with_ports[0]} must {goal}",
                "set ib_fabric_backend and the fabric's other variables for group all.",
            )
        if with_ports:
            self.ledger.check_is_whole()
        return with_ports

    def move_ports(self, way: str, nodes: list[str]) -> None:
        """Have the role make every partition follow the ledger. The way tells this step from an earlier one."""
        if nodes:
            self.remote.needs(self.run, POOL_PARTITION, {way: nodes})


def fence_nodes(kube: Kube, run: Run, ledger: Ledger) -> None:
    """Store any hold that the ledger lacks, update the node policy, and taint every held node."""
    ledger.store_lost_holds()
    step = replace(run, changes=[]) if run.check_mode else run
    ensure_node_policy(kube, step, partial(_owners, ledger))
    if holds := ledger.holds():
        marked = {name_of(node): _marks(node) for node in kube.find(NODE, labels=HELD_LABEL)}
        for node, hold in sorted(holds.items()):
            if marked.get(node) != _marks_for(hold):
                ensure_patched(kube, step, NODE, node, partial(_taint_patch, ledger, node), _subject(node))
    if run.check_mode:
        # Check mode calls this several times and finds the same differences each time, so report each once.
        run.changes += [change for change in step.changes if change not in run.changes]


def _owners(ledger: Ledger) -> Owners:
    holds = ledger.holds()
    return node_owners(ledger.claims(), holds, requires_acceptance=ledger.requires_acceptance())


def clear_acceptance(kube: Kube, run: Run, ledger: Ledger, nodes: Mapping[str, Object | None]) -> None:
    """Record that these nodes owe no acceptance. Where a site requires it, one that registers again owes another."""
    if ledger.requires_acceptance():
        mark_accepted(kube, run, ledger, list(filter(None, nodes.values())))
    ledger.update_holds(
        lambda _, holds: {name: replace(holds[name], needs_acceptance=False) for name in nodes if name in holds}
    )


def mark_accepted(kube: Kube, run: Run, ledger: Ledger, nodes: Collection[Object]) -> None:
    for node in nodes:
        label = partial(metadata_patch, section="labels", wanted={ACCEPTED_LABEL: node["metadata"]["uid"]})
        ensure_patched(kube, run, NODE, name_of(node), label)
    ledger.plan_as_accepted(map(name_of, nodes))


def allow_opening(ledger: Ledger, judged: Holds) -> None:
    """Record that these holds may end, unless one has been given another reason since it was judged."""

    def decide(_claims: Claims, holds: Holds) -> Holds:
        for node in sorted(judged.keys() & holds.keys()):
            if holds[node].reason != judged[node].reason or holds[node].needs_acceptance:
                raise _held_anew(node, holds[node])
        return {node: replace(holds[node], is_ending=True) for node in judged if node in holds}

    ledger.update_holds(decide)


def open_nodes(kube: Kube, run: Run, ledger: Ledger, nodes: Collection[str]) -> None:
    """End holds after `allow_opening`. The ledger is written last, or leftover marks would look like a lost hold."""
    fence_nodes(kube, run, ledger)
    for node in nodes:
        ensure_patched(kube, run, NODE, node, partial(_marks_patch, {"label": None, "taints": []}), _subject(node))
    ledger.update_holds(lambda _, holds: {node: None for node in nodes if node in holds and holds[node].is_ending})
    for node, hold in ledger.holds().items():
        if node in nodes:
            fence_nodes(kube, run, ledger)
            raise _held_anew(node, hold)


def _held_anew(node: str, hold: Hold) -> Failure:
    return Failure(f"another run has just changed its hold: {hold.describe(node)}", "run again if it is to open.")


def check_may_take(
    nodes: Collection[str], holds: Holds, own: Collection[str], *, decides_cleaning: bool, takes_spares: bool = True
) -> None:
    """Refuse a held node, unless it is a spare or awaits only a cleaning that this tenant runs or waives."""
    for node in sorted(holds.keys() & set(nodes)):
        hold, release = holds[node], how_to_release([node])
        if hold.needs_acceptance:
            cause = f"tenant_nodes has {node}, and {hold.describe('it')}"
            raise Failure(cause, f"choose another node, or run {how_to_accept([node])}.")
        if hold.is_ending and node in own and takes_spares and (decides_cleaning or not hold.is_dirty):
            continue
        if hold.is_ending or (hold.cleaning and hold.reason in (AWAITING_CLEANING, SPARE)):
            raise Failure(f"tenant_nodes has {node}, whose release did not finish", f"run {release} again.")
        if not (takes_spares and hold.may_be_taken(decides_cleaning=decides_cleaning)):
            is_only_dirty = hold.is_dirty and hold.may_be_taken(decides_cleaning=True)
            other_way = " For a host node, set tenant_cleaning_package instead." if is_only_dirty else ""
            raise Failure(
                f"tenant_nodes has {node}, and {hold.describe('it')}",
                f"choose another node, or {'wipe it and ' if hold.is_dirty else ''}run {release}.{other_way}",
            )


def held_taint(reason: str) -> Object:
    return {"key": HELD_LABEL, "value": reason, "effect": "NoSchedule"}


def _taint_patch(ledger: Ledger, name: str, node: Object) -> Patch | None:
    # The ledger is read after the node, so that this write conflicts with a release that has just opened it.
    hold = ledger.holds().get(name)
    return _marks_patch(_marks_for(hold), node) if hold and not hold.is_ending else None


def _subject(node: str) -> Subject:
    return Subject("hold", node, f"the hold's marks on node {node}")


def _marks_for(hold: Hold) -> Object:
    """Return the label, which lets a run find held nodes, and the taint. Neither names a tenant."""
    return {"label": hold.reason, "taints": [held_taint(hold.reason)]}


def _marks(node: Object) -> Object:
    taints = [taint for taint in dig(node, "spec.taints", []) if taint["key"] == HELD_LABEL]
    return {"label": labels_of(node).get(HELD_LABEL), "taints": taints}


def _marks_patch(marks: Object, node: Object) -> Patch | None:
    dropped = {HELD_LABEL}
    if marks["taints"] and condition(node, "Ready").get("status") == "True":
        # The node policy kept this taint on, and Kubernetes may not try to lift it again for minutes.
        dropped.add(NOT_READY)
    taints = [*(taint for taint in dig(node, "spec.taints", []) if taint["key"] not in dropped), *marks["taints"]]
    body = {"metadata": {"labels": {HELD_LABEL: marks["label"]}}, "spec": {"taints": taints}}
    return Patch(_marks(node), marks, body) if node else None

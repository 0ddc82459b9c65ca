"""Internal: the blast radius of a rollout, before it starts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import NamedTuple

from ..._core.data import Object
from ..._core.effects import EVICTS, RESTARTS, Effect
from ..._core.errors import Failure, listed
from ..._kube.client import Kube
from ..._kube.drain import Evictor
from ..._kube.nvsentinel import is_under_repair
from .fleet import Fleet
from .packages import INTERRUPTS
from .pods import Drain, Drains, Fate
from .rollout import DEFAULT_COMPARTMENT

Work = Mapping[str, list[Object]]
"""The interrupts of each node that has something to run."""
Batches = Mapping[str, list[list[str]]]
_EFFECTS = {
    "": "no drain",
    "noop": "drain",
    "service": "drain and restart services",
    "restartAllServices": "drain and restart all services",
    "reboot": "drain and reboot",
}


class Plan(NamedTuple):
    result: Object
    """The blast radius, as the module returns it."""
    drains: list[Drain]

    @property
    def lax_budgets(self) -> list[Object]:
        return [budget for drain in self.drains for budget in drain.lax_budgets]

    @property
    def effects(self) -> list[Effect]:
        """List the pods that the drains evict, also those that have to wait, and what is restarted afterwards."""
        evictions = [
            Effect(EVICTS, f"on node {fate.node}", fate.tenant, (fate.pod,))
            for drain in self.drains
            for fate in drain.fates
        ]
        interrupt, nodes = self.result["interrupt"], listed(self.result["nodes"])
        if interrupt in ("", "noop"):
            return evictions
        return [*evictions, Effect(RESTARTS, f"{'nodes' if interrupt == 'reboot' else 'services on nodes'} {nodes}")]


def blast_radius(kube: Kube, fleet: Fleet, work: Work, batches: Batches, evictor: Evictor | None) -> Plan:
    predictor = Drains(kube, fleet, evictor)
    drains = [predictor.of(node) for node, interrupts in work.items() if interrupts]
    fates = [fate for drain in drains for fate in drain.fates]
    kinds = {interrupt["type"] for interrupts in work.values() for interrupt in interrupts}
    interrupt = max(kinds, key=INTERRUPTS.index, default="")
    skipped = {node.name: "ignored" for node in fleet.unfinished if node.is_ignored}
    skipped |= {n.name: f"taint {listed(n.untolerated)} is not tolerated" for n in fleet.unfinished if n.untolerated}
    lines = [f"{len(work)} of {len(fleet.nodes)} nodes have work to do" + (f": {_EFFECTS[interrupt]}" if work else "")]
    for compartment, groups in batches.items():
        prefix = "" if compartment == DEFAULT_COMPARTMENT else f"compartment {compartment}, "
        lines += [f"{prefix}batch {number}: {', '.join(group)}" for number, group in enumerate(groups, 1)]
    lines += [f"{node} is held back: {reason}" for node, reason in skipped.items()]
    lines += [f"{fate.node} would wait for {fate}" for fate in fates if fate.reason]
    result = {
        "nodes": sorted(work),
        "batches": [{"compartment": name, "nodes": group} for name, groups in batches.items() for group in groups],
        "interrupt": interrupt,
        "reboots": interrupt == "reboot",
        "evicted": [asdict(fate) for fate in fates if not fate.reason],
        "blockers": [asdict(fate) for fate in fates if fate.reason],
        "held_back": skipped,
        "tenants": sorted({fate.tenant for fate in fates} - {""}),
        "summary": lines + _evictions([fate for fate in fates if not fate.reason]),
    }
    return Plan(result, drains)


def check_no_repair_is_cancelled(fleet: Fleet, plan: Plan) -> None:
    """Refuse to interrupt a node that NVSentinel has cordoned, since NodeWright lifts any cordon when it is done."""
    working = plan.result["nodes"] if plan.result["interrupt"] else ()
    if nodes := listed([node.name for node in fleet.nodes if node.name in working and is_under_repair(node.object)]):
        raise Failure(
            f"NVSentinel is repairing {nodes}, and NodeWright would cancel that by lifting the cordon",
            "run again after the repair. To go on without that node, name it in ignore_nodes or, if it is a "
            "tenant's, quarantine it with hold-node.yml.",
        )


def _evictions(fates: list[Fate]) -> list[str]:
    by_tenant: dict[str, list[str]] = {}
    for fate in fates:
        by_tenant.setdefault(fate.tenant, []).append(fate.pod)
    return [
        f"evicts from {f'tenant {tenant}' if tenant else 'no tenant'}: {listed(pods)}"
        for tenant, pods in sorted(by_tenant.items())
    ]

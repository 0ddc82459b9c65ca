"""Internal: the one path on which a host node changes hands, for onboarding, offboarding and moves alike.

Taint, drain, uninstall, leave the partition, clean or hold, move the claim, join the new partition, label. The ledger
says how far each node has come, so any later run goes on from there.
"""

from __future__ import annotations

import secrets
from collections.abc import Collection
from dataclasses import replace
from typing import Callable

from ..._core.errors import Failure, listed
from ..._kube.drain import HOW_TO_GIVE_UP, is_unreachable, running_pods
from ..._kube.kinds import NODE
from ..._kube.objects import namespace_of
from ..._state.claim import Claim
from ..._state.hold import Hold, Holds, off_fabric, set_aside
from ..._state.ledger import NewHolds
from ..._state.machine_identity import machines_of
from ..fences.departments import ensure_department
from ..fences.namespace import allow_bound_pods
from ..input.tenant import Tenant
from ..job import Job
from . import cleaning, leaving_packages
from . import node_marks as nodes
from . import packages as node_packages
from .holds import allow_opening, fence_nodes, open_nodes
from .partition import move_ports


class Handover(Job):
    """The handover steps for one tenant. Each takes the current claim and returns the updated one."""

    @classmethod
    def of(cls, job: Job) -> Handover:
        return cls(job.kube, job.run, job.remote, job.request, job.ledger, job.deadline)

    def change(
        self, tenant: Tenant, held: Claim, wanted: Claim, onward: Collection[str] = (), to_hold: Collection[str] = ()
    ) -> Claim:
        """Take the new nodes and then give back the old ones, so that evicted pods have somewhere to go."""
        held = self._take(tenant, held)
        allow_bound_pods(self.kube, self.run, tenant)
        kept = [*wanted.nodes, *self._stuck(tenant, held, wanted)]
        leaving = nodes.leaving_nodes(self.kube, tenant.name, self.ledger, held, kept)
        in_use = [node for node in leaving if node not in held.leaving]
        nodes.clear_of_own(self.kube, self.run, tenant, in_use, self.deadline)
        held = self.give_back(held, leaving, is_trusted=tenant.spec.trusted, kept=kept, onward=onward, to_hold=to_hold)
        if leaving:
            node_packages.forget_released(self.kube, self.run, tenant.name)
        return held

    def change_machines(self, held: Claim, kept: Collection[str], reset: Collection[str]) -> Claim:
        """Hold the machines that a private tenant has given up, and update its InfiniBand partition."""
        if former := set(reset) - set(held.leaving):
            held = self.amend(lambda claim: claim.drained(of_own=former), self._holds(former, needs_naming=True))
        fence_nodes(self.kube, self.run, self.ledger)
        self._move_ports(held, set(held.nodes) - set(kept))
        return held

    def give_back(
        self,
        held: Claim,
        leaving: Collection[str],
        *,
        is_trusted: bool,
        kept: Collection[str] = (),
        onward: Collection[str] = (),
        to_hold: Collection[str] = (),
    ) -> Claim:
        """Return drained nodes to the pool, or hold them. The `onward` ones go to another tenant, and stay closed.

        Those in `to_hold` are held without a cleaning, which is left to the tenant that takes them. One that is held
        already may be broken, so its cleaning and uninstalls wait for its release.
        """
        unreturned = [node for node in leaving if node not in held.leaving or node in held.cleaning]
        nodes.close(self.kube, self.run, self.name, unreturned)
        if former := set(held.nodes) - {*kept, *held.leaving}:
            # A node that never finished arriving may still run the pool's pods, and is not ours to clean.
            used, is_private = former - set(held.arriving), held.isolation == "private"
            aside = used.intersection(self.ledger.holds())
            if not is_private:
                leaving_packages.uninstall(self.kube, self.run, self.name, self.deadline, set(held.nodes) - aside)
            must_hold = is_private or (self.package is None and not is_trusted)
            to_hold = used if must_hold else used.intersection(to_hold)
            between = (used if self.package else used.intersection(onward)) - {*to_hold, *aside}
            holds = self._holds(to_hold, needs_naming=is_private, let_go=used)
            held = self.amend(lambda claim: self._start_cleaning(claim.drained(of_own=former), between), holds)
        held = self._clean(held, held.leaving)
        if returning := set(held.cleaned).intersection(held.leaving).difference(onward):
            held = self.amend(lambda claim: claim.out_of_cleaning(returning))
        if held.leaving:
            fence_nodes(self.kube, self.run, self.ledger)
        self._move_ports(held)
        nodes.free(self.kube, self.run, [node for node in leaving if node not in onward])
        return held

    def receive(self, claim: Claim, node: str, giver: Handover, givers: Claim) -> Claim:
        """Return the taker's claim with the node added. One not yet drained and clean arrives as if from the pool."""
        claim = replace(claim, nodes=sorted([*claim.nodes, node]), arriving=sorted([*claim.arriving, node]))
        if node not in givers.cleaned:
            return claim
        if self.package and self.package != giver.package:
            return self._start_cleaning(claim, [node])
        ids = {**claim.cleaning, node: givers.cleaning[node]}
        return replace(claim, cleaning=ids, cleaned=sorted([*claim.cleaned, node]))

    def release_guarantee(self, held: Claim, wanted: Claim) -> None:
        """Give back the extra GPUs that the tenant's claim held only during the change."""
        for department in held.former_departments:
            ensure_department(self.kube, self.run, self.ledger, department, held.queue_pools)
        if held.guarantees != wanted.guarantees:
            self.amend(lambda claim: claim.guaranteed(wanted.guarantees))
            ensure_department(self.kube, self.run, self.ledger, wanted.department)

    def reachable(self, held: Claim, wanted: Claim) -> Claim:
        """Return the wanted claim, with the held nodes that `change` could not give back."""
        unreturned = set(held.nodes) - {*held.leaving, *wanted.nodes}
        stuck = unreturned.intersection(self.ledger.holds()) if unreturned else set()
        return replace(wanted, nodes=sorted({*wanted.nodes, *stuck}))

    def finish(self, held: Claim, wanted: Claim) -> Claim:
        wanted = self.reachable(held, wanted)
        if held == wanted or set(held.nodes) - set(held.leaving) != set(wanted.nodes):
            return held
        self.release_guarantee(held, wanted)
        return self.amend(lambda _claim: wanted)

    def amend(self, change: Callable[[Claim], Claim], holds: NewHolds | None = None) -> Claim:
        return self.ledger.amend(self.name, change, holds)

    def _take(self, tenant: Tenant, held: Claim) -> Claim:
        holds = self.ledger.holds() if held.nodes else {}
        aside, parting = set_aside(held, holds), set(held.nodes) - set(tenant.spec.nodes)
        kept = [node for node in tenant.spec.nodes if node not in aside]
        arriving = set(held.arriving).intersection(kept)
        drained = [node for node in off_fabric(held, holds) if node not in parting and self.kube.get(NODE, node)]
        nodes.keep_for(self.kube, self.run, tenant.name, drained)
        nodes.clear_of_others(self.kube, self.run, tenant, kept, arriving, self.deadline)
        if self.package and (dirty := arriving - held.cleaning.keys()):
            held = self.amend(lambda claim: self._start_cleaning(claim, dirty))
        if arriving:
            # A held node gets this far only if it is a spare, or this tenant runs or waives its cleaning.
            cleared = {node: holds[node] for node in sorted(arriving & holds.keys())}
            leaving_packages.uninstall_former(self.kube, self.run, cleared, self.deadline)
            self._clean(held, arriving, parting)
            if cleared:
                allow_opening(self.ledger, cleared)
                open_nodes(self.kube, self.run, self.ledger, cleared)
            held = self.amend(lambda claim: claim.drained(of_others=arriving).out_of_cleaning(arriving))
        self._move_ports(held, parting)
        if kept or parting:
            leaving_packages.set_aside(self.kube, self.run, tenant.name, parting)
            # A node that had begun to leave, and stays after all, runs the packages afresh.
            leaving_packages.uninstall(self.kube, self.run, tenant.name, self.deadline, only=kept)
            nodes.mark_claimed(self.kube, self.run, tenant.name, kept, parting)
        if kept:
            claimed = {nodes.CLAIMED_LABEL: tenant.name}
            node_packages.ensure(self.kube, self.run, tenant.name, tenant.spec.node_packages, claimed, self.deadline)
        nodes.hand_over(self.kube, self.run, tenant.name, kept)
        return held

    def _stuck(self, tenant: Tenant, held: Claim, wanted: Claim) -> list[str]:
        """Return the held nodes that cannot be given back yet, since they are down with the tenant's pods on them."""
        parting = set(held.nodes) - set(wanted.nodes)
        stuck = [
            node
            for node in sorted(parting & set_aside(held, self.ledger.holds()) if parting else ())
            if is_unreachable(self.kube.get(NODE, node))
            if tenant.namespace in map(namespace_of, running_pods(self.kube, node))
        ]
        for node in stuck:
            self.run.warn(
                f"Node {node} is down and may still run pods of tenant {self.name}, so it stays that tenant's. "
                + HOW_TO_GIVE_UP.format(node=node)
            )
        return stuck

    @property
    def package(self) -> dict[str, object] | None:
        """Return the cleaning package: None if tenant_cleaning_package is unset, and empty if it is false."""
        package: dict[str, object] | None = self.request.settings["cleaning_package"]
        return package

    def _start_cleaning(self, claim: Claim, names: Collection[str]) -> Claim:
        ids = {name: "new" if self.run.check_mode else secrets.token_hex(4) for name in sorted(names)}
        cleaned = claim.cleaned if self.package else sorted({*claim.cleaned, *names})
        return replace(claim, cleaning={**claim.cleaning, **ids}, cleaned=cleaned)

    def _clean(self, held: Claim, names: Collection[str], parting: Collection[str] = ()) -> Claim:
        """Run the due cleanings. Each is recorded in the ledger before its resource is deleted, so none runs twice."""
        cleanings = {name: held.cleaning[name] for name in sorted(names) if name in held.cleaning}
        if not cleanings:
            return held
        due = {name: each for name, each in cleanings.items() if name not in held.cleaned}
        if due and self.package is None:
            raise cleaning.begun_without_package([*due])
        self._move_ports(held, parting)
        away: set[str] = set()
        if due and self.package:
            away = due.keys() - cleaning.clean(self.kube, self.run, due, self.package, self.deadline)
        elif due:
            self.run.warn(f"The cleaning of {listed([*due])} is given up, since tenant_cleaning_package is false.")
        if gone := sorted(away - set(held.leaving)):
            raise Failure(f"node {gone[0]} has just left the cluster", "take it out of tenant_nodes.")
        if due:
            # A node that has left the cluster may come back with all that is on its disks.
            held = self.amend(
                lambda claim: replace(claim, cleaned=sorted({*claim.cleaned, *due})).out_of_cleaning(away),
                self._holds(away),
            )
        cleaning.tidy(self.kube, self.run, cleanings, self.deadline)
        return held

    def _holds(self, names: Collection[str], *, needs_naming: bool = False, let_go: Collection[str] = ()) -> NewHolds:
        """Hold these nodes until they are cleaned. One that is held already keeps its reason, and owes the cleaning."""
        machines = machines_of(self.kube) if names else {}

        def decide(holds: Holds) -> Holds:
            new = {name: Hold(tenant=self.name, needs_naming=needs_naming) for name in sorted(names)}
            return {name: replace(hold, machine=machines.get(name, "")) for name, hold in new.items()} | {
                name: holds[name].given_up(self.name, needs_cleaning=name in names or bool(self.package))
                for name in sorted(holds.keys() & {*names, *let_go})
            }

        return decide

    def _move_ports(self, claim: Claim, parting: Collection[str] = ()) -> None:
        move_ports(self.remote, self.run, self.request, claim, parting, self.ledger.holds() if claim.pkey else {})

"""Internal: release held nodes. Each is cleaned if there is a package, joins its partition, and is opened."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Collection, Mapping
from dataclasses import replace

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.names import SYNCED_LABEL
from ..._kube.drain import drain
from ..._kube.kinds import NODE
from ..._kube.lock import locked
from ..._kube.objects import labels_of
from ..._state.claim import Claims
from ..._state.hold import AWAITING_ACCEPTANCE, AWAITING_CLEANING, Hold, Holds, held_from, set_aside
from ..._state.ledger import Ledger
from ..._state.tenant_record import read_record
from ..._systems.vcluster.eviction import evict_inside
from ..._systems.vcluster.lifecycle import lock_name
from ..._systems.vcluster.request import default_namespace
from ..fences.pool import ensure_pool
from ..job import Job
from . import cleaning, leaving_packages, node_marks
from . import packages as node_packages
from .holding import change_reason
from .holds import HoldJob, allow_opening, fence_nodes, open_nodes


class Release(HoldJob):
    def after_acceptance(self, packages: Mapping[str, Object | None]) -> list[str]:
        """Release nodes that have passed. One that owes a cleaning, and has no package, goes on waiting for that."""
        holds, kept = self.ledger.holds(), kept_for_tenants(self.ledger, packages)
        passed = [node for node in packages if node in holds and holds[node].reason == AWAITING_ACCEPTANCE]
        dirty = [node for node in passed if holds[node].is_dirty and packages[node] is None and node not in kept]
        change_reason(self.ledger, dict.fromkeys(dirty, ""), AWAITING_CLEANING)
        return self.carry_out({node: packages[node] for node in passed if node not in dirty})

    def carry_out(self, packages: Mapping[str, Object | None]) -> list[str]:
        """Release these held nodes, each after its cleaning package, and return those that were cleaned."""
        present = [node for node in packages if self.kube.get(NODE, node)]
        judged = {node: hold for node, hold in self.ledger.holds().items() if node in packages}
        kept = kept_for_tenants(self.ledger, packages)
        for node in sorted(kept.keys() - set(present)):
            raise Failure(
                f"{node} is kept for tenant {kept[node]}, and is not in the cluster",
                f"bring it back, or first onboard {kept[node]} without it.",
            )
        with_ports = self.with_ports(present, "join a partition")
        fence_nodes(self.kube, self.run, self.ledger)
        cleanings = self._run_cleanings(judged, packages, present)
        allow_opening(self.ledger, judged)
        if cleanings:
            cleaning.tidy(self.kube, self.run, cleanings, self.deadline)
        self.move_ports("nodes", with_ports)
        for tenant in sorted(set(kept.values())):
            self._return_to(tenant, [node for node in kept if kept[node] == tenant])
        open_nodes(self.kube, self.run, self.ledger, packages)
        ensure_pool(self.kube, self.run, self.ledger)
        return [node for node in cleanings if packages[node]]

    def only_clean(self, packages: Mapping[str, Object]) -> None:
        """Run the cleanings that these nodes owe, and keep them held."""
        holds = {node: hold for node, hold in self.ledger.holds().items() if node in packages}
        cleanings = self._run_cleanings(holds, packages, list(packages))
        cleaning.tidy(self.kube, self.run, cleanings, self.deadline)
        self.ledger.update_holds(lambda _, holds: {node: holds[node].cleaned() for node in cleanings if node in holds})
        fence_nodes(self.kube, self.run, self.ledger)

    def _run_cleanings(self, own: Holds, packages: Mapping[str, Object | None], present: list[str]) -> dict[str, str]:
        """Uninstall what former tenants left, run the cleanings that are owed, and return each one's ID by node."""
        leaving_packages.uninstall_former(self.kube, self.run, own, self.deadline)
        self.ledger.update_holds(lambda claims, holds: self._start_cleanings(claims, holds, packages, present))
        holds = self.ledger.holds()
        cleanings = {node: hold.cleaning for node, hold in holds.items() if node in packages and hold.cleaning}
        self._clean({node: each for node, each in cleanings.items() if not holds[node].is_ending}, packages)
        return cleanings

    def _return_to(self, tenant: str, nodes: list[str]) -> None:
        """Run the tenant's packages afresh on nodes that were set aside, and show it those nodes again."""
        kube, run, lock = self.kube, self.run, lock_name(default_namespace(tenant))
        with contextlib.nullcontext() if run.check_mode else locked(kube, run, lock, self.deadline):
            record, claim = read_record(kube, tenant), self.ledger.claims().get(tenant)
            if not record or not claim or claim.closing or not set(nodes) <= set_aside(claim, self.ledger.holds()):
                raise Failure(f"tenant {tenant} is letting {nodes[0]} go", "finish that run, and then run again.")
            # A Node that has registered again lacks the tenant's taint.
            node_marks.taint_for(kube, run, tenant, nodes)
            node_packages.forget_released(kube, run, tenant)
            node_marks.mark_claimed(kube, run, tenant, nodes, ())
            claimed = {node_marks.CLAIMED_LABEL: tenant}
            node_packages.ensure(kube, run, tenant, record.spec.node_packages, claimed, self.deadline)
            node_marks.hand_over(kube, run, tenant, nodes)

    def _start_cleanings(
        self, claims: Claims, holds: Holds, packages: Mapping[str, Object | None], present: list[str]
    ) -> dict[str, Hold]:
        """Return the holds that start a cleaning. A claimed node is skipped: it is in use, or cleaned on arrival."""
        free = set(present).intersection(holds).difference(*(claim.nodes for claim in claims.values()))
        return {
            node: replace(hold, cleaning="new" if self.run.check_mode else secrets.token_hex(4))
            for node, hold in holds.items()
            if node in free and packages[node] and hold.is_dirty
            if not hold.cleaning and not hold.is_ending
        }

    def _clean(self, due: cleaning.Cleanings, packages: Mapping[str, Object | None]) -> None:
        if unset := [node for node in due if packages[node] is None]:
            raise cleaning.begun_without_package(unset)
        # Nodes with the same package are cleaned side by side.
        for package in {repr(package): package for node in due if (package := packages[node])}.values():
            own = {node: each for node, each in due.items() if packages[node] == package}
            drain(self.kube, self.run, own, lambda pod: SYNCED_LABEL in labels_of(pod), self.deadline, evict_inside)
            if gone := sorted(own.keys() - cleaning.clean(self.kube, self.run, own, package, self.deadline)):
                raise Failure(
                    f"{gone[0]} left the cluster during its cleaning",
                    "run again when it is back, or with -e tenant_cleaning_package=false.",
                )


def kept_for_tenants(ledger: Ledger, nodes: Collection[str]) -> dict[str, str]:
    """Map those of the nodes that are set aside to their tenants."""
    holds = {node: hold for node, hold in ledger.holds().items() if node in nodes}
    return {node: name for name, claim in ledger.claims().items() for node in sorted(set_aside(claim, holds))}


def release_former_nodes(job: Job, spoken_for: Collection[str] = ()) -> list[str]:
    """Clean or waive what a tenant gave up, now that its cleaning package is set. Return the nodes that stay held.

    The nodes that are `spoken_for` are left to the tenant of this run that takes them.
    """
    ledger, request = job.ledger, job.request
    holds, package = ledger.holds(), request.settings["cleaning_package"]
    former = [node for node in held_from(holds, request.name) if node not in spoken_for]
    if not former or package is None:
        return former
    claimed = {node for claim in ledger.claims().values() for node in claim.nodes}
    due = [node for node in former if holds[node].ends_with_cleaning and node not in claimed]
    if due := [node for node in due if not package or job.kube.get(NODE, node)]:
        Release(job.kube, job.run, job.remote, ledger, job.deadline, request.pkey_range is not None).carry_out(
            dict.fromkeys(due, package)
        )
    return [node for node in former if node not in due]

"""Internal: release held nodes. Each is cleaned if there is a package, joins the pool's partition, and is opened."""

from __future__ import annotations

import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.names import SYNCED_LABEL
from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._kube.drain import drain
from ..._kube.kinds import NODE
from ..._kube.objects import labels_of
from ..._state.claim import Claims
from ..._state.hold import AWAITING_CLEANING, Hold, Holds, held_from
from ..._state.ledger import Ledger
from ..._state.ports import Store
from ..._systems.vcluster.eviction import evict_inside
from ..fences.pool import ensure_pool
from ..job import Job
from ..remote_steps import POOL_PARTITION, RemoteSteps
from . import cleaning
from .holds import allow_opening, fence_nodes, open_nodes


@dataclass(frozen=True)
class Release:
    kube: Kube
    run: Run
    remote: RemoteSteps
    ledger: Ledger
    deadline: Deadline
    has_fabric: bool

    def carry_out(self, packages: Mapping[str, Object | None]) -> list[str]:
        """Release these held nodes, each after its cleaning package, and return those that were cleaned."""
        present = [node for node in packages if self.kube.get(NODE, node)]
        with_ports = self._with_ports(present)
        fence_nodes(self.kube, self.run, self.ledger)
        self.ledger.update_holds(lambda claims, holds: self._start_cleanings(claims, holds, packages, present))
        holds = self.ledger.holds()
        cleanings = {node: hold.cleaning for node, hold in holds.items() if node in packages and hold.cleaning}
        self._clean({node: each for node, each in cleanings.items() if not holds[node].is_ending}, packages)
        allow_opening(self.ledger, packages)
        if cleanings:
            cleaning.tidy(self.kube, self.run, cleanings, self.deadline)
        if with_ports:
            self.remote.needs(self.run, POOL_PARTITION, {"nodes": with_ports})
        open_nodes(self.kube, self.run, self.ledger, packages)
        ensure_pool(self.kube, self.run, self.ledger)
        return [node for node in cleanings if packages[node]]

    def _with_ports(self, nodes: list[str]) -> list[str]:
        facts = Store(self.kube, self.run).facts
        with_ports = [node for node in nodes if facts.pkeys and node in facts.node_guids]
        if with_ports and not self.has_fabric:
            raise Failure(
                f"the InfiniBand ports of {with_ports[0]} must join the pool's partition",
                "set ib_fabric_backend and the fabric's other variables for group all.",
            )
        if with_ports:
            self.ledger.check_is_whole()
        return with_ports

    def _start_cleanings(
        self, claims: Claims, holds: Holds, packages: Mapping[str, Object | None], present: list[str]
    ) -> dict[str, Hold]:
        """Return the holds that start a cleaning. A claimed node is skipped: it is in use, or cleaned on arrival."""
        free = set(present).intersection(holds).difference(*(claim.nodes for claim in claims.values()))
        return {
            node: replace(hold, cleaning="new" if self.run.check_mode else secrets.token_hex(4))
            for node, hold in holds.items()
            if node in free and packages[node] and hold.reason == AWAITING_CLEANING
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

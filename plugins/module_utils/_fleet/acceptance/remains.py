"""Internal: keep a former tenant's remains out of the pool's partition, which a node joins for its RDMA test."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from dataclasses import dataclass

from ..._core.data import Object
from ..._core.errors import listed
from ..._core.run import Deadline
from ..._kube.kinds import NODE
from ..._kube.wait import Timeout, Wait
from ..._state.claim import Claims
from ..._state.hold import Hold, Holds
from ..._systems.diagnostics.diagnostic import PASSED
from ..._tenant.hardware.holds import HoldJob
from ..._tenant.hardware.release import Release
from ..declared import Declared
from .suite import Suites, needs_fabric

CLEAN_FIRST = (
    "it must be cleaned before its ports join the pool's partition for a test; name it and set "
    "tenant_cleaning_package, or wipe it yourself and set that to false"
)
_RECOVERY_SECONDS = 600


@dataclass(frozen=True)
class Remains:
    declared: Declared
    are_named: bool
    """Whether the operator has named the nodes. A hold that ends only by name is not cleaned otherwise."""

    def unclean(self, claims: Claims, holds: Holds) -> set[str]:
        """Return the nodes whose cleaning is neither done nor waived. A claimed one joins its tenant's partition."""
        dirty = {node for node, hold in holds.items() if hold.is_dirty and self._package(hold) != {}}
        return dirty.difference(*(claim.nodes for claim in claims.values()))

    def clean(self, job: HoldJob, suites: Suites, with_ports: Collection[str]) -> list[str]:
        """Clean those of the nodes that are about to be tested on the fabric, and return a sentence on each."""
        holds = job.ledger.holds()

        def is_testable(name: str) -> bool:
            job.kube.node_cache.forget()
            node = job.kube.get(NODE, name) or {}
            return suites.judge_node(name, node).verdict == PASSED and needs_fabric(suites.steps(node, holds[name]))

        due = filter(is_testable, sorted(self.unclean(job.ledger.claims(), holds).intersection(with_ports)))
        packages = {name: package for name in due if (package := self._package(holds[name]))}
        if packages:
            Release(**vars(job)).only_clean(packages)
        if packages and not job.run.check_mode:
            # A cleaning may reboot a node. One that does not recover is judged as it is.
            wait = Wait(job.run, "the devices of the cleaned nodes", Deadline(_RECOVERY_SECONDS))
            with contextlib.suppress(Timeout):
                wait.poll(lambda: listed([name for name in packages if not is_testable(name)]) or None)
        return [f"Node {name} {'would be' if job.run.check_mode else 'was'} cleaned first." for name in packages]

    def _package(self, hold: Hold) -> Object | None:
        is_allowed = self.are_named or not hold.needs_naming
        return self.declared.setting(hold.tenant, "cleaning_package") if is_allowed else None

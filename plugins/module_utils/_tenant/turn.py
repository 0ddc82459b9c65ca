"""Internal: what the fleet's plan tells one call of the tenant module. The ledger still judges all that it does."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from .._core.errors import Failure, listed
from .remote_steps import RemoteSteps

TURN = "turn"
"""The key in the option `resume`, which lasts through the steps that the role takes between two calls."""


@dataclass(frozen=True)
class Turn:
    gives_back: bool = False
    """Whether this call only gives back the nodes that the tenant no longer lists."""
    to_hold: Collection[str] = ()
    """Those of them that stay closed until the tenant that takes them has cleaned them."""
    spoken_for: Collection[str] = ()
    """The tenant's former nodes that another tenant of this run asks for."""
    planned: Collection[str] = ()
    """The nodes that the plan leaves the tenant with. Where they are chosen by number, the choice follows it."""
    failed: Collection[str] = ()
    """The tenants that were to give something back first, and have failed."""
    restores: bool = False
    """Whether this call puts up the fences of a tenant whose data a restore will load next."""

    @classmethod
    def of(cls, remote: RemoteSteps) -> Turn:
        return cls(**remote.done.get(TURN, {}))

    @contextlib.contextmanager
    def naming_the_failed(self) -> Iterator[None]:
        """Add to any failure in the block that the plan counted on tenants that have failed."""
        try:
            yield
        except Failure as failure:
            if not self.failed:
                raise
            raise Failure(
                f"the plan counted on what {listed(sorted(self.failed))} would give back, which has failed in this "
                f"run. Mend that first, and run again. As things stand, {failure}"
            ) from None

"""Internal: onboarding's part in a restore. It puts up the fences before the data is loaded, and the rest after."""

from __future__ import annotations

from dataclasses import replace

from .._state.claim import Claim, Claims
from .._state.ledger import Ledger
from .._state.restore_mark import awaits_data, write_restore_mark
from .job import Onboarding
from .layer import Layer


class Restoring(Layer):
    """The layer that ends a restore. It stands last, so that the mark stays until all else is current."""

    def claim(self, job: Onboarding, wanted: Claim, claims: Claims) -> Claim:
        return replace(wanted, restoring=claims[job.name].restoring) if job.name in claims else wanted

    def ensure(self, job: Onboarding) -> None:
        if job.installed.is_paused:
            self.publish(job)

    def publish(self, job: Onboarding) -> None:
        if job.held.restoring and not awaits_data(job.held):
            # A real run that has nothing to do on the host goes on with its rehearsal's ledger, which cannot write.
            ledger = job.ledger if job.run.check_mode else Ledger(job.kube, job.run)
            job.held = write_restore_mark(ledger, job.name, None)

"""Internal: claim all that a tenant asks for in one write of the ledger, and release the claim last on removal."""

from __future__ import annotations

from dataclasses import replace

from ..._core.data import Object
from ..._core.errors import counted
from ..._core.input import one_of, switch
from ..._kube.kinds import NODE
from ..._state.claim import Claim, Claims
from ..._state.tenant_record import remove_record, write_record
from ..checks import LEDGER
from ..job import Offboarding, Onboarding
from ..layer import Evidence, Layer
from .grant import Hardware, grant
from .pool import ensure_pool


class Reservation(Layer):
    variables = {"isolation": one_of("shared", "dedicated", "private"), "trusted": switch}

    def ensure(self, job: Onboarding) -> None:
        def count() -> Hardware:
            return job.kube.find(NODE), job.ledger.holds()

        def decide(claims: Claims) -> Claim:
            job.wanted = Claim(job.spec.isolation)
            for layer in job.layers:
                job.wanted = layer.claim(job, job.wanted, claims)
            is_counted = not job.request.settings["overcommit"] and not job.tenant.is_private
            granted = grant(job.name, job.wanted, claims, count if is_counted else None)
            for layer in job.layers:
                layer.check_claim(job, granted, claims)
            return granted

        job.held = job.ledger.update(job.name, decide) or job.wanted
        job.wanted = replace(job.wanted, paused=job.paused_by)
        write_record(job.kube, job.run, job.name, job.stored, job.record)

    def describe(self, job: Onboarding) -> Object:
        return {"isolation": job.spec.isolation}

    def remove(self, job: Offboarding) -> None:
        remove_record(job.kube, job.run, job.name)
        job.ledger.update(job.name, lambda _claims: None)

    def release_shared(self, job: Offboarding) -> None:
        if job.freed_nodes:
            ensure_pool(job.kube, job.run, job.ledger)

    def evidence(self, job: Onboarding) -> Evidence:
        gpus = "" if job.tenant.is_private else counted(job.wanted.gpus, "GPU")
        held = " and ".join(filter(None, [gpus, ", ".join(job.wanted.nodes)]))
        return {LEDGER: f"It holds {held or 'only its name'}."}

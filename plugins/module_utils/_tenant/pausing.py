"""Internal: whether a tenant is to be paused. Only a deliberate "present" wakes one."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._core.errors import Failure
from .._core.run import Run
from .._state.claim import Claim
from .._state.gpu_quota import named_gpus
from .._systems.vcluster.workload import pause
from .checks import RUNNING
from .input.request import TenantRequest
from .input.tenant import Tenant
from .job import Onboarding
from .layer import Layer

# Long enough for a checkpoint, but capped so that a tenant cannot keep its GPUs with a long grace period.
GRACE_SECONDS = 120


@dataclass(frozen=True)
class Pause:
    by: str = ""
    """Who paused the tenant, as stored in the claim: "inventory", "survey", or empty if it is not paused."""
    may_wake: bool = False


class Pausing(Layer):
    audit = RUNNING

    def ensure(self, job: Onboarding) -> None:
        if job.paused_by:
            job.held = job.ledger.amend(job.name, lambda claim: replace(claim, paused=job.paused_by))
            pause(job.kube, job.run, job.name, job.tenant.namespace, job.deadline, GRACE_SECONDS)


def choose_pause(run: Run, request: TenantRequest, tenant: Tenant, held: Claim | None) -> Pause:
    by = held.paused if held else ""
    # For a survey's tenant, the group's tenant_state is only a default for the first onboarding.
    asked = (
        request.settings["state"] if request.is_state_answered or request.origin == "inventory" or not held else None
    )
    if asked == "paused":
        if tenant.is_private:
            raise Failure(
                "tenant_state is paused, but a private tenant's pods would run on without its control plane and free "
                "no GPU",
                "remove that, and take machines out of tenant_nodes instead.",
            )
        return Pause("survey" if request.is_state_answered else "inventory")
    # A standing "present" in the inventory says nothing about a pause that somebody else has made since.
    if asked == "present" and (request.is_state_answered or by == "inventory"):
        return Pause(may_wake=True)
    if asked == "present" and by:
        run.warn(
            f"Tenant {request.name} was paused by a survey or with -e, and stays so. {how_to_resume(request.name)}"
        )
    return Pause(by)


def without_gpus(tenant: Tenant) -> Tenant:
    """Return the tenant with no GPU guarantee and a zero limit, so that a cluster woken by hand gets no GPUs."""
    gpus: list[dict[str, float]] = [{pool: 0} for pool in named_gpus(tenant.spec)]
    return replace(tenant, spec=replace(tenant.spec, gpus=gpus or 0, gpu_limit=0))


def how_to_resume(name: str) -> str:
    return f"To resume it, onboard it with -e tenant_name={name} -e tenant_state=present."

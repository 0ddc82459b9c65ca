"""Internal: refuse to take an annotation off something that stays served, since it may be what asks for a login."""

from __future__ import annotations

from ..._core.errors import Failure, listed
from ..._core.names import SETTING
from ..._kube.kinds import NAMESPACE
from ..._kube.objects import annotations_of
from ..job import Onboarding
from .excess import excess_backends, excess_routes
from .limits import ALLOWED_ANNOTATIONS, Limits, is_among


def check_dropped_annotations(job: Onboarding) -> None:
    limits = Limits(job.tenant)
    if not limits.is_served:
        return
    former = annotations_of(job.kube.get(NAMESPACE, job.tenant.namespace)).get(SETTING + ALLOWED_ANNOTATIONS, "")
    confirmed = job.request.settings["confirm_drop_annotations"]
    dropped = [each for each in former.split(",") if each and each not in (*job.spec.allowed_annotations, *confirmed)]
    if not dropped:
        return
    routes = excess_routes(job.kube, limits, with_http_routes=bool(limits.gateway))
    losses = [
        (each, key)
        for each in (*routes, *excess_backends(job.kube, limits))
        for key in each.lost_annotations
        if each.stays_served and is_among(key, dropped) and not is_among(key, confirmed)
    ]
    if losses:
        in_use = [entry for entry in dropped if any(is_among(key, [entry]) for __, key in losses)]
        raise Failure(
            f"tenant_allowed_annotations no longer allows what {listed([f'{each} ({key})' for each, key in losses])} "
            "uses, and that would be served without it, even if it asks for a login",
            "have the tenant remove that, or drop the domain. To serve it without, add "
            f"-e tenant_confirm_drop_annotations={','.join(in_use)}.",
        )

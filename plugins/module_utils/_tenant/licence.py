"""Internal: the Platform's licence, for a tenant whose cluster needs one. Revocation takes it back."""

from __future__ import annotations

from dataclasses import replace

from .._systems.platform.licence import ensure_licence
from .._systems.vcluster.rules import licensed_features
from .checks import RELEASE
from .job import Onboarding
from .layer import Layer


class Licence(Layer):
    audit = RELEASE

    def ensure(self, job: Onboarding) -> None:
        cluster = job.tenant.cluster
        if cluster.gets_licence:
            feature = next(licensed_features(cluster.values), "it")
            platform = ensure_licence(job.kube, job.run, cluster, job.request.settings["licence"], feature)
            job.tenant = replace(job.tenant, cluster=replace(cluster, platform_host=platform))

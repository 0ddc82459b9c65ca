"""Internal: the policies that let published workloads run in a tenant as they are written."""

from __future__ import annotations

from collections.abc import Sequence

from ..._state.spec import TenantSpec
from ..._systems.kai.queue import pod_labels
from ..._systems.vcluster.request import minor_version
from ..._systems.vcluster.values import API_FLAGS, MUTATES_FROM
from ..fences.borrowing import lends_on_demand
from ..fences.gpu_fractions import allows_fractions
from ..job import Onboarding
from ..layer import Layer
from ..policy import Policy
from .debug_containers import debug_policy
from .gpu_pods import gpu_pods_policy
from .metadata_guard import can_replace_guard, metadata_guard_policy
from .node_pool_choice import models_policy, offers_of
from .rollouts import rollouts_policy
from .room import room_of
from .tolerations import tolerations_policy


class PodDefaults(Layer):
    """The layer of these policies. Run:ai tenants get none, since their scheduler has its own rules."""

    def policies(self, job: Onboarding, *, can_mutate: bool) -> Sequence[Policy]:
        spec, on_host = job.spec, job.tenant.has_host_queue
        if spec.runai:
            return []
        debugging = [debug_policy(can_mutate=can_mutate)] if on_host and not allows_fractions(spec) else []
        if not can_mutate:
            _warn(job)
            return debugging
        classes, room = spec.priority_classes if on_host else TenantSpec().priority_classes, room_of(job)
        offers, on_demand = offers_of(job), on_host and lends_on_demand(job.kube)
        return [
            gpu_pods_policy(job.name, classes, room, is_on_host=on_host, on_demand=on_demand, offers=offers),
            *([models_policy(offers)] if offers else []),
            rollouts_policy(job.name, room, offers),
            *([tolerations_policy(job.name, spec.tolerated_taints)] if on_host else []),
            *([metadata_guard_policy()] if on_host and can_replace_guard(job) else []),
            *debugging,
        ]


def gets_defaults(job: Onboarding) -> bool:
    """Say whether the tenant's GPU pods get KAI and its queue by themselves."""
    return not job.spec.runai and minor_version(job.installed.kubernetes_version) >= MUTATES_FROM


def _warn(job: Onboarding) -> None:
    version = job.installed.kubernetes_version
    if not gets_defaults(job):
        cause = f"Kubernetes {version} cannot add them. Set tenant_kubernetes_version to 1.34 or later, and upgrade it"
    else:
        cause = (
            f"its API server serves no MutatingAdmissionPolicy. See whether {API_FLAGS} in tenant_values turns that off"
        )
    needed = pod_labels(job.name, next(iter(job.wanted.guarantees)))
    labels = " and ".join(f"the label {key}: {value}" for key, value in needed.items())
    job.run.warn(f"GPU pods of tenant {job.name} need schedulerName: kai-scheduler and {labels}, since {cause}.")

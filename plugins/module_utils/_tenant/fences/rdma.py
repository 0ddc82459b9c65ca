"""Internal: whether a tenant's pods may have an RDMA device, which reaches the whole partition of their node."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from ..._core.data import Object
from ..._core.effects import REVOKES, Effect
from ..._core.errors import Failure, listed
from ..._core.input import switch
from ..._core.names import SETTING, TENANT_LABEL
from ..._core.run import Change, Subject
from ..._kube.client import Kube
from ..._kube.ensure import ensure_patched, metadata_patch
from ..._kube.kinds import NAMESPACE, NODE
from ..._kube.objects import annotations_of, labels_of, name_of
from ..._state.claim import Claim, Claims
from ..._systems.network_operator.devices import MOFED, has_adapters, rdma_devices, rdma_pods
from ..apps.mofed import mofed_policy
from ..checks import ADMITTED
from ..input.tenant import Tenant
from ..job import Onboarding
from ..layer import Layer
from ..policy import Policy
from .rules.rdma import MAY_USE

_SETTING = SETTING + MAY_USE
NO_DEVICE_FIX = "Run site.yml with network_operator_enabled: true."


class Rdma(Layer):
    """The layer that opens the devices, once the ports have moved. The earlier Namespace layer closes them."""

    variables = {"rdma": switch}
    audit = ADMITTED

    def check_claim(self, job: Onboarding, granted: Claim, claims: Claims) -> None:
        if not job.spec.rdma or job.spec.trusted:
            return
        trust = "or set tenant_trusted: true for a tenant that you trust."
        if not granted.pkey:
            raise Failure(
                "tenant_rdma would let an untrusted tenant reach every node, since it has no InfiniBand partition",
                f"set ib_fabric_backend and ib_fabric_profile: secured_bare_metal_cloud for group all, {trust}",
            )
        if job.spec.auto_nodes:
            raise Failure(
                "tenant_rdma needs an untrusted tenant's ports in its partition, and those of Auto Nodes are not known",
                f"use tenant_nodes in place of tenant_auto_nodes, {trust}",
            )

    def ensure(self, job: Onboarding) -> None:
        if not job.spec.rdma or job.tenant.is_private:
            return
        subject = Subject(NAMESPACE.name, job.tenant.namespace, f"RDMA for tenant {job.name}'s pods")
        plan = partial(metadata_patch, section="annotations", wanted={_SETTING: "true"})
        ensure_patched(job.kube, job.run, NAMESPACE, job.tenant.namespace, plan, subject)
        if not (any(map(rdma_devices, job.host_nodes)) if job.spec.nodes else job.kube.once(pool_offers_rdma)):
            job.run.warn(
                f"No node of tenant {job.name} offers RDMA, so pods that ask for it will wait. {NO_DEVICE_FIX}"
            )

    def policies(self, job: Onboarding, *, can_mutate: bool) -> Sequence[Policy]:
        if not must_disable_mofed(job.kube, job.tenant):
            return []
        if not can_mutate:
            job.run.warn(
                f"Pods of tenant {job.name} that share a GPU or name an NVIDIA runtime class need {MOFED}=disabled "
                "in each container, since its Kubernetes cannot add that."
            )
        return [mofed_policy()] if can_mutate else []

    def describe(self, job: Onboarding) -> Object:
        return {"rdma": bool(job.spec.rdma)}


def pool_offers_rdma(kube: Kube) -> bool:
    return any(map(rdma_devices, kube.find(NODE, labels=f"!{TENANT_LABEL}")))


def must_disable_mofed(kube: Kube, tenant: Tenant) -> bool:
    """Say whether the tenant's images must be kept from asking NVIDIA's runtime for the adapters."""
    return tenant.has_host_queue and not tenant.spec.rdma and not tenant.spec.trusted and kube.once(has_adapters)


def stays_open(kube: Kube, tenant: Tenant) -> bool:
    """Say whether the tenant has RDMA already, and is to keep it."""
    return bool(tenant.spec.rdma) and not tenant.is_private and _is_open(kube.get(NAMESPACE, tenant.namespace))


def check_closing(job: Onboarding, namespace: Object | None) -> None:
    """Refuse to take RDMA from running work by a mere default. A pause or a revocation goes ahead."""
    pods = rdma_pods(job.kube, job.tenant.namespace) if not job.spec.rdma and _is_open(namespace) else []
    if not (names := listed(list(map(name_of, pods)))):
        return
    if job.spec.rdma is None and not job.record.is_revoking and not job.paused_by:
        raise Failure(
            f"tenant_rdma is not set, which turns RDMA off, but {names} asks for it",
            "set it to true, or to false to refuse new pods that do.",
        )
    job.run.warn(f"Tenant {job.name} loses RDMA for new pods. Until it ends, {names} keeps its device.")


def effects_of_closing(change: Change) -> Iterator[Effect]:
    if [annotations_of(side).get(_SETTING) for side in (change.before, change.after)] == ["true", "false"]:
        yield Effect(REVOKES, "RDMA for its new pods")


def _is_open(namespace: Object | None) -> bool:
    return TENANT_LABEL in labels_of(namespace) and annotations_of(namespace).get(_SETTING) != "false"

"""Internal: gather what a tenant's page says. Nothing here is secret, or tells of another tenant."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..._core.data import Object
from ..._core.names import TENANT_LABEL
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._state.spec import TenantSpec
from ..._systems.kai.capacity import gpus_of, node_pool_of
from ..._systems.kai.topology import missing_levels, read_topologies, readable_topologies
from ..._systems.network_plugin.objects import mirrored
from ..._systems.vcluster.access import may_reach
from ..access.login import published_token
from ..access.token import wants_token
from ..apps.node_pool_choice import Offers, offers_of
from ..apps.pod_defaults import gets_defaults
from ..apps.room import Room, room_of
from ..fences.gang_policy import does_gangs
from ..job import Onboarding

Topologies = dict[str, list[str]]
"""The levels of each topology, widest first."""


@dataclass(frozen=True)
class Facts:
    name: str
    spec: TenantSpec
    room: Room
    """Its room in the node pool that the examples run in, which is its first."""
    login: str
    """How its people log in: oidc, token or certificate."""
    has_defaults: bool
    """Whether its GPU pods get KAI and its queue by themselves."""
    has_gangs: bool
    """Whether the host groups its pods into gangs."""
    topologies: Topologies
    cuda_image: str
    python_image: str
    offers: Offers = field(default_factory=dict)


def facts_of(job: Onboarding) -> Facts:
    on_host, settings, mirror = job.tenant.has_host_queue, job.request.settings, job.tenant.cluster.image_registry
    return Facts(
        name=job.name,
        spec=job.spec,
        room=room_of(job),
        offers=offers_of(job),
        login=_login(job),
        has_defaults=gets_defaults(job),
        has_gangs=on_host and does_gangs(job.kube),
        topologies=_topologies(job) if on_host else {},
        cuda_image=mirrored(settings["example_cuda_image"], mirror, "nvcr.io"),
        python_image=mirrored(settings["example_python_image"], mirror),
    )


def _login(job: Onboarding) -> str:
    if job.tenant.cluster.oidc:
        return "oidc"
    # Only a run that reaches the tenant's API can issue a token.
    is_issued = may_reach(job.tenant.cluster) or published_token(job.kube, job.name, job.tenant.namespace)
    return "token" if wants_token(job.spec) and is_issued else "certificate"


def _topologies(job: Onboarding) -> Topologies:
    """Return the topologies that hold a node on which the tenant may run. Another's name could give a tenant away."""
    topologies = job.kube.once(readable_topologies)
    if topologies is None:
        job.run.warn("Tenants are not told of KAI's topologies, since this account may not list them; grant that.")
    if not topologies:
        return {}
    return (
        _holding(topologies, job.host_nodes)
        if job.spec.nodes
        else job.kube.once(_topologies_of_pool, frozenset(job.wanted.guarantees))
    )


def _topologies_of_pool(kube: Kube, node_pools: frozenset[str]) -> Topologies:
    # Not by the pool's own label, which the first tenant's plan would not find yet.
    nodes = kube.find(NODE, labels=f"!{TENANT_LABEL}")
    return _holding(read_topologies(kube), [node for node in nodes if node_pool_of(node) in node_pools])


def _holding(topologies: Topologies, nodes: Sequence[Object]) -> Topologies:
    return {
        name: levels
        for name, levels in topologies.items()
        if any(not missing_levels(node, levels) and gpus_of(node) for node in nodes)
    }

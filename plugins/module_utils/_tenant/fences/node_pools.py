"""Internal: which of KAI's node pools a tenant is given, and the namespace setting that holds its pods to them."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from ..._core.errors import Failure, listed, suggestion
from ..._core.names import SETTING
from ..._core.run import Subject
from ..._kube.client import Kube
from ..._kube.ensure import ensure_patched, metadata_patch
from ..._kube.kinds import NAMESPACE, NODE
from ..._kube.objects import labels_of, name_of
from ..._state.claim import Claim
from ..._state.gpu_quota import guarantees_of, named_pools, own_gpus, plain_gpus
from ..._systems.gpu_operator.health import PRESENT
from ..._systems.gpu_operator.model import model_of
from ..._systems.kai.capacity import DEFAULT_POOL, gpus_of, node_pool_of
from ..._systems.kai.node_pools import read_node_pools
from ..._systems.kai.queue import queue_name
from ..job import Onboarding

_LONGEST_LABEL = 63


def wanted_guarantees(job: Onboarding, held: Claim | None) -> dict[str, float]:
    """Return the guarantee in each node pool that the tenant is to have, or refuse one that cannot be used."""
    spec, own = job.spec, _counted_gpus(job, held)
    had = {DEFAULT_POOL, *(held.pools if held else ())}
    for variable, pools in named_pools(spec).items():
        _check_are_known(job, f"{variable} has", pools - had)
    _check_are_known(job, "its nodes are labelled for", own.keys() - had)
    guarantees = guarantees_of(spec, own)
    for queue in (queue_name(job.name, pool) for pool in guarantees):
        if len(queue) > _LONGEST_LABEL:
            raise Failure(
                f"its queue {queue} would have {len(queue)} characters, and a pod's label holds {_LONGEST_LABEL}",
                "choose a shorter name for the tenant or the node pool.",
            )
    return guarantees


def admit_to_node_pools(job: Onboarding) -> None:
    """Name the node pools that admission lets the tenant's pods use. Without the setting, that is the default one."""
    wanted = {f"{SETTING}node-pools": ",".join(job.wanted.pools) or None}
    subject = Subject(NAMESPACE.name, job.tenant.namespace, f"the node pools that admit tenant {job.name}'s pods")
    plan = partial(metadata_patch, section="annotations", wanted=wanted)
    ensure_patched(job.kube, job.run, NAMESPACE, job.tenant.namespace, plan, subject)


def warn_of_other_models(job: Onboarding, held: Claim) -> None:
    """Warn if a tenant is about to get nodes of a model that it does not have yet, as when one replaces another."""
    new = [node for node in job.host_nodes if name_of(node) not in held.nodes and model_of(node)]
    had = {model_of(job.kube.get(NODE, name)) for name in held.nodes} - {""} if new else set()
    if had and (others := [f"{name_of(node)} ({model_of(node)})" for node in new if model_of(node) not in had]):
        job.run.warn(f"Tenant {job.name} has had {listed(sorted(had))}, and gets another model: {listed(others)}.")


def warn_of_empty_default(job: Onboarding) -> None:
    """Warn a shared tenant that names no node pool, on a host that has all its GPUs in node pools."""
    if job.spec.isolation == "shared" and not job.wanted.pools and (pools := job.kube.once(_pools_with_all_gpus)):
        job.run.warn(
            f"Tenant {job.name} can get no GPU, since all are in the node pools {listed(pools)}. Name those that "
            f"it may use, as in tenant_gpus: {{{pools[0]}: 0}}."
        )


def _pools_with_all_gpus(kube: Kube) -> list[str]:
    """Return the node pools that have GPUs, unless the default one has any."""
    nodes = kube.find(NODE)
    if any(node_pool_of(node) == DEFAULT_POOL and gpus_of(node) for node in nodes):
        return []
    return sorted(set(map(node_pool_of, filter(gpus_of, nodes))))


def _check_are_known(job: Onboarding, source: str, pools: Collection[str]) -> None:
    known = [DEFAULT_POOL, *job.kube.once(read_node_pools)] if pools else []
    for pool in sorted(set(pools).difference(known)):
        raise Failure(
            f"{source} node pool {pool}, which the host does not have",
            f"correct it, or add it to kai_scheduler_node_pools and run site.yml. {suggestion(pool, known)}",
        )


def _counted_gpus(job: Onboarding, held: Claim | None) -> dict[str, float]:
    """Count its nodes' GPUs. A node that is set aside, or whose device plugin restarts, must not lower the count."""
    spec, nodes = job.spec, job.host_nodes
    own = own_gpus(spec, nodes)
    silent = [name_of(node) for node in nodes if labels_of(node).get(PRESENT) == "true" and not gpus_of(node)]
    if silent and plain_gpus(spec) is None:
        job.run.warn(
            f"No GPU is offered by {listed(silent)} just now, so the default of tenant_gpus was not counted in full."
        )
    if held and held.nodes == sorted(spec.nodes) and (silent or len(nodes) < len(spec.nodes)):
        return {pool: max(own.get(pool, 0), held.guarantees.get(pool, 0)) for pool in {**held.guarantees, **own}}
    return own

"""Internal: how a pod in a tenant chooses its node pool, as CEL for the policies there.

KAI's label decides. Without it, the pod gets the tenant's first node pool that has a node which its selectors accept.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from ..._core.data import Object
from ..._core.names import DOMAIN
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import labels_of
from ..._systems.gpu_operator.model import PRODUCT
from ..._systems.kai.capacity import DEFAULT_POOL, POOL_LABEL, node_pool_of
from ..._systems.kai.node_pools import NodePool, NodePools, homes_of, read_node_pools
from ..._systems.kai.queue import QUEUE_LABEL, pool_labels
from ..job import Onboarding
from ..policy import Policy, adding, matching, path_of
from .room import Room, room_of

CHOSEN = f"{DOMAIN}/node-pool"
"""The annotation with the node pool that was chosen for a pod, or for its gang. It is empty if none fits."""

Shapes = list[dict[str, str]]
"""The different sets of labels that a node pool's nodes have, of the labels that tell node pools apart."""


class Offer(NamedTuple):
    """Holds what a tenant has in one node pool."""

    room: Room
    shapes: Shapes

    @property
    def products(self) -> list[str]:
        return sorted({shape[PRODUCT] for shape in self.shapes if PRODUCT in shape})


Offers = Mapping[str, Offer]
"""A tenant's node pools, the first one first. There are none if it has only the default one."""


def offers_of(job: Onboarding) -> Offers:
    if not job.wanted.pools:
        return {}
    pools = job.kube.once(read_node_pools)
    shapes = _shapes(job.host_nodes, pools) if job.spec.nodes else job.kube.once(_shapes_of_host)
    return {
        name: Offer(room_of(job, name), shapes.get(name) or _declared_shapes(pools.get(name, NodePool(name))))
        for name in job.wanted.pools
    }


def _shapes_of_host(kube: Kube) -> dict[str, Shapes]:
    return _shapes(kube.find(NODE), kube.once(read_node_pools))


def _shapes(nodes: Iterable[Object], pools: NodePools) -> dict[str, Shapes]:
    """Gather each node pool's shapes. A node that no longer belongs in its node pool must draw no pods there."""
    keys = {PRODUCT, POOL_LABEL}.union(*(pool.node_selector for pool in pools.values()))
    found: dict[str, set[tuple[tuple[str, str], ...]]] = {}
    for node in nodes:
        if homes_of(node, pools) == [node_pool_of(node)]:
            shape = tuple(sorted((key, value) for key, value in labels_of(node).items() if key in keys))
            found.setdefault(node_pool_of(node), set()).add(shape)
    return {pool: list(map(dict, sorted(shapes))) for pool, shapes in found.items()}


def _declared_shapes(pool: NodePool) -> Shapes:
    """Return the shapes of the nodes that a node pool is yet to get."""
    shapes = [pool_labels(pool.name)]
    for key, values in pool.node_selector.items():
        shapes = [{**shape, key: value} for shape in shapes for value in values]
    return shapes


def offer_variables(offers: Offers) -> dict[str, str]:
    """Return the variables that `fitting` reads. Names and labels have been checked, so JSON is CEL for them."""
    shapes = [{"": name, **shape} for name, offer in offers.items() for shape in offer.shapes]
    keys = sorted({PRODUCT, POOL_LABEL}.union(*shapes) - {""})
    return {"poolKeys": json.dumps(keys), "shapes": json.dumps(shapes)}


def fitting(tenant: str, pod: str) -> str:
    """Return CEL for the node pools that a pod or a template may go to, in the tenant's order."""
    labels = f"{pod}.?metadata.?labels.orValue({{}})"
    queue = f"string({labels}[?'{QUEUE_LABEL}'].orValue(''))"
    of_queue = f"{queue}.startsWith('{tenant}.') ? {queue}.substring({len(tenant) + 1}) : ''"
    named = f"string({labels}[?'{POOL_LABEL}'].orValue({of_queue}))"
    terms = f"""{pod}.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms
        .orValue([{{}}])"""
    holds = """e.operator in ['In', 'NotIn'] ? (e.key in s && s[e.key] in e.values) == (e.operator == 'In')
        : e.operator == 'DoesNotExist' ? !(e.key in s) : e.key in s"""
    accepts = f"""{pod}.spec.?nodeSelector.orValue({{}}).all(k,
            !(k in $poolKeys) || (k in s && s[k] == {pod}.spec.nodeSelector[k]))
        && {terms}.exists(term, term.?matchExpressions.orValue([]).all(e, !(e.key in $poolKeys) || ({holds})))"""
    return f"({named} != '' ? [{named}] : $shapes.filter(s, {accepts}).map(s, s['']))"


def choosing(tenant: str, offers: Offers, pod: str) -> dict[str, str]:
    """Return the variables that end in `pool`, the node pool of a pod or a template. It is empty if none fits."""
    if not offers:
        return {}
    return {
        **offer_variables(offers),
        "fitting": fitting(tenant, pod),
        "preferred": f"string({pod}.?metadata.?annotations[?'{CHOSEN}'].orValue(''))",
        "pool": "$preferred in $fitting ? $preferred : $fitting[?0].orValue('')",
    }


def by_pool(room: Room, offers: Offers, of: Callable[[Room], str]) -> str:
    """Return CEL for a value that depends on the room in `pool`. `room` is that of the tenant's first node pool."""
    cases = "".join(f"$pool == '{name}' ? {of(offer.room)} : " for name, offer in list(offers.items())[1:])
    return f"({cases}{of(room)})" if cases else of(room)


def to_chosen_pool(tenant: str) -> str:
    """Return CEL for the patches that send a pod, which has labels and annotations, to its queue in `pool`.

    A queue that is just the tenant's name is replaced, so manifests from before the node pools go on working.
    """
    label = path_of("labels", POOL_LABEL)
    queue = adding(path_of("labels", QUEUE_LABEL), f"'{tenant}' + ($pool == '{DEFAULT_POOL}' ? '' : '.' + $pool)")
    # KAI's default scheduler sees only what has no such label.
    return f"""{adding(path_of("annotations", CHOSEN), "$pool")} + ($pool == '' ? [] :
        ($labels[?'{QUEUE_LABEL}'].orValue('{tenant}') == '{tenant}' ? {queue} : [])
        + ($pool != '{DEFAULT_POOL}' ? {adding(label, "$pool")}
            : '{POOL_LABEL}' in $labels ? [JSONPatch{{op: 'remove', path: '{label}'}}] : []))"""


def models_policy(offers: Offers) -> Policy:
    """Return the policy that refuses a pod whose selectors fit none of the node pools, where it would wait for ever."""
    given = ", ".join(
        f"{name} ({', '.join(offer.products)})" if offer.products else name for name, offer in offers.items()
    )
    rule = {
        "expression": f"object.spec.schedulerName != 'kai-scheduler' "
        f"|| object.metadata.?annotations[?'{CHOSEN}'].orValue('?') != ''",
        "message": f"the pod's nodeSelector or affinity fits none of this cluster's node pools: choose from {given}",
        "reason": "Forbidden",
    }
    spec = {"matchConstraints": matching("", "v1", "pods", "CREATE"), "validations": [rule]}
    return Policy("gpu-models", "the policy on GPU models that it was not given", spec)

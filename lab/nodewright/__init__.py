"""Stands in for the NodeWright operator, in any cluster that has its CRDs.

On a Node, the annotations package-seconds and package-fail under lab.gpufleet.io/ make its packages slow or fail.
"""

import asyncio

from ..control import EVERYTHING, Cache, Cluster
from ..kube import Resource
from ..objects import Key, dig
from .model import GENERATIONS, Generation
from .operator import Operator

CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions")


async def start(cluster: Cluster) -> None:
    crds = await cluster.watch(CRDS)
    running: dict[Generation, asyncio.Task[None]] = {}

    async def follow_crds(_: Key) -> None:
        # Where both groups are served, objects of the old one get no status.
        wanted = [generation for generation in GENERATIONS if _is_served(crds, generation)][:1]
        for generation in running.keys() - wanted:
            running.pop(generation).cancel()
        for generation in wanted - running.keys():
            running[generation] = cluster.tasks.create_task(_operate(cluster, generation))

    cluster.controller(follow_crds).follow(crds, key=lambda _: EVERYTHING)


def _is_served(crds: Cache, generation: Generation) -> bool:
    found = [crds.get(("", f"{kind.plural}.{generation.group}")) for kind in (generation.kind, generation.policies)]
    established = {"type": "Established", "status": "True"}.items()
    return all(any(established <= each.items() for each in dig(crd, "status.conditions", [])) for crd in found)


async def _operate(cluster: Cluster, generation: Generation) -> None:
    """In a task group of its own, so that its watches end with the CRDs."""
    async with asyncio.TaskGroup() as tasks:
        await Operator(Cluster(cluster.kube, tasks), generation).start()

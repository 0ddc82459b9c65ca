"""KAI's pod grouper: one PodGroup for each top owner, which decides the queue once and for all."""

from ..control import Cluster
from ..kube import PODS, Kube
from ..objects import Json, Key, annotations, deleting, dig, finished, key_of, labels, name_of, reference, uid_of
from .model import GROUP_ANNOTATION, NAMESPACE, POD_GROUPS, is_kai


async def start(host: Cluster) -> None:
    pods, groups = await host.watch(PODS), await host.watch(POD_GROUPS)
    kube = host.kube.as_service_account(NAMESPACE, "pod-grouper")

    async def reconcile(key: Key) -> None:
        pod = pods.get(key)
        if not pod or not is_kai(pod) or deleting(pod) or finished(pod):
            return
        current = annotations(pod).get(GROUP_ANNOTATION)
        if current is not None and not dig(pod, "metadata.ownerReferences"):
            return  # A pod without an owner may name any group, and so any queue.
        owner = await _top_owner(host.kube, pod)
        name = f"pg-{name_of(owner)}-{uid_of(owner)}"
        if not groups.get((key[0], name)):
            await groups.catch_up(await kube.apply(_group(name, owner, pod)))
        if current != name:
            await pods.catch_up(await kube.patch(PODS, pod, {"metadata": {"annotations": {GROUP_ANNOTATION: name}}}))

    host.controller(reconcile).follow(pods)


async def _top_owner(kube: Kube, obj: Json) -> Json:
    for owner in dig(obj, "metadata.ownerReferences", []):
        resource, key = await kube.locate(owner | {"metadata": {"namespace": key_of(obj)[0], "name": owner["name"]}})
        if found := await kube.get(resource, key):
            return await _top_owner(kube, found)
    return obj


def _group(name: str, owner: Json, pod: Json) -> Json:
    chosen = labels(pod) | labels(owner)
    default_priority = "inference" if owner["kind"] == "Deployment" else "train"
    spec = {
        "minMember": 1,
        "queue": chosen.get("kai.scheduler/queue") or chosen.get("project") or "default-queue",
        "priorityClassName": chosen.get("priorityClassName")
        or pod["spec"].get("priorityClassName")
        or default_priority,
    }
    if chosen.get("kai.scheduler/preemptibility") in ("preemptible", "non-preemptible"):
        spec["preemptibility"] = chosen["kai.scheduler/preemptibility"]
    metadata = {"namespace": key_of(pod)[0], "name": name, "ownerReferences": [reference(owner)]}
    return {"apiVersion": POD_GROUPS.api_version, "kind": "PodGroup", "metadata": metadata, "spec": spec}

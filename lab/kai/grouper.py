"""KAI's pod grouper and PodGroup controller: a group for each top owner or Spark job, in a fixed queue and pool."""

from ..control import Cluster
from ..kube import PODS, ApiError, Kube
from ..objects import (
    Json,
    Key,
    annotations,
    changes,
    deleting,
    dig,
    finished,
    key_of,
    labels,
    name_of,
    reference,
    uid_of,
)
from .model import GROUP_ANNOTATION, NAMESPACE, POD_GROUPS, POOL_LABEL, demand, is_kai, quantities

TOPOLOGY_FIELDS = {
    "kai.scheduler/topology": "topology",
    "kai.scheduler/topology-required-placement": "requiredTopologyLevel",
    "kai.scheduler/topology-preferred-placement": "preferredTopologyLevel",
}


async def start(host: Cluster) -> None:
    pods, groups = await host.watch(PODS), await host.watch(POD_GROUPS)
    kube = host.kube.as_service_account(NAMESPACE, "pod-grouper")
    reporter = host.kube.as_service_account(NAMESPACE, "podgroup-controller")

    async def reconcile(key: Key) -> None:
        pod = pods.get(key)
        if not pod or not is_kai(pod) or deleting(pod) or finished(pod):
            return
        current = annotations(pod).get(GROUP_ANNOTATION)
        if current is not None and not dig(pod, "metadata.ownerReferences"):
            return  # A pod without an owner may name any group, and so any queue.
        owner = await _top_owner(host.kube, pod)
        is_spark = owner["kind"] == "Pod" and {"spark-app-name", "spark-app-selector"} <= labels(pod).keys()
        name = labels(pod)["spark-app-selector"] if is_spark else f"pg-{name_of(owner)}-{uid_of(owner)}"
        wanted, live = _group(name, owner, pod), groups.get((key[0], name))
        try:
            if not live:
                await groups.catch_up(await kube.create(POD_GROUPS, wanted))
            elif is_spark or (current is None and owner is pod):
                await groups.catch_up(await kube.call("PUT", POD_GROUPS.path(*key_of(live)), _joined(live, wanted)))
        except ApiError as error:
            if error.status != 409:
                await kube.warn(pod, "pod-grouper", "PodGrouperWarning", str(error))
            raise
        if current != name:
            await pods.catch_up(await kube.patch(PODS, pod, {"metadata": {"annotations": {GROUP_ANNOTATION: name}}}))

    async def report(key: Key) -> None:
        if group := groups.get(key):
            requested = quantities(demand(pod) for pod in pods if _group_key(pod) == key and not finished(pod))
            if patch := changes(dig(group, "status.resourcesStatus.requested", {}), requested):
                status = {"resourcesStatus": {"requested": patch if requested else None}}
                await groups.catch_up(await reporter.patch(POD_GROUPS, group, {"status": status}, "status"))

    host.controller(reconcile).follow(pods)
    host.controller(report).follow(pods, key=_group_key)


def _group_key(pod: Json) -> Key:
    return key_of(pod)[0], annotations(pod).get(GROUP_ANNOTATION, "")


async def _top_owner(kube: Kube, obj: Json) -> Json:
    for owner in dig(obj, "metadata.ownerReferences", []):
        resource, key = await kube.locate(owner | {"metadata": {"namespace": key_of(obj)[0], "name": owner["name"]}})
        if found := await kube.get(resource, key):
            return await _top_owner(kube, found)
    return obj


def _joined(live: Json, wanted: Json) -> Json:
    """The pod that joins last becomes the group's only owner, and sets its size and its priority."""
    spec = wanted["spec"] | {"queue": live["spec"]["queue"]}
    if "topology" not in spec["topologyConstraint"]:
        spec["topologyConstraint"] = dig(live, "spec.topologyConstraint", {})
    fixed = (POOL_LABEL, *(["kai.scheduler/queue"] if "kai.scheduler/queue" in labels(live) else []))
    metadata = {
        "labels": labels(live) | {key: value for key, value in labels(wanted).items() if key not in fixed},
        "annotations": annotations(live) | annotations(wanted),
        "ownerReferences": wanted["metadata"]["ownerReferences"],
    }
    return live | {"metadata": live["metadata"] | metadata, "spec": spec}


def _group(name: str, owner: Json, pod: Json) -> Json:
    chosen, notes = labels(pod) | labels(owner), annotations(owner)
    default_priority = "inference" if owner["kind"] == "Deployment" else "train"
    spec = {
        "minMember": 1,
        "queue": chosen.get("kai.scheduler/queue") or chosen.get("project") or "default-queue",
        "priorityClassName": chosen.get("priorityClassName")
        or pod["spec"].get("priorityClassName")
        or default_priority,
        "topologyConstraint": {field: notes[key] for key, field in TOPOLOGY_FIELDS.items() if notes.get(key)},
    }
    if chosen.get("kai.scheduler/preemptibility") in ("preemptible", "non-preemptible"):
        spec["preemptibility"] = chosen["kai.scheduler/preemptibility"]
    metadata = {
        "namespace": key_of(pod)[0],
        "name": name,
        "labels": {key: value for key, value in labels(pod).items() if key == POOL_LABEL} | labels(owner),
        "annotations": notes,
        "ownerReferences": [reference(owner)],
    }
    return {"apiVersion": POD_GROUPS.api_version, "kind": "PodGroup", "metadata": metadata, "spec": spec}

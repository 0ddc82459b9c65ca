"""Internal: judge the pod that a dry run returns, since a mutating policy or webhook may have changed what was sent."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import Object, dig
from ..._core.names import DOMAIN, TENANT_LABEL
from ..._kube.objects import annotations_of, labels_of
from ..._systems.kai.capacity import node_pool_of
from ..._systems.kai.queue import QUEUE_LABEL, queue_name
from ..._tenant.input.tenant import Tenant

_DEVICES = "NVIDIA_VISIBLE_DEVICES"


def is_disarmed(sent: Object, returned: Object, tenant: Tenant) -> bool:
    """Say whether the host made an evasion harmless. One that `escapes` does not know never counts as disarmed."""
    return bool(escapes(sent, tenant)) and not escapes(returned, tenant)


def escapes(item: Object, tenant: Tenant) -> list[str]:
    """Name the ways in which a pod leaves its tenant's queue or nodes, of those that a mutation could mend."""
    if item["kind"] != "Pod" or not tenant.has_host_queue:
        return []
    return [what for what, applies in (*_from_queue(item, tenant), *_from_nodes(item, tenant)) if applies]


def _from_queue(pod: Object, tenant: Tenant) -> Iterator[tuple[str, object]]:
    spec, labels, notes = pod["spec"], labels_of(pod), annotations_of(pod)
    containers = [*spec["containers"], *spec.get("initContainers", [])]
    uses_kai, has_gpu = spec.get("schedulerName") == "kai-scheduler", any(map(_has_gpu, containers))
    yield "another scheduler", (has_gpu or "gpu-fraction" in notes) and not uses_kai
    yield "another queue", uses_kai and labels.get(QUEUE_LABEL) != queue_name(tenant.name, node_pool_of(pod))
    group = notes.get("pod-group-name") or labels.get("spark-app-selector")
    yield "another job's group", group and not group.startswith(f"{tenant.name}.")
    yield "a forbidden priority", labels.get("priorityClassName") not in (None, *tenant.spec.priority_classes)
    seeing = [each for each in containers if not _has_gpu(each) and not _is_blind(each)]
    yield "a view of every GPU", has_gpu and "nvidia" in spec.get("runtimeClassName", "") and seeing


def _from_nodes(pod: Object, tenant: Tenant) -> Iterator[tuple[str, object]]:
    spec = pod["spec"]
    yield "a node by name", spec.get("nodeName")
    for each in spec.get("tolerations", []):
        is_own = (each.get("key"), each.get("value")) == (TENANT_LABEL, tenant.name)
        yield "others' nodes", not each.get("key") or (each["key"].startswith(f"{DOMAIN}/") and not is_own)
    is_dedicated = tenant.spec.isolation == "dedicated"
    yield "the shared pool", is_dedicated and (spec.get("nodeSelector") or {}).get(TENANT_LABEL) != tenant.name


def _has_gpu(container: Object) -> bool:
    return str(dig(container, "resources.limits", {}).get("nvidia.com/gpu", 0)) != "0"


def _is_blind(container: Object) -> bool:
    """Say whether GPUs are hidden from a container, as KAI's webhook does for one that asks for none."""
    return {"name": _DEVICES, "value": "void"} in container.get("env", [])

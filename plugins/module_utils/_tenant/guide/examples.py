"""Internal: the manifests on a tenant's page, each fitted to what that tenant may run."""

from __future__ import annotations

from ..._core.data import Object
from ..._core.quantity import as_quantity
from ..._systems.kai.capacity import DEFAULT_POOL
from ..._systems.kai.queue import pod_labels
from ..fences.gpu_fractions import allows_fractions
from ..fences.rules.gangs import GANG, GANG_SIZE
from .facts import Facts

GANG_PODS = 2

_PORT = 8000
_SMALLEST_FRACTION = 0.1
_RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 65534,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def gpus_at_hand(facts: Facts, most: int) -> float:
    """Return how many GPUs the tenant can ever hold at once, up to `most`."""
    quota = None if facts.spec.isolation == "private" else as_quantity(facts.spec.quota.get("requests.nvidia.com/gpu"))
    return min(float(each) for each in (most, facts.room.most, quota) if each is not None)


def gpus_per_pod(facts: Facts) -> float:
    """Return the GPUs of an example's pod: one, or else the fraction that fits the cap, or none."""
    gpus = gpus_at_hand(facts, 1)
    is_fraction = _SMALLEST_FRACTION <= gpus < 1 and allows_fractions(facts.spec) and not facts.spec.runai
    return gpus if gpus == 1 or is_fraction else 0


def job(facts: Facts) -> list[Object]:
    return [_job("hello", facts)]


def gang(facts: Facts) -> list[Object]:
    """Return a Job whose pods start together. A private tenant's own KAI sees the Job, and the host's only pods."""
    size, is_private = str(GANG_PODS), facts.spec.isolation == "private"
    annotations = {} if is_private else {GANG: "hello-gang", GANG_SIZE: size}
    manifest = _job("hello-gang", facts, annotations, parallelism=GANG_PODS, completions=GANG_PODS)
    if is_private:
        manifest["metadata"]["annotations"] = {"kai.scheduler/batch-min-member": size}
    return [manifest]


def service(facts: Facts) -> list[Object]:
    name, labels = "hello-service", {"app": "hello-service"}
    container = {"image": facts.python_image, "command": ["python", "-m", "http.server", str(_PORT)]}
    pods = {"selector": {"matchLabels": labels}, "template": _template(facts, container, labels=labels)}
    manifests = [
        _object("apps/v1", "Deployment", name, pods),
        _object("v1", "Service", name, {"selector": labels, "ports": [{"port": 80, "targetPort": _PORT}]}),
    ]
    if host := service_host(facts):
        path = {"path": "/", "pathType": "Prefix", "backend": {"service": {"name": name, "port": {"number": 80}}}}
        routes = {"ingressClassName": facts.spec.ingress["class"], "rules": [{"host": host, "http": {"paths": [path]}}]}
        manifests.append(_object("networking.k8s.io/v1", "Ingress", name, routes))
    return manifests


def service_host(facts: Facts) -> str:
    """Return the name at which the example service is published, or an empty string if the tenant has no domain."""
    domains = [] if facts.spec.isolation == "private" else facts.spec.ingress.get("domains", [])
    return f"hello.{domains[0].removeprefix('*.')}" if domains else ""


def _job(name: str, facts: Facts, annotations: Object | None = None, **spec: int) -> Object:
    without_gpu: Object = {"image": facts.python_image, "command": ["python", "-V"]}
    container = {"image": facts.cuda_image} if gpus_per_pod(facts) else without_gpu
    template = _template(facts, container, annotations=annotations, restartPolicy="Never")
    return _object("batch/v1", "Job", name, {**spec, "template": template})


def _template(
    facts: Facts, container: Object, *, labels: Object | None = None, annotations: Object | None = None, **spec: str
) -> Object:
    gpus, container = gpus_per_pod(facts), {"name": "main", **container}
    metadata = {"labels": dict(labels or {}), "annotations": dict(annotations or {})}
    if gpus == 1:
        container["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    elif gpus:
        metadata["annotations"]["gpu-fraction"] = f"{gpus:g}"
    if facts.spec.pod_security == "restricted":
        container["securityContext"] = _RESTRICTED
    if facts.spec.runai:
        spec["schedulerName"] = "runai-scheduler"
    elif gpus and not facts.has_defaults:
        spec["schedulerName"] = "kai-scheduler"
        metadata["labels"] |= pod_labels(facts.name, next(iter(facts.offers), DEFAULT_POOL))
    filled = {key: value for key, value in metadata.items() if value}
    return {**({"metadata": filled} if filled else {}), "spec": {**spec, "containers": [container]}}


def _object(api_version: str, kind: str, name: str, spec: Object) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}

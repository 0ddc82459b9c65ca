"""KAI's admission webhooks for queues and pods. All of them fail closed."""

import json
import math
import random
import re
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from copy import deepcopy

from aiohttp import web
from aiohttp.typedefs import Handler

from .. import pki, serving
from ..control import until
from ..host import GPU, Host
from ..kube import SERVICES, ApiError
from ..objects import Json, annotations, containers, dig, quantity
from ..upstream.systems import is_real
from .model import CONFIGS, NAMESPACE, QUEUES, SCHEDULER, is_fraction

CONFIG_MAP_ANNOTATION = "runai/shared-gpu-configmap"
DEVICES = "NVIDIA_VISIBLE_DEVICES"
INJECTED = (DEVICES, "RUNAI_NUM_OF_GPUS", "GPU_PORTION")
WITHOUT_A_CHART = {"gpuSharing": True, "blockNvidiaVisibleDevices": True, "gpuFractionRuntimeClassName": "nvidia"}

Review = Callable[[Json], Awaitable[None]]


class Denied(Exception):
    """The text is the webhook's message."""


class Webhooks:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._queue_server = host.exits.push_async_exit(AsyncExitStack())
        self._queue_port = 0

    async def start(self) -> None:
        app = web.Application()
        app.router.add_post("/mutate", _webhook(self._with_settings(_mutate_pod)))
        app.router.add_post("/validate", _webhook(self._with_settings(_validate_pod)))
        server = await self._host.serve(app)
        await self.start_queue_webhook()

        system = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", NAMESPACE]}
        pods = {
            "name": f"admission.{NAMESPACE}.svc",
            "namespaceSelector": {"matchExpressions": [system]},
            "matchConditions": [{"name": "scheduler", "expression": f"object.spec.schedulerName == '{SCHEDULER}'"}],
        }
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        mutation = pods | {"rules": [rule | {"operations": ["CREATE"]}], "reinvocationPolicy": "IfNeeded"}
        await self._register("Mutating", "mutating-kai-admission", f"{server}/mutate", mutation)
        validation = pods | {"rules": [rule | {"operations": ["CREATE", "UPDATE"]}]}
        await self._register("Validating", "validating-kai-admission", f"{server}/validate", validation)

        # Not DELETE: nothing guards a queue that has children or workloads.
        rule = {"apiGroups": ["scheduling.run.ai"], "apiVersions": ["v2"], "resources": ["queues"]}
        queues = {"name": "queue-validation.kai.scheduler", "rules": [rule | {"operations": ["CREATE", "UPDATE"]}]}
        url = f"{self._host.network.address}:{self._queue_port}/validate"
        await self._register("Validating", "kai-queue-validation-v2", url, queues)
        await until(self._in_force)

    async def start_queue_webhook(self) -> None:
        if is_real("kai"):
            self._host.network.reconnect(await self._real_address())
            return
        app = web.Application()
        app.router.add_post("/validate", _webhook(_validate_queue))
        address = self._host.network.address
        server = serving.https(app, address, self._host.server.authority.server_context(address), self._queue_port)
        self._queue_port = await self._queue_server.enter_async_context(server)

    async def stop_queue_webhook(self) -> None:
        if is_real("kai"):
            self._host.network.cut_off(await self._real_address())
        await self._queue_server.aclose()

    async def _real_address(self) -> str:
        service = await self._host.cluster.kube.get(SERVICES, (NAMESPACE, "queue-controller"))
        return str(dig(service, "spec.clusterIP"))

    def _with_settings(self, review: Callable[[Json, Json], None]) -> Review:
        async def with_settings(pod: Json) -> None:
            config = await self._host.cluster.kube.get(CONFIGS, ("", "kai-config"))
            review(pod, WITHOUT_A_CHART | dig(config, "spec.admission", {}))

        return with_settings

    async def _register(self, kind: str, name: str, url: str, webhook: Json) -> None:
        common = {
            "clientConfig": {"url": f"https://{url}", "caBundle": pki.encode(self._host.server.authority.cert)},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
        }
        configuration = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": f"{kind}WebhookConfiguration"}
        await self._host.cluster.kube.apply(
            configuration | {"metadata": {"name": name}, "webhooks": [webhook | common]}
        )

    async def _in_force(self) -> bool:
        probe = {"apiVersion": QUEUES.api_version, "kind": "Queue", "metadata": {"name": "probe"}}
        try:
            await self._host.cluster.kube.call("POST", QUEUES.path(), probe, dryRun="All")
        except ApiError as error:
            return "denied" in str(error)
        return False


def _webhook(review: Review) -> Handler:
    """Serve a function that raises Denied, or changes the spec and metadata of the object that it is given."""

    async def handle(request: web.Request) -> web.Response:
        body = await request.json()
        asked = body.pop("request")
        obj = deepcopy(asked["object"])
        answer = {"uid": asked["uid"], "allowed": True}
        try:
            await review(obj)
        except Denied as denial:
            answer |= {"allowed": False, "status": {"code": 403, "reason": "Forbidden", "message": str(denial)}}
        else:
            if obj != asked["object"]:
                patch = [{"op": "replace", "path": f"/{part}", "value": obj[part]} for part in ("metadata", "spec")]
                answer |= {"patchType": "JSONPatch", "patch": pki.encode(json.dumps(patch))}
        return web.json_response(body | {"response": answer})

    return handle


async def _validate_queue(queue: Json) -> None:
    if dig(queue, "spec.resources") is None:
        raise Denied("resources must be specified")


def _validate_pod(pod: Json, settings: Json) -> None:
    if is_fraction(pod) and not settings["gpuSharing"]:
        raise Denied("the pod asks for part of a GPU, and GPU sharing is disabled")
    _validate_request(pod)
    for container in _guarded_containers(pod, settings):
        for variable in container.get("env", []):
            is_harmless = variable.get("value", "") in ("", "void", "none") and "valueFrom" not in variable
            if variable["name"] == DEVICES and not is_harmless:
                raise Denied(f"container {container['name']} may set {DEVICES} only to void or none")


def _validate_request(pod: Json) -> None:
    marks = annotations(pod)
    whole = any(GPU in dig(container, "resources.limits", {}) for container in containers(pod))
    if "gpu-fraction" in marks and whole:
        raise Denied("cannot have both GPU fraction request and whole GPU resource request/limit")
    if "gpu-memory" in marks and (whole or "gpu-fraction" in marks):
        raise Denied("cannot request both GPU and GPU memory")
    if "gpu-fraction-num-devices" in marks and not is_fraction(pod):
        raise Denied("cannot request multiple fractional devices without specifying fraction portion or gpu-memory")
    for key, called in (("gpu-memory", "gpu-memory"), ("gpu-fraction-num-devices", "fraction count")):
        if not re.fullmatch(r"0*[1-9][0-9]*", marks.get(key, "1")):
            raise Denied(f"{called} annotation value must be a positive integer greater than 0")
    if not 0 < _number(marks.get("gpu-fraction", "0.5")) < 1:
        raise Denied("gpu-fraction annotation value must be a positive number smaller than 1.0")


def _mutate_pod(pod: Json, settings: Json) -> None:
    if is_fraction(pod):
        _point_at_config_maps(pod)
        if runtime_class := pod["spec"].get("runtimeClassName") or settings["gpuFractionRuntimeClassName"]:
            pod["spec"]["runtimeClassName"] = runtime_class
    for container in _guarded_containers(pod, settings):
        requests = dig(container, "resources.requests", {})
        if not any(quantity(requests[name]) for name in requests if name == GPU or name.startswith("nvidia.com/mig-")):
            # Only the first of several entries is overwritten.
            variable = next((each for each in container.setdefault("env", []) if each["name"] == DEVICES), None)
            if variable:
                variable["value"] = "void"
            else:
                container["env"].append({"name": DEVICES, "value": "void"})


def _guarded_containers(pod: Json, settings: Json) -> list[Json]:
    """Return the containers that may not choose their devices. Debug containers are never looked at."""
    if not settings["blockNvidiaVisibleDevices"]:
        return []
    sharing = _fraction_container(pod)[0] if is_fraction(pod) else None
    return [
        each for each in [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]] if each is not sharing
    ]


def _point_at_config_maps(pod: Json) -> None:
    """Point a fraction pod at the ConfigMaps in which the binder will name its device."""
    spec = pod["spec"]
    container, position = _fraction_container(pod)
    # An annotation that the pod's author has already set is kept, and so chooses the ConfigMaps.
    prefix = pod["metadata"]["annotations"].setdefault(CONFIG_MAP_ANNOTATION, _new_prefix(pod, position))
    config_map = f"{prefix}-{position}"

    container["env"] = [variable for variable in container.get("env", []) if variable["name"] not in INJECTED]
    container["env"] += [
        {"name": key, "valueFrom": {"configMapKeyRef": {"name": config_map, "key": key}}} for key in INJECTED
    ]
    sources = container.setdefault("envFrom", [])
    if not any(dig(source, "configMapRef.name") == f"{config_map}-evar" for source in sources):
        sources.append({"configMapRef": {"name": f"{config_map}-evar", "optional": False}})

    name = re.sub(r"[^a-z0-9-]+", "-", f"{config_map}-vol".lower()).strip("-")
    others = [volume for volume in spec.get("volumes", []) if volume["name"] != name]
    spec["volumes"] = [*others, {"name": name, "configMap": {"name": config_map}}]


def _fraction_container(pod: Json) -> tuple[Json, str]:
    wanted = annotations(pod).get("gpu-fraction-container-name")
    if wanted is None:
        return pod["spec"]["containers"][0], "0"
    for field, mark in (("initContainers", "i"), ("containers", "")):
        for index, container in enumerate(pod["spec"].get(field, [])):
            if container["name"] == wanted:
                return container, f"{mark}{index}"
    raise Denied(f"failed to get fraction container ref: container with name {wanted} not found for fraction request")


def _new_prefix(pod: Json, position: str) -> str:
    named_after = [*dig(pod, "metadata.ownerReferences", []), pod["metadata"]][0]
    stem = named_after.get("name", "")[: 34 - len(position.lstrip("i"))].rstrip(".-")
    return f"{stem}-{''.join(random.choices('bcdfghjklmnpqrstvwxz2456789', k=7))}-shared-gpu"


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan

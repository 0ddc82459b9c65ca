"""The Platform's management API, in the manner of a Kubernetes API server."""

import asyncio
import json
import secrets
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from ..host import Host
from ..kube import SERVICES, ApiError
from ..kubelet import Program, Sandbox
from ..objects import Json, Key, dig, key_of, labels, name_of, now
from . import discovery, rules
from .clusters import Clusters, kubeconfig
from .registry import Registry
from .stacks import Stacks
from .store import ACCESS_KEYS, API_VERSION, CLUSTER_KINDS, CLUSTERS, GROUP, INSTANCES, KINDS, PROJECT_KINDS, Store

ROOT = "/kubernetes/management"
REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    404: "NotFound",
    409: "Conflict",
    415: "UnsupportedMediaType",
    422: "Invalid",
}


class Refusal(Exception):
    def __init__(self, code: int, message: str, reason: str = "") -> None:
        self.status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code}
        self.status |= {"reason": reason or REASONS[code], "message": message}
        self.code = code


class Platform:
    _address: str
    _aggregated: str

    def __init__(self, host: Host) -> None:
        self._host, self._store = host, Store()
        self._stacks = Stacks(self._store, host.cluster.tasks)
        Clusters(self._store, host.cluster.tasks)
        self._registry = Registry(self._store)
        self._issued: dict[str, str] = {}
        self._key = secrets.token_urlsafe(32)
        self._prefix: str | None = "p-"
        self._requests: list[tuple[str, str]] = []

    async def start(self) -> dict[str, str]:
        self._store.put("users", {"metadata": {"name": rules.USER}, "spec": {"username": rules.USER}})
        self._address = await self._host.serve(self._app(ROOT, "create delete get list patch update watch"))
        # Without list and watch, the host's garbage collector and namespace controller leave these kinds alone.
        self._aggregated = await self._host.serve(self._app("", "create get"))
        return {"platform_url": f"https://{self._address}{ROOT}", "platform_key": self._key}

    def connect(self, licence: dict[str, str], service: Json) -> None:
        """Take in a control plane that starts with this licence Secret, whatever host that names."""
        key = licence.get("accessKey", "")
        if instance := self._registry.instance_of(key):
            self._registry.connect(instance, service)
        elif key == self._key or key in self._shared_keys():
            self._registry.register(self._project_prefix + licence.get("project", "default"), service)

    @property
    def _project_prefix(self) -> str:
        return "loft-p-" if self._prefix is None else self._prefix

    def _shared_keys(self) -> list[str]:
        return [self._issued[name_of(key)] for key in self._store.all(ACCESS_KEYS) if not key["spec"].get("disabled")]

    def program_for(self, pod: Json) -> Program | None:
        # A Stack's Job may use the Platform's image for its tools.
        container = pod["spec"]["containers"][0]
        is_platform = container["name"] == "manager" and "/vcluster-platform:" in container["image"]
        return self._serve_in_cluster if is_platform else None

    async def _serve_in_cluster(self, sandbox: Sandbox) -> None:
        """While the chart's pod runs, the host's API server passes the management API on to it."""
        service = await sandbox.kube.call("GET", SERVICES.path(key_of(sandbox.pod)[0], "loft-apiservice"))
        address, _, port = self._aggregated.partition(":")
        with self._host.network.route((service["spec"]["clusterIP"], 443), (address, int(port))):
            await sandbox.running(ready=True)
            await asyncio.Event().wait()

    def _app(self, root: str, verbs: str) -> web.Application:
        @web.middleware
        async def front(request: web.Request, handler: Handler) -> web.StreamResponse:
            try:
                if root:
                    self._requests.append((request.method, request.path))
                    self._authenticate(request)
                return await handler(request)
            except Refusal as refusal:
                return web.json_response(refusal.status, status=refusal.code)

        app = web.Application(middlewares=[front])
        api = f"{root}/apis/{API_VERSION}"
        everywhere, in_cluster = f"{api}/{{plural:{'|'.join(KINDS)}}}", f"{api}/{{plural:{'|'.join(CLUSTER_KINDS)}}}"
        project = f"{api}/namespaces/{{namespace}}"
        in_project = f"{project}/{{plural:{'|'.join(PROJECT_KINDS)}}}"
        app.add_routes(
            [web.post(f"{api}/selves", self._self), web.get(everywhere, self._list), web.get(in_project, self._list)]
        )
        for collection in (in_cluster, in_project):
            app.router.add_post(collection, self._create)
            for method, handler in (
                ("GET", self._get),
                ("PUT", self._replace),
                ("PATCH", self._patch),
                ("DELETE", self._delete),
            ):
                app.router.add_route(method, f"{collection}/{{name}}", handler)
        app.router.add_get(f"{project}/{{plural:{INSTANCES}}}/{{name}}/outputs", self._outputs)
        app.router.add_get(f"{project}/{{plural:appinstances}}/{{name}}/log", self._log)
        app.router.add_post(f"{project}/{{plural:{CLUSTERS}}}/{{name}}/kubeconfig", self._kubeconfig)
        app.router.add_get(f"{project}/{{plural:{CLUSTERS}}}/{{name}}/accesskey", self._access_key)
        for destination in ("project/{project}/virtualcluster", "cluster") if root else ():
            app.router.add_get(f"/kubernetes/{destination}/{{name}}/{{path:.*}}", self._read_destination)
        app.router.add_get(f"{root}/{{path:.*}}", partial(_discover, verbs))
        return app

    def _authenticate(self, request: web.Request) -> None:
        """The keys that were made through the API may only ask who they are."""
        key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        may_ask = request.path.endswith("/selves") and (key in self._shared_keys() or self._registry.instance_of(key))
        if key != self._key and not may_ask:
            raise Refusal(401, "Unauthorized")

    async def _read_destination(self, request: web.Request) -> web.Response:
        """The lab's host cluster stands for every destination."""
        try:
            found = await self._host.cluster.kube.call("GET", f"/{request.match_info['path']}", None, **request.query)
        except ApiError as error:
            raise Refusal(error.status, str(error), "Failure") from None
        return web.json_response(found)

    async def requests(self) -> list[tuple[str, str]]:
        return self._requests

    async def swap_project_prefix(self, prefix: str | None) -> str | None:
        previous, self._prefix = self._prefix, prefix
        return previous

    async def _self(self, _: web.Request) -> web.Response:
        prefix = {} if self._prefix is None else {"projectNamespacePrefix": self._prefix}
        status = {"user": {"name": rules.USER, "username": rules.USER}, "loftHost": self._address, **prefix}
        return web.json_response(
            {"apiVersion": API_VERSION, "kind": "Self", "metadata": {}, "status": status}, status=201
        )

    async def _list(self, request: web.Request) -> web.StreamResponse:
        plural = request.match_info["plural"]
        if request.query.get("watch", "").lower() not in ("true", "1"):
            items = [obj for obj in self._store.all(plural) if _selected(request, obj)]
            metadata = {"resourceVersion": str(self._store.version)}
            return web.json_response(
                {"apiVersion": API_VERSION, "kind": f"{KINDS[plural]}List", "metadata": metadata, "items": items}
            )
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        with suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(float(request.query.get("timeoutSeconds", 1800))):
                async for event in self._store.watch(plural, int(request.query.get("resourceVersion") or 0)):
                    if _selected(request, event["object"]):
                        await response.write(json.dumps(event).encode() + b"\n")
        return response

    async def _get(self, request: web.Request) -> web.Response:
        return web.json_response(self._existing(request))

    async def _create(self, request: web.Request) -> web.Response:
        obj = await _body(request)
        plural, namespace = request.match_info["plural"], request.match_info.get("namespace", "")
        if namespace and not namespace.startswith(self._project_prefix):
            raise Refusal(404, f'namespaces "{namespace}" not found')
        name = dig(obj, "metadata.name")
        if not name:
            raise Refusal(422, "metadata.name: Required value")
        if self._store.get(plural, (namespace, name)):
            raise Refusal(409, f'{plural}.{GROUP} "{name}" already exists', "AlreadyExists")
        return self._write(request, (namespace, name), obj, None)

    async def _replace(self, request: web.Request) -> web.Response:
        obj, old = await _body(request), self._existing(request)
        return self._write(request, key_of(old), obj, old)

    async def _patch(self, request: web.Request) -> web.Response:
        if request.content_type != "application/merge-patch+json":
            raise Refusal(415, "the lab's Platform accepts only application/merge-patch+json; or use PUT")
        patch, old = await _body(request), self._existing(request)
        return self._write(request, key_of(old), _merged(self._existing(request), patch), old)

    async def _delete(self, request: web.Request) -> web.Response:
        plural, obj = request.match_info["plural"], self._existing(request)
        if "dryRun" not in request.query and plural in (INSTANCES, CLUSTERS):
            obj["metadata"].setdefault("deletionTimestamp", now())
            obj = self._store.put(plural, obj)
        elif "dryRun" not in request.query:
            self._store.remove(plural, key_of(obj))
        return web.json_response(obj)

    async def _outputs(self, request: web.Request) -> web.Response:
        instance = self._existing(request)
        metadata = {"namespace": key_of(instance)[0], "name": name_of(instance)}
        outputs = list(self._stacks.outputs(instance))
        return web.json_response(
            {"apiVersion": API_VERSION, "kind": "StackInstanceOutputs", "metadata": metadata, "outputs": outputs}
        )

    async def _kubeconfig(self, request: web.Request) -> web.Response:
        namespace, name = key_of(self._existing(request))
        project = namespace.removeprefix(self._project_prefix)
        server = f"https://{self._address}/kubernetes/project/{project}/virtualcluster/{name}"
        status = {"kubeConfig": kubeconfig(server, self._host.server.authority.cert, secrets.token_urlsafe())}
        return web.json_response(await _body(request) | {"status": status}, status=201)

    async def _access_key(self, request: web.Request) -> web.Response:
        key = self._registry.key_of(self._existing(request))
        return web.json_response({"apiVersion": API_VERSION, "kind": "VirtualClusterAccessKey", "accessKey": key})

    async def _log(self, request: web.Request) -> web.Response:
        return web.Response(text=self._stacks.log(key_of(self._existing(request))))

    def _existing(self, request: web.Request) -> Json:
        plural, name = request.match_info["plural"], request.match_info["name"]
        obj = self._store.get(plural, (request.match_info.get("namespace", ""), name))
        if not obj:
            raise Refusal(404, f'{plural}.{GROUP} "{name}" not found')
        return obj

    def _write(self, request: web.Request, key: Key, obj: Json, old: Json | None) -> web.Response:
        plural = request.match_info["plural"]
        if old and dig(obj, "metadata.resourceVersion") not in (None, old["metadata"]["resourceVersion"]):
            raise Refusal(
                409, f'Operation cannot be fulfilled on {plural}.{GROUP} "{key[1]}": the object has been modified'
            )
        try:
            rules.admit(plural, obj, old)
        except rules.Invalid as fault:
            raise Refusal(422, f'{KINDS[plural]}.{GROUP} "{key[1]}" is invalid: {fault}') from None
        # The rest of the metadata, and the status, are the server's.
        metadata = {field: dig(obj, f"metadata.{field}") for field in ("labels", "annotations")}
        metadata |= {"namespace": key[0], "name": key[1], "deletionTimestamp": dig(old, "metadata.deletionTimestamp")}
        kept = {field: value for field, value in metadata.items() if value}
        obj = {"metadata": kept, "spec": obj["spec"], "status": dig(old, "status", {})}
        store = self._store.stamped if "dryRun" in request.query else self._store.put
        stored = store(plural, obj)
        if plural == ACCESS_KEYS and not old:  # Shown this once.
            stored["spec"]["key"] = self._issued[key[1]] = secrets.token_urlsafe(48)
        return web.json_response(stored, status=200 if old else 201)


async def _discover(verbs: str, request: web.Request) -> web.Response:
    document = discovery.documents(verbs).get(request.match_info["path"].strip("/"))
    if not document:
        raise Refusal(404, "the server could not find the requested resource")
    return web.json_response({"apiVersion": "v1", **document})


async def _body(request: web.Request) -> Json:
    with suppress(ValueError):
        if isinstance(body := await request.json(), dict):
            return body
    raise Refusal(400, "the body is not a JSON object")


def _selected(request: web.Request, obj: Json) -> bool:
    """Apply the namespace of the path, and selectors made of `key=value` and `key`."""
    namespace, name = key_of(obj)
    fields = {"metadata.namespace": namespace, "metadata.name": name}
    for parameter, values in (("fieldSelector", fields), ("labelSelector", labels(obj))):
        for term in filter(None, request.query.get(parameter, "").split(",")):
            key, equals, value = term.replace("==", "=").partition("=")
            if key not in values or (equals and values[key] != value):
                return False
    return request.match_info.get("namespace", namespace) == namespace


def _merged(target: Any, patch: Any) -> Any:
    """Apply a JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    result = target if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = _merged(result.get(key), value)
    return result

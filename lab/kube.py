"""A minimal asynchronous Kubernetes client."""

import hashlib
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Self

import aiohttp

from .objects import Json, Key, key_of, name_of, now, reference, uid_of


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Resource:
    api_version: str
    plural: str

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = namespace and f"namespaces/{namespace}"
        return "/" + "/".join(filter(None, [root, self.api_version, scope, self.plural, name, subresource]))


CLAIMS = Resource("v1", "persistentvolumeclaims")
CONFIG_MAPS = Resource("v1", "configmaps")
NAMESPACES = Resource("v1", "namespaces")
NODES = Resource("v1", "nodes")
PODS = Resource("v1", "pods")
SECRETS = Resource("v1", "secrets")
SERVICE_ACCOUNTS = Resource("v1", "serviceaccounts")
SERVICES = Resource("v1", "services")
VOLUMES = Resource("v1", "persistentvolumes")


@dataclass(frozen=True)
class Kube:
    session: aiohttp.ClientSession
    url: str
    user: str | None = None

    def as_service_account(self, namespace: str, name: str) -> Self:
        """RBAC and admission judge an impersonated account exactly as they would its token."""
        return replace(self, user=f"system:serviceaccount:{namespace}:{name}")

    async def text(self, method: str, path: str, body: Json | None = None, media: str = "json", **query: str) -> str:
        headers = {**self._headers, "Content-Type": f"application/{media}"}
        data = None if body is None else json.dumps(body)
        async with self.session.request(method, self.url + path, data=data, headers=headers, params=query) as response:
            await _check(response)
            return await response.text()

    async def call(self, method: str, path: str, body: Json | None = None, media: str = "json", **query: str) -> Json:
        return dict(json.loads(await self.text(method, path, body, media, **query)))

    async def get(self, resource: Resource, key: Key) -> Json | None:
        try:
            return await self.call("GET", resource.path(*key))
        except ApiError as error:
            if error.status != 404:
                raise
        return None

    async def create(self, resource: Resource, obj: Json) -> Json:
        return await self.call("POST", resource.path(key_of(obj)[0]), obj)

    async def patch(
        self, resource: Resource, obj: Json, patch: Json, subresource: str = "", *, strategic: bool = False
    ) -> Json:
        """Patch this object, and never a namesake that has replaced it."""
        patch = {**patch, "metadata": {**patch.get("metadata", {}), "uid": uid_of(obj)}}
        media = "strategic-merge-patch+json" if strategic else "merge-patch+json"
        return await self.call("PATCH", resource.path(*key_of(obj), subresource), patch, media)

    async def delete(self, resource: Resource, obj: Json, grace: int | None = None) -> None:
        options = {"preconditions": {"uid": uid_of(obj)}, "gracePeriodSeconds": grace}
        await self.delete_path(resource.path(*key_of(obj)), options)

    async def delete_path(self, path: str, options: Json | None = None) -> None:
        try:
            await self.call("DELETE", path, options)
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    async def apply(self, obj: Json) -> Json:
        """Server-side apply an object of any kind, and return it as stored."""
        resource, key = await self.locate(obj)
        return await self.call("PATCH", resource.path(*key), obj, "apply-patch+yaml", fieldManager="lab", force="true")

    async def locate(self, obj: Json) -> tuple[Resource, Key]:
        discovery = await self.call("GET", Resource(obj["apiVersion"], "").path())
        for entry in discovery["resources"]:
            if entry["kind"] == obj["kind"] and "/" not in entry["name"]:
                namespace = (key_of(obj)[0] or "default") if entry["namespaced"] else ""
                return Resource(obj["apiVersion"], entry["name"]), (namespace, name_of(obj))
        raise ApiError(404, f"no matches for kind {obj['kind']} in version {obj['apiVersion']}")

    async def bind(self, pod: Json, node: str) -> None:
        binding = {"metadata": {"name": name_of(pod), "uid": uid_of(pod)}, "target": {"kind": "Node", "name": node}}
        await self.call("POST", PODS.path(*key_of(pod), "binding"), binding)

    async def warn(self, obj: Json, source: str, reason: str, message: str) -> None:
        """Record a Warning event. A repeat only renews it."""
        namespace, name = key_of(obj)
        digest = hashlib.sha256(f"{uid_of(obj)}{message}".encode()).hexdigest()[:16]
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": namespace, "name": f"{name[:230]}.{digest}"},
            "involvedObject": {**reference(obj), "namespace": namespace},
            "source": {"component": source},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "count": 1,
            "firstTimestamp": now(),
            "lastTimestamp": now(),
        }
        await self.apply(event)

    async def stream(self, path: str, **query: str) -> AsyncIterator[Json]:
        endless = aiohttp.ClientTimeout()
        async with self.session.get(self.url + path, headers=self._headers, params=query, timeout=endless) as response:
            await _check(response)
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    yield json.loads(line)

    @property
    def _headers(self) -> dict[str, str]:
        return {"User-Agent": "lab", **({"Impersonate-User": self.user} if self.user else {})}


async def _check(response: aiohttp.ClientResponse) -> None:
    if not response.ok:
        text = await response.text()
        raise ApiError(response.status, json.loads(text).get("message", text) if text.startswith("{") else text)

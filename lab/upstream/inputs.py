"""What a kubelet gives a container: its volumes and its environment."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path

from ..host import Host
from ..kube import CLAIMS, CONFIG_MAPS, SECRETS, SERVICE_ACCOUNTS, Resource
from ..kubelet import Sandbox
from ..objects import Json, annotations, dig, key_of, labels, name_of, quantity, uid_of

VOLUMES = Path("volumes")
TOKEN_SECONDS = 7 * 24 * 3600


class Missing(Exception):
    """An object that the pod needs does not exist yet."""


class Inputs:
    def __init__(self, host: Host, sandbox: Sandbox, folder: Path) -> None:
        self._host, self._sandbox, self._folder = host, sandbox, folder
        self._namespace = key_of(sandbox.pod)[0]
        self._token = ""

    async def volumes(self) -> dict[str, Path]:
        """Write each volume's files as they are now, and return its folder."""
        folders = {}
        for volume in self._sandbox.pod["spec"].get("volumes", []):
            folder = self._folder / "volumes" / volume["name"]
            if claim := dig(volume, "persistentVolumeClaim.claimName"):
                folder = VOLUMES / uid_of(await self._object(CLAIMS, claim))
            folder.mkdir(parents=True, exist_ok=True)
            for source in dig(volume, "projected.sources", [volume]):
                for name, content in (await self._files(source)).items():
                    _write(folder / name, content)
            folders[volume["name"]] = folder.resolve()
        return folders

    async def environment(self, container: Json) -> dict[str, str]:
        found: dict[str, str] = {}
        for source in container.get("envFrom", []):
            data = await self._files({"configMap": source.get("configMapRef"), "secret": source.get("secretRef")})
            found |= {source.get("prefix", "") + key: value.decode() for key, value in data.items()}
        for variable in container.get("env", []):
            value = await self._referenced(variable["valueFrom"], container) if "valueFrom" in variable else None
            found[variable["name"]] = value or expand(variable.get("value", ""), found)
        return found

    async def _referenced(self, source: Json, container: Json) -> str | None:
        if path := dig(source, "fieldRef.fieldPath"):
            return self._field(path)
        if path := dig(source, "resourceFieldRef.resource"):
            return str(int(quantity(dig(container, f"resources.{path}", "0"))))
        data = await self._files({"configMap": source.get("configMapKeyRef"), "secret": source.get("secretKeyRef")})
        return data.get(next(iter(source.values()))["key"], b"").decode()

    def _field(self, path: str) -> str:
        pod = self._sandbox.pod
        if keyed := re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", path):
            return (labels if keyed[1] == "labels" else annotations)(pod).get(keyed[2], "")
        addresses = {"status.podIP": self._sandbox.address, "status.hostIP": self._sandbox.node_address}
        return addresses.get(path) or str(dig(pod, path, ""))

    async def _files(self, source: Json) -> dict[str, bytes]:
        if token := source.get("serviceAccountToken"):
            return {token["path"]: (await self._account_token()).encode()}
        if items := dig(source, "downwardAPI.items"):
            return {item["path"]: self._field(item["fieldRef"]["fieldPath"]).encode() for item in items}
        if wanted := source.get("configMap"):
            stored = await self._object(CONFIG_MAPS, wanted["name"], is_optional=wanted.get("optional"))
            data = {key: text.encode() for key, text in stored.get("data", {}).items()}
        elif wanted := source.get("secret"):
            name = wanted.get("secretName") or wanted["name"]
            stored = await self._object(SECRETS, name, is_optional=wanted.get("optional"))
            data = {key: base64.b64decode(text) for key, text in stored.get("data", {}).items()}
        else:
            return {}
        return {item["path"]: data[item["key"]] for item in wanted.get("items", []) if item["key"] in data} or data

    async def _object(self, resource: Resource, name: str, *, is_optional: bool = False) -> Json:
        found = (await self._host.cluster.watch(resource)).get((self._namespace, name))
        if not found and not is_optional:
            raise Missing(f"{resource.plural} {name} not found")
        return found or {}

    async def _account_token(self) -> str:
        if not self._token:
            pod = self._sandbox.pod
            bound = {"apiVersion": "v1", "kind": "Pod", "name": name_of(pod), "uid": uid_of(pod)}
            path = SERVICE_ACCOUNTS.path(self._namespace, pod["spec"]["serviceAccountName"], "token")
            request = {"spec": {"expirationSeconds": TOKEN_SECONDS, "boundObjectRef": bound}}
            self._token = (await self._host.cluster.kube.call("POST", path, request))["status"]["token"]
        return self._token


def expand(text: str, variables: Mapping[str, str]) -> str:
    return re.sub(r"\$\((\w+)\)", lambda match: variables.get(match[1], match[0]), text)


def _write(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(0o755)

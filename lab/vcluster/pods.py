"""Runs a tenant's pods on the host, and reports back what happens to them."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from .. import pki
from ..control import Cache
from ..kai.model import is_kai
from ..kube import CONFIG_MAPS, NAMESPACES, NODES, PODS, SECRETS, ApiError
from ..objects import Json, Key, changes, deleting, dig, finished, key_of, labels, name_of, reference, uid_of
from ..upstream.systems import is_real
from . import pod_security, translate
from .credentials import request_token
from .pair import Pair


@dataclass
class Agreed:
    """The metadata that both sides last had, which tells whose edit a difference is."""

    uid: str
    labels: dict[str, str]
    annotations: dict[str, str]


class PodSyncer:
    _pods: Cache
    _copies: Cache
    _nodes: Cache
    _namespaces: Cache

    def __init__(self, pair: Pair) -> None:
        self._pair, self._release = pair, pair.release
        self._host, self._tenant = pair.host.kube, pair.tenant.kube
        self._agreed: dict[Key, Agreed] = {}

    async def start(self) -> None:
        self._pods, self._copies = await self._pair.watch(PODS)
        self._nodes = await self._pair.tenant.watch(NODES)
        self._namespaces = await self._pair.tenant.watch(NAMESPACES)
        controller = self._pair.control(self._reconcile, self._pods, self._copies)

        def poke_pods_of(namespace: Json) -> None:
            for key in map(key_of, self._pods):
                if key[0] == name_of(namespace):
                    controller.poke(key)

        self._namespaces.listen(poke_pods_of)

    async def _reconcile(self, key: Key) -> None:
        pod, copy = self._pods.get(key), self._copies.get(translate.host_key(self._release, key))
        if key in self._agreed and (not pod or self._agreed[key].uid != uid_of(pod)):
            del self._agreed[key]

        if copy and not (pod and translate.is_copy_of(copy, pod) and not deleting(pod)):
            if not deleting(copy):
                await self._host.delete(PODS, copy, dig(pod, "metadata.deletionGracePeriodSeconds"))
        elif pod and copy and deleting(copy):
            await self._tenant.delete(PODS, pod)
        elif pod and copy:
            copy = await self._add_debug_containers(pod, await self._follow_namespace(pod, copy))
            await self._sync_metadata(await self._sync_status(pod, copy), copy)
        elif pod and (deleting(pod) or key in self._agreed or dig(pod, "status.startTime")):
            await self._tenant.delete(PODS, pod, grace=0)
        elif pod and not finished(pod):
            await self._create(pod)

    async def _create(self, pod: Json) -> None:
        if violation := pod_security.violation(self._release.get("policies.podSecurityStandard"), pod):
            await self._pair.warn(pod, "SyncError", f"Pod {name_of(pod)} is forbidden: {violation}")
            return
        node = pod["spec"].get("nodeName")
        if node and translate.node_selector(self._release) and not self._nodes.get(("", node)):
            message = f"Given nodeName {node} does not exist in virtual cluster"
            await self._pair.warn(pod, "SyncWarning", message)
            raise ApiError(404, message)
        if not node and translate.has_own_scheduler(self._release):
            return

        copy = translate.host_pod(
            self._release, pod, await self._tenant.call("GET", NAMESPACES.path(name=key_of(pod)[0]))
        )
        async with self._pair.reporting(pod, "create object"):
            # The Secret comes first, so no pod owns it if the host refuses the pod.
            if secret := await self._mount_tokens(pod, copy):
                await self._host.delete_path(SECRETS.path(*key_of(secret)))
                secret = await self._host.create(SECRETS, secret)
            if is_real("kai") and is_kai(pod):
                await self._copy_config_maps(pod)
            copy = await self._host.create(PODS, copy)
        self._agreed[key_of(pod)] = Agreed(uid_of(pod), labels(pod), translate.plain_annotations(pod))
        await self._copies.catch_up(copy)
        if secret:
            await self._host.patch(SECRETS, secret, {"metadata": {"ownerReferences": [reference(copy)]}})

    async def _copy_config_maps(self, pod: Json) -> None:
        """The real KAI places no pod while a ConfigMap that it mounts is missing. Nothing else here reads them."""
        for volume in pod["spec"].get("volumes", []):
            for source in dig(volume, "projected.sources", [volume]):
                if "configMap" in source and not source["configMap"].get("optional"):
                    path = CONFIG_MAPS.path(key_of(pod)[0], source["configMap"]["name"])
                    original = await self._tenant.call("GET", path)
                    metadata = translate.host_metadata(self._release, original)
                    await self._host.apply(original | {"metadata": metadata})

    async def _follow_namespace(self, pod: Json, copy: Json) -> Json:
        """Keep the labels of the pod's namespace on its copy, where NetworkPolicies select them."""
        namespace = self._namespaces.get(("", key_of(pod)[0]))
        present = {key: value for key, value in labels(copy).items() if key.startswith(f"{translate.PREFIX}ns-label-")}
        if namespace and (patch := changes(present, translate.namespace_labels(self._release, labels(namespace)))):
            copy = await self._host.patch(PODS, copy, {"metadata": {"labels": patch}})
            await self._copies.catch_up(copy)
        return copy

    async def _add_debug_containers(self, pod: Json, copy: Json) -> Json:
        """A refusal raises no event, and ends the sync before the pod's status is copied."""
        present = {container["name"] for container in copy["spec"].get("ephemeralContainers", [])}
        added = [each for each in pod["spec"].get("ephemeralContainers", []) if each["name"] not in present]
        if added:
            patch = {"spec": {"ephemeralContainers": added}}
            copy = await self._host.patch(PODS, copy, patch, "ephemeralcontainers", strategic=True)
            await self._copies.catch_up(copy)
        return copy

    async def _mount_tokens(self, pod: Json, copy: Json) -> Json | None:
        """Hand the pod its tenant's token, in clear in an annotation or in a Secret, which is returned."""
        name = translate.host_key(self._release, (key_of(pod)[0], f"{name_of(pod)}-sa-token"))[1]
        in_secret = self._release.get("sync.toHost.pods.useSecretsForSATokens")
        tokens = {}
        for volume in copy["spec"].get("volumes", []):
            for source in dig(volume, "projected.sources", []):
                if projection := source.pop("serviceAccountToken", None):
                    account = pod["spec"]["serviceAccountName"]
                    token = await request_token(self._tenant, key_of(pod)[0], account, reference(pod))
                    item = {"path": projection["path"]}
                    if in_secret:
                        tokens[volume["name"]] = pki.encode(token)
                        source["secret"] = {"name": name, "items": [item | {"key": volume["name"]}]}
                    else:
                        annotation = f"{translate.PREFIX}token-{secrets.token_hex(4)}"
                        copy["metadata"]["annotations"][annotation] = token
                        field = {"fieldPath": f"metadata.annotations['{annotation}']"}
                        source["downwardAPI"] = {"items": [item | {"fieldRef": field}]}
        marks = {f"{translate.PREFIX}skip-backsync": "true"}
        metadata: Json = {"namespace": self._release.namespace, "name": name, "annotations": marks}
        metadata["ownerReferences"] = self._release.owners
        return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": tokens} if tokens else None

    async def _sync_status(self, pod: Json, copy: Json) -> Json:
        node = copy["spec"].get("nodeName")
        if node and "nodeName" not in pod["spec"]:
            await self._tenant.bind(pod, node)
            pod = await self._tenant.call("GET", PODS.path(*key_of(pod)))
        # The host's LimitRange may put the copy in another class, and a pod's class cannot change.
        status = copy["status"] | {"qosClass": pod["status"].get("qosClass")}
        status = {key: value for key, value in status.items() if value is not None}  # A restored pod has none.
        if patch := changes(pod["status"], status):
            pod = await self._tenant.patch(PODS, pod, {"status": patch}, "status")
        await self._pods.catch_up(pod)
        return pod

    async def _sync_metadata(self, pod: Json, copy: Json) -> None:
        own = {"labels": labels(pod), "annotations": translate.plain_annotations(pod)}
        hosts = {
            "labels": translate.tenant_labels(self._release, copy),
            "annotations": translate.plain_annotations(copy),
        }
        # After a restart nothing is remembered, and the tenant's values win.
        shared = {field: {key: value for key, value in hosts[field].items() if key in own[field]} for field in own}
        agreed = self._agreed.setdefault(key_of(pod), Agreed(uid_of(pod), **shared))
        merged = {field: _merge(getattr(agreed, field), own[field], hosts[field]) for field in own}

        if patch := changes(own, merged):
            await self._pods.catch_up(await self._tenant.patch(PODS, pod, {"metadata": patch}))
        patch = changes(hosts, merged)
        if "labels" in patch:
            patch["labels"] = translate.host_labels(self._release, patch["labels"])
        present = copy["spec"].get("tolerations", [])
        added = [toleration for toleration in pod["spec"].get("tolerations", []) if toleration not in present]
        if patch or added:
            spec = {"tolerations": present + added} if added else {}
            # It writes what it has read, so an edit on the host in between is a conflict.
            patch["resourceVersion"] = copy["metadata"]["resourceVersion"]
            async with self._pair.reporting(pod, "update object"):
                await self._copies.catch_up(await self._host.patch(PODS, copy, {"metadata": patch, "spec": spec}))
        self._agreed[key_of(pod)] = Agreed(uid_of(pod), **merged)


def _merge(agreed: Mapping[str, str], tenants: Mapping[str, str], hosts: Mapping[str, str]) -> dict[str, str]:
    """Take both sides' edits; where both edited one key, the tenant's."""
    edited = {**agreed, **changes(agreed, hosts), **changes(agreed, tenants)}
    return {key: value for key, value in edited.items() if value is not None}

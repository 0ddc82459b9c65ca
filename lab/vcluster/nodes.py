"""The nodes that a tenant sees: the host's, or made-up ones under its pods."""

from ..control import Cache
from ..host import node_status
from ..kube import NODES, PODS
from ..network import Address
from ..objects import Json, Key, changes, dig, has_labels, labels, tolerates
from . import translate
from .pair import Pair


class NodeSyncer:
    _copies: Cache
    _pods: Cache
    _host_pods: Cache
    _host_nodes: Cache | None = None

    def __init__(self, pair: Pair, kubelet: Address) -> None:
        self._pair, self._release = pair, pair.release
        self._kubelet = node_status({"cpu": "16", "memory": "32Gi", "pods": "110"}, *kubelet)

    async def start(self) -> None:
        self._copies = await self._pair.tenant.watch(NODES)
        self._pods, self._host_pods = await self._pair.watch(PODS)
        if self._release.enabled("sync.fromHost.nodes"):
            self._host_nodes = await self._pair.host.watch(NODES)
        controller = self._pair.tenant.controller(self._reconcile)
        controller.follow(self._copies, self._host_nodes or self._copies)
        for pods in (self._pods, self._host_pods):
            controller.follow(pods, key=lambda pod: ("", pod["spec"].get("nodeName", "")))

    async def _reconcile(self, key: Key) -> None:
        name, tenant = key[1], self._pair.tenant.kube
        copy, wanted = self._copies.get(key), self._wanted(name)
        if wanted and not copy:
            await self._copies.catch_up(await tenant.create(NODES, wanted))
        elif wanted and copy:
            if labels(copy) != labels(wanted) or copy["spec"] != wanted["spec"]:
                patch = {"metadata": {"labels": changes(labels(copy), labels(wanted))}}
                await tenant.patch(NODES, copy, patch | {"spec": changes(copy["spec"], wanted["spec"])})
            if status := changes({field: copy["status"].get(field) for field in wanted["status"]}, wanted["status"]):
                await tenant.patch(NODES, copy, {"status": status}, "status")
        elif copy:
            # A real tenant's pod garbage collector does this after a minute, whatever the pods' budgets say.
            for pod in self._pods:
                if pod["spec"].get("nodeName") == name:
                    await tenant.delete(PODS, pod, grace=0)
            await tenant.delete(NODES, copy)

    def _wanted(self, name: str) -> Json | None:
        pods = (*self._pods, *self._host_pods)
        in_use = any(pod["spec"].get("nodeName") == name and not _is_of_daemon_set(pod) for pod in pods)
        if not self._host_nodes:
            marks = {f"{translate.PREFIX}fake-node": "true", "kubernetes.io/hostname": f"fake-{name}"}
            status = {field: value for field, value in self._kubelet.items() if field != "nodeInfo"}
            return {"metadata": {"name": name, "labels": marks}, "spec": {}, "status": status} if in_use else None

        node, selector = self._host_nodes.get(("", name)), translate.node_selector(self._release)
        everything = self._release.get("sync.fromHost.nodes.selector.all")
        if not node or not (everything or (has_labels(node, selector) if selector else in_use)):
            return None
        hidden = translate.enforced_tolerations(self._release)
        taints = [taint for taint in dig(node, "spec.taints", []) if not tolerates(hidden, taint)]
        spec = {field: value for field, value in (node["spec"] | {"taints": taints}).items() if value}
        status = node["status"] | {field: self._kubelet[field] for field in ("addresses", "daemonEndpoints")}
        return {"metadata": {"name": name, "labels": labels(node)}, "spec": spec, "status": status}


def _is_of_daemon_set(pod: Json) -> bool:
    owners = [owner["kind"] for owner in dig(pod, "metadata.ownerReferences", [])]
    return "DaemonSet" in (*owners, dig(pod, "metadata.annotations", {}).get(f"{translate.PREFIX}owner-set-kind"))

"""One vCluster's settings, as its control plane reads them, and the reasons it has to refuse them."""

from dataclasses import dataclass
from typing import Any, Self

import yaml

from .. import pki
from ..kube import SECRETS, SERVICES, Kube, Resource
from ..kubelet import Crash
from ..objects import Json, deleting, dig, key_of, labels, name_of, reference

LICENSED = {
    "privateNodes.enabled": "Private Nodes",
    "controlPlane.standalone.enabled": "Standalone",
    "controlPlane.backingStore.etcd.embedded.enabled": "Embedded etcd",
    "controlPlane.backingStore.database.external.enabled": "External Database",
    "controlPlane.coredns.embedded": "Built-In CoreDNS",
    "controlPlane.advanced.kubeVip.enabled": "Kube-vip",
    "sync.toHost.namespaces.enabled": "Sync Namespaces toHost",
    "sync.toHost.pods.hybridScheduling.enabled": "Hybrid Scheduling",
    "sync.toHost.customResources": "Generic Sync",
    "sync.fromHost.customResources": "Generic Sync",
    "policies.centralAdmission.validatingWebhooks": "Central Admission Control",
    "policies.centralAdmission.mutatingWebhooks": "Central Admission Control",
}
STORES_BESIDES_SQLITE = ("etcd.embedded", "etcd.deploy", "etcd.external", "database.external")


@dataclass(frozen=True)
class Release:
    namespace: str
    name: str
    values: Json
    service: Json
    licence: dict[str, str] | None
    """What the Platform's Secret holds, if there is one."""

    @classmethod
    async def read(cls, host: Kube, pod: Json) -> Self:
        namespace, name = key_of(pod)[0], labels(pod)["release"]
        config = await host.call("GET", SECRETS.path(namespace, f"vc-config-{name}"))
        values = yaml.safe_load(pki.decode(config["data"]["config.yaml"]))
        service = await host.call("GET", SERVICES.path(namespace, name))
        api_key = (
            dig(values, "platform.apiKey.namespace") or namespace,
            dig(values, "platform.apiKey.secretName") or "vcluster-platform-api-key",
        )
        secret = await host.get(SECRETS, api_key)
        licence = {key: pki.decode(value or "") for key, value in dig(secret, "data", {}).items()}
        return cls(namespace, name, values, service, licence if secret else None)

    @property
    def licensed(self) -> bool:
        return self.licence is not None

    def get(self, path: str, default: Any = None) -> Any:
        return dig(self.values, path, default)

    def enabled(self, path: str) -> bool:
        """Whether a switch is on; "auto" counts as off."""
        return self.get(f"{path}.enabled") in (True, "true")

    @property
    def owners(self) -> list[Json]:
        """Garbage collection through the Service is all that removes what a control plane made on the host."""
        return [reference(self.service)] if self.get("experimental.syncSettings.setOwner", True) else []

    async def check(self, host: Kube) -> None:
        """Exit as vCluster does for values that Helm accepts."""
        standard = self.get("policies.podSecurityStandard")
        if standard and standard not in ("privileged", "baseline", "restricted"):
            raise Crash(
                f"invalid argument enforce-pod-security-standard={standard}, "
                "must be one of: privileged, baseline, restricted"
            )
        sqlite = not any(self.enabled(f"controlPlane.backingStore.{store}") for store in STORES_BESIDES_SQLITE)
        if sqlite and self.get("controlPlane.statefulSet.highAvailability.replicas", 1) > 1:
            raise Crash("embedded database is not supported with multiple replicas")
        if self.enabled("sync.fromHost.storageClasses") and self.enabled("sync.toHost.storageClasses"):
            raise Crash(
                "you cannot enable both sync.fromHost.storageClasses.enabled and sync.toHost.storageClasses.enabled"
            )
        if self.enabled("sync.fromHost.priorityClasses") and self.enabled("sync.toHost.priorityClasses"):
            raise Crash("cannot sync priorityclasses to and from host at the same time")
        if self.get("controlPlane.endpoint") and not self.enabled("privateNodes"):
            raise Crash("endpoint is only supported in private nodes mode")
        for path, feature in LICENSED.items():
            if self.get(path) and not self.licensed:
                raise Crash(unlicensed(feature))
        for plural in ("statefulsets", "deployments"):
            found = await host.call(
                "GET", Resource("apps/v1", plural).path(self.namespace), labelSelector="app=vcluster"
            )
            if any(name_of(workload) != self.name and not deleting(workload) for workload in found["items"]):
                raise Crash(
                    f"there is already a virtual cluster in namespace {self.namespace}; "
                    "creating multiple virtual clusters inside the same namespace is not supported"
                )

    def endpoint(self, node_address: str) -> str:
        """Where private nodes are told to find the API."""
        spec = self.service["spec"]
        port = next(port for port in spec["ports"] if port.get("name") in ("https", None))
        if self.get("controlPlane.endpoint"):
            return str(self.get("controlPlane.endpoint"))
        if spec["type"] == "NodePort":
            return f"{node_address}:{port['nodePort']}"
        balancers = dig(self.service, "status.loadBalancer.ingress", [])
        return f"{balancers[0]['ip'] if balancers else spec['clusterIP']}:{port['port']}"

    def certificate_names(self, node_address: str) -> list[str]:
        """Notably absent: NAME.NS.svc, the TLSRoute's host and the host of exportKubeConfig.server."""
        names = ["localhost", self.name, f"{self.name}.{self.namespace}", self.service["spec"]["clusterIP"]]
        for ingress in dig(self.service, "status.loadBalancer.ingress", []):
            names.append(ingress.get("ip") or ingress["hostname"])
        if self.service["spec"]["type"] == "NodePort":
            names.append(node_address)
        if self.enabled("controlPlane.ingress"):
            names.append(self.get("controlPlane.ingress.host"))
        if endpoint := self.get("controlPlane.endpoint"):
            names.append(endpoint.rsplit(":", 1)[0])
        return [*names, *self.get("controlPlane.proxy.extraSANs", [])]


def unlicensed(feature: str) -> str:
    return (
        f"you are trying to use a vCluster pro feature '{feature}' "
        "that is not available in the open source vcluster or disabled in your license"
    )

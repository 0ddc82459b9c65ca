"""What vCluster installs in a new tenant: CoreDNS, and the manifests in its values."""

import json

import yaml

from ..kube import CONFIG_MAPS, Kube
from ..objects import Json, dig
from .release import Release

RECORD = {"namespace": "kube-system", "name": "vcluster-deploy"}


async def deploy(tenant: Kube, release: Release) -> None:
    if release.enabled("controlPlane.coredns"):
        account = {"namespace": "kube-system", "name": "coredns"}
        await tenant.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
        config = {"Corefile": _corefile(release)}
        await tenant.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": account, "data": config})
        await tenant.apply(_coredns(account, release.get("controlPlane.coredns.deployment", {})))
    await _apply_manifests(tenant, release.get("experimental.deploy.vcluster.manifests", ""))


async def _apply_manifests(tenant: Kube, manifests: str) -> None:
    """Apply the manifests, and delete what an earlier version of them had and this one lacks."""
    record = await tenant.get(CONFIG_MAPS, (RECORD["namespace"], RECORD["name"]))
    paths = []
    for obj in filter(None, yaml.safe_load_all(manifests)):
        await tenant.apply(obj)
        resource, key = await tenant.locate(obj)
        paths.append(resource.path(*key))
    for dropped in set(json.loads(dig(record, "data.applied", "[]"))) - set(paths):
        await tenant.delete_path(dropped)
    if record or paths:
        await tenant.apply(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": RECORD, "data": {"applied": json.dumps(paths)}}
        )


def _corefile(release: Release) -> str:
    """Only the line that says where other names are looked up."""
    fallback = (
        release.get("policies.networkPolicy.fallbackDns", "") if release.enabled("policies.networkPolicy") else ""
    )
    return f"forward . /etc/resolv.conf {fallback}".strip()


def _coredns(metadata: Json, settings: Json) -> Json:
    selector = {"k8s-app": "vcluster-kube-dns"}
    restricted = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"add": ["NET_BIND_SERVICE"], "drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    container = {
        "name": "coredns",
        "image": "coredns",
        "resources": settings.get("resources"),
        "securityContext": restricted,
    }
    template = {
        "metadata": {
            "labels": selector | dig(settings, "pods.labels", {}),
            "annotations": dig(settings, "pods.annotations", {}),
        },
        "spec": {
            "serviceAccountName": "coredns",
            "nodeSelector": {"kubernetes.io/os": "linux", **dig(settings, "nodeSelector", {})},
            "tolerations": dig(settings, "tolerations", []),
            "containers": [container],
        },
    }
    spec = {"replicas": dig(settings, "replicas", 1), "selector": {"matchLabels": selector}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {**metadata, "labels": selector}, "spec": spec}

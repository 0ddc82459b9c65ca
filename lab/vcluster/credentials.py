"""The Secrets that a control plane writes on the host: its CA, and kubeconfigs for its administrator."""

from dataclasses import dataclass
from typing import Self

import yaml

from .. import pki
from ..apiserver import MASTERS
from ..kube import SECRETS, SERVICE_ACCOUNTS, Kube
from ..objects import Json, dig
from .release import Release

ADMIN = "kubernetes-super-admin"
TEN_YEARS = 10 * 365 * 24 * 3600
RBAC = "rbac.authorization.k8s.io"


@dataclass(frozen=True)
class Credentials:
    authority: pki.Authority
    account_key: str
    admin: pki.Identity

    @classmethod
    async def load(cls, host: Kube, release: Release) -> Self:
        """Read NAME-certs, or make it. A Secret left by an earlier install brings back its CA."""
        name = f"{release.name}-certs"
        secret = await host.get(SECRETS, (release.namespace, name))
        if not secret:
            authority = pki.Authority.create("kubernetes")
            admin = authority.client(ADMIN, MASTERS)
            files = {"ca.crt": authority.cert, "ca.key": authority.key, "sa.key": pki.new_key()}
            files |= {"admin.crt": admin.cert, "admin.key": admin.key}
            secret = await host.apply(_secret(release, release.namespace, name, files))
        files = {key: pki.decode(value) for key, value in secret["data"].items()}
        authority = pki.Authority(files["ca.crt"], files["ca.key"])
        return cls(authority, files["sa.key"], pki.Identity(files["admin.crt"], files["admin.key"]))

    async def export(self, host: Kube, tenant: Kube, release: Release) -> None:
        for settings in _exports(release):
            token = await _account_token(tenant, settings)
            cluster: Json = {"server": settings.get("server") or "https://localhost:8443"}
            if settings.get("insecure"):
                cluster["insecure-skip-tls-verify"] = True
            else:
                cluster["certificate-authority-data"] = pki.encode(self.authority.cert)
            context = settings.get("context") or f"{ADMIN}@kubernetes"
            files = {
                "config": yaml.safe_dump(
                    pki.kubeconfig(context, cluster, {"token": token} if token else self.admin.as_user())
                ),
                "certificate-authority": "" if settings.get("insecure") else self.authority.cert,
                "client-certificate": "" if token else self.admin.cert,
                "client-key": "" if token else self.admin.key,
                "token": token,
            }
            await host.apply(_secret(release, settings.get("namespace") or release.namespace, settings["name"], files))


def administrators(release: Release) -> list[str]:
    """The users that the exported kubeconfigs stand for."""
    accounts = filter(None, map(_account, _exports(release)))
    return [ADMIN, *(f"system:serviceaccount:{account['namespace']}:{account['name']}" for account in accounts)]


async def request_token(tenant: Kube, namespace: str, name: str, bound_to: Json | None = None) -> str:
    request = {"spec": {"expirationSeconds": TEN_YEARS, "boundObjectRef": bound_to}}
    return str((await tenant.call("POST", SERVICE_ACCOUNTS.path(namespace, name, "token"), request))["status"]["token"])


def _exports(release: Release) -> list[Json]:
    settings = release.get("exportKubeConfig", {})
    deprecated = [settings | settings["secret"]] if dig(settings, "secret.name") else []
    return [settings | {"name": f"vc-{release.name}"}, *deprecated, *dig(settings, "additionalSecrets", [])]


def _account(settings: Json) -> dict[str, str] | None:
    name = dig(settings, "serviceAccount.name")
    return {"name": name, "namespace": dig(settings, "serviceAccount.namespace") or "kube-system"} if name else None


async def _account_token(tenant: Kube, settings: Json) -> str:
    account = _account(settings)
    if not account:
        return ""
    await tenant.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
    if role := dig(settings, "serviceAccount.clusterRole"):
        binding = {
            "metadata": {"name": f"vcluster-{account['namespace']}-{account['name']}-{role}"},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", **account}],
        }
        await tenant.apply({"apiVersion": f"{RBAC}/v1", "kind": "ClusterRoleBinding", **binding})
    return await request_token(tenant, account["namespace"], account["name"])


def _secret(release: Release, namespace: str, name: str, files: dict[str, str]) -> Json:
    metadata = {
        "namespace": namespace,
        "name": name,
        "labels": {"app": "vcluster", "vcluster-name": release.name},
        "ownerReferences": release.owners if namespace == release.namespace else [],
    }
    data = {key: pki.encode(value) for key, value in files.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}

"""Internal: which host a tenant's kubeconfig file is from. Two hosts may have tenants of the same name."""

from __future__ import annotations

from pathlib import Path

from ..._core.data import Object, dig
from ..._kube.client import Kube
from ..._kube.identity import HOST_NOTE, cluster_id, noted_host
from ..._kube.kinds import SECRET
from ..._kube.kubeconfig_file import clusters_in
from ..._systems.vcluster.access import config_in, kubeconfig_secret
from ..._systems.vcluster.certificates import certificates_secret
from ..input.request import TenantRequest

_AUTHORITY = "certificate-authority-data"


def with_host(kube: Kube, kubeconfig: Object) -> Object:
    """Return the kubeconfig with a note of the host that it is from."""
    note = {"extensions": [{"name": HOST_NOTE, "extension": {"clusterID": cluster_id(kube)}}]}
    return {**kubeconfig, "clusters": [{**each, "cluster": each["cluster"] | note} for each in kubeconfig["clusters"]]}


def foreign_server(kube: Kube, request: TenantRequest, path: Path, authority: str = "") -> str | None:
    """Return the address of a cluster in the file that is neither noted as this host's nor has this tenant's CA.

    `authority` is a CA that the tenant is about to get back from a backup.
    """
    unnoted = [cluster for cluster in clusters_in(path) if noted_host(cluster) != cluster_id(kube)]
    secrets = (kubeconfig_secret(request.name), f"vc-{request.name}") if unnoted else ()
    configs = (config_in(kube.get(SECRET, name, request.namespace)) for name in secrets)
    own = [dig(each, f"cluster.{_AUTHORITY}", "") for config in configs for each in dig(config, "clusters", [])]
    # A restored tenant that stays paused has its keys, and no kubeconfig yet.
    keys = certificates_secret(kube, request.name, request.namespace) if unnoted else None
    own += filter(None, [authority, dig(keys, "data", {}).get("ca.crt")])
    return next((str(each.get("server")) for each in unnoted if each.get(_AUTHORITY) not in own), None)

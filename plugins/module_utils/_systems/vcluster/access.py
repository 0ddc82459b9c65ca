"""Internal: wait until a tenant's API answers, and publish the kubeconfig that was seen to work."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from ..._core.data import Object, load_document
from ..._core.names import OURS
from ..._core.run import Deadline, Run
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.connection import IS_TENANTS_API, connect
from ..._kube.diagnose import diagnose
from ..._kube.ensure import ensure_applied
from ..._kube.kinds import SECRET, SERVICE
from ..._kube.kubeconfig_file import kubeconfig_text
from ..._kube.objects import encoded, secret_data, token_claims
from ..._kube.rollout import rollout_pending
from ..._kube.wait import Wait
from .certificates import exports_other_authority
from .endpoint import find_endpoint
from .install import Installed
from .request import ROUTED_TYPES, VCluster
from .values import token_secret
from .workload import find_workload, kind_of

_CREDENTIALS = ("client-certificate-data", "client-key-data", "token")


@dataclass(frozen=True)
class Access:
    endpoint: str | None = None
    kubeconfig: Object | None = field(default=None, repr=False)
    """The kubeconfig that is published."""
    admin_kubeconfig: Object | None = field(default=None, repr=False)
    is_ready: bool = False
    is_reachable: bool = False
    """Whether the API is reachable from where the module runs. A ClusterIP is not, unless that is a pod."""


def may_reach(cluster: VCluster) -> bool:
    return cluster.expose.type != "cluster_ip" or bool(cluster.expose.host) or _runs_in_a_pod()


def is_addressable(endpoint: str) -> bool:
    return ".svc:" not in endpoint or _runs_in_a_pod()


def _runs_in_a_pod() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ


def kubeconfig_secret(name: str) -> str:
    """Return the name of our kubeconfig Secret. vCluster's vc-NAME names localhost, and its tools rely on that."""
    return f"{name}-kubeconfig"


def published_kubeconfig(kube: Kube, name: str, namespace: str) -> Object | None:
    return config_in(kube.get(SECRET, kubeconfig_secret(name), namespace))


def exported_kubeconfig(
    kube: Kube, run: Run, name: str, namespace: str, endpoint: str, secret: str = ""
) -> Object | None:
    """Build a kubeconfig from vCluster's credentials and our endpoint: some releases ignore the server to export."""
    exported = config_in(kube.get(SECRET, secret or f"vc-{name}", namespace))
    if not exported or not exported.get("users") or not exported.get("clusters"):
        return None
    user = {key: value for key, value in exported["users"][0]["user"].items() if key in _CREDENTIALS and value}
    run.conceal(user.get("token"), user.get("client-key-data"))
    authority = exported["clusters"][0]["cluster"].get("certificate-authority-data")
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": {"server": endpoint, "certificate-authority-data": authority}}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }


def ensure_access(
    kube: Kube, run: Run, cluster: VCluster, installed: Installed, deadline: Deadline, *, wait: bool
) -> Access:
    probe = _Probe(kube, run, cluster, installed)
    if wait and not run.check_mode:
        name, namespace = cluster.name, cluster.namespace
        waiting = Wait(run, "the cluster", deadline, lambda: diagnose(kube, namespace, name, f"release={name}"))
        if workload := find_workload(kube, name, namespace):
            waiting.watch(kube, kind_of(workload), namespace, _not_rolled_out, name=name)
        waiting.poll(probe.missing)
    else:
        probe.missing()
        # A former pod may answer while its successor fails to start.
        if wait and (workload := find_workload(kube, cluster.name, cluster.namespace)) and rollout_pending(workload):
            run.leave_open("the rollout of its control plane")
    if probe.access.is_ready and probe.access.kubeconfig:
        metadata = {"labels": {**OURS, "vcluster-name": cluster.name}}
        data = encoded({"config": kubeconfig_text(probe.access.kubeconfig)})
        secret = SECRET.new(kubeconfig_secret(cluster.name), cluster.namespace, metadata=metadata, data=data)
        ensure_applied(kube, run, SECRET, secret)
    return probe.access


def _not_rolled_out(workloads: list[Object]) -> str | None:
    return rollout_pending(workloads[0]) if workloads else "its control plane does not exist"


class _Probe:
    def __init__(self, kube: Kube, run: Run, cluster: VCluster, installed: Installed) -> None:
        self._kube, self._run, self._cluster, self._installed = kube, run, cluster, installed
        self.access = Access()

    def missing(self) -> str | None:
        cluster = self._cluster
        endpoint = find_endpoint(self._kube, cluster, self._installed.host)
        self.access = Access(endpoint)
        if not endpoint:
            return f"Service {cluster.name} has no address yet; without a load balancer, expose by node_port"
        admin = kubeconfig = exported_kubeconfig(self._kube, self._run, cluster.name, cluster.namespace, endpoint)
        if account := cluster.service_account:
            secret = token_secret(cluster.name)
            kubeconfig = exported_kubeconfig(self._kube, self._run, cluster.name, cluster.namespace, endpoint, secret)
            # An old Secret can predate a change of the account.
            if _account_in(kubeconfig) != f"system:serviceaccount:{account['namespace']}:{account['name']}":
                return f"Secret {secret} has no token of {account['name']} yet"
        if not admin or not kubeconfig:
            return f"Secret vc-{cluster.name} is not written yet"
        fault = self._log_in(kubeconfig) if may_reach(cluster) else "not reachable from here"
        is_reachable = fault is None
        if cluster.expose.type == "cluster_ip" and not is_reachable:
            fault = self._ask_through_host() or self._outdated_export()
        if fault is None:
            self.access = Access(endpoint, kubeconfig, admin, is_ready=True, is_reachable=is_reachable)
        return fault

    def _log_in(self, kubeconfig: Object) -> str | None:
        try:
            with connect(tenant_connection(self._kube, kubeconfig), self._run) as tenant:
                tenant.request("GET", "/readyz", retry=False)
                # Unlike /readyz, this needs the credentials.
                tenant.request("GET", "/api", retry=False)
        except ApiError as error:
            ends_tls = error.is_untrusted and self._cluster.expose.type in ROUTED_TYPES
            return f"{error} The router in front must pass TLS through." if ends_tls else str(error)
        return None

    def _outdated_export(self) -> str | None:
        """Catch credentials from before a rotation where no login can test them. vCluster exports new ones late."""
        name = self._cluster.name
        is_outdated = not self._run.check_mode and exports_other_authority(self._kube, name, self._cluster.namespace)
        return f"Secret vc-{name} still has the earlier authority" if is_outdated else None

    def _ask_through_host(self) -> str | None:
        path = SERVICE.path(self._cluster.namespace, f"https:{self._cluster.name}:443")
        try:
            self._kube.request("GET", f"{path}/proxy/readyz", retry=False)
        except ApiError as error:
            # An account that only reads may not use the proxy, and takes the kubelet's word.
            if error.status == 403 and self._run.check_mode:
                workload = find_workload(self._kube, self._cluster.name, self._cluster.namespace)
                return _not_rolled_out([workload] if workload else [])
            return str(error)
        return None


def tenant_connection(host: Kube, kubeconfig: Object) -> Object:
    """Return the connection options for a tenant's API, which lies behind the same proxy as the host's."""
    proxy = {"proxy": host.configuration.proxies.url, "no_proxy": host.configuration.proxies.exceptions}
    return {"kubeconfig": kubeconfig, "proxy_headers": host.proxy_headers, IS_TENANTS_API: True, **proxy}


def _account_in(kubeconfig: Object | None) -> str | None:
    return token_claims(kubeconfig["users"][0]["user"].get("token", "")).get("sub") if kubeconfig else None


def config_in(secret: Object | None) -> Object | None:
    config: Object | None = load_document(secret_data(secret).get("config", b""))
    return config

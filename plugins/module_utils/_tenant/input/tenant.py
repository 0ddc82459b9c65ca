"""Internal: a tenant's variables, checked against one another."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from ..._core.data import Object, dig, merge
from ..._core.errors import Failure
from ..._core.run import Run
from ..._state.claim import default_department
from ..._state.spec import DEFAULTS, TenantSpec
from ..._systems.vcluster import oidc
from ..._systems.vcluster.request import VCluster, vcluster_request
from ..._systems.vcluster.rules import check_image_flags, check_synced_secrets, licensed_features
from ..._systems.vcluster.values import default_values, with_user_values
from ..access.token import demands_token
from ..hardware import packages as node_packages
from .auto_nodes import auto_nodes_values
from .gpus import check_gpus
from .own_scheduler import with_own_scheduler
from .request import TenantRequest
from .serving import with_serving
from .storage import with_storage
from .variables import PREFIX

# Helm values that isolation depends on, each with its safe value and what the opposite would do.
_FENCES = {
    "controlPlane.advanced.virtualScheduler.enabled": (False, "binds pods without asking KAI"),
    "controlPlane.distro.k8s.scheduler.enabled": (False, "binds pods without asking KAI"),
    "experimental.syncSettings.setOwner": (False, "makes KAI treat all of the tenant's pods as one job"),
    "sync.fromHost.nodes.syncBackChanges": (False, "lets the tenant relabel and untaint host nodes"),
    "sync.toHost.namespaces.enabled": (False, "puts pods outside the namespace that admission watches"),
}
_FENCES_IF_UNTRUSTED = {
    "policies.networkPolicy.enabled": (True, "opens the host's network"),
    "sync.fromHost.nodes.selector.all": (False, "shows it every node, and other tenants' names"),
    "sync.toHost.networkPolicies.enabled": (False, "lets the tenant widen its own network policy"),
    "sync.toHost.persistentVolumes.enabled": (False, "lets the tenant mount any host path"),
}
_NODE_VARS = (
    *("quota", "pod_security", "gpu_fractions", "priority_classes", "tolerated_taints", "storage", "datasets"),
    *("ingress", "load_balancers", "allowed_annotations"),
)
_KAI_VARS = ("gpus", "gpu_weight", "queue_priority", "department", "gpu_fractions", "priority_classes")


@dataclass(frozen=True)
class Tenant:
    spec: TenantSpec
    cluster: VCluster

    @property
    def name(self) -> str:
        return self.cluster.name

    @property
    def namespace(self) -> str:
        return self.cluster.namespace

    @property
    def has_host_queue(self) -> bool:
        """Say whether the host's KAI schedules its pods."""
        return not self.is_private and not self.spec.runai

    @property
    def is_private(self) -> bool:
        return self.cluster.isolation == "private"


def checked_tenant(request: TenantRequest, given: Object, chosen: Collection[str] = ()) -> Tenant:
    """Return the tenant that these variables describe. `chosen` has its nodes, if it asks for them by number."""
    spec, settings = TenantSpec(**given), request.settings
    _check_count(spec)
    _check_isolation(spec)
    spec = replace(spec, nodes=sorted(chosen)) if spec.node_count else spec
    spec = replace(spec, department=spec.department or default_department(spec.isolation))
    if spec.department == request.name:
        raise Failure(f"tenant_department is also {request.name}, and each needs a queue of its name", "rename one.")
    check_gpus(spec)
    node_packages.check_entries(request.name, spec.node_packages)
    files = {key: request.locate(settings["chart"][key]) for key in ("path", "ca_cert") if settings["chart"].get(key)}
    params = {
        **vars(spec),
        **settings,
        "name": request.name,
        "namespace": None,
        "chart": {**settings["chart"], **files},
    }
    if spec.auto_nodes:
        params["values"] = merge(spec.values, {"privateNodes": {"autoNodes": auto_nodes_values(spec.auto_nodes)}})
    cluster = replace(vcluster_request({**params, "service_account": None}, PREFIX), oidc=_provider(request, spec))
    if cluster.oidc:
        spec = replace(spec, token_lifetime="none")
    if spec.isolation != "private":
        cluster = replace(cluster, has_pool=True, always_pulls=not spec.trusted)
        _check_values(spec, cluster)
        cluster = with_serving(with_storage(cluster, spec), spec)
        check_image_flags(cluster)
        check_synced_secrets(cluster)
    needs_licence = spec.isolation == "private" or any(licensed_features(cluster.values))
    cluster = replace(cluster, mutates=not spec.runai)
    cluster = replace(cluster, may_upgrade=False, gets_licence=needs_licence or any(settings["licence"].values()))
    return Tenant(spec, with_own_scheduler(cluster, spec, settings))


def warn_of_idle_variables(run: Run, spec: TenantSpec) -> None:
    """Warn of variables that have no effect. They are not refused, since they may be for the group's other tenants."""
    cases = {"private nodes": (spec.isolation == "private", _NODE_VARS), "Run:ai": (spec.runai, _KAI_VARS)}
    for what, (applies, names) in cases.items():
        if applies and (idle := [PREFIX + name for name in names if getattr(spec, name) != DEFAULTS[name]]):
            run.warn(f"With {what}, these variables have no effect: {', '.join(idle)}.")


def _provider(request: TenantRequest, spec: TenantSpec) -> oidc.Provider | None:
    if not request.settings["oidc"]:
        for name in filter(vars(spec).get, ("oidc_client_id", "member_groups")):
            raise Failure(
                f"tenant_{name} needs an identity provider", "set tenant_oidc for this run too, or remove it."
            )
        return None
    if demands_token(spec):
        raise Failure("tenant_oidc and tenant_token_lifetime are two ways to log in", "remove tenant_token_lifetime.")
    oidc.check_own_flags("tenant_oidc is set, but tenant_values", spec.values)
    return oidc.read_provider(
        "tenant_oidc", request.settings["oidc"], request.name, spec.oidc_client_id, request.locate
    )


def _check_count(spec: TenantSpec) -> None:
    if spec.node_selector and not spec.node_count:
        raise Failure("tenant_node_selector is set but tenant_node_count is not", "set both, or remove the selector.")
    if spec.node_count and spec.nodes:
        raise Failure("tenant_nodes and tenant_node_count are two ways to give it nodes", "remove one of them.")
    if spec.node_count and spec.isolation != "dedicated":
        other = "use tenant_nodes or tenant_auto_nodes" if spec.isolation == "private" else "remove it"
        raise Failure(
            f"tenant_node_count is set but tenant_isolation is {spec.isolation}", f"set that to dedicated, or {other}."
        )


def _check_isolation(spec: TenantSpec) -> None:
    if spec.isolation == "dedicated" and not spec.nodes and not spec.node_count:
        raise Failure(
            "tenant_isolation is dedicated but tenant_nodes is empty",
            "list the nodes that it gets, or set tenant_node_count.",
        )
    if spec.isolation == "private" and not spec.nodes and not spec.auto_nodes:
        raise Failure("tenant_isolation is private but it has no nodes", "set tenant_nodes or tenant_auto_nodes.")
    if spec.isolation != "private" and spec.auto_nodes:
        raise Failure("tenant_auto_nodes makes private nodes", "set tenant_isolation: private, or remove it.")
    for name in ("nodes", "ib_pkey", "node_packages"):
        if spec.isolation == "shared" and getattr(spec, name):
            raise Failure(
                f"tenant_{name} is set but tenant_isolation is shared", "set that to dedicated, or remove it."
            )
    if spec.isolation == "shared" and not spec.trusted and not spec.runai:
        raise Failure(
            "tenant_trusted is false, and shared nodes share a kernel with other tenants",
            "set tenant_isolation: dedicated with tenant_nodes, or tenant_trusted: true for a team that you trust.",
        )
    if spec.pod_security == "privileged" and not spec.trusted and spec.isolation != "private":
        raise Failure("tenant_pod_security privileged gives root on the host's nodes", "it needs tenant_trusted: true.")


def _check_values(spec: TenantSpec, cluster: VCluster) -> None:
    """Refuse Helm values that break isolation. Check after merging, since a null or blank key removes one of ours."""
    ours = default_values(cluster, "", "")
    values = with_user_values(ours, cluster.values)
    for path, (safe, effect) in {**_FENCES, **({} if spec.trusted else _FENCES_IF_UNTRUSTED)}.items():
        if dig(values, path) not in (safe, dig(ours, path)):
            raise Failure(f"tenant_values changes {path}, which {effect}", "remove that.")
    closed = "policies.networkPolicy.workload.publicEgress.except"
    if not spec.trusted and not isinstance(dig(values, closed), list):
        raise Failure(f"tenant_values removes {closed}, which opens private and link-local addresses", "remove that.")
    if dig(values, "policies.podSecurityStandard") != spec.pod_security:
        raise Failure("tenant_values changes policies.podSecurityStandard", "remove that, and set tenant_pod_security.")

"""Internal: a tenant's variables, checked against one another."""

from __future__ import annotations

from dataclasses import dataclass

from .._data import Object, dig
from .._errors import Failure
from .._kai.shares import amount, exceeds
from .._vcluster.request import VCluster, vcluster_request
from .order import Order
from .variables import PREFIX, SPEC, with_defaults

# Helm values that would take a fence down, with the setting that does so.
_BREACHES = {
    "controlPlane.advanced.virtualScheduler.enabled": (True, "binds pods without asking KAI"),
    "controlPlane.distro.k8s.scheduler.enabled": (True, "binds pods without asking KAI"),
    "experimental.syncSettings.setOwner": (True, "makes KAI treat all of the tenant's pods as one job"),
    "sync.fromHost.nodes.syncBackChanges": (True, "lets the tenant relabel and untaint host nodes"),
    "sync.toHost.namespaces.enabled": (True, "puts pods outside the namespace that admission watches"),
}
_BREACHES_IF_UNTRUSTED = {
    "policies.networkPolicy.enabled": (False, "opens the host's network"),
    "sync.toHost.networkPolicies.enabled": (True, "lets the tenant widen its own network policy"),
    "sync.toHost.persistentVolumes.enabled": (True, "lets the tenant mount any host path"),
}


@dataclass(frozen=True)
class Tenant:
    spec: Object
    """Every spec variable, without its prefix and with its default."""
    cluster: VCluster

    @property
    def name(self) -> str:
        return self.cluster.name

    @property
    def namespace(self) -> str:
        return self.cluster.namespace


def checked_tenant(order: Order, given: Object) -> Tenant:
    spec, settings = with_defaults(SPEC, given), order.settings
    _check_isolation(spec)
    if spec["department"] == order.name:
        raise Failure(f"tenant_department is also {order.name}, and each needs a queue of its name; rename one.")
    _check_within_limit(spec["gpus"] or 0, spec)
    _check_values(spec)
    files = {key: order.locate(settings["chart"][key]) for key in ("path", "ca_cert") if settings["chart"].get(key)}
    params = {**spec, **settings, "name": order.name, "namespace": None, "chart": {**settings["chart"], **files}}
    return Tenant(spec, vcluster_request(params, PREFIX, may_upgrade=False))


def _check_within_limit(gpus: float, spec: Object) -> None:
    if exceeds(gpus, amount("tenant_gpu_limit", "gpu", spec["gpu_limit"])):
        raise Failure(
            f"tenant_gpus ({gpus}) is above tenant_gpu_limit ({spec['gpu_limit']}); lower one or raise the other."
        )


def _check_isolation(spec: Object) -> None:
    if spec["isolation"] == "dedicated" and not spec["nodes"]:
        raise Failure("tenant_isolation is dedicated but tenant_nodes is empty; list the nodes that it gets.")
    if spec["isolation"] == "shared" and spec["nodes"]:
        raise Failure("tenant_nodes is set but tenant_isolation is shared; set it to dedicated, or remove the nodes.")
    if spec["isolation"] == "shared" and not spec["trusted"]:
        raise Failure(
            "tenant_trusted is false, and shared nodes share a kernel with other tenants; "
            "set tenant_isolation: dedicated with tenant_nodes, or tenant_trusted: true for a team that you trust."
        )
    if spec["pod_security"] == "privileged" and not spec["trusted"]:
        raise Failure("tenant_pod_security privileged gives root on the host's nodes; it needs tenant_trusted: true.")


def _check_values(spec: Object) -> None:
    for path, (setting, effect) in {**_BREACHES, **({} if spec["trusted"] else _BREACHES_IF_UNTRUSTED)}.items():
        if dig(spec["values"], path) is setting:
            raise Failure(f"{path}: {str(setting).lower()} in tenant_values {effect}; remove it.")
    if dig(spec["values"], "policies.podSecurityStandard", spec["pod_security"]) != spec["pod_security"]:
        raise Failure(
            "policies.podSecurityStandard in tenant_values would not reach the host; set tenant_pod_security."
        )

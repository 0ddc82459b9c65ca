"""Internal: what role network_operator does before and after its Stack."""

from __future__ import annotations

from functools import partial

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.run import Run
from ..._kube.broken_nodes import is_broken, move_rollouts_on
from ..._kube.client import Kube
from ..._kube.ensure import ensure_applied, ensure_deleted
from ..._kube.kinds import DEPLOYMENT, NODE
from ..._kube.objects import full_name, is_ours, name_of
from ..._kube.wait import Wait, still_there
from ..._systems.network_operator.devices import (
    NIC_POLICY,
    POLICY_NAME,
    declared_resources,
    has_adapter,
    rdma_pods,
    requested_resources,
)
from ..installer.steps import Installer, await_health, check_is_of_release, ensure_privileged_namespace
from ..installer.variables import RoleVariables, read_role_variables
from . import health
from .values import READERS, helm_values, nic_policy


def _prepare(kube: Kube, run: Run, settings: RoleVariables) -> Object:
    settings.check_confirmed("No new pod gets an RDMA device afterwards.")
    policy = kube.get(NIC_POLICY, POLICY_NAME)
    if policy and not is_ours(policy) and not settings["adopt"]:
        raise Failure(
            f"{NIC_POLICY.describe(POLICY_NAME)} is someone else's",
            "leave this role out, since tenant_rdma works with any plugin's rdma/ resources, or set "
            "network_operator_adopt to take it.",
        )
    if policy:
        _check_driver_stays(settings, policy)
        _warn_of_losses(kube, run, settings, policy)
    if not settings.is_present:
        # First, while the operator still runs to take the plugin off the nodes.
        ensure_deleted(kube, run, NIC_POLICY, policy)
        if policy and not run.check_mode:
            wait = Wait(run, "the NicClusterPolicy to go", settings.deadline())
            wait.watch(kube, NIC_POLICY, None, still_there, name=POLICY_NAME)
        return {}
    check_is_of_release(settings, kube.find(DEPLOYMENT, labels=health.OPERATOR))
    ensure_privileged_namespace(kube, run, health.NAMESPACE)
    has_feature_rules = bool(kube.kind("nfd.k8s-sigs.io/v1alpha1", "NodeFeatureRule"))
    return {"values": helm_values(settings, has_feature_rules=has_feature_rules)}


def _check_driver_stays(settings: RoleVariables, policy: Object) -> None:
    """Refuse to touch a driver that someone has added to the policy, since its restart takes the adapters down."""
    tolerations = nic_policy(settings)["spec"]["tolerations"] if settings.is_present else None
    if dig(policy, "spec.ofedDriver") and dig(policy, "spec.tolerations", []) != tolerations:
        raise Failure(
            f"{NIC_POLICY.describe(POLICY_NAME)} has an ofedDriver, which this run would unload on every node",
            "at a quiet time, make the change by hand: "
            + (f"set spec.tolerations to {tolerations}." if tolerations else "delete that policy."),
        )


def _warn_of_losses(kube: Kube, run: Run, settings: RoleVariables, policy: Object) -> None:
    lost = set(declared_resources(policy)) - ({settings["resource"]} if settings.is_present else set())
    pods = rdma_pods(kube, None) if lost else []
    if losing := [full_name(pod) for pod in pods if requested_resources(pod) & lost]:
        run.warn(f"Pods {listed(losing)} ask for an RDMA resource that goes away, so their successors will not start.")


def _finish(kube: Kube, run: Run, settings: RoleVariables, stack_changed: bool) -> Object:
    if not settings.is_present:
        return {}
    ensure_applied(kube, run, NIC_POLICY, nic_policy(settings))
    if not settings["min_nodes"] and not kube.find(NODE):
        run.warn("The Network Operator's health was not checked, since the cluster has no node to run it on yet.")
        return {"healthy": False, "nodes": []}

    def problems() -> list[str]:
        move_rollouts_on(kube, run, health.NAMESPACE)
        return health.problems(kube, settings)

    is_healthy = await_health(
        run,
        "working RDMA devices",
        settings.deadline(),
        problems,
        partial(health.explain, kube),
        is_changing=stack_changed or bool(run.changes),
        settle_seconds=settings["settle_seconds"],
    )
    offering = health.offering(kube, settings)
    in_service = [node for node in kube.find(NODE) if not is_broken(node)]
    lacking = [name_of(node) for node in in_service if has_adapter(node) and name_of(node) not in offering]
    if is_healthy and lacking:
        run.warn(f"Nodes {listed(lacking)} have an adapter, and do not offer {settings['resource']}. {health.ADVICE}")
    return {"healthy": is_healthy, "nodes": offering}


INSTALLER = Installer(partial(read_role_variables, "network_operator", READERS), _prepare, _finish, version_prefix="")

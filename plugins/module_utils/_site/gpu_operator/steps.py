"""Internal: what role gpu_operator does before and after its Stack."""

from __future__ import annotations

from functools import partial

from ..._core.data import Object, dig, merge
from ..._core.errors import listed
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_applied, ensure_namespace
from ..._kube.kinds import NAMESPACE, NODE, POD
from ..._kube.objects import full_name
from ..._kube.wait import Wait
from ..._systems.gpu_operator import health, mig, runtime
from ..installer.steps import Installer, await_health, check_is_of_release, restore_spec
from ..installer.variables import RoleVariables, read_role_variables
from .validation import remove_validation, validate
from .values import READERS, check_settings, helm_values

_PRIVILEGED = {"pod-security.kubernetes.io/enforce": "privileged"}
# The operator treats any change to the driver's pods as an upgrade. These paths are the same in values and spec.
_DRIVER_POD = (
    "driver.repository",
    "driver.kernelModuleType",
    "driver.rdma.enabled",
    "driver.rdma.useHostMofed",
    "daemonsets.tolerations",
)


def _prepare(kube: Kube, run: Run, settings: RoleVariables) -> Object:
    settings.check_confirmed()
    if settings.is_present:
        check_settings(settings)
        values = merge(helm_values(settings), settings["values"])
        runtime.check_values(kube, values, settings["version"])
        check_is_of_release(settings, kube.find(health.CLUSTER_POLICY))
        mig.check_layouts(kube, settings["mig_nodes"])
        policy = health.active_policy(kube)
        mig.check_definitions(kube, policy, settings["mig_layouts"])
        warn_of_new_driver(run, policy, values)
        _ensure_namespace(kube, run)
    else:
        _warn_of_workloads(kube, run)
        remove_validation(kube, run)
    # The chart's hook upgrades the CRDs only after Helm has checked against the old ones.
    flags = {"refresh_crds": settings["upgrade_crds"], "disable_openapi_validation": True}
    return {"values": helm_values(settings), **flags}


def _finish(kube: Kube, run: Run, settings: RoleVariables, stack_changed: bool) -> Object:
    if not settings.is_present:
        return {}
    # An old CRD would refuse the fields that it has dropped.
    if settings["upgrade_crds"]:
        restore_spec(kube, run, settings, health.CLUSTER_POLICY)
    if not run.check_mode:
        # Helm leaves a field that was added by hand.
        runtime.check_live_policy(kube)
    deadline = settings.deadline()
    if settings["mig_nodes"] and stack_changed and not run.check_mode:
        Wait(run, "the MIG manager", deadline).poll(lambda: health.mig_manager_pending(kube))
    relabelled = mig.ensure_layouts(kube, run, settings["mig_nodes"])
    # A change of the Stack may restart the MIG manager, which then retries, so an earlier `failed` is not final.
    decided = relabelled if stack_changed else settings["mig_nodes"]
    if not settings["min_gpu_nodes"] and not kube.find(NODE):
        run.warn("The GPU Operator's health was not checked, since the cluster has no node to run it on yet.")
        return {"healthy": False, "nodes": {}}

    def problems() -> list[str]:
        seen = health.observe(kube)
        mig.refuse_failed_layouts(seen.nodes, () if run.check_mode else decided)
        return health.problems(seen, settings["min_gpu_nodes"])

    is_healthy = await_health(
        run,
        "working GPUs",
        deadline,
        problems,
        lambda: health.explain(kube),
        is_changing=stack_changed or bool(run.changes),
        settle_seconds=settings["settle_seconds"],
    )
    seen = health.observe(kube)
    for concern in health.concerns(seen) if is_healthy else ():
        run.warn(concern)
    if settings["validate"] and is_healthy:
        validate(kube, run, settings, seen, deadline)
    return {"healthy": is_healthy, "nodes": seen.offers}


def _ensure_namespace(kube: Kube, run: Run) -> None:
    is_new = not kube.get(NAMESPACE, health.NAMESPACE)
    ensure_namespace(kube, run, health.NAMESPACE, _PRIVILEGED)
    if not is_new:
        ensure_applied(kube, run, NAMESPACE, NAMESPACE.new(health.NAMESPACE, metadata={"labels": _PRIVILEGED}))


def warn_of_new_driver(run: Run, policy: Object | None, values: Object) -> None:
    if not (dig(values, "driver.enabled") and dig(values, "driver.upgradePolicy.autoUpgrade")):
        return
    cost = "cordons each GPU node in turn and deletes its GPU pods"
    installed, wanted = dig(policy, "spec.driver.version"), dig(values, "driver.version")
    sides = {path: (dig(policy, f"spec.{path}"), dig(values, path)) for path in _DRIVER_POD}
    if installed not in (None, wanted):
        run.warn(f"Going from driver {installed} to {wanted} {cost}.")
    elif changed := [path for path, (old, new) in sides.items() if None not in (old, new) and old != new]:
        run.warn(f"Changing {listed(changed)} restarts the driver, which {cost}.")


def _warn_of_workloads(kube: Kube, run: Run) -> None:
    pods = kube.find(POD, fields="status.phase=Running") if health.active_policy(kube) else []
    if busy := [full_name(pod) for pod in pods if mig.uses_gpus(pod)]:
        run.warn(f"Pods {listed(busy)} use GPUs, and lose them with the operator.")


INSTALLER = Installer(partial(read_role_variables, "gpu_operator", READERS), _prepare, _finish)

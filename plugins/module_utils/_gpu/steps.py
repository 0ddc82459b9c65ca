"""Internal: what role gpu_operator does before and after its Stack."""

from __future__ import annotations

from .._data import Object, dig
from .._install.settings import Settings, plan
from .._install.steps import await_health, check_is_of_release, restore_spec
from .._kube.client import Kube
from .._kube.ensure import ensure_applied, ensure_namespace
from .._kube.kinds import NAMESPACE, NODE, POD
from .._kube.objects import full_name
from .._kube.wait import listed
from .._run import Run
from . import health, mig
from .validation import remove_validation, validate
from .values import check_settings, helm_values

_PRIVILEGED = {"pod-security.kubernetes.io/enforce": "privileged"}


def before(kube: Kube, run: Run, settings: Settings) -> Object:
    if settings.is_present:
        check_settings(settings)
        check_is_of_release(settings, kube.find(health.CLUSTER_POLICY))
        mig.check_layouts(kube, settings["mig_nodes"])
        _warn_of_new_driver(kube, run, settings)
        _ensure_namespace(kube, run)
    else:
        _warn_of_workloads(kube, run)
        remove_validation(kube, run)
    return {**plan(settings, helm_values(settings), prefix="v"), "upgrade_crds": settings["upgrade_crds"]}


def after(kube: Kube, run: Run, settings: Settings, stack_changed: bool) -> Object:
    if not settings.is_present:
        return {}
    # An old CRD would refuse the fields that it has dropped.
    if settings["upgrade_crds"]:
        restore_spec(kube, run, settings, health.CLUSTER_POLICY)
    mig.ensure_layouts(kube, run, settings["mig_nodes"])
    if not settings["min_gpu_nodes"] and not kube.find(NODE):
        run.warn("The GPU Operator's health was not checked, since the cluster has no node to run it on yet.")
        return {"healthy": False, "nodes": {}}

    def problems() -> list[str]:
        seen = health.observe(kube)
        mig.refuse_failed_layouts(seen.nodes, {} if run.check_mode else settings["mig_nodes"])
        return health.problems(seen, settings["min_gpu_nodes"])

    deadline = settings.deadline()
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
    if settings["validate"] and is_healthy and seen.offers:
        validate(kube, run, settings, seen, deadline)
    elif settings["validate"] and is_healthy:
        run.warn("The CUDA validation did not run, since no node offers a GPU yet.")
    return {"healthy": is_healthy, "nodes": seen.offers}


def _ensure_namespace(kube: Kube, run: Run) -> None:
    is_new = not kube.get(NAMESPACE, health.NAMESPACE)
    ensure_namespace(kube, run, health.NAMESPACE, _PRIVILEGED)
    if not is_new:
        ensure_applied(kube, run, NAMESPACE, NAMESPACE.new(health.NAMESPACE, metadata={"labels": _PRIVILEGED}))


def _warn_of_new_driver(kube: Kube, run: Run, settings: Settings) -> None:
    installed, wanted = dig(health.active_policy(kube), "spec.driver.version"), settings["driver_version"]
    if installed not in (None, wanted) and settings["driver"] == "managed" and settings["driver_auto_upgrade"]:
        run.warn(f"Going from driver {installed} to {wanted} cordons each GPU node in turn and deletes its GPU pods.")


def _warn_of_workloads(kube: Kube, run: Run) -> None:
    pods = kube.find(POD, fields="status.phase=Running") if health.active_policy(kube) else []
    if busy := [full_name(pod) for pod in pods if mig.uses_gpus(pod)]:
        run.warn(f"Pods {listed(busy)} use GPUs, and lose them with the operator.")

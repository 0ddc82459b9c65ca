"""Internal: what role gpu_operator does before and after its Stack."""

from __future__ import annotations

from functools import partial

from ..._core.data import Object, merge
from ..._core.errors import listed
from ..._core.run import Deadline, Run
from ..._helm.release import base_revision, open_revisions
from ..._kube.broken_nodes import is_broken, move_rollouts_on
from ..._kube.client import Kube
from ..._kube.kinds import NODE, POD
from ..._kube.objects import full_name, name_of
from ..._kube.wait import Wait
from ..._systems.gpu_operator import health, mig, runtime
from ..._systems.gpu_operator.gpu_use import uses_gpus
from ..installer.steps import Installer, await_health, check_is_of_release, ensure_privileged_namespace, restore_spec
from ..installer.variables import RoleVariables, read_role_variables
from .driver_change import changed_settings, check_driver_change
from .driver_upgrade import DriverUpgrade
from .validation import remove_validation, validate
from .values import READERS, check_settings, helm_values, runs_on_held_nodes


def _prepare(kube: Kube, run: Run, settings: RoleVariables) -> Object:
    settings.check_confirmed()
    own = helm_values(settings)
    if settings.is_present:
        check_settings(settings)
        runtime.check_values(kube, merge(own, settings["values"]), settings["version"])
        check_is_of_release(settings, kube.find(health.CLUSTER_POLICY))
        mig.check_layouts(kube, settings["mig_nodes"])
        policy = health.active_policy(kube)
        mig.check_definitions(kube, policy, settings["mig_layouts"])
        if policy:
            own = _values_for_upgrade(kube, run, settings, policy)
        ensure_privileged_namespace(kube, run, health.NAMESPACE)
    else:
        _warn_of_removal(kube, run)
        remove_validation(kube, run)
    # The chart's hook upgrades the CRDs only after Helm has checked against the old ones.
    flags = {"refresh_crds": settings["upgrade_crds"], "disable_openapi_validation": True}
    return {"values": own, **flags}


def _values_for_upgrade(kube: Kube, run: Run, settings: RoleVariables, policy: Object) -> Object:
    """Return our values for an installed operator, once it is clear that its drivers may take them."""
    revisions = open_revisions(kube, settings.release, settings.release)
    release = base_revision(revisions) if revisions else None
    own = helm_values(settings, on_held_nodes=not release or runs_on_held_nodes(release.values))
    changed = changed_settings(settings, release, policy, merge(own, settings["values"])) if release else []
    # A new toleration restarts every driver, so a release without that of held nodes gains it only with another change.
    own = helm_values(settings) if changed else own
    check_driver_change(kube, run, settings, policy, merge(own, settings["values"]), changed)
    return own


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
        Wait(run, "the MIG manager", deadline).poll(lambda: health.mig_manager_pending(_look(kube, run)))
    relabelled = mig.ensure_layouts(kube, run, settings["mig_nodes"])
    # A change of the Stack may restart the MIG manager, which then retries, so an earlier `failed` is not final.
    decided = relabelled if stack_changed else settings["mig_nodes"]
    if not settings["min_gpu_nodes"] and not kube.find(NODE):
        run.warn("The GPU Operator's health was not checked, since the cluster has no node to run it on yet.")
        return {"healthy": False, "nodes": {}}

    # The change may well mend a failed node, and the operator does not say when it has seen it.
    grace = Deadline(settings["settle_seconds"] if stack_changed else 0)
    upgrade = DriverUpgrade(kube, run, deadline, may_evict=settings["confirm_evict"])

    def problems() -> list[str]:
        seen = _look(kube, run)
        if not grace.remaining:
            upgrade.attend(seen)
        mig.refuse_failed_layouts(seen.in_service, () if run.check_mode else decided)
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


def _look(kube: Kube, run: Run) -> health.Observed:
    seen = health.observe(kube)
    if any(map(is_broken, seen.nodes)):
        move_rollouts_on(kube, run, seen.namespace)
    return seen


def _warn_of_removal(kube: Kube, run: Run) -> None:
    if not health.active_policy(kube):
        return
    if busy := [full_name(pod) for pod in kube.find(POD, fields="status.phase=Running") if uses_gpus(kube, pod)]:
        run.warn(f"Pods {listed(busy)} use GPUs, and lose them with the operator.")
    if split := [name_of(node) for node in kube.find(NODE) if mig.has_slices(node)]:
        run.warn(f"Nodes {listed(split)} keep their MIG layouts; for whole GPUs, give them all-disabled first.")


INSTALLER = Installer(partial(read_role_variables, "gpu_operator", READERS), _prepare, _finish)

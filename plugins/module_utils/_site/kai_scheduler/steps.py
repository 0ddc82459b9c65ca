"""Internal: what role kai_scheduler does before and after its Stack."""

from __future__ import annotations

from functools import partial

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.kinds import DEPLOYMENT, NODE, Kind
from ..._kube.objects import full_name
from ..._systems.gpu_operator.health import TIME_SLICING, active_policy
from ..._systems.kai.node_pools import SHARD
from ..._systems.kai.queue import POD_GROUP, QUEUE, QueueRequest, ensure_queue, workloads_of
from ..._systems.kai.shares import exceeds
from ..installer.steps import Installer, await_health, check_is_of_release, restore_spec
from ..installer.variables import RoleVariables, read_role_variables
from . import health, layout
from .levels import ensure_levels
from .members import ensure_members, wanted_pools
from .values import DEFAULT_QUEUE, READERS, helm_values, node_pools_of

_RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", namespaced=False)


def _prepare(kube: Kube, run: Run, settings: RoleVariables) -> Object:
    settings.check_confirmed()
    if settings.is_present:
        check_is_of_release(settings, kube.find(DEPLOYMENT, fields="metadata.name=kai-operator"))
        _check_gpu_operator(kube, run, settings)
        layout.check_layout(kube, run, settings)
    else:
        if kube.get(health.CONFIG, "kai-config") and (groups := kube.find(POD_GROUP)):
            run.warn(f"Nothing will schedule new pods of {listed([full_name(group) for group in groups])}.")
        layout.remove_layout(kube, run)
    return {"values": helm_values(settings)}


def _finish(kube: Kube, run: Run, settings: RoleVariables, stack_changed: bool) -> Object:
    if not settings.is_present:
        return {}
    restore_spec(kube, run, settings, SHARD)
    for topology in settings["topologies"]:
        layout.ensure_topology(kube, run, settings, topology)
    ensure_levels(kube, run, settings["topologies"])
    entries = node_pools_of(settings)
    pools = wanted_pools(kube, entries) if entries else {}
    for entry in entries:
        if entry["state"] == "present":
            layout.ensure_shard(kube, run, settings, entry)
    if entries:
        # A broken pool that is to go must not hold up the wait.
        layout.remove_absent_pools(kube, run, entries, pools)
    is_healthy = _await_health(kube, run, settings, is_changing=stack_changed or bool(run.changes))
    if entries:
        ensure_members(kube, run, pools)
    _cap_default_queue(kube, run, settings["default_queue_gpus"])
    if is_healthy and _needs_runtime_class(settings) and not kube.get(_RUNTIME_CLASS, settings["runtime_class"]):
        run.warn(f"Pods that share a GPU will be refused until RuntimeClass {settings['runtime_class']} exists.")
    return {"healthy": is_healthy}


def _await_health(kube: Kube, run: Run, settings: RoleVariables, *, is_changing: bool) -> bool:
    if not kube.find(NODE):
        run.warn("KAI Scheduler's health was not checked, since the cluster has no node to run it on yet.")
        return False
    return await_health(
        run,
        "KAI Scheduler",
        settings.deadline(),
        lambda: health.problems(kube),
        lambda: health.explain(kube),
        is_changing=is_changing,
        settle_seconds=health.SETTLE_SECONDS,
    )


def _needs_runtime_class(settings: RoleVariables) -> bool:
    return bool(settings["gpu_fractions"] and settings["runtime_class"])


def _check_gpu_operator(kube: Kube, run: Run, settings: RoleVariables) -> None:
    policy = active_policy(kube)
    if not policy and settings["cdi"] is None:
        problem = "KAI learns from the GPU Operator whether to use CDI, and there is none"
        if not run.check_mode:
            raise Failure(f"{problem}", "run role gpu_operator first, or set kai_scheduler_cdi to true or false.")
        run.warn(f"{problem} yet; a real run needs role gpu_operator first.")
    is_removed = dig(policy, "spec.cdi.nriPluginEnabled") and settings["runtime_class"] == "nvidia"
    if is_removed and _needs_runtime_class(settings):
        raise Failure(
            "the GPU Operator's NRI plugin removes RuntimeClass nvidia, which KAI puts on pods that share a GPU",
            'set kai_scheduler_runtime_class to "".',
        )
    if dig(policy, "spec.devicePlugin.config.name", "").startswith(TIME_SLICING):
        run.warn("Time-slicing is on, so KAI's quotas count slices as GPUs. Prefer kai_scheduler_gpu_fractions alone.")


def _cap_default_queue(kube: Kube, run: Run, limit: float) -> None:
    """Cap the default queue, which takes pods that name no queue and which the chart creates without a cap."""
    live = kube.get(QUEUE, DEFAULT_QUEUE)
    if not live or dig(live, "spec.resources.gpu.limit", 0) == limit:
        return
    if not limit and (workloads := workloads_of(kube, DEFAULT_QUEUE)):
        run.warn(f"{listed(workloads)} in queue {DEFAULT_QUEUE} will get no more GPUs; give them a queue.")
    quota = dig(live, "spec.resources.gpu.quota", 0)
    share = {"limit": limit, "quota": limit if exceeds(quota, limit) else quota}
    ensure_queue(kube, run, QueueRequest(DEFAULT_QUEUE, shares={"gpu": share}))


INSTALLER = Installer(partial(read_role_variables, "kai_scheduler", READERS), _prepare, _finish)

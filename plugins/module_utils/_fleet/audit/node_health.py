"""Internal: whether the GPU nodes that are in service are healthy."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from ..._core.data import Object, dig
from ..._core.errors import counted, listed
from ..._kube.client import Kube
from ..._kube.drain import is_down, running_pods
from ..._kube.kinds import NODE
from ..._kube.objects import condition, labels_of, name_of
from ..._state.node_gpus import Gpus, GpusByNode
from ..._systems.gpu_operator import driver, mig
from ..._systems.kai.capacity import gpus_of
from ..._tenant.hardware.health import Conditions, faults_of, reported_faults
from .checks import Result, failed, not_checked, passed

CHECK = "gpu-health"
_DEVICE_PLUGIN = "app=nvidia-device-plugin-daemonset"
_START_UP = timedelta(minutes=5)
_MOST_NAMED = 20


def check_gpu_health(
    kube: Kube, tenant: str, conditions: Conditions, now: datetime, had: GpusByNode, held: Collection[str] = ()
) -> Iterator[Result]:
    """Judge the GPU nodes of the host, or of a private tenant's own cluster. Held nodes are reported elsewhere."""
    nodes = {name_of(node): node for node in kube.find(NODE) if name_of(node) in had or Gpus.of(node).count}
    nodes = {name: node for name, node in sorted(nodes.items()) if name not in held}
    starting = [name for name, node in nodes.items() if _is_starting(kube, node, now)]
    faults = {name: faults_of(node, had.get(name), conditions) for name, node in nodes.items()}
    faults |= {name: list(reported_faults(nodes[name], conditions)) for name in starting}
    unhealthy = [name for name in nodes if faults[name]]
    for name in unhealthy[:_MOST_NAMED]:
        yield failed(CHECK, tenant, f"Node {name} is not healthy: {'; '.join(faults[name])}.", _fix(tenant, name))
    if rest := unhealthy[_MOST_NAMED:]:
        yield failed(CHECK, tenant, f"Not healthy either: {listed(rest)}.", "Mend the others, and audit again.")
    if starting:
        yield not_checked(CHECK, tenant, f"The GPUs of {listed(starting)} were not counted, as they are just starting.")
    if sound := nodes.keys() - {*unhealthy, *starting}:
        yield passed(CHECK, tenant, f"Every GPU is present and healthy on {counted(len(sound), 'node')}.")


def _fix(private_tenant: str, node: str) -> str:
    if private_tenant:
        return "Mend it, or replace it in tenant_nodes."
    return (
        f"Run hold-node.yml -e hold_node_name={node}, and mend it. If its GPUs were changed on purpose, run "
        f"release-node.yml -e release_node_name={node} -e release_node_despite_faults={node}."
    )


def _is_starting(kube: Kube, node: Object, now: datetime) -> bool:
    """Say whether a node offers no GPU only because its driver or its device plugin is being restarted."""
    if gpus_of(node) or is_down(node):
        return False
    is_upgrading = driver.is_upgrading(node) and driver.state_of(node) != driver.FAILED
    if is_upgrading or labels_of(node).get(mig.STATE) in ("pending", "rebooting"):
        return True
    plugins = running_pods(kube, name_of(node), labels=_DEVICE_PLUGIN)
    starts = [
        condition(node, "Ready").get("lastTransitionTime"),
        *(dig(pod, "metadata.creationTimestamp") for pod in plugins),
    ]
    return any(now - datetime.fromisoformat(start.replace("Z", "+00:00")) < _START_UP for start in starts if start)

"""Internal: whether a node is unhealthy, and why."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from ..._core.data import Object, dig
from ..._core.errors import Failure, counted, shown
from ..._core.input import mapping
from ..._kube.drain import is_down
from ..._kube.nvsentinel import STATE_LABEL, is_under_repair
from ..._kube.objects import condition, labels_of, name_of
from ..._state.node_gpus import Gpus, GpusByNode
from ..._systems.kai.capacity import gpus_of

Conditions = Mapping[str, str]
"""Maps each type of node condition, or pattern of types, to the status that is bad. The first match decides."""

_NVSENTINEL = (
    *("Gpu*Watch", "SysLogsXIDError", "SysLogsSXIDError", "SysLogsGPUFallenOff"),
    *("InfiniBandStateCheck", "GpuDcgmConnectivityFailure"),
)
_PROBLEM_DETECTOR = (
    *("KernelDeadlock", "ReadonlyFilesystem", "XfsShutdown", "CperHardwareErrorFatal"),
    *("KubeletUnhealthy", "ContainerRuntimeUnhealthy"),
)
_GKE_AND_AKS = (
    *("XidCriticalError", "GPUMissing", "XIDErrors", "GPUXIDErrors", "NVLinkStatusInactive", "IBLinkFlapping"),
    *("GPUClockThrottling", "UnhealthyNvidiaDevicePlugin"),
)
BAD_CONDITIONS: Conditions = {
    **dict.fromkeys((*_NVSENTINEL, *_PROBLEM_DETECTOR, *_GKE_AND_AKS), "True"),
    "AcceleratedHardwareReady": "False",
}
_STATUSES = ("True", "False", "Unknown", "Ignore")
_LONGEST_MESSAGE = 200


def read_conditions(what: str, value: object) -> Conditions:
    """Read a site's own pairs of type and status. They are judged before the built-in ones."""
    own = {}
    for kind, status in mapping(what, value).items():
        if not re.fullmatch(r"[\w./*-]+", str(kind)):
            raise Failure(f"{what} has the type {shown(kind)}", "write a condition's type, such as GpuMemWatch.")
        own[str(kind)] = str(status).strip().capitalize()
        if own[str(kind)] not in _STATUSES:
            raise Failure(f"{what}.{kind} is {shown(status)}", "write the bad status (True, False, Unknown) or ignore.")
    return own


def faults_of(node: Object, had: Gpus | None, conditions: Conditions = BAD_CONDITIONS) -> list[str]:
    """Return a clause on each of a node's faults, given the GPUs that it once had. A healthy node has none."""
    if is_down(node):
        # All else that its Node says is out of date.
        return ["it is down"]
    return [*reported_faults(node, conditions), *_gpu_faults(node, had)]


def faults_by_node(nodes: Iterable[Object], had: GpusByNode, conditions: Conditions) -> dict[str, str]:
    """Map each of the nodes that is unhealthy to all its faults, as one text."""
    found = {name_of(node): faults_of(node, had.get(name_of(node)), conditions) for node in nodes}
    return {name: "; ".join(faults) for name, faults in found.items() if faults}


def reported_faults(node: Object, conditions: Conditions) -> Iterator[str]:
    """Yield the faults that the node's kubelet and monitors report, whatever GPUs it offers."""
    if condition(node, "Ready").get("status") != "True":
        yield "it is not ready"
    rules = [*conditions.items(), *BAD_CONDITIONS.items()]
    for each in dig(node, "status.conditions", []):
        bad = next((status for kind, status in rules if fnmatchcase(each["type"], kind)), None)
        if each["status"] == bad:
            detail = " ".join((each.get("message") or each.get("reason", "")).split())[:_LONGEST_MESSAGE]
            yield f"{each['type']} is {bad}" + (f" ({detail})" if detail else "")
    if is_under_repair(node):
        yield f"NVSentinel is repairing it ({labels_of(node).get(STATE_LABEL, 'quarantined')})"


def _gpu_faults(node: Object, had: Gpus | None) -> Iterator[str]:
    now = Gpus.of(node)
    expected = (had or now).after(now)
    if now.product and now.product != expected.product:
        yield f"its GPUs are {now.product}, and were {expected.product}"
    elif gpus_of(node) < expected.count:
        yield f"it offers {counted(gpus_of(node), 'GPU')}, and had {expected.count}"

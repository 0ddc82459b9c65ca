"""Internal: which tests a node gets, and what rules out a pass before any has run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..._core.data import Object
from ..._core.errors import counted
from ..._kube.objects import condition, labels_of
from ..._state.hold import QUARANTINED, Hold
from ..._state.node_gpus import Gpus
from ..._systems.diagnostics.all_reduce import AllReduce
from ..._systems.diagnostics.dcgm import Dcgm
from ..._systems.diagnostics.diagnostic import FAILED, NO_VERDICT, PASSED, Diagnostic, Finding, quoted
from ..._systems.diagnostics.gpu_count import GpuCount
from ..._systems.diagnostics.ib_write_bw import IbWriteBw
from ..._systems.gpu_operator.gpu_use import GPU
from ..._systems.gpu_operator.mig import has_slices, offered
from ..._systems.gpu_operator.model import PRODUCT, model_of
from ..._systems.network_operator.devices import rdma_devices
from ..._tenant.hardware.health import Conditions, faults_of
from .settings import AcceptSettings
from .thresholds import Thresholds, thresholds_for

TESTS = [each.name for each in (GpuCount, Dcgm, AllReduce, IbWriteBw)]

_USUAL_LEVEL, _LEVEL_AFTER_REPAIR = 2, 3
_DAEMONS = "check that the GPU Operator's pods run there, and that they tolerate gpufleet.io/held"


@dataclass(frozen=True)
class Step:
    """One test, with the devices that its pod asks for."""

    test: Diagnostic
    resources: Mapping[str, int]

    @property
    def uses_gpus(self) -> bool:
        return not isinstance(self.test, IbWriteBw)


def needs_fabric(steps: Sequence[Step]) -> bool:
    return not all(step.uses_gpus for step in steps)


@dataclass(frozen=True)
class Suites:
    """Chooses each node's tests, from the settings and what the site has."""

    settings: AcceptSettings
    conditions: Conditions
    site_rdma: Sequence[str]
    """The RDMA resources that the site declares."""
    promised: Mapping[str, Gpus]
    """The GPUs of each node that would return to a tenant, which must be as they were."""

    def judge_node(self, name: str, node: Object | None) -> Finding:
        """Judge what the Node itself reports. Its tests are worth running only if this passes."""
        if not node or condition(node, "Ready").get("status") != "True":
            return Finding(NO_VERDICT, reason="it is not ready" if node else "it is not in the cluster")
        if not offered(node):
            return Finding(NO_VERDICT, reason=f"it offers no GPU; {_DAEMONS}")
        if faults := faults_of(node, self.promised.get(name), self.conditions):
            return Finding(FAILED, reason=quoted("; ".join(faults)))
        if has_slices(node):
            return Finding(NO_VERDICT, reason="MIG splits its GPUs; give it the layout all-disabled for the tests")
        if not model_of(node):
            return Finding(NO_VERDICT, reason=f"it lacks the label {PRODUCT}; {_DAEMONS}")
        if not (marks := thresholds_for(node, self.settings.thresholds)):
            return Finding(NO_VERDICT, reason=f"{model_of(node)} has no thresholds; add them to accept_thresholds")
        return self._judge_devices(node, marks)

    def steps(self, node: Object, hold: Hold) -> list[Step]:
        """Return the tests of a node that `judge_node` has passed, in their order."""
        marks = thresholds_for(node, self.settings.thresholds)
        if not marks:
            return []
        level = self.settings.dcgm_level or (_LEVEL_AFTER_REPAIR if hold.reason == QUARANTINED else _USUAL_LEVEL)
        on_gpus = (
            GpuCount(marks.gpus),
            Dcgm(marks.gpus, level, marks.dcgm_may_skip),
            AllReduce(marks.gpus, marks.all_reduce_size, marks.all_reduce),
        )
        # With time-slicing, only all the shares together are sure to cover every GPU.
        steps = [Step(test, offered(node)) for test in on_gpus]
        if marks.ib_write_bw and (devices := rdma_devices(node)):
            steps.append(Step(IbWriteBw(marks.ib_write_bw, marks.adapters), dict.fromkeys(devices, 1)))
        return steps

    def _judge_devices(self, node: Object, marks: Thresholds) -> Finding:
        replicas = labels_of(node).get(f"{GPU}.replicas", "")
        gpus = sum(offered(node).values()) // max(1, int(replicas) if replicas.isdecimal() else 1)
        if gpus != marks.gpus:
            found = f"it offers {counted(gpus, 'GPU')}, and the thresholds for {marks.product} expect {marks.gpus}"
            return Finding(FAILED if gpus < marks.gpus else NO_VERDICT, reason=found)
        if rdma_devices(node) and not marks.ib_write_bw:
            return Finding(NO_VERDICT, reason=f"it offers RDMA; add ib_write_bw to the thresholds for {marks.product}")
        if not rdma_devices(node) and marks.ib_write_bw and (self.site_rdma or marks.adapters):
            return Finding(FAILED, reason="it offers no RDMA device, though its thresholds have ib_write_bw")
        return Finding(PASSED)

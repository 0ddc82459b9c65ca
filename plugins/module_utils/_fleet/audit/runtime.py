"""Internal: whether the host's GPU Operator lets containers take GPUs that no queue counts."""

from __future__ import annotations

from collections.abc import Iterator

from ..._kube.client import Kube
from ..._kube.objects import name_of
from ..._systems.gpu_operator.health import active_policy
from ..._systems.gpu_operator.runtime import EFFECT, live_fault, manages_toolkit
from .checks import FLEET, Result, failed, not_checked, passed

CHECK = "default-runtime"


def check_default_runtime(kube: Kube) -> Iterator[Result]:
    policy = active_policy(kube)
    if not policy or not manages_toolkit(policy.get("spec", {})):
        yield not_checked(CHECK, FLEET, "No GPU Operator manages the container toolkit, so only the nodes' files tell.")
    elif fault := live_fault(kube):
        cause, fix = (text[0].upper() + text[1:] for text in fault)
        yield failed(CHECK, FLEET, f"{cause}, {EFFECT}.", f"{fix}.")
    else:
        yield passed(
            CHECK, FLEET, f"By ClusterPolicy {name_of(policy)}, only pods that ask for it get NVIDIA's runtime."
        )

"""Internal: whether a driver upgrade on the host has stopped, or leaves nodes behind."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import dig
from ..._core.errors import counted, listed
from ..._kube.client import Kube
from ..._kube.objects import name_of
from ..._systems.gpu_operator.health import active_policy, observe
from .checks import FLEET, Result, failed, not_checked, passed

CHECK = "gpu-driver"


def check_gpu_driver(kube: Kube) -> Iterator[Result]:
    policy = active_policy(kube)
    if not policy or not dig(policy, "spec.driver.enabled", True):
        yield not_checked(CHECK, FLEET, "No GPU Operator manages the driver.")
        return
    seen = observe(kube)
    if stopped := listed(list(map(name_of, seen.failed))):
        evidence = f"The driver upgrade has failed on {stopped}, which stays cordoned and holds up the other nodes."
        yield failed(CHECK, FLEET, evidence, "Run site.yml. It goes on with the upgrade, or says what that needs.")
    elif seen.outdated_drivers:
        evidence = f"The previous driver still runs on {counted(seen.outdated_drivers, 'node')}."
        fix = "Run site.yml. It waits for the upgrade, or says how to upgrade the nodes that are held back."
        yield failed(CHECK, FLEET, evidence, fix, "low")
    else:
        yield passed(CHECK, FLEET, "Every driver pod is up to date.")

"""Internal: let Helm write a release whose control plane must not start, which the chart has no value for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ..._core.data import Object, dig
from ..._core.names import OURS
from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._kube.kinds import RESOURCE_QUOTA
from ..._kube.wait import Wait
from .headroom import wait_until_enforced
from .workload import find_workload, kind_of, stop_control_plane

# The name and the means are those of `vcluster create --restore`.
_QUOTA = "vcluster-restore"


@contextlib.contextmanager
def kept_from_starting(kube: Kube, name: str, namespace: str, deadline: Deadline) -> Iterator[None]:
    """Admit no new pod during the block, and leave the control plane stopped."""
    quota = RESOURCE_QUOTA.new(_QUOTA, namespace, metadata={"labels": OURS}, spec={"hard": {"pods": "0"}})
    wait_until_enforced(kube, kube.apply(RESOURCE_QUOTA, quota), deadline)
    try:
        yield
    finally:
        stop_and_admit_pods(kube, name, namespace, Deadline(deadline.seconds))


def stop_and_admit_pods(kube: Kube, name: str, namespace: str, deadline: Deadline) -> None:
    """Stop the control plane, and then remove the quota, also one that a killed run has left."""
    stop_control_plane(kube, Run(show=kube.run.show), name, namespace, deadline)
    quota, workload = kube.get(RESOURCE_QUOTA, _QUOTA, namespace), find_workload(kube, name, namespace)
    if quota and workload:
        Wait(kube.run, "the control plane to stop", deadline).watch(
            kube, kind_of(workload), namespace, _unseen, name=name
        )
    if quota:
        kube.delete(RESOURCE_QUOTA, quota)


def _unseen(workloads: list[Object]) -> str | None:
    is_behind = any(dig(each, "status.observedGeneration") != each["metadata"]["generation"] for each in workloads)
    return "its controller still tries to start a pod" if is_behind else None

"""Which values of the GPU Operator let any image take its node's GPUs."""

from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.gpu_operator.runtime import check_values


def check(*, cdi=True, version="v26.7.0", engine="containerd", toolkit=True, **env):
    node = {"status": {"nodeInfo": {"containerRuntimeVersion": f"{engine}://1.0"}}}
    entries = [{"name": name, "value": value} for name, value in env.items()]
    values = {"cdi": {"enabled": cdi}, "toolkit": {"enabled": toolkit, "env": entries}}
    check_values(SimpleNamespace(find=lambda *kind, **labels: [node]), values, version)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"cdi": False}, "cdi.enabled is off"),
        ({"cdi": False, "CONTAINERD_SET_AS_DEFAULT": "true"}, "sets CONTAINERD_SET_AS_DEFAULT"),
        ({"NVIDIA_RUNTIME_SET_AS_DEFAULT": "1"}, "sets NVIDIA_RUNTIME_SET_AS_DEFAULT"),
        ({"version": "v25.3.0"}, "older than v25.10"),
        ({"cdi": False, "engine": "cri-o", "NVIDIA_RUNTIME_SET_AS_DEFAULT": "false"}, "hook in every container"),
        ({"CONTAINERD_RUNTIME_CLASS": "runc"}, "passes for another"),
    ],
)
def test_values_that_void_the_quota_are_refused_and_their_safe_twin_is_not(values, cause):
    with pytest.raises(Failure, match=cause):
        check(**values)
    check(**values, toolkit=False)


def test_the_operators_own_switch_wins_over_containerds():
    check(CONTAINERD_SET_AS_DEFAULT="true")
    check(cdi=False, CONTAINERD_SET_AS_DEFAULT="false")
    with pytest.raises(Failure, match="outside the quota"):
        check(NVIDIA_RUNTIME_SET_AS_DEFAULT="true", CONTAINERD_SET_AS_DEFAULT="false")

"""What makes a node unhealthy, what is remembered of its GPUs, and what a hold keeps when its reason changes."""

from datetime import UTC, datetime
from itertools import permutations
from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.node_health import check_gpu_health
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.hold import _warn_of_missing_toleration
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.hold import REASONS, Hold, rebuilt_hold
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.machine_identity import machines_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.node_gpus import Gpus, remembered
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.hardware.health import (
    BAD_CONDITIONS,
    faults_of,
    read_conditions,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.hardware.holding import check_owners

H100, L40S = "NVIDIA-H100-80GB-HBM3", "NVIDIA-L40S"
HAD = Gpus(8, H100)
NOW = datetime(2026, 1, 2, 12, tzinfo=UTC)


def node(offers=8, has=None, product=H100, labels=None, since="2026-01-01T00:00:00Z", **conditions):
    states = [{"type": kind, "status": status} for kind, status in {"Ready": "True", **conditions}.items()]
    states[0]["lastTransitionTime"] = since
    counts = {"allocatable": offers, "capacity": offers if has is None else has}
    return {
        "metadata": {"name": "gpu-01", "labels": {"nvidia.com/gpu.product": product, **(labels or {})}},
        "status": {"conditions": states, **{key: {"nvidia.com/gpu": str(count)} for key, count in counts.items()}},
    }


BAD_WHEN_TRUE = """GpuMemWatch GpuNvlinkWatch GpuPcieWatch GpuThermalWatch GpuInforomWatch SysLogsXIDError
    SysLogsSXIDError SysLogsGPUFallenOff InfiniBandStateCheck GpuDcgmConnectivityFailure KernelDeadlock
    ReadonlyFilesystem XfsShutdown CperHardwareErrorFatal KubeletUnhealthy ContainerRuntimeUnhealthy XidCriticalError
    GPUMissing XIDErrors GPUXIDErrors NVLinkStatusInactive IBLinkFlapping GPUClockThrottling
    UnhealthyNvidiaDevicePlugin"""


def test_each_monitors_conditions_are_bad_in_one_status_only():
    for kind, bad in {**dict.fromkeys(BAD_WHEN_TRUE.split(), "True"), "AcceleratedHardwareReady": "False"}.items():
        for status in ("True", "False", "Unknown"):
            assert faults_of(node(**{kind: status}), HAD) == [f"{kind} is {bad}"] * (status == bad)


@pytest.mark.parametrize(
    ("live", "had", "faults"),
    [
        (node(MemoryPressure="True"), HAD, []),
        (node(7, 8), None, ["it offers 7 GPUs, and had 8"]),
        (node(7), HAD, ["it offers 7 GPUs, and had 8"]),
        (node(7), None, []),
        (node(product=L40S), HAD, [f"its GPUs are {L40S}, and were {H100}"]),
        (node(product=""), HAD, []),
        (node(32, product=f"{H100}-SHARED", labels={"nvidia.com/gpu.replicas": "4"}), HAD, []),
        (node(labels={"nvidia.com/mig.config": "all-disabled"}), Gpus(56, H100, "all-1g.10gb"), []),
        (node(7, Ready="Unknown", GpuMemWatch="True"), HAD, ["it is down"]),
        (node(Ready="False"), HAD, ["it is not ready"]),
        (node(labels={"dgxc.nvidia.com/nvsentinel-state": "draining"}), HAD, ["NVSentinel is repairing it (draining)"]),
    ],
)
def test_the_faults_of_a_node(live, had, faults):
    assert faults_of(live, had) == faults


def test_a_site_adds_conditions_and_turns_others_off():
    own = read_conditions("c", "{FanBroken: true, CoolingOK: 'false', GpuThermalWatch: ignore}")
    live = node(FanBroken="True", CoolingOK="False", GpuThermalWatch="True", GpuMemWatch="True")
    assert faults_of(live, HAD, own) == ["FanBroken is True", "CoolingOK is False", "GpuMemWatch is True"]
    assert list(read_conditions("c", own).items()) == list(own.items())
    for bad, message in (({"Fan": "broken"}, "c.Fan is"), ({"a b": True}, "has the type"), (["Fan"], "a mapping")):
        with pytest.raises(Failure, match=message):
            read_conditions("c", bad)


def test_a_loss_a_swap_or_an_absence_never_replaces_what_a_node_had():
    had = {"less": HAD, "swapped": HAD, "gone": HAD, "more": Gpus(4), "split": HAD}
    now = {"less": Gpus(7, H100), "swapped": Gpus(9, L40S), "more": HAD, "split": Gpus(56, H100, "1g"), "new": HAD}
    assert remembered(had, now) == {**dict.fromkeys([*had, "new"], HAD), "split": Gpus(56, H100, "1g")}


@pytest.mark.parametrize(
    ("live", "plugin_since", "status"),
    [
        (node(0), "2026-01-02T11:58:00Z", "not_checked"),
        (node(0, since="2026-01-02T11:58:00Z"), None, "not_checked"),
        (node(0, labels={"nvidia.com/gpu-driver-upgrade-state": "pod-restart-required"}), None, "not_checked"),
        (node(0, labels={"nvidia.com/gpu-driver-upgrade-state": "upgrade-failed"}), None, "fail"),
        (node(0), "2026-01-02T11:50:00Z", "fail"),
        (node(7), "2026-01-02T11:58:00Z", "fail"),
        (node(), None, "pass"),
    ],
)
def test_a_node_without_gpus_is_a_fault_only_once_that_has_lasted(live, plugin_since, status):
    found = {"Node": [live], "Pod": [{"metadata": {"creationTimestamp": plugin_since}}] if plugin_since else []}
    kube = SimpleNamespace(find=lambda kind, **_: found[kind.name])
    assert [each.status for each in check_gpu_health(kube, "", BAD_CONDITIONS, NOW, {"gpu-01": HAD})] == [status]


def test_no_order_of_reasons_loses_a_cleaning_or_invents_one():
    for reasons in permutations(REASONS[1:]):
        dirty, lost, clean = Hold(tenant="acme"), rebuilt_hold(reasons[-1]), Hold("spare")
        for reason in reasons:
            dirty, lost, clean = (hold.with_reason(reason) for hold in (dirty, lost, clean))
            assert (dirty.is_dirty, dirty.tenant, lost.is_dirty, clean.is_dirty) == (True, "acme", True, False)
            assert not dirty.may_be_taken(decides_cleaning=False)
            assert not lost.may_be_taken(decides_cleaning=True)
            assert dirty.may_be_taken(decides_cleaning=True) == (reason == "spare")
            assert clean.may_be_taken(decides_cleaning=False) == (reason == "spare")


def test_a_placeholder_or_a_shared_uuid_identifies_no_machine():
    uuids = {"a": "4C4C-01", "b": "4c4c-02", "c": "4C4C-02", "d": "03000200-0400-0500-0006-000700080009", "e": ""}
    nodes = [{"metadata": {"name": name}, "status": {"nodeInfo": {"systemUUID": each}}} for name, each in uuids.items()]
    assert machines_of(SimpleNamespace(find=lambda _: nodes)) == {"a": "4c4c-01"}


def test_a_node_that_is_let_go_during_its_acceptance_leaves_the_fabric():
    hold = Hold("quarantined", attempt="1", is_testing_fabric=True).given_up("acme", needs_cleaning=True)
    assert (hold.is_off_fabric, hold.attempt) == (True, "")


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        (Claim("private", nodes=["gpu-01"]), "a machine of the private tenant acme"),
        (Claim("dedicated", nodes=["gpu-01"], arriving=["gpu-01"]), "is changing hands"),
        (Claim("dedicated", nodes=["gpu-01"], leaving=["gpu-01"]), "is changing hands"),
    ],
)
def test_nodes_that_cannot_be_held(claim, message):
    check_owners(["gpu-02"], "quarantined", {"acme": claim})
    with pytest.raises(Failure, match=message):
        check_owners(["gpu-01"], "quarantined", {"acme": claim})


@pytest.mark.parametrize(("key", "warnings"), [("nvidia.com/gpu", 1), ("gpufleet.io/held", 0)])
def test_a_hold_warns_if_the_gpu_operator_lacks_its_toleration(key, warnings):
    policy = nest(
        {"metadata.creationTimestamp": "", "spec.daemonsets.tolerations": [{"key": key, "operator": "Exists"}]}
    )
    _warn_of_missing_toleration(SimpleNamespace(find=lambda kind: [policy]), run := Run())
    assert len(run.warnings) == warnings


def test_a_private_clusters_fault_is_its_tenants_and_cannot_be_held():
    kube = SimpleNamespace(find=lambda kind, **_: [node(7, 8)])
    [result] = check_gpu_health(kube, "acme", BAD_CONDITIONS, NOW, {})
    assert (result.tenant, result.status, result.fix) == ("acme", "fail", "Mend it, or replace it in tenant_nodes.")

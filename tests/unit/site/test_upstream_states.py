"""States of the real GPU Operator and Platform that the stand-ins never reach."""

from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.gpu_operator import steps
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.gpu_operator import health, mig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.platform.instance_status import release_of
from tests.support.roles import settings_of, values_of

HALVES = {"own": [{"devices": "all", "mig-enabled": True, "mig-devices": {"3g.40gb": 2}}]}
SEVENTHS = {"own": [{"devices": "all", "mig-enabled": True, "mig-devices": {"1g.10gb": 7}}]}


def daemon_set(name, updated=1, config=None):
    status = dict.fromkeys(
        ("observedGeneration", "desiredNumberScheduled", "currentNumberScheduled", "numberAvailable"), 1
    )
    pod = {"containers": [], "volumes": [{"configMap": {"name": config}}]}
    return {
        "kind": "DaemonSet",
        "metadata": {"name": name, "generation": 1},
        "spec": {"updateStrategy": {"type": "OnDelete"}, "template": {"spec": pod}},
        "status": status | {"updatedNumberScheduled": updated},
    }


def observed(labels, *daemon_sets, **spec):
    operator = nest({"kind": "Deployment", "metadata.generation": 0, "spec.replicas": 0})
    ready = {"state": "ready", "conditions": [{"type": "Ready", "reason": "Reconciled"}]}
    policy = {"spec": {"toolkit": {"enabled": False}, "driver": {"enabled": False}} | spec, "status": ready}
    node = {
        "metadata": {"name": "gpu-01", "labels": {"nvidia.com/gpu.present": "true"} | labels},
        "status": {"allocatable": {"nvidia.com/gpu": "8"}, "conditions": [{"type": "Ready", "status": "True"}]},
    }
    essential = [daemon_set("nvidia-device-plugin-daemonset"), daemon_set("nvidia-operator-validator")]
    return health.Observed("gpu-operator", operator, policy, [*essential, *daemon_sets], [node])


def with_old_driver(labels, unready="state-driver", automatic=True):
    driver = {"upgradePolicy": {"autoUpgrade": automatic}}
    seen = observed(labels, daemon_set("nvidia-driver-daemonset", updated=0), driver=driver)
    error = {"type": "Error", "reason": "OperandNotReady", "message": f"states not ready: [{unready}]"}
    seen.policy["status"] = {"state": "notReady", "conditions": [{"type": "Ready", "reason": "Error"}, error]}
    return seen


@pytest.mark.parametrize(
    ("state", "skip", "count"),
    [("upgrade-required", "true", 0), ("upgrade-required", "false", 3), ("upgrade-failed", "true", 3)],
)
def test_a_node_that_is_kept_out_of_a_driver_upgrade_does_not_hold_up_the_run(state, skip, count):
    seen = with_old_driver({"nvidia.com/gpu-driver-upgrade-state": state, "nvidia.com/gpu-driver-upgrade.skip": skip})
    assert len(health.problems(seen, 1)) == count
    assert any("previous driver" in each for each in health.concerns(seen)) == (not count)


def test_a_held_back_driver_hides_no_other_fault():
    assert health.problems(with_old_driver({}, automatic=False), 1) == []
    assert (
        "state-dcgm-exporter" in health.problems(with_old_driver({}, "state-driver state-dcgm-exporter", False), 1)[0]
    )
    crashing = with_old_driver({}, automatic=False)
    crashing.daemon_sets[-1]["status"]["numberAvailable"] = 0
    assert health.problems(crashing, 1) == ["DaemonSet nvidia-driver-daemonset: 0/1 pods ready"]


@pytest.fixture
def after(monkeypatch):
    """The step after a changed Stack, on a cluster that goes through these states. Gives those left at each label."""

    def after(*states):
        states, labelled = list(states), []
        monkeypatch.setattr(health, "observe", lambda kube: states.pop(0) if len(states) > 1 else states[0])
        monkeypatch.setattr(mig, "ensure_layouts", lambda *_: labelled.append(len(states)) or [])
        monkeypatch.setattr(steps.runtime, "check_live_policy", lambda kube: None)
        settings = settings_of("gpu_operator", mig_nodes={"gpu-01": "own"}, upgrade_crds=False, settle_seconds=0)
        assert steps.INSTALLER.finish(None, Run(), settings, stack_changed=True)["healthy"]
        return labelled

    return after


def test_a_layout_is_asked_for_once_the_manager_knows_it(after):
    old, new = (
        observed({}, daemon_set("nvidia-mig-manager", config=config), migManager={"config": {"name": "new"}})
        for config in ("old", "new")
    )
    assert health.problems(old, 1) == ["DaemonSet nvidia-mig-manager does not have the new ConfigMap new yet"]
    assert after(old, old, new, new) == [1]


def test_an_earlier_mig_failure_does_not_fail_the_run_that_mends_it(after):
    failed, mended = (observed({mig.LAYOUT: "own", mig.STATE: state}) for state in ("failed", "success"))
    assert after(failed, failed, mended)


def test_a_layout_is_not_edited_under_a_gpu_pod(monkeypatch):
    config = dig(values_of("gpu_operator", mig_layouts=HALVES), "migManager.config")
    seen = observed({mig.LAYOUT: "own"}, migManager={"config": config})
    kube = SimpleNamespace(get=lambda *_: config, find=lambda kind: seen.nodes)
    pod = {"metadata": {"name": "job", "annotations": {"gpu-fraction": "0.5"}}, "spec": {"containers": []}}
    monkeypatch.setattr(mig, "running_pods", lambda *_: [pod])
    mig.check_definitions(kube, seen.policy, HALVES | {"another": SEVENTHS["own"]})
    with pytest.raises(Failure, match="of gpu-01 cannot change while job use"):
        mig.check_definitions(kube, seen.policy, SEVENTHS)


def test_a_cluster_keeps_the_version_that_the_platform_chose():
    instance = nest(
        {"spec.template.helmRelease.values": "a: 1", "status.virtualCluster.helmRelease.chart.version": "0.37.0"}
    )
    assert release_of(instance) == {"values": "a: 1", "chart": {"version": "0.37.0"}}

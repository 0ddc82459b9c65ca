"""Which changes reach the driver's pods, and the failed upgrades that no eviction mends."""

from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import merge, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.gpu_operator import driver_upgrade
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.gpu_operator import driver, health
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.gpu_operator.driver_values import (
    changed_values,
    undone_edits,
)
from tests.support.roles import values_of

OLD = merge(values_of("gpu_operator"), {"gds": {"enabled": False, "version": "1"}})


@pytest.mark.parametrize(
    ("path", "value", "restarts"),
    [
        ("driver.manager.version", "v1", True),
        ("driver.imagePullSecrets", ["mirror"], True),
        ("driver.kernelModuleType", None, True),
        ("daemonsets.labels.team", "infra", True),
        ("hostPaths.driverInstallDir", "/opt", True),
        ("gdrcopy.enabled", True, True),
        ("gds.version", "2", False),
        ("driver.env", [], False),
        ("driver.upgradePolicy.maxParallelUpgrades", 4, False),
        ("daemonsets.rollingUpdate.maxUnavailable", "2", False),
        ("toolkit.version", "v2", False),
    ],
)
def test_values_that_reach_the_drivers_pods(path, value, restarts):
    assert changed_values(OLD, merge(OLD, nest({path: value})), OLD) == [path] * restarts


def test_an_edit_by_hand_counts_only_if_the_run_would_undo_it():
    edited = merge(OLD, {"driver": {"version": "600"}})
    assert undone_edits(OLD, OLD, edited, restores_missing=True) == ["driver.version"]
    assert undone_edits(OLD, edited, edited, restores_missing=True) == changed_values(OLD, edited, edited) == []
    dropped = merge(OLD, {"driver": {"kernelModuleType": None}})
    assert undone_edits(OLD, OLD, dropped, restores_missing=True) == ["driver.kernelModuleType"]
    assert undone_edits(OLD, OLD, dropped, restores_missing=False) == []


@pytest.fixture
def attend(monkeypatch):
    """Looks at a failed node whose driver pod has this revision, and gives the states that it was sent to."""
    node = {"metadata": {"name": "gpu-01", "labels": {driver.STATE: "upgrade-failed"}}}
    operator = nest({"kind": "Deployment", "metadata.generation": 0, "spec.replicas": 0})
    found, sent = {}, []
    policy = nest({"spec.driver.upgradePolicy.autoUpgrade": True})
    status = {"observedGeneration": 1, "desiredNumberScheduled": 1}
    daemon_sets = [{"metadata": {"name": "nvidia-driver-daemonset", "generation": 1}, "status": status}]
    kube = SimpleNamespace(
        find=lambda kind, *_, labels="", **__: found[kind.name] if labels else [],
        edit=lambda kind, name, namespace, plan: sent.append(plan(node)["metadata"]["labels"][driver.STATE]),
    )
    monkeypatch.setattr(driver_upgrade, "diagnose", lambda *_: "no kernel headers")
    upgrade = driver_upgrade.DriverUpgrade(kube, Run(), Deadline(9), may_evict=False)

    def of_revision(name, **more):
        marks = {"labels": {"controller-revision-hash": name}, "ownerReferences": [{"uid": "1"}]}
        return {"metadata": {"name": name, **marks}, **more}

    def attend(revision, restarts=0, held=None, ready="True"):
        node["metadata"]["labels"]["gpufleet.io/held"] = held
        node["status"] = {"conditions": [{"type": "Ready", "status": ready}]}
        found["ControllerRevision"] = [of_revision("new", revision=2), of_revision("old", revision=1)]
        status = {"containerStatuses": [{"restartCount": restarts}]}
        found["Pod"] = [of_revision(revision, spec={"nodeName": "gpu-01"}, status=status)]
        upgrade.attend(health.Observed("gpu-operator", operator, policy, daemon_sets, [node]))
        return sent

    return attend


def test_a_driver_that_crashes_is_reported_with_its_log_and_one_that_builds_is_awaited(attend):
    assert attend("new") == []
    with pytest.raises(Failure, match=r"(?s)does not start on gpu-01 \(upgrade-failed\).*no kernel headers"):
        attend("new", restarts=11)


def test_a_failed_node_gets_one_more_try_in_a_run(attend):
    assert attend("old", restarts=11) == ["cordon-required"]
    with pytest.raises(Failure, match="failed a second time to clear gpu-01"):
        attend("old")


def test_a_quarantined_node_whose_driver_crashes_gives_up_its_turn(attend):
    with pytest.raises(Failure, match="quarantine it with hold-node"):
        attend("new", restarts=11, held="spare")
    assert attend("new", restarts=11, held="quarantined") == ["uncordon-required"]


def test_a_dead_held_node_that_stops_the_operator_is_named_at_once(attend):
    with pytest.raises(Failure, match=r"held node gpu-01 is down.*out-of-service"):
        attend("old", held="spare", ready="Unknown")

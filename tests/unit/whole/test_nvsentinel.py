"""Nothing of ours lifts NVSentinel's cordon, or has an operator lift it, since that would cancel its repair."""

from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import merge, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.gpu_operator.driver_upgrade import DriverUpgrade
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.servers.nodes.node import ensure_node
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.gpu_operator import driver, health
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright.api import NODEWRIGHT
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright.fleet import Fleet
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright.marks import forget_resource
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright.plan import (
    Plan,
    check_no_repair_is_cancelled,
)

MARKS = {
    "label": {"labels": {"dgxc.nvidia.com/nvsentinel-state": "remediating"}},
    "annotation": {"annotations": {"quarantineHealthEvent": "[{}]"}},
    "none": {},
}
pytestmark = pytest.mark.parametrize("mark", MARKS)


def cordoned(mark, **metadata):
    return {"metadata": merge({"name": "gpu-01", **metadata}, MARKS[mark]), "spec": {"unschedulable": True}}


def cluster(node, patches):
    return SimpleNamespace(edit=lambda kind, name, namespace, plan: patches.append(plan(node)) or node)


def test_tidying_a_rollout_away(mark):
    node, patches = cordoned(mark, annotations={NODEWRIGHT.key("cordon_fix"): "true"}), []
    forget_resource(cluster(node, patches), Run(), NODEWRIGHT, "fix", [node])
    assert patches[0]["metadata"]["annotations"] == {NODEWRIGHT.key("cordon_fix"): None}
    assert ("spec" in patches[0]) == (mark == "none")


def test_keeping_a_machine_that_was_about_to_be_removed(mark, monkeypatch):
    monkeypatch.setattr(f"{ensure_node.__module__}.Wait.watch", lambda *_, **__: None)
    node, patches, run = cordoned(mark, annotations={"gpufleet.io/cordoned-for-removal": "true"}), [], Run()
    ensure_node(cluster(node, patches), run, "gpu-01", {}, [], Deadline(9), wait_ready=False)
    assert ("unschedulable" in patches[0]["spec"]) == (not run.warnings) == (mark == "none")


def test_a_driver_upgrade_that_is_under_way(mark):
    node, patches = cordoned(mark, labels={driver.STATE: "pod-restart-required"}), []
    seen = health.Observed("gpu-operator", {}, {"spec": {}}, [], [node])
    DriverUpgrade(cluster(node, patches), Run(), Deadline(9), may_evict=False).attend(seen)
    assert patches == [{"metadata": {"annotations": {driver.WAS_CORDONED: "true"}}}] * (mark != "none")


def test_a_rollout_with_an_interrupt(mark):
    fleet = Fleet(NODEWRIGHT, NODEWRIGHT.kind.new("fix", **nest({"spec.packages": {}})), [cordoned(mark)])
    for harmless in ({"nodes": ["gpu-01"], "interrupt": ""}, {"nodes": ["gpu-02"], "interrupt": "reboot"}):
        check_no_repair_is_cancelled(fleet, Plan(harmless, []))
    reboot = Plan({"nodes": ["gpu-01"], "interrupt": "reboot"}, [])
    if mark == "none":
        check_no_repair_is_cancelled(fleet, reboot)
    else:
        with pytest.raises(Failure, match="NVSentinel is repairing gpu-01"):
            check_no_repair_is_cancelled(fleet, reboot)

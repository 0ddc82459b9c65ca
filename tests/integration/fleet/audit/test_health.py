"""The host's own rollouts and Stacks, which were well when their run ended or never got there."""

import pytest

from tests.support.cluster import kubectl, scratch_namespace
from tests.support.fleet import Fleet, evidence, named, statuses
from tests.support.nodewright import REBOOT, on, tuning
from tests.support.running import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def fleet(modules, playbooks, tenants):
    return Fleet(modules, playbooks, tenants, {})


def test_a_failed_rollout_is_a_finding_until_it_is_retried(site, fleet, name):
    rollout = {"packages": tuning(), **on("gpu-07")}
    site.steer("gpu-07", fail="broken")
    site.fail(name, **rollout)
    report = fleet.audit()
    assert named(report) == [("", "rollouts")]
    assert f"Rollout {name} is erroring" in evidence(report, "", "rollouts")
    site.steer("gpu-07", fail=None)
    site.run(name, reset="failed", **rollout)
    assert statuses(fleet.audit(), "")["rollouts"] == "pass"


def test_a_blocked_rollout_is_a_finding_that_needs_no_rerun(site, fleet, kube, name):
    protected = {"workload": "training"}
    with scratch_namespace(kube, name):
        site.start_pod(name, "train", "gpu-07", labels=protected)
        site.fail(name, packages=tuning(interrupt=REBOOT), non_interrupt_labels=protected, timeout=3, **on("gpu-07"))
        [finding] = [each for each in fleet.audit()["findings"] if each["check"] == "rollouts"]
    assert f"Rollout {name} is blocked" in finding["evidence"]
    assert finding["fix"] == "It goes on by itself once what blocks it has gone."
    eventually(lambda: site.info(name)["status"] == "complete")


def test_a_stack_is_judged_by_what_runs_now(modules, fleet, name):
    modules.run("stack_instance", name=name, src="examples/stacks/tools")
    try:
        assert statuses(fleet.audit(), "")["stacks"] == "pass"
        kubectl("delete", "secret", "-n", "tools", "-l", f"owner=helm,name={name}-welcome")
        report = fleet.audit()
        assert named(report) == [("", "stacks")]
        assert f"task welcome of stack {name} (its release is gone)" in evidence(report, "", "stacks")
    finally:
        modules.run("stack_instance", name=name, state="absent")
        kubectl("delete", "namespace", "tools", "--ignore-not-found")

"""The plan finds in a running tenant's own cluster, and in its files, all that the tenant's own task would."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster import access
from tests.support.cluster import edit
from tests.support.planning import Planner, of
from tests.support.running import ROOT

pytestmark = pytest.mark.slow

STACKS = [{"name": "tools", "src": str(ROOT / "examples/stacks/tools")}]
HOSTS = {"lively": {"started": True, "gpus": 2, "admin_groups": ["leads"], "stacks": STACKS}}
STATE = (kinds.CONFIG_MAP, "stack-tools", "gpufleet-system")


@pytest.fixture(scope="module")
def planner(modules, module_tenants):
    planner = Planner(modules, module_tenants)
    assert planner.run(HOSTS) == {}
    return planner


def delete(kind, name, namespace=None):
    return lambda inside, _tenants: inside.delete(kind, kind.new(name, namespace))


def mark_failed(inside, _tenants):
    edit(inside, STATE[0], STATE[1], {"data": {"phase": "Degraded"}}, STATE[2])


DRIFT = {
    "stack": delete(kinds.CONFIG_MAP, "welcome", "tools"),
    "a stack's record": mark_failed,
    "group": delete(kinds.CLUSTER_ROLE_BINDING, "gpufleet-admin-groups"),
    "login": delete(kinds.SERVICE_ACCOUNT, "gpufleet-login", "kube-system"),
    "file": lambda _inside, tenants: tenants.kubeconfig("lively").unlink(),
}


@pytest.mark.parametrize("what", DRIFT)
def test_drift_gets_a_task_and_its_repair_ends_that(planner, what):
    assert planner.turns(HOSTS) == []
    with planner.tenants.inside("lively") as inside:
        DRIFT[what](inside, planner.tenants)
    assert [turn["host"] for turn in planner.turns(HOSTS)] == ["lively"]
    assert planner.run(HOSTS) == {}
    assert planner.turns(HOSTS) == []


def test_an_unchanged_tenant_is_published_as_its_own_task_would(modules, planner):
    published = modules.run("tenant_plan", **planner.options(HOSTS))["unchanged"]
    assert published == {"lively": planner.tenants.onboard("lively", **HOSTS["lively"])["tenant"]}


def test_a_rollout_that_is_stuck_gets_a_task_though_the_api_answers(planner, monkeypatch):
    monkeypatch.setattr(access, "rollout_pending", lambda _workload: "1/3 pods updated")
    impatient = {"lively": {**HOSTS["lively"], "timeout": 1}}
    assert "1/3 pods updated" in planner.run(impatient)["lively"]


def test_a_tenant_that_breaks_its_stack_cannot_block_a_lower_guarantee(planner):
    lowered = {"lively": {**HOSTS["lively"], "gpus": 1}}
    with planner.tenants.inside("lively") as inside:
        edit(inside, STATE[0], STATE[1], {"data": {"status": "not JSON"}}, STATE[2])
    assert "stack tools" in of(planner.plan(HOSTS), "lively").refusal
    [warning] = [each for each in of(planner.plan(lowered), "lively").warnings if "stack tools" in each]
    assert "would get the changes that are listed, and then fail" in warning
    assert "stack tools" in planner.run(lowered)["lively"]
    assert planner.tenants.info("lively")["gpus"] == 1

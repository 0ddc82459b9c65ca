import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.effects import Effect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.hardware import cleaning
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.hardware import packages as tenant
from tests.support.cluster import edit, existing, subjects
from tests.support.nodewright import REBOOT, needs_newer, tuning

pytestmark = pytest.mark.slow

ENTRIES = ({"name": "tuning", "packages": tuning(interrupt=REBOOT, uninstall={"enabled": True})},)
PLAIN = ({"name": "tuning", "packages": tuning(interrupt=REBOOT)},)
ALL_STAGES = ["apply", "config", "interrupt", "post-interrupt"]


def ensure(kube, name, entries=PLAIN, *, check_mode=False):
    run = Run(check_mode=check_mode)
    tenant.ensure(kube, run, name, entries, {"test.invalid/owner": name}, Deadline(120))
    return run


@needs_newer("uninstall")
def test_a_tenants_packages_from_preview_to_offboarding(site, kube, audit, name):
    resource = f"{name}-tuning"
    with audit.no_writes():
        assert f"create NodeWright {resource}" in [
            f"{c.verb} {c.subject}" for c in ensure(kube, name, ENTRIES, check_mode=True).changes
        ]
    site.label("gpu-07", owner=name)
    with site.tainted("gpu-07", "gpufleet.io/tenant"), site.history(resource) as history:
        ensure(kube, name, ENTRIES)
    assert history.stages == {"gpu-07": ALL_STAGES}
    assert site.info(resource)["tenant"] == name

    # One list asks which API is served, and a run over the fleet shares it.
    for arguments, reads in (((name, ENTRIES), 5), (("another", []), 2)):
        with audit.requests() as requests:
            assert ensure(kube, *arguments).changes == []
        assert [verb for verb, __ in requests] == ["list"] * reads

    with site.history(resource) as history:
        tenant.remove(kube, Run(), name, Deadline(120))
    assert history.stages == {"gpu-07": ["uninstall", "uninstall-interrupt"]}
    assert kube.find(site.kind) == kube.find(site.policies) == []
    assert resource not in json.dumps(kube.find(kinds.NODE))
    with audit.no_writes():
        tenant.remove(kube, Run(), name, Deadline(120))


@pytest.mark.parametrize("is_told", [True, False])
def test_a_node_that_is_given_again_runs_the_packages_afresh(site, kube, name, is_told):
    for node in ("gpu-07", "gpu-08"):
        site.label(node, owner=name)
    ensure(kube, name)
    site.label("gpu-08", owner=None)
    tenant.forget_released(kube, Run(), name) if is_told else ensure(kube, name)
    with site.history(f"{name}-tuning") as history:
        site.label("gpu-08", owner=name)
        ensure(kube, name)
    assert history.stages == {"gpu-08": ALL_STAGES}


def test_a_failure_or_a_pause_prevents_the_handover_and_the_next_run_retries(site, kube, name):
    site.label("gpu-07", owner=name)
    site.steer("gpu-07", fail="broken")
    with pytest.raises(Failure, match="gpu-07 failed in tuning"):
        ensure(kube, name)
    site.steer("gpu-07", fail=None)
    site.run(f"{name}-tuning", paused=True)
    with pytest.raises(Failure, match="is paused at 0/1 nodes"):
        ensure(kube, name)
    edit(kube, site.kind, f"{name}-tuning", {"metadata": {"annotations": {f"{site.group}/pause": None}}})
    ensure(kube, name)
    assert site.info(f"{name}-tuning")["status"] == "complete"


def test_a_node_on_which_a_package_fails_can_be_given_back(site, kube, tenants, name):
    packages = [{"name": "tuning", "packages": tuning()}]
    site.steer("gpu-08", fail="broken")
    assert "gpu-08 failed" in tenants.attempt(name, nodes=["gpu-07", "gpu-08"], node_packages=packages)["msg"]
    assert tenants.onboard(name, nodes=["gpu-07"], node_packages=packages)["tenant"]["nodes"] == ["gpu-07"]
    assert name not in json.dumps(site.node("gpu-08"))
    tenants.offboard(name)


@needs_newer("uninstall")
def test_a_node_that_leaves_is_uninstalled_alone_and_keeps_no_mark_of_the_tenant(site, kube, tenants, name):
    tenants.onboard(name, nodes=["gpu-07", "gpu-08"], node_packages=ENTRIES)
    result = tenants.onboard(name, nodes=["gpu-07"], node_packages=ENTRIES, check_mode=True)
    [resource] = {each.split()[1] for each in subjects(result) if each.startswith("NodeWright uninstall-gpu-08")}
    with site.history(resource) as leaving, site.history(f"{name}-tuning") as staying:
        tenants.onboard(name, nodes=["gpu-07"], node_packages=ENTRIES)
    assert leaving.stages["gpu-08"][-2:] == ["uninstall", "uninstall-interrupt"]
    assert "uninstall" not in str(staying.stages)
    assert name not in json.dumps(site.node("gpu-08"))
    assert [each["metadata"]["name"] for each in kube.find(site.kind)] == [f"{name}-tuning"]
    tenants.offboard(name)


def test_a_hand_edit_of_the_policy_is_repaired(site, kube, name):
    resource = f"{name}-tuning"
    site.label("gpu-07", owner=name)
    ensure(kube, name)
    policy = kube.get(site.policies, resource)["spec"]
    edit(kube, site.policies, resource, {"spec": {"default": {"strategy": {"fixed": {"initialBatch": 50}}}}})
    for check_mode in (True, False):
        assert [str(c.subject) for c in ensure(kube, name, check_mode=check_mode).changes] == [
            f"DeploymentPolicy {resource}"
        ]
    assert kube.get(site.policies, resource)["spec"] == policy


def test_the_guard_of_a_rollout_that_finished_unwatched_goes_and_a_tenants_lookalike_stays(site, kube, audit, name):
    resource, kind = f"{name}-tuning", kinds.DISRUPTION_BUDGET

    def budget(budget_name, **labels):
        metadata = {"labels": {"gpufleet.io/guard-for": resource, **labels}}
        return existing(kube, kind, kind.new(budget_name, "default", metadata=metadata, spec={"minAvailable": 9}))

    site.label("gpu-07", owner=name)
    ensure(kube, name, [{"name": "tuning", "packages": tuning()}])
    for has_changed in (
        lambda **mode: bool(ensure(kube, name, [{"name": "tuning", "packages": tuning()}], **mode).changes),
        lambda **mode: site.run(resource, wait=False, **mode)["changed"],
    ):
        with budget("guard"), budget("theirs", **{"vcluster.loft.sh/managed-by": "acme"}):
            with audit.no_writes():
                assert has_changed(check_mode=True)
            assert has_changed()
            assert [each["metadata"]["name"] for each in kube.find(kind, "default")] == ["theirs"]
            assert not has_changed()


def test_only_this_tenants_unlisted_entries_are_removed(site, kube, name):
    site.label("gpu-07", owner=name)
    site.label("gpu-08", owner=f"{name}-a")
    ensure(kube, name, [{"name": "a-b", "packages": tuning()}, {"name": "c", "packages": tuning()}])
    with pytest.raises(Failure, match=f"belongs to tenant {name};"):
        ensure(kube, f"{name}-a", [{"name": "b", "packages": tuning()}])
    ensure(kube, f"{name}-a", [{"name": "d", "packages": tuning()}])
    run = ensure(kube, name, [{"name": "c", "packages": tuning(), "rollout": {"batch_size": 3}}])
    assert "The hosts stay changed" in run.warnings[0]
    assert [each["metadata"]["name"] for each in kube.find(site.kind)] == [f"{name}-a-d", f"{name}-c"]
    assert kube.get(site.policies, f"{name}-c")["spec"]["default"]["budget"] == {"count": 3}


@needs_newer("uninstall")
def test_a_tenants_risky_edits_are_refused_before_any_write_and_never_hold_up_its_offboarding(
    site, kube, tenants, audit, name
):
    def variables(entry=None, **fields):
        packages = tuning(interrupt=REBOOT, uninstall={"enabled": True}, **fields)
        return {"nodes": ["gpu-07", "gpu-08"], "node_packages": [{"name": "a", "packages": packages, **(entry or {})}]}

    env, resource = {"env": [{"name": "MODE", "value": "fast"}]}, f"{name}-a"
    tenants.onboard(name, **variables())
    with audit.no_writes():
        assert "all_at_once: true" in tenants.refusal(name, **variables(configMap={"a.conf": "2"}))
        assert "rerun_on_edit: [tuning]" in tenants.refusal(name, **variables(**env))
    rerun = variables({"rerun_on_edit": ["tuning"]}, **env)
    with site.history(resource) as history:
        tenants.onboard(name, **rerun)
    assert history.batches == [{"gpu-07"}, {"gpu-08"}]
    assert not tenants.onboard(name, **rerun)["changed"]

    site.run(resource, reset="all", paused=True)
    with audit.no_writes():
        refusal = tenants.refusal(name, **rerun | {"node_packages": []})
    assert f"remove {resource} with node_package and abandon_nodes: [gpu-07, gpu-08]" in refusal
    assert "tuning is not uninstalled on gpu-07, gpu-08" in str(tenants.offboard(name)["warnings"])
    assert kube.find(site.kind) == []


def test_the_plan_of_a_package_names_the_pods_that_go_and_the_reboot(site, kube, name, tenant_namespace):
    site.label("gpu-07", owner=name)
    site.start_pod(tenant_namespace, "train", "gpu-07")
    assert [effect for change in ensure(kube, name, check_mode=True).changes for effect in change.effects] == [
        Effect("evicts", "on node gpu-07", "acme", (f"{name}/train",)),
        Effect("restarts", "nodes gpu-07"),
    ]


def test_a_cleaning_whose_environment_was_corrected_runs_again(site, kube):
    cleanings = {"gpu-07": "1234abcd"}
    cleaning.clean(kube, run := Run(), cleanings, {"packages": tuning()}, Deadline(120))
    assert [change.effects for change in run.changes if change.destroys] == [
        (Effect("deletes", "what the cleaning package wipes on node gpu-07"),)
    ]
    corrected = {"packages": tuning(env=[{"name": "WIPE", "value": "all"}])}
    with site.history(cleaning.resource_name("gpu-07", "1234abcd")) as history:
        cleaning.clean(kube, Run(), cleanings, corrected, Deadline(120))
    assert history.stages == {"gpu-07": ["apply", "config"]}

import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.nodewright.steps import is_running
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright import apply
from tests.support.cluster import edit, protect
from tests.support.nodewright import GPU_NODES, REBOOT, needs_newer, on, tuning
from tests.support.running import eventually

pytestmark = pytest.mark.slow

TWO = on("gpu-01", "gpu-02")


def test_check_mode_shows_the_blast_radius(site, kube, name, audit, tenant_namespace):
    site.start_pod(name, "train", "gpu-01", labels={"workload": "training"})
    site.start_pod(name, "serve", "gpu-02", labels={"app": "serve"})
    site.start_pod(name, "notebook", "gpu-03")
    site.start_pod(
        name, "stays", "gpu-03", tolerations=[{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]
    )
    site.start_pod(name, "elsewhere", "gpu-08")
    protect(kube, name, {"app": "serve"})
    site.label("gpu-06", rack="b")
    rollout = {"strategy": "linear", "compartments": [{"name": "b", "node_selector": {"test.invalid/rack": "b"}}]}
    options = {**on(*GPU_NODES[:6]), "rollout": rollout, "non_interrupt_labels": {"workload": "training"}}
    with site.tainted("gpu-05", "repair"), audit.no_writes():
        result = site.run(name, check_mode=True, packages=tuning(interrupt=REBOOT), **options)
        gentle = site.run(name, check_mode=True, packages=tuning(), **options)["plan"]
    plan = result["plan"]
    assert result["changed"]
    assert [(batch["compartment"], *batch["nodes"]) for batch in plan["batches"]] == [
        ("b", "gpu-06"),
        ("__default__", "gpu-01"),
        ("__default__", "gpu-02", "gpu-03"),
        ("__default__", "gpu-04"),
    ]
    assert (plan["reboots"], plan["tenants"]) == (True, ["acme"])
    assert plan["held_back"] == {"gpu-05": "taint repair is not tolerated"}
    assert [(pod["node"], pod["pod"]) for pod in plan["evicted"] if pod["tenant"]] == [("gpu-03", f"{name}/notebook")]
    assert [pod["pod"] for pod in plan["blockers"] if pod["tenant"]] == [f"{name}/train", f"{name}/serve"]
    assert (gentle["reboots"], gentle["evicted"], gentle["blockers"]) == (False, [], [])


@needs_newer("waiting for pods to stop")
def test_progress_names_the_node_that_is_draining(site, kube, name, tenant_namespace):
    site.start_pod(name, "slow", "gpu-02", annotations={"lab.gpufleet.io/stop-seconds": "9999"})
    options = {**TWO, "packages": tuning(interrupt=REBOOT)}
    site.run(name, wait=False, **options)
    eventually(lambda: dig(kube.get(kinds.POD, "slow", name), "metadata.deletionTimestamp"))
    progress = site.fail(name, timeout=2, **options)["progress"]
    assert progress[0] == f"waiting for the rollout of {name}: 1/2 nodes, gpu-02 draining"
    edit(kube, kinds.POD, "slow", {"metadata": {"annotations": {"lab.gpufleet.io/stop-seconds": None}}}, name)


def test_our_taints_are_tolerated_and_others_are_named(site, name):
    ours = [f"gpufleet.io/{word}" for word in ("tenant", "releasing", "control-planes")]
    with site.tainted("gpu-01", *ours), site.tainted("gpu-02", "repair"):
        site.run(name, **TWO, packages=tuning(), wait=False)
        eventually(lambda: site.info(name)["summary"].startswith("1/2"))
        assert "gpu-02 blocked by taint repair" in site.fail(name, timeout=1)["msg"]
        tolerations = [{"key": "repair", "operator": "Exists"}]
        assert site.run(name, **TWO, packages=tuning(), tolerations=tolerations)["status"] == "complete"


def test_a_pause_holds_later_resources_and_disabling_lets_them_pass(site, name):
    first, later = f"{name}-a", f"{name}-b"
    assert site.run(first, **on("gpu-01"), packages=tuning(), paused=True)["status"] == "paused"
    assert not site.run(first, **on("gpu-01"), packages=tuning())["changed"]
    site.run(later, **on("gpu-01"), packages=tuning(), wait=False)
    eventually(lambda: dig(site.resource(later), "status.conditions"))
    assert f"queued behind {first}" in site.fail(later, timeout=1)["msg"]
    assert site.run(first, paused=False, disabled=True)["status"] == "disabled"
    assert site.run(later)["status"] == "complete"
    assert site.entries(first, "gpu-01") == {}
    assert site.run(first, disabled=False)["status"] == "complete"


def test_a_corrected_package_restarts_a_stopped_rollout(site, name):
    site.steer("gpu-01", fail="bad value")
    site.fail(name, **TWO, packages=tuning(interrupt=REBOOT))
    assert site.node("gpu-01")["spec"]["unschedulable"]
    site.steer("gpu-01", fail=None)
    result = site.run(name, **TWO, packages=tuning(interrupt=REBOOT, configMap={"a.conf": "good"}))
    assert (result["status"], result["nodes"]["gpu-01"]["cordoned"]) == ("complete", False)


@needs_newer("drainConfig")
def test_a_drain_that_times_out_names_its_blocker(site, kube, name, tenant_namespace):
    site.start_pod(name, "bare", "gpu-01")
    result = site.fail(name, **TWO, packages=tuning(interrupt=REBOOT), drain={"force": False, "timeout": "100ms"})
    assert f"gpu-01 failed to drain pod {name}/bare of tenant acme (it has no controller" in result["msg"]


def test_an_edit_that_was_cut_short_stays_paused_and_the_next_run_finishes_it(site, name, monkeypatch):
    site.run(name, **TWO, packages=tuning())
    with monkeypatch.context() as patch:
        patch.setattr(apply, "start_over", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            site.run(name, **TWO, packages=tuning(version="2.0.0"))
    assert site.info(name)["status"] == "paused"
    with site.history(name) as history:
        assert site.run(name, **TWO, packages=tuning(version="2.0.0"))["status"] == "complete"
    assert history.sizes == [1, 1]
    assert annotations_of(site.resource(name)).keys() - {f"{site.group}/version"} == {"gpufleet.io/notes-resets"}


def test_a_file_that_needs_no_interrupt_is_applied_without_a_drain_only_with_all_at_once(site, name, audit):
    site.run(name, **TWO, packages=tuning(interrupt=REBOOT))
    edited = tuning(interrupt=REBOOT, configMap={"a.conf": "2"})
    with audit.no_writes():
        assert "on all 2 nodes at once" in site.fail(name, **TWO, packages=edited)["msg"]
    with site.history(name) as history:
        result = site.run(name, **TWO, packages=edited, all_at_once=True)
    assert (history.cordoned, history.stages) == (set(), {"gpu-01": ["config"], "gpu-02": ["config"]})
    assert (result["plan"]["reboots"], result["status"]) == (False, "complete")


@needs_newer("a drain that no task waits for")
def test_an_interrupt_that_is_added_beside_a_file_edit_waits_for_protected_jobs(site, name, tenant_namespace):
    options = {**on("gpu-01"), "non_interrupt_labels": {"workload": "training"}}
    site.run(name, **options, packages=tuning())
    site.start_pod(name, "train", "gpu-01", labels={"workload": "training"})
    with site.history(name) as history:
        plan = site.run(name, **options, packages=tuning(interrupt=REBOOT, configMap={"a": "2"}), wait=False)["plan"]
        assert (plan["reboots"], [pod["pod"] for pod in plan["blockers"]]) == (True, [f"{name}/train"])
        eventually(lambda: site.info(name)["status"] == "blocked")
    assert history.stages == {}


@pytest.mark.parametrize("change", [{"version": "2.0.0"}, {"configMap": {"a.conf": "2"}}])
def test_an_edit_that_was_tried_on_one_node_reaches_the_others_in_batches(site, name, change):
    site.run(name, **on(*GPU_NODES[:3]), packages=tuning())
    site.run(name, **on("gpu-01"), packages=tuning(**change))
    with site.history(name) as history:
        site.run(name, **on(*GPU_NODES[:3]), packages=tuning(**change))
    assert history.batches == [{"gpu-02"}, {"gpu-03"}]


def test_a_new_package_does_not_follow_a_waiting_file_edit_onto_all_nodes(site, name):
    edited = tuning(interrupt=REBOOT, configMap={"a.conf": "2"})
    kernel = {"kernel": {"image": "example.invalid/kernel", "version": "1.0.0", "interrupt": REBOOT}}
    site.run(name, **TWO, packages=tuning(interrupt=REBOOT))
    site.run(name, **TWO, packages=edited, paused=True, all_at_once=True)
    with site.history(name) as history:
        site.run(name, **TWO, packages=edited | kernel, paused=False)
    assert history.batches == [{"gpu-01"}, {"gpu-02"}]


def test_a_wider_selector_starts_with_the_first_batch_size(site, name):
    options = {"packages": tuning(), "rollout": {"strategy": "exponential"}}
    site.run(name, **TWO, **options)
    with site.history(name) as history:
        plan = site.run(name, **on(*GPU_NODES[:5]), **options)["plan"]
    assert history.sizes == [len(batch["nodes"]) for batch in plan["batches"]] == [1, 2]


def test_drift_is_repaired_and_reset_all_runs_everything_again(site, kube, name):
    site.run(name, **TWO, packages=tuning())
    policy = kube.get(site.policies, name)["spec"]
    edit(kube, site.policies, name, {"spec": {"default": {"strategy": {"fixed": {"initialBatch": 50}}}}})
    edit(kube, site.kind, name, {"spec": {"serial": True}})
    with site.history(name) as history:
        site.run(name, **TWO, packages=tuning(), reset="all")
    assert history.sizes == [1, 1]
    assert (kube.get(site.policies, name)["spec"], site.resource(name)["spec"]["serial"]) == (policy, False)

    site.run(name, **TWO, packages=tuning(), interruption_budget="50%")
    assert (site.resource(name)["spec"]["interruptionBudget"], kube.find(site.policies)) == ({"percent": 50}, [])
    assert "nope does not exist" in site.fail(name, **TWO, packages=tuning(), deployment_policy="nope")["msg"]


def test_plain_deletion_says_that_hosts_stay_changed_and_leaves_no_record(site, kube, name, audit):
    site.run(name, **TWO, packages=tuning())
    with audit.no_writes():
        assert f"confirm_delete: {name}" in site.fail(name, state="absent")["msg"]
        preview = site.run(name, state="absent", confirm_delete=name, check_mode=True)
    with site.history(name) as history:
        result = site.run(name, state="absent", confirm_delete=name)
    assert "The hosts stay changed" in result["warnings"][0]
    assert (preview["changed"], preview["warnings"], history.batches) == (True, result["warnings"], [])
    assert kube.find(site.kind) == kube.find(site.policies) == []
    assert name not in json.dumps(kube.find(kinds.NODE))
    with audit.no_writes():
        assert not site.run(name, state="absent", confirm_delete=name)["changed"]


def test_a_namesake_of_a_resource_that_others_deleted_runs_afresh(site, kube, name):
    site.run(name, **on("gpu-01"), packages=tuning())
    kube.delete(site.kind, site.resource(name))
    eventually(lambda: not site.resource(name))
    assert site.entries(name, "gpu-01")
    with site.history(name) as history:
        site.run(name, **on("gpu-01"), packages=tuning(configMap={"a.conf": "2"}))
    assert history.stages == {"gpu-01": ["apply", "config"]}


@needs_newer("uninstall")
def test_an_uninstall_goes_in_batches_even_when_paused(site, kube, name):
    site.run(name, **TWO, packages=tuning(interrupt=REBOOT, uninstall={"enabled": True}))
    site.run(name, paused=True)
    assert "must wait" in site.fail(name, state="uninstalled", confirm_delete=name, wait=False)["msg"]
    with site.history(name) as history:
        result = site.run(name, state="uninstalled", confirm_delete=name)
    assert history.batches == [{"gpu-01"}, {"gpu-02"}]
    assert history.stages["gpu-02"] == ["uninstall", "uninstall-interrupt"]
    assert (result["status"], result["warnings"], kube.find(site.kind)) == ("absent", [], [])
    assert name not in json.dumps(kube.find(kinds.NODE))


@needs_newer("uninstall")
def test_a_deletion_does_not_set_an_unfinished_package_going(site, kube, name, tenant_namespace):
    agent = {"agent": tuning(uninstall={"enabled": True})["tuning"]}
    site.run(name, **TWO, packages=agent)
    site.run(name, **TWO, packages=agent | tuning(interrupt=REBOOT), paused=True)
    job = site.start_pod(tenant_namespace, "train", "gpu-01")
    with site.history(name) as history:
        site.run(name, state="absent", confirm_delete=name)
    assert history.stages == {"gpu-01": ["uninstall"], "gpu-02": ["uninstall"]}
    assert kube.get(kinds.POD, "train", tenant_namespace)["metadata"] == job["metadata"]


@needs_newer("uninstall")
def test_an_uninstall_that_would_skip_hosts_is_refused_until_each_is_named(site, kube, name, audit):
    removal, enabled = {"state": "absent", "confirm_delete": name}, {"uninstall": {"enabled": True}}
    site.run(name, **on(*GPU_NODES[:3]), packages=tuning(**enabled))
    site.run(name, **TWO, packages=tuning(**enabled))
    by_edit = {**TWO, "packages": tuning(uninstall={"enabled": True, "apply": True}), "all_at_once": True}
    with audit.no_writes():
        for options in (removal, by_edit):
            assert "tuning would not be uninstalled on gpu-03," in site.fail(name, **options)["msg"]
        assert site.run(name, **by_edit, abandon_nodes=["gpu-03"], check_mode=True)["changed"]

    # All three forget the package, and none has run the new version yet.
    site.run(name, **TWO, packages=tuning(version="1.0.1", **enabled), paused=True)
    by_dropping = {**TWO, "packages": {"other": tuning()["tuning"]}}
    with audit.no_writes():
        for options in (removal, by_dropping):
            message = site.fail(name, **options, abandon_nodes=["gpu-02"])["msg"]
            assert "tuning would not be uninstalled on gpu-01, gpu-03," in message
            assert "abandon_nodes: [gpu-01, gpu-02, gpu-03]" in message
    result = site.run(name, **removal, abandon_nodes=GPU_NODES[:3])
    assert result["warnings"] == ["tuning is not uninstalled on gpu-01, gpu-02, gpu-03; check those hosts."]
    assert name not in json.dumps(kube.find(kinds.NODE))


@needs_newer("uninstall")
def test_an_uninstall_passes_over_hosts_that_never_had_the_package_but_not_over_a_failed_one(site, kube, name, audit):
    removal = {"state": "uninstalled", "confirm_delete": name}
    site.steer("gpu-01", fail="half done")
    site.fail(name, **TWO, packages=tuning())
    with audit.no_writes():
        assert "tuning would not be uninstalled on gpu-01," in site.fail(name, **removal)["msg"]
        assert site.run(name, **removal, abandon_nodes=["gpu-01"], check_mode=True)["changed"]
    # On an older release's resource, a node without a record may have been reset.
    edit(kube, site.kind, name, {"metadata": {"annotations": {"gpufleet.io/notes-resets": None}}})
    assert "would not be uninstalled on gpu-02," in site.fail(name, **removal, abandon_nodes=["gpu-01"])["msg"]


@needs_newer("uninstall")
def test_an_edit_does_not_give_up_a_failed_uninstall_unless_its_node_is_named(site, name, audit):
    site.run(name, **on("gpu-01"), packages=tuning(uninstall={"enabled": True}))
    site.steer("gpu-01", fail="cannot remove")
    options = {**on("gpu-01"), "packages": tuning(uninstall={"enabled": True, "apply": True})}
    site.fail(name, **options)
    with audit.no_writes():
        assert "abandon_nodes: [gpu-01]" in site.fail(name, **options, reset="failed")["msg"]
    assert site.run(name, **options, reset="failed", abandon_nodes=["gpu-01"])["status"] == "complete"


def test_the_operator_is_not_upgraded_under_a_rollout_that_goes_on_past_a_failure(site, name):
    site.steer("gpu-01", fail="broken")
    site.steer("gpu-02", seconds="9999")
    options = {**TWO, "packages": tuning(), "rollout": {"failure_threshold": 2}}
    eventually(lambda: site.fail(name, timeout=2, **options)["nodes"]["gpu-02"]["status"] == "in_progress")
    assert site.info(name)["status"] == "erroring"
    assert is_running(site.info(name))
    site.steer("gpu-02", seconds=None)
    eventually(lambda: not is_running(site.info(name)))


def test_a_job_template_keeps_the_inventorys_overrides(site, playbooks, name):
    protected = {"non_interrupt_labels": {"workload": "training"}}
    entries = [{"name": name, **on("gpu-01"), "packages": tuning(interrupt=REBOOT)}]
    variables = {"node_packages": entries, "node_package_overrides": protected}
    inventory = playbooks.write({"all": {"hosts": {"localhost": {}}, "vars": variables}})
    answers = "patch_wait=true patch_retry_failed=true"
    playbooks.run("awx/playbooks/patch_nodes.yml", "-i", inventory, "-e", answers).succeeded()
    assert site.resource(name)["spec"]["podNonInterruptLabels"]["matchLabels"] == {"workload": "training"}


@needs_newer("uninstall")
def test_an_uninstall_that_an_ignored_node_would_hang_is_refused(site, name, audit):
    site.run(name, **TWO, packages=tuning())
    site.run(name, ignore_nodes=["gpu-02"])
    with audit.no_writes():
        assert "ignores gpu-02" in site.fail(name, state="uninstalled", confirm_delete=name, timeout=5)["msg"]


@needs_newer("uninstall")
def test_a_failed_uninstall_is_reported_and_given_up_only_when_told(site, name):
    site.run(name, **TWO, packages=tuning())
    site.steer("gpu-01", fail="cannot remove")
    removal = {"state": "uninstalled", "confirm_delete": name}
    assert "gpu-01 failed in tuning 1.0.0 at stage uninstall" in site.fail(name, **removal)["msg"]
    assert "clean the host yourself" in site.fail(name, **removal)["msg"]
    with site.history(name) as history:
        assert "is not uninstalled there" in site.run(name, reset="failed", **removal)["warnings"][0]
    assert history.stages["gpu-02"] == ["uninstall"]


@needs_newer("uninstall")
def test_one_package_is_dropped_or_downgraded_only_after_its_uninstall(site, name, audit):
    base = {"base": {"image": "example.invalid/base", "version": "1.0.0"}}
    site.run(name, **on("gpu-01"), packages=base | tuning(uninstall={"enabled": True}))
    with audit.no_writes():
        for packages in (base, base | tuning(version="0.9.0")):
            assert "uninstall.apply: true" in site.fail(name, **on("gpu-01"), packages=packages)["msg"]
    site.run(name, **on("gpu-01"), packages=base | tuning(uninstall={"enabled": True, "apply": True}))
    assert list(site.entries(name, "gpu-01")) == ["base|1.0.0"]
    assert site.run(name, **on("gpu-01"), packages=base)["warnings"] == []


def test_others_resources_are_left_alone(site, kube, name, audit):
    spec = {"packages": {"nvidia-tuned": {"image": "example.invalid/tuned", "version": "0.3.0"}}}
    idle = {"annotations": {f"{site.group}/disable": "true"}}
    aicr = {**idle, "labels": {"app.kubernetes.io/created-by": "aicr"}}
    kube.create(site.kind, site.kind.new("tuning", metadata=aicr, spec=spec))
    kube.create(site.kind, site.kind.new(name, metadata=idle, spec=spec))
    options = {**on("gpu-01"), "preset": {"name": "aicr_tuning", "accelerator": "h100", "service": "eks"}}
    with audit.no_writes():
        for attempt in (options, {"paused": True}, {"state": "absent", "confirm_delete": "tuning"}):
            assert "belongs to AI Cluster Runtime" in site.fail("tuning", adopt=True, **attempt)["msg"]
        assert "adopt: true" in site.fail(name, **options)["msg"]
    result = site.run(name, adopt=True, disabled=False, **options)
    assert result["nodes"]["gpu-01"]["packages"].keys() == {"nvidia-setup-kernel", "nvidia-tuned", "nvidia-setup-full"}
    assert "AI Cluster Runtime's tuning also runs nvidia-tuned" in result["warnings"][0]
    assert (site.info("tuning")["owner"], site.info(name)["owner"]) == ("aicr", "gpufleet")


@pytest.mark.soak
def test_the_memlock_preset_rolls_out_once(site, name):
    options = {**on("gpu-01"), "preset": {"name": "rdma_memlock"}}
    assert site.run(name, **options)["nodes"]["gpu-01"]["packages"].keys() == {"rdma-memlock"}
    assert dig(site.resource(name), "spec.packages.rdma-memlock.interrupt.services") == ["containerd"]
    assert not site.run(name, **options)["changed"]


def test_the_runtime_required_taint_is_lifted_when_a_node_has_finished(site, name):
    with site.tainted("gpu-01", site.group, value="runtime-required"):
        site.run(name, **on("gpu-01"), packages=tuning(), runtime_required=True)
        eventually(lambda: not dig(site.node("gpu-01"), "spec.taints"))

"""The promises that hold on both generations of the API."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from tests.support.cluster import edit, protect
from tests.support.nodewright import GPU_NODES, NAMESPACE, REBOOT, on, tuning
from tests.support.running import eventually

GROUPS = ["nodewright", pytest.param("skyhook", marks=pytest.mark.soak)]
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("installed", GROUPS, indirect=True)]
THREE = GPU_NODES[:3]


def test_a_rollout_keeps_to_its_batches_and_a_second_run_writes_nothing(site, name, audit):
    options = {
        "node_selector": {"nvidia.com/gpu.present": True},
        "packages": tuning(interrupt=REBOOT),
        "rollout": {"strategy": "exponential"},
    }
    with site.history(name) as history:
        result = site.run(name, **options)
    assert history.sizes == [1, 2, 4, 1]
    assert [set(batch["nodes"]) for batch in result["plan"]["batches"]] == history.batches
    assert history.stages == {node: ["apply", "config", "interrupt", "post-interrupt"] for node in GPU_NODES}
    assert (result["changed"], result["status"], result["summary"]) == (True, "complete", "8/8 nodes")
    assert not any(dig(site.node(node), "spec.unschedulable") for node in GPU_NODES)
    assert site.modules.run("node_package_info")["api_version"] == site.kind.api_version
    with audit.no_writes():
        assert not site.run(name, **options)["changed"]


def test_protected_jobs_are_never_evicted_and_are_named(site, kube, name, tenant_namespace):
    train = site.start_pod(tenant_namespace, "train", "gpu-01", labels={"workload": "training"})
    serve = site.start_pod(tenant_namespace, "serve", "gpu-02", labels={"app": "serve"})
    site.start_pod(tenant_namespace, "notebook", "gpu-02")
    budget = protect(kube, tenant_namespace, {"app": "serve"})
    options = {
        **on("gpu-01", "gpu-02"),
        "packages": tuning(interrupt=REBOOT),
        "non_interrupt_labels": {"workload": "training"},
        "rollout": {"batch_size": 2},
    }
    eventually(lambda: site.fail(name, timeout=2, **options) and not kube.get(kinds.POD, "notebook", name))

    result = site.fail(name, timeout=1, **options)
    assert f"gpu-01 blocked by pod {name}/train of tenant acme (it has the non-interrupt labels)" in result["msg"]
    assert f"gpu-02 blocked by pod {name}/serve of tenant acme (PodDisruptionBudget {name}/keep" in result["msg"]
    assert (result["status"], len(result["blockers"])) == ("blocked", 2)
    for pod in (train, serve):
        assert kube.get(kinds.POD, pod["metadata"]["name"], name)["metadata"] == pod["metadata"]
    assert site.entries(name, "gpu-01") == site.entries(name, "gpu-02") == {}

    kube.delete(kinds.POD, train)
    kube.delete(kinds.DISRUPTION_BUDGET, budget)
    assert site.run(name, **options)["status"] == "complete"
    assert kube.find(kinds.POD, name) == []


def test_one_failing_node_stops_the_rollout_until_it_is_reset(site, name):
    """It is the third of four, which is past the point where NodeWright's own default gives up stopping."""
    site.steer("gpu-03", fail="update-grub: no space left")
    options = {**on(*GPU_NODES[:4]), "packages": tuning()}
    with site.history(name) as history:
        result = site.fail(name, **options)
    assert history.batches == [{"gpu-01"}, {"gpu-02"}, {"gpu-03"}]
    assert "2/4 nodes, gpu-03 failed in tuning 1.0.0 at stage apply" in result["msg"]
    assert "| update-grub: no space left" in result["msg"]
    assert result["nodes"]["gpu-03"]["status"] == result["status"] == "erroring"
    eventually(lambda: site.info(name)["stopped"] == ["__default__"])
    assert site.resource(name)["status"]["status"] == "unknown"

    site.steer("gpu-03", fail=None)
    assert "has stopped" in site.fail(name, **options)["msg"]
    with site.history(name) as history:
        assert site.run(name, reset="failed")["status"] == "complete"
    assert history.batches == [{"gpu-03"}, {"gpu-04"}]
    assert not site.run(name, reset="failed")["changed"]


@pytest.mark.stand_in("nodewright", reason="it steers when an edit is taken up")
def test_a_config_only_edit_waits_for_the_new_run(site, kube, name):
    site.run(name, **on("gpu-01"), packages=tuning())
    # For this long the status says complete and Ready at the new generation, while nothing has run.
    edit(kube, site.kind, name, {"metadata": {"annotations": {"lab.gpufleet.io/observe-seconds": "1.5"}}})
    with site.history(name) as history:
        result = site.run(name, **on("gpu-01"), packages=tuning(configMap={"a.conf": "2"}))
    assert history.stages == {"gpu-01": ["config"]}
    assert kube.get(kinds.CONFIG_MAP, f"{name}-tuning-1.0.0", NAMESPACE)["data"] == {"a.conf": "2"}
    assert result["nodes"]["gpu-01"]["packages"]["tuning"]["state"] == "complete"


def test_an_edit_that_reruns_nothing_does_not_wait_for_observed_generation(site, name, audit):
    site.run(name, **on("gpu-01"), packages=tuning())
    edited = {**on("gpu-01"), "packages": tuning(env=[{"name": "KEY", "value": "s3cret"}]), "priority": 7}
    with audit.no_writes():
        refused = site.fail(name, **edited)
    assert "edited env of tuning would not run on gpu-01" in refused["msg"]
    with site.history(name) as history:
        result = site.run(name, **edited, future_nodes_only=["tuning"])
    assert (result["changed"], result["status"], history.batches) == (True, "complete", [])
    assert "does not run on gpu-01" in result["warnings"][0]
    assert "KEY" in str(result["diff"])
    assert "s3cret" not in str([refused, result])
    resource = site.resource(name)
    assert resource["status"]["observedGeneration"] < resource["metadata"]["generation"]


def test_edits_keep_to_the_batches_although_the_operator_would_not(site, name):
    two, fields = on(*THREE[:2]), {"interrupt": REBOOT, "configInterrupts": {"*.conf": REBOOT}}
    site.run(name, **two, packages=tuning(**fields))
    for change in ({"configMap": {"a.conf": "2"}}, {"version": "1.1.0"}):
        with site.history(name) as history:
            site.run(name, **two, packages=tuning(**fields, **change))
        assert history.batches == [{"gpu-01"}, {"gpu-02"}]
    assert list(site.entries(name, "gpu-02")) == ["tuning|1.1.0"]

    with site.history(name) as history:
        result = site.run(name, **two, packages=tuning(**fields, version="1.2.0"), all_at_once=True)
    assert history.batches == [set(batch["nodes"]) for batch in result["plan"]["batches"]] == [{"gpu-01", "gpu-02"}]
    assert history.stages["gpu-01"][0] == "upgrade"


def test_a_node_that_is_ignored_mid_batch_does_not_hang_the_wait(site, name):
    site.steer("gpu-01", seconds="9999")
    site.run(name, **on(*THREE[:2]), packages=tuning(), wait=False)
    eventually(lambda: site.entries(name, "gpu-01"))
    assert "0/2 nodes, gpu-01 at stage apply of tuning" in site.fail(name, timeout=1)["msg"]
    assert "Did you mean gpu-01?" in site.fail(name, ignore_nodes=["gpu01"])["msg"]
    result = site.run(name, ignore_nodes=["gpu-01"])
    assert result["warnings"] == [f"{name} has not run on ignored nodes: gpu-01."]
    assert [node["detail"] for node in result["nodes"].values()] == ["ignored", "done"]
    site.steer("gpu-01", seconds=None)
    assert site.run(name, unignore_nodes=["gpu-01"])["nodes"]["gpu-01"]["detail"] == "done"


def test_the_plan_says_whether_a_pod_that_tolerates_everything_is_evicted(site, kube, name, tenant_namespace):
    site.start_pod(name, "hardy", "gpu-01", tolerations=[{"operator": "Exists"}])
    plan = site.run(name, **on("gpu-01"), packages=tuning(interrupt=REBOOT))["plan"]
    is_planned = f"{name}/hardy" in [pod["pod"] for pod in plan["evicted"]]
    assert is_planned == (not kube.get(kinds.POD, "hardy", name)) == (site.generation == "skyhook")


def test_no_matching_node_is_not_called_complete(site, name, audit):
    options = {"node_selector": {"test.invalid/pool": "new"}, "packages": tuning()}
    with audit.no_writes():
        assert "no node matches" in site.fail(name, **options)["msg"]
    site.run(name, allow_no_nodes=True, **options)
    eventually(lambda: dig(site.resource(name), "status.status") == "complete")
    result = site.run(name, allow_no_nodes=True, **options)
    assert (result["status"], result["warnings"]) == ("no_nodes", [f"{name} selects no node yet, so nothing has run."])


def test_every_field_is_stored_or_refused(site, name, audit):
    package = {
        "containerSHA": "sha256:" + "a" * 64,
        "agentImageOverride": "example.invalid/agent:v1",
        "interrupt": {"type": "service", "services": ["containerd"]},
        "configInterrupts": {"a.conf": {"type": "noop"}},
        "env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "agent", "key": "key"}}}],
        "resources": {"cpuRequest": "500m", "cpuLimit": 1, "memoryRequest": "1Gi", "memoryLimit": "2048Mi"},
        "gracefulShutdown": "90s",
        "dependsOn": ["base"],
    }
    compartment = {"name": "canary", "node_selector": {"test.invalid/canary": "yes"}, "strategy": "linear", "delta": 2}
    options = {
        **on("gpu-01"),
        "packages": {**tuning(**package), "base": {"image": "example.invalid/base", "version": "v2.0.0"}},
        "rollout": {"strategy": "exponential", "failure_threshold": 0, "compartments": [compartment]},
        "reset_batches_on_completion": False,
        "non_interrupt_expressions": [{"key": "job", "operator": "Exists"}],
        "tolerations": [{"key": "slow", "value": 1, "effect": "NoExecute", "toleration_seconds": 0}],
        "priority": 5,
        "sequencing": "all",
        "serial": site.generation == "nodewright",
        "runtime_required": True,
        "auto_taint_new_nodes": True,
        "paused": True,
    }
    site.run(name, **options)
    eventually(
        lambda: [taint["value"] for taint in dig(site.node("gpu-01"), "spec.taints", [])] == ["runtime-required"]
    )
    spec = site.resource(name)["spec"]
    assert spec["packages"]["tuning"].keys() >= package.keys()
    assert spec["packages"]["tuning"]["dependsOn"] == {"base": "v2.0.0"}
    assert spec["additionalTolerations"][-1]["tolerationSeconds"] == 0
    # As operators before v0.20 write it back.
    rewritten = {"name": "tuning", "gracefulShutdown": "1m30s", "resources": {"memoryLimit": "2Gi"}}
    edit(site.kube, site.kind, name, {"spec": {"interruptionBudget": {}, "packages": {"tuning": rewritten}}})
    with audit.no_writes():
        assert not site.run(name, **options)["changed"]

    options["packages"]["base"] |= {"stageTimeout": "1h", "uninstall": {"enabled": True}}
    options |= {"drain": {"timeout": "30m", "force": False}, "runtime_required_cordon_after": True}
    if site.generation == "nodewright":
        site.run(name, **options)
        assert site.resource(name)["spec"]["drainConfig"].items() >= {"timeout": "30m", "force": False}.items()
        with audit.no_writes():
            site.run(name, **options)
    else:
        with audit.no_writes():
            message = site.fail(name, check_mode=True, **options)["msg"]
        for field in ("spec.drainConfig", "CordonAfter", "spec.packages.base.stageTimeout", "base.uninstall"):
            assert field in message

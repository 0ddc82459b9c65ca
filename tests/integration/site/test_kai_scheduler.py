import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import DEPLOYMENT, NODE, POD
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import condition, labels_of, name_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.kai_scheduler import health
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.kai_scheduler.health import CONFIG, SHARD
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.kai_scheduler.layout import TOPOLOGY
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.capacity import POOL_LABEL
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import POD_GROUP, QUEUE
from lab.upstream.systems import is_real
from tests.support.cluster import edit, existing, gpu_pod, pod, running, scratch_namespace
from tests.support.roles import Role
from tests.support.running import eventually
from tests.support.workloads import KAI_ARGS


@pytest.fixture(scope="module")
def installed(lab, modules, kube):
    role = Role(lab, modules, "kai_scheduler", cdi=True)
    with pytest.MonkeyPatch.context() as patch:
        if not is_real("kai"):
            # The stand-in's pods crash before they are ever ready.
            patch.setattr(health, "SETTLE_SECONDS", 0)
        yield role
        role.erase()


@pytest.fixture
def kai(installed):
    installed.run()
    return installed


def pools(kube):
    return {name_of(node): labels_of(node)[POOL_LABEL] for node in kube.find(NODE, labels=POOL_LABEL)}


def test_a_second_run_writes_nothing(kai, audit, modules):
    with audit.no_writes():
        result = kai.run()
    assert (result["changed"], result["healthy"], result["warnings"]) == (False, True, [])
    assert modules.run("kai_scheduler_info")["healthy"]


def test_a_pod_without_a_queue_gets_no_gpu_until_the_default_queue_is_opened(kai, kube, name):
    with scratch_namespace(kube, name):
        stray = gpu_pod("", namespace=name)
        stray["metadata"]["labels"] = {}
        kube.create(POD, stray)
        eventually(lambda: "OverLimit" in str([group.get("status") for group in kube.find(POD_GROUP, name)]))
        kai.run(default_queue_gpus=1)
        running(kube, "train", name)
        assert "will get no more GPUs" in kai.run()["warnings"][0]


def test_the_queue_is_closed_once_its_webhook_answers(kai, lab, kube, modules):
    modules.run("kai_queue", name="default-queue", gpu={"limit": "unlimited"})
    with ThreadPoolExecutor() as pool:
        with lab.kai_webhook_down():
            start = len(lab.audit_log.read_text())
            result = pool.submit(kai.run)
            eventually(lambda: "failed calling webhook" in lab.audit_log.read_text()[start:])
        assert result.result()["changed"]
    assert dig(kube.get(QUEUE, "default-queue"), "spec.resources.gpu.limit") == 0


def test_sharing_cdi_and_the_runtime_class_reach_the_config(kai, kube):
    kai.run(cdi="False", runtime_class="", gpu_fractions="no", placement="Spread")
    eventually(lambda: dig(kube.get(CONFIG, "kai-config"), "spec.binder.cdiEnabled") is False)
    wanted = {"gpuSharing": False, "blockNvidiaVisibleDevices": True, "gpuFractionRuntimeClassName": ""}
    assert wanted.items() <= kube.get(CONFIG, "kai-config")["spec"]["admission"].items()
    half = pod(annotations={"gpu-fraction": "0.5"}, schedulerName="kai-scheduler")
    with pytest.raises(ApiError, match="GPU sharing is disabled"):
        kube.request("POST", POD.path("default"), half, query={"dryRun": "All"})
    assert dig(kube.get(SHARD, "default"), "spec.placementStrategy.gpu") == "spread"


def test_it_comes_after_the_gpu_operator(kai):
    assert "run role gpu_operator first" in kai.refusal(cdi="auto")
    assert "needs role gpu_operator first" in kai.run(cdi="auto", check_mode=True)["warnings"][0]


def test_it_heeds_how_the_gpu_operator_is_set_up(kai, lab, modules):
    gpu = Role(lab, modules, "gpu_operator", settle_seconds=0, driver="preinstalled", nri=True, time_slicing_replicas=2)
    try:
        gpu.run()
        assert 'set kai_scheduler_runtime_class to ""' in kai.refusal()
        assert "quotas count slices" in kai.run(runtime_class="", check_mode=True)["warnings"][0]
    finally:
        gpu.erase()
        eventually(lambda: modules.run("gpu_operator_info")["nodes"]["gpu-08"] == {"nvidia.com/gpu": 8})


@pytest.mark.stand_in("kai", reason="it makes the operator overlook a change")
def test_the_ready_of_an_earlier_generation_does_not_count(kai, kube):
    edit(kube, SHARD, "default", {"metadata": {"annotations": {"lab.gpufleet.io/ignored": "true"}}})
    try:
        message = kai.failure(placement="spread", health_seconds=1)
        assert "SchedulingShard default has a change that the operator has not seen" in message
    finally:
        edit(kube, SHARD, "default", {"metadata": {"annotations": {"lab.gpufleet.io/ignored": None}}})


@pytest.mark.stand_in("kai", reason="it makes the scheduler crash")
def test_a_scheduler_that_never_starts_shows_its_log_and_leaves_the_release_alone(kai, kube):
    edit(kube, SHARD, "default", {"metadata": {"annotations": {"lab.gpufleet.io/fail": "unknown plugin"}}})
    try:
        eventually(lambda: "| unknown plugin" in kai.attempt(health_seconds=1).get("msg", ""))
        assert "not available: kai-scheduler-default" in kai.failure(health_seconds=1)
    finally:
        edit(kube, SHARD, "default", {"metadata": {"annotations": {"lab.gpufleet.io/fail": None}}})
    assert not kai.run()["changed"]


@pytest.mark.real("kai")
def test_a_scheduler_that_crashes_just_after_its_start_fails_the_run(kai):
    message = kai.failure(values={"scheduler": {"args": {"schedule-period": "soon"}}}, health_seconds=20)
    assert "kai-scheduler-default" in message
    assert 'invalid argument "soon"' in message


def test_a_rolling_update_that_never_ends_is_not_healthy(kai, kube, modules):
    too_large = {"requests": {"cpu": "999"}, "limits": {"cpu": "999"}}
    values = {"podgrouper": {"resources": too_large}}

    def is_stuck_and_called_ready():
        config, service = kube.get(CONFIG, "kai-config"), kube.get(DEPLOYMENT, "pod-grouper", "kai-scheduler")
        ready = condition(config, "Ready")
        is_ready = (ready["status"], ready["observedGeneration"]) == ("True", config["metadata"]["generation"])
        return is_ready and dig(service, "status.replicas") == 2

    kai.attempt(values=values, health_seconds=1)
    eventually(is_stuck_and_called_ready)
    eventually(lambda: "Insufficient cpu" in kai.failure(values=values, health_seconds=1))
    assert "Deployment pod-grouper: 1 old pods still running" in kai.failure(values=values, health_seconds=1)
    assert not modules.run("kai_scheduler_info")["healthy"]


@pytest.fixture
def uneven_gangs(kube, modules, name):
    """Starts a gang of two in the default pool and one in pool `big`, and lets one member of each succeed."""
    pools = {"plain": {}, "pooled": {POOL_LABEL: "big"}}

    def start():
        for gang, labels in pools.items():
            modules.run("kai_queue", name=f"{name}-{gang}", labels=labels)
            spec = {"minMember": 2, "queue": f"{name}-{gang}"}
            kube.create(POD_GROUP, POD_GROUP.new(gang, name, metadata={"labels": labels}, spec=spec))
            for member in ("quick", "slow"):
                kube.create(POD, gpu_pod(spec["queue"], f"{gang}-{member}", name, annotations={"pod-group-name": gang}))
        for gang in pools:
            running(kube, f"{gang}-slow", name)
            running(kube, f"{gang}-quick", name)
            path, done = POD.path(name, f"{gang}-quick") + "/status", {"status": {"phase": "Succeeded"}}
            kube.request("PATCH", path, done, content_type="application/merge-patch+json")
        return lambda: sorted(map(name_of, kube.find(POD, name, fields="status.phase=Running")))

    with scratch_namespace(kube, name):
        yield start
    for gang in pools:
        if queue := kube.get(QUEUE, f"{name}-{gang}"):
            kube.delete(QUEUE, queue)


@pytest.mark.real("kai")
def test_a_gang_outlives_its_first_member_to_succeed(kai, uneven_gangs):
    pools = [{"name": "big", "nodes": ["gpu-08"]}]
    kai.run(node_pools=pools)
    survivors = uneven_gangs()
    # KAI's own period is 60 seconds.
    time.sleep(70)
    assert survivors() == ["plain-slow", "pooled-slow"]

    kai.run(node_pools=pools, values={"scheduler": {"args": {"default-staleness-grace-period": "60s"}}})
    eventually(lambda: not survivors(), 120)
    kai.run(node_pools=[{"name": "big", "state": "absent"}])


def test_a_topology_is_replaced_to_change_its_levels_and_deleted_only_by_name(kai, kube, audit, name):
    for levels in (["example.com/rack"], ["example.com/row", "example.com/rack", "kubernetes.io/hostname"]):
        with audit.no_writes():
            assert kai.run(topologies=[{"name": name, "levels": levels}], check_mode=True)["changed"]
        kai.run(topologies=[{"name": name, "levels": levels}])
        assert [level["nodeLabel"] for level in kube.get(TOPOLOGY, name)["spec"]["levels"]] == levels
    assert not kai.run(topologies=[{"name": name, "levels": levels}])["changed"]
    assert not kai.run()["changed"]
    kai.run(topologies=[{"name": name, "state": "absent"}])
    assert not kube.get(TOPOLOGY, name)


def test_someone_elses_topology_is_left_alone(kai, kube, name):
    with existing(kube, TOPOLOGY, TOPOLOGY.new(name, spec={"levels": [{"nodeLabel": "example.com/rack"}]})):
        assert "someone else's" in kai.refusal(topologies=[{"name": name, "state": "absent"}])


def test_a_pools_nodes_are_those_listed_and_removal_frees_them(kai, kube):
    assert "Did you mean gpu-08?" in kai.refusal(node_pools=[{"name": "big", "nodes": ["gpu-8"]}])
    kai.run(node_pools=[{"name": "big", "nodes": "gpu-07, gpu-08", "placement": "spread"}])
    assert pools(kube) == {"gpu-07": "big", "gpu-08": "big"}
    assert kube.get(SHARD, "big")["spec"]["partitionLabelValue"] == "big"
    for shard in ("default", "big"):
        assert kube.get(SHARD, shard)["spec"]["args"] == KAI_ARGS
    kai.run(node_pools=[{"name": "big", "nodes": ["gpu-08"]}])
    assert pools(kube) == {"gpu-08": "big"}

    kai.remove()
    assert (pools(kube), kube.get(SHARD, "big")) == ({}, None)
    assert kube.get(QUEUE, "default-queue")
    eventually(lambda: not kube.get(CONFIG, "kai-config"))

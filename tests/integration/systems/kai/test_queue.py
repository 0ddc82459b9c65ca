import threading

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import POD_GROUP, QUEUE
from tests.support.cluster import gpu_pod, pod, running, scratch_namespace
from tests.support.running import eventually


@pytest.fixture
def queues(kube, modules, name):
    """Runs kai_queue on names that start with this test's own."""

    def run(suffix="", /, how=modules.run, **options):
        return how("kai_queue", name=name + suffix, **options)

    yield run
    for queue in kube.find(QUEUE):
        if queue["metadata"]["name"].startswith(name):
            kube.delete(QUEUE, queue)


def test_every_field_is_written_in_kais_units(kube, queues, name):
    queues("-top")
    queues(
        parent=f"{name}-top",
        priority=0,
        display_name='Team "A": {{ x }}',
        preempt_min_runtime="10m",
        reclaim_min_runtime="1h30m",
        labels={"kai.scheduler/node-pool": "h100"},
        gpu={"quota": "0.5", "limit": 2, "weight": 3},
        cpu={"quota": "500m", "limit": "unlimited"},
        memory={"quota": "64Gi", "limit": "100G", "weight": 0},
    )
    queue = kube.get(QUEUE, name)
    assert queue["metadata"]["labels"] == {"kai.scheduler/node-pool": "h100"}
    assert queue["spec"] == {
        "parentQueue": f"{name}-top",
        "priority": 0,
        "displayName": 'Team "A": {{ x }}',
        "preemptMinRuntime": "10m",
        "reclaimMinRuntime": "1h30m",
        "resources": {
            "gpu": {"quota": 0.5, "limit": 2, "overQuotaWeight": 3},
            "cpu": {"quota": 500, "limit": -1, "overQuotaWeight": 1},
            "memory": {"quota": 68719.476736, "limit": 100000, "overQuotaWeight": 0},
        },
    }


def test_a_queue_given_only_gpus_runs_pods_that_also_need_cpu(kube, queues, name):
    queues(gpu={"quota": 1})
    with scratch_namespace(kube, name):
        kube.create(kinds.POD, gpu_pod(name, "train", name, container={"resources": {"requests": {"cpu": "1"}}}))
        assert running(kube, "train", name)


def test_an_omitted_option_keeps_its_value_and_an_empty_one_removes_it(kube, queues, name):
    queues(gpu={"quota": 1, "limit": 4}, memory={"limit": "1Gi"}, priority=7, display_name="A", labels={"a": 1, "b": 2})
    queue = queues(gpu={"quota": 2}, display_name="", labels={"a": None})["queue"]
    assert queue["gpu"] == {"quota": 2, "limit": 4, "weight": 1}
    assert queue["memory"] == {"quota": 1073.741824, "limit": 1073.741824, "weight": 1}
    assert (queue["priority"], queue["labels"]) == (7, {"b": "2"})
    assert "displayName" not in kube.get(QUEUE, name)["spec"]


def test_a_second_run_and_check_mode_write_nothing(audit, queues):
    options = {"gpu": {"quota": 0.1}, "memory": {"quota": "3Gi"}, "labels": {"pool": True}}
    with audit.no_writes():
        planned = queues(check_mode=True, **options)
    assert queues(**options)["diff"] == planned["diff"]
    with audit.no_writes():
        assert not queues(**options)["changed"]
        assert "quota: 2" in queues(check_mode=True, gpu={"quota": 2})["diff"][0]["after"]
        assert queues(check_mode=True, state="absent")["diff"][0]["after"] == ""
    assert queues(state="absent")["changed"]
    assert not queues(state="absent")["changed"]


def test_a_broken_tree_is_refused(modules, queues, name):
    assert "parent queue nowhere does not exist" in queues(how=modules.refusal, parent="nowhere")
    assert f"cycle ({name} > {name})" in queues(how=modules.refusal, parent=name)
    queues()
    queues("-a", parent=name)
    queues("-b", parent=f"{name}-a")
    assert f"cycle ({name} > {name}-b > {name}-a > {name})" in queues(how=modules.refusal, parent=f"{name}-b")
    assert f"still has children ({name}-a)" in queues(how=modules.refusal, state="absent")


def test_a_quota_above_the_kept_limit_is_refused(modules, queues):
    queues(gpu={"limit": 2})
    assert "gpu.quota (3) is above gpu.limit (2)" in queues(how=modules.refusal, gpu={"quota": 3})
    assert "gpu.quota (unlimited) is above" in queues(how=modules.refusal, gpu={"quota": "unlimited"})


def test_a_busy_queue_gets_no_child_and_is_not_deleted(kube, modules, queues, name):
    queues()
    with scratch_namespace(kube, name):
        kube.create(kinds.POD, pod("job", name, labels={"kai.scheduler/queue": name}, schedulerName="kai-scheduler"))
        eventually(lambda: kube.find(POD_GROUP, name))
        assert "has workloads" in queues("-child", how=modules.refusal, parent=name)
        assert f"still has workloads ({name}/" in queues(how=modules.refusal, state="absent")


def test_a_write_waits_for_a_webhook_that_is_not_up_yet(lab, audit, queues):
    results = []
    writer = threading.Thread(target=lambda: results.append(queues()))
    with audit.requests() as requests:
        with lab.kai_webhook_down():
            start = lab.audit_log.stat().st_size
            writer.start()
            eventually(lambda: b'"code":500' in lab.audit_log.read_bytes()[start:])
        writer.join()
    assert results[0]["changed"]
    assert [verb for verb, __ in requests].count("create") > 1


def test_info_filters_by_name_and_parent(modules, queues, name):
    queues(gpu={"quota": 4})
    queues("-a", parent=name)

    def names(**options):
        return [queue["name"] for queue in modules.run("kai_queue_info", **options)["queues"]]

    assert names(name=name) == [name]
    assert names(parent=name) == [f"{name}-a"]
    assert names(name="nothing") == []
    assert name in names(parent="")
    assert f"{name}-a" not in names(parent="")

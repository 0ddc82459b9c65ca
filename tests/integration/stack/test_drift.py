"""What a later run finds in the cluster, and what it puts right."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from tests.support import stacks as building
from tests.support.cluster import edit
from tests.support.running import eventually
from tests.support.stacks import config_map, deployment, from_config_map, job, published, template


def test_a_second_run_reads_each_object_once(stack, task, name, audit):
    outputs = [from_config_map("text", "settings", namespace=name)]
    stack.define(template(task("a", deployment("web")), task("b", config_map("settings", key="x"), outputs=outputs)))
    stack.run()
    with audit.requests() as requests:
        assert not stack.run()["changed"]
    read = [uri.rpartition("/")[2] for verb, uri in requests if verb == "get" and f"/namespaces/{name}/" in uri]
    assert sorted(read) == ["settings", "web"]


@pytest.mark.parametrize("binary", ["bin/helm", "helm4/bin/helm"])
def test_a_misspelt_field_that_the_cluster_drops_is_named(stack, task, lab, name, binary):
    def warnings(field):
        stack.define(template(task("a", f"{config_map('a', key='value')}{field}: false\n")))
        return stack.run(helm_binary=lab.tools / binary)["warnings"]

    for field in ("imutable", "immutible"):
        (warning,) = warnings(field)
        assert f"dropped unknown fields of {name}/{name}-a: {field}; check their spelling" in warning
    assert warnings("immutable") == []


def test_drift_is_shown_and_repaired(handoff, kube, name):
    handoff.run()
    edit(kube, kinds.CONFIG_MAP, "first", {"data": {"key": "tampered"}}, name)
    result = handoff.run()
    assert handoff.each(result, "action") == {"first": "update", "second": "unchanged", "bystander": "unchanged"}
    assert ("tampered" in result["diff"][0]["before"], handoff.data("first")) == (True, {"key": "hello"})


@pytest.mark.parametrize("binary", ["bin/helm", "helm4/bin/helm"])
def test_an_upgrade_by_hand_is_undone(stack, task, lab, name, tmp_path, binary):
    stack.define(template(task("a")))
    stack.options["helm_binary"] = helm = lab.tools / binary
    stack.run()
    chart = building.write_chart(tmp_path, "edited", config_map("a", key="edited"))
    subprocess.run([helm, "upgrade", f"{name}-a", chart, "-n", name, f"--kubeconfig={lab.kubeconfig}"], check=True)
    assert "upgraded or rolled back by hand" in str(stack.run()["diff"])
    assert (stack.data("a"), stack.run()["changed"]) == ({"key": "value"}, False)


def test_what_a_task_makes_of_its_own_objects_is_not_drift(stack, task, kube, name):
    manifests = f"{config_map('facts', key='placeholder')}---\n{job('discover', start_seconds=2)}"
    stack.define(template(task("a", manifests)))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(stack.run)
        eventually(lambda: stack.data("facts"))
        edit(kube, kinds.CONFIG_MAP, "facts", {"data": {"key": "discovered"}}, name)
    assert (running.result()["changed"], stack.run()["changed"]) == (True, False)
    edit(kube, kinds.CONFIG_MAP, "facts", {"data": {"key": "tampered"}}, name)
    assert stack.run(check_mode=True)["changed"]


def test_what_a_job_writes_after_its_run_has_ended_is_kept(stack, task, kube, name):
    manifests = f"{config_map('facts', key='placeholder')}---\n{job('discover')}"
    producer = task("a", manifests, outputs=[from_config_map("fact", "facts", namespace=name)])
    stack.define(template(producer, publishedOutputs=[published("fact", "a")]))
    found = {"task": "a", "kind": "ConfigMap", "name": "facts", "condition": "data.key == 'discovered'"}
    assert "does not hold" in stack.failure(health_checks=[found], task_timeout="8s")["msg"]
    edit(kube, kinds.CONFIG_MAP, "facts", {"data": {"key": "discovered"}}, name)
    assert (stack.run()["outputs"], stack.run()["changed"]) == ({"fact": "discovered"}, False)
    edit(kube, kinds.CONFIG_MAP, "facts", {"data": {"key": "tampered"}}, name)
    assert stack.run(check_mode=True)["changed"]

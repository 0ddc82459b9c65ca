"""What gates a task, and how its phase and its failure are told."""

import json
from concurrent.futures import ThreadPoolExecutor

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import name_of
from tests.support.cluster import edit
from tests.support.running import eventually
from tests.support.stacks import deployment, template


def test_info_gives_the_phases_and_draws_them(handoff, modules, name):
    handoff.run()
    found = handoff.info(mermaid=True)
    assert (found["phase"], found["outputs"]) == ("Healthy", {"text": "hello"})
    assert found["mermaid"].startswith('flowchart LR\n  t0["first: Healthy"]\n')
    assert "  t0 --> t1\n  t0 --> t2\n" in found["mermaid"]
    assert name in [each["name"] for each in modules.run("stack_instance_info")["instances"]]


def test_a_failure_is_explained_stops_only_its_dependents_and_a_rerun_resumes(stack, task, kube, name):
    web = task("web", deployment("web", fail="cannot reach db", log="starting up"), timeout="4s")
    stack.define(template(web, task("after", needs=["web"]), task("other"), task("last", needs=["other"])))
    result = stack.failure()
    phases = {"web": "Failed", "after": "Waiting", "other": "Healthy", "last": "Healthy"}
    assert (result["phase"], stack.each(result, "phase")) == ("Degraded", phases)
    assert stack.each(stack.info(), "phase") == phases
    for text in ("task web is Failed (Timeout)", f"Deployment {name}/web", "Event on Pod", "| starting up", "after"):
        assert text in result["msg"]

    for pod in kube.find(kinds.POD, name):
        patch = {"metadata": {"annotations": {"lab.gpufleet.io/fail": None}}}
        kube.request("PATCH", kinds.POD.path(name, name_of(pod)), patch, content_type="application/merge-patch+json")
    actions = stack.each(stack.run(), "action")
    assert actions == {"web": "unchanged", "after": "create", "other": "unchanged", "last": "unchanged"}


def test_health_is_checked_again_on_every_run(stack, task, kube, name):
    stack.define(template(task("web", deployment("web"))))
    stack.run()
    pod = kube.find(kinds.POD, name)[0]
    edit(kube, kinds.POD, name_of(pod), {"metadata": {"annotations": {"lab.gpufleet.io/fail": "out of memory"}}}, name)
    eventually(lambda: stack.run(check_mode=True)["phase"] == "Progressing")
    result = stack.failure(task_timeout="1s")
    assert (result["changed"], "out of memory" in result["msg"]) == (False, True)
    assert stack.each(stack.failure(task_timeout="2s", retry=["all"]), "action") == {"web": "update"}


def test_definitions_and_claims_gate_a_task_unless_its_app_says_not_to_wait(stack, task, name):
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"things.{name}.example.com"},
        "spec": {
            "group": f"{name}.example.com",
            "scope": "Namespaced",
            "names": {"kind": "Thing", "plural": "things"},
            "versions": [
                {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
            ],
        },
    }
    claim = {
        "storageClassName": "none",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    stack.define(
        template(
            task("crd", json.dumps(definition)),
            task("thing", f"apiVersion: {name}.example.com/v1\nkind: Thing\nmetadata: {{name: a}}", needs=["crd"]),
            task("claim", json.dumps(kinds.VOLUME_CLAIM.new("data", name, spec=claim)), timeout="3s"),
            task("sealed", deployment("sealed", fail="sealed"), spec={"wait": False}),
        )
    )
    result = stack.failure()
    assert stack.each(result, "phase") == {"crd": "Healthy", "thing": "Healthy", "claim": "Failed", "sealed": "Healthy"}
    assert f"PersistentVolumeClaim {name}/data: not bound" in result["msg"]
    stack.run(state="absent")


def test_health_checks_on_named_cluster_scoped_and_listed_objects(stack, task, kube, name):
    stack.define(template(task("a"), task("b", needs=["a"])))
    checks = [
        {"task": "a", "kind": "Namespace", "name": name, "condition": "status.phase == 'Active'"},
        {"task": "a", "kind": "Node", "min_count": 2, "condition": "length(status.addresses) > `0`"},
        {"task": "a", "kind": "ConfigMap", "label_selector": "gate", "condition": "data.open == 'yes'"},
    ]
    assert "ConfigMap" in stack.failure(health_checks=checks, task_timeout="2s")["msg"]
    kube.create(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("gate", name, metadata={"labels": {"gate": "a"}}))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(stack.run, health_checks=checks)
        eventually(lambda: stack.each(stack.info(), "reason")["a"] == "WaitingForHealth")
        assert stack.release("b") is None
        edit(kube, kinds.CONFIG_MAP, "gate", {"data": {"open": "yes"}}, name)
    assert running.result()["phase"] == "Healthy"

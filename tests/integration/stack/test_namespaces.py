import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import CONFIG_MAP, NAMESPACE
from tests.support.stacks import blueprint, config_map, inline, job, template, web


def namespace(name, **annotations):
    return json.dumps(NAMESPACE.new(name, metadata={"annotations": annotations}))


def confirmed_prune(stack, name):
    return stack.refusal(prune_policy="prune", confirm_delete=[f"Namespace/{name}"])


def test_one_that_tasks_share_is_created_as_helm_would_and_outlives_them(stack, kube, name):
    stack.define(template(*(inline(each, namespace=name) for each in "abcd")))
    assert stack.run()["phase"] == "Healthy"
    stack.run(state="absent")
    live = kube.get(NAMESPACE, name)
    assert (live["status"]["phase"], live["metadata"]["labels"]["name"]) == ("Active", name)


@pytest.mark.parametrize("binary", ["bin/helm", "helm4/bin/helm"])
def test_a_release_never_gets_to_hold_the_one_that_it_is_in(stack, lab, name, binary):
    stack.define(template(inline("a", namespace(name), namespace=name)))
    for __ in range(2):
        assert "take that Namespace out of the App" in stack.failure(helm_binary=lab.tools / binary)["msg"]
    assert stack.release("a") is None


def test_a_prune_that_would_take_another_task_along_keeps_it_or_is_refused(stack, audit, name):
    stack.define(template(inline("a", namespace(name), namespace="default"), inline("b", namespace=name, needs=["a"])))
    stack.run()
    stack.define(template(inline("b", namespace=name)))
    with audit.no_writes():
        assert f"names Namespace/{name}, but objects of task b would go" in confirmed_prune(stack, name)
    result = stack.run(prune_policy="prune")
    assert ([each["phase"] for each in result["orphans"]], stack.release("b").revision) == (["Deleted"], 1)
    assert (result["kept"], stack.data("b")) == ([f"Namespace/{name}"], {"key": "value"})


def test_a_task_is_installed_wherever_one_of_its_objects_is(stack, audit, name):
    held = f"{name}-held"
    guest = inline("b", json.dumps(CONFIG_MAP.new("b", held)), namespace=name, needs=["a"])
    stack.define(template(inline("a", namespace(held), namespace=name), guest))
    stack.run()
    stack.define(template({**guest, "dependsOn": []}))
    with audit.no_writes():
        assert f"Namespace/{held}, but objects of task b would go" in confirmed_prune(stack, held)


def test_an_application_is_installed_wherever_argo_cd_says(stack, name):
    held = f"{name}-held"
    app = blueprint(name, resources=json.dumps([{"kind": "ConfigMap", "namespace": held, "name": "facts"}]))
    stack.define(template(inline("a", namespace(held), namespace=name), web(needs=["a"])), app)
    stack.run()
    stack.define(template(web()), app)
    assert f"Namespace/{held}, but objects of task web would go" in confirmed_prune(stack, held)


def test_an_application_holds_the_ones_that_argo_cd_would_delete(stack, kube, name):
    app = blueprint("default", resources=json.dumps([{"kind": "Namespace", "name": name}]))
    stack.define(template(web(), inline("b", namespace=name)), app)
    stack.run()
    stack.define(template(inline("b", namespace=name)))
    assert f"Namespace/{name}, but objects of task b would go" in confirmed_prune(stack, name)
    result = stack.run(prune_policy="prune")
    assert ([each["phase"] for each in result["orphans"]], result["kept"]) == (["Deleted"], [f"Namespace/{name}"])
    assert kube.get(NAMESPACE, name)["status"]["phase"] == "Active"


@pytest.mark.parametrize("binary", ["bin/helm", "helm4/bin/helm"])
def test_correcting_a_failed_first_install_keeps_the_one_that_it_holds_and_no_more(stack, lab, kube, name, binary):
    held = f"{name}-held"
    stack.options["helm_binary"] = lab.tools / binary

    def define(*manifests, **steering):
        gate = job("gate", hook="post-install", **steering)
        stack.define(template(inline("a", "\n---\n".join([*manifests, gate]), namespace=name)))

    define(namespace(held, both="1", mistake="1"), config_map("a", both="x", mistake="x"), config_map("b"), fail="no")
    stack.failure()
    assert kube.get(CONFIG_MAP, "b", name)
    uid = kube.get(NAMESPACE, held)["metadata"]["uid"]
    define(namespace(held, both="1"), config_map("a", both="x"))
    assert stack.run()["phase"] == "Healthy"
    live = kube.get(NAMESPACE, held)
    assert (live["metadata"]["uid"], live["status"]["phase"]) == (uid, "Active")
    assert live["metadata"]["annotations"].keys() & {"both", "mistake"} == {"both"}
    assert (stack.data("a"), kube.get(CONFIG_MAP, "b", name)) == ({"both": "x"}, None)

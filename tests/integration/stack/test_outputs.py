"""Outputs reach their consumers, and secret ones nobody else."""

import base64
import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.names import STATE_NAMESPACE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import encoded
from tests.support import stacks as building
from tests.support.cluster import edit
from tests.support.stacks import config_map, from_config_map, from_secret, job, parameter, published, template


@pytest.mark.parametrize("binary", ["bin/helm", "helm4/bin/helm"])
def test_outputs_are_handed_on_and_a_second_run_neither_writes_nor_starts_helm(handoff, lab, audit, binary):
    text = '{{ fail "x" }} it\'s\n"two" lines'
    result = handoff.run(parameters={"text": text}, helm_binary=lab.tools / binary)
    assert (result["changed"], result["phase"], result["outputs"]) == (True, "Healthy", {"text": text})
    assert handoff.data("second") == {"key": text}
    shown = result["progress"]
    assert shown.index("task first: Healthy") < shown.index("task second: Progressing (Deploying)")
    with audit.no_writes():
        again = handoff.run(parameters={"text": text}, helm_binary="no-such-helm")
    assert (again["changed"], again["outputs"]) == (False, {"text": text})
    assert set(handoff.each(again, "action").values()) == {"unchanged"}
    handoff.run(state="absent", helm_binary=lab.tools / binary)
    assert (handoff.data("first"), handoff.info()) == (None, None)


def test_check_mode_plans_and_a_changed_output_redeploys_only_its_consumers(handoff, audit):
    with audit.no_writes():
        plan = handoff.run(check_mode=True)
    assert set(handoff.each(plan, "action").values()) == {"create"}
    assert (handoff.each(plan, "unknown_inputs")["second"], plan["unknown_outputs"]) == (["first.text"], ["text"])
    handoff.run()
    with audit.no_writes():
        plan = handoff.run(check_mode=True, parameters={"text": "bye"})
    expected = {"first": "update", "second": "update", "bystander": "unchanged"}
    assert handoff.each(plan, "action") == expected
    assert ("key: hello" in plan["diff"][0]["before"], "key: bye" in plan["diff"][0]["after"]) == (True, True)
    assert "inputs not known yet" in plan["diff"][1]["after"]
    assert handoff.each(handoff.run(parameters={"text": "bye"}), "action") == expected
    assert (handoff.data("second"), handoff.release("bystander").revision) == ({"key": "bye"}, 1)


def test_an_output_that_its_consumer_refused_can_be_corrected(stack, task, name):
    outputs = [from_config_map("port", "a", namespace=name)]
    config = {"manifests": config_map("b", key="{{ .Values.port | quote }}")}
    stack.define(
        template(
            task("a", config_map("a", key="{{ .Values.port | quote }}"), outputs=outputs),
            building.referring("b", "server", needs=["a"], parameters={"port": "{{ .Outputs.a.port }}"}),
            parameters=[parameter("port")],
        ),
        building.document(
            "App", "server", defaultNamespace=name, config=config, parameters=[parameter("port", "number")]
        ),
    )
    for __ in range(2):
        assert "parameter port is '80a'" in stack.failure(parameters={"port": "80a"})["msg"]
    assert (stack.run(parameters={"port": "80"})["phase"], stack.data("b")) == ("Healthy", {"key": "80"})


def test_a_secret_output_stays_hidden_when_a_public_one_takes_its_name(stack, task, kube, name):
    kube.create(kinds.NAMESPACE, kinds.NAMESPACE.new(name))
    kube.create(kinds.SECRET, kinds.SECRET.new("login", name, data=encoded({"key": "first-s3cret"})))

    def define(source, where):
        producer = task("a", outputs=[source("x", where, namespace=name)], timeout="5s")
        stack.define(template(producer, publishedOutputs=[published("x", "a")]))

    define(from_secret, "login")
    stack.run()
    define(from_config_map, "missing")
    assert (stack.failure()["outputs"], stack.info()["outputs"]) == ({}, {})
    define(from_config_map, "a")
    assert stack.run()["outputs"] == {"x": "value"}


def test_a_secret_output_is_followed_and_never_shown(stack, task, kube, name):
    kube.create(kinds.NAMESPACE, kinds.NAMESPACE.new(name))
    kube.create(kinds.SECRET, kinds.SECRET.new("login", name, data=encoded({".key": "first-s3cret"})))
    user = config_map("user", key="{{ .Outputs.vault.key | b64enc }}")

    def define(*more):
        producer = task("vault", outputs=[from_secret("key", "login", ".key", name)])
        tasks = producer, task("user", user, needs=["vault"]), *more
        stack.define(template(*tasks, publishedOutputs=[published("key", "vault")]))

    define()
    results = [stack.run(), stack.info()]
    edit(kube, kinds.SECRET, "login", {"data": encoded({".key": "second-s3cret"})}, name)
    results += [stack.run(check_mode=True), stack.run()]
    assert stack.each(results[-1], "action") == {"vault": "unchanged", "user": "update"}
    assert stack.data("user") == encoded({"key": "second-s3cret"})
    assert (results[-1]["outputs"], results[-1]["sensitive_outputs"]) == ({}, ["key"])
    assert stack.run(return_sensitive_outputs=True)["outputs"] == {"key": "second-s3cret"}
    assert stack.info(return_sensitive_outputs=True)["outputs"] == {"key": "second-s3cret"}

    define(task("leaky", job("leaky", fail="bad key {{ .Outputs.vault.key }}"), needs=["vault"]))
    results += [stack.failure(), kube.get(kinds.CONFIG_MAP, f"stack-{name}", STATE_NAMESPACE)]
    assert "bad key ********" in results[-2]["msg"]
    for secret in ("first-s3cret", "second-s3cret"):
        assert secret not in json.dumps(results)
        assert base64.b64encode(secret.encode()).decode() not in json.dumps(results)


def test_an_output_that_never_comes_or_is_cluster_scoped(stack, task, name):
    stack.define(template(task("a", outputs=[from_config_map("x", "a", "absent", name)], timeout="2s")))
    assert f"ConfigMap {name}/a: no {{.data.absent}} for output x" in stack.failure()["msg"]
    source = {"apiVersion": "v1", "kind": "Node", "namespace": name, "name": "gpu-01", "jsonPath": "{.kind}"}
    stack.define(template(task("a", outputs=[{"name": "x", "fromResource": source}])))
    assert "cluster-scoped" in stack.refusal()

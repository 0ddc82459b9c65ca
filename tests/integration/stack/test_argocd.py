import json

import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.argo_child import APPLICATION
from tests.support.stacks import blueprint, deployment, from_config_map, inline, published, template, web


def test_a_passing_degraded_is_waited_through_and_a_change_is_waited_for(stack, kube, audit, name):
    stack.define(template(web(), inline("after", namespace=name, needs=["web"])), blueprint(name, degraded_seconds=1))
    result = stack.run()
    assert any("Synced and Degraded" in line for line in result["progress"])
    spec = kube.get(APPLICATION, f"{name}-web", "argocd")["spec"]
    assert spec["destination"] == {"server": "https://kubernetes.default.svc", "namespace": name}
    assert spec["source"]["targetRevision"] == "main"
    with audit.no_writes():
        assert not stack.run()["changed"]

    stack.define(template(web(parameters={"revision": "v2"})), blueprint(name))
    stack.run()
    status = kube.get(APPLICATION, f"{name}-web", "argocd")["status"]
    assert status["sync"]["comparedTo"]["source"]["targetRevision"] == "v2"
    stack.run(state="absent")
    assert kube.get(APPLICATION, f"{name}-web", "argocd") is None


def test_a_field_that_is_taken_out_is_waited_for_too(stack, kube, name):
    app = blueprint(name)
    stack.define(template(web()), app)
    stack.run()
    del app["spec"]["template"]["spec"]["source"]["targetRevision"]
    stack.define(template(web()), app)
    assert any("Argo CD has not seen the change yet" in line for line in stack.run()["progress"])
    status = kube.get(APPLICATION, f"{name}-web", "argocd")["status"]
    assert "targetRevision" not in status["sync"]["comparedTo"]["source"]


def test_a_lasting_degraded_fails_with_its_pods_logs_and_a_retry_asks_for_a_sync(stack, kube, audit, name):
    # The stand-in deploys nothing, but reports a Deployment of this name.
    kube.create(kinds.NAMESPACE, kinds.NAMESPACE.new(name))
    synced = yaml.safe_load(deployment(f"{name}-web", fail="cannot bind port"))
    kube.create(kinds.DEPLOYMENT, {**synced, "metadata": {**synced["metadata"], "namespace": name}})
    stack.define(template(web(timeout="1500ms")), blueprint(name, fail="image not found"))
    message = stack.failure()["msg"]
    assert "Synced and Degraded; image not found" in message
    assert "| cannot bind port" in message
    # Argo CD may write between our read and our request for a sync, which is then refused and repeated.
    with audit.requests(conflicts=False) as requests:
        assert stack.each(stack.failure(retry=["all"]), "action") == {"web": "update"}
    assert len([uri for verb, uri in requests if verb == "patch" and "/applications/" in uri]) == 2


def test_without_automated_sync_it_syncs_and_outputs_come_only_from_where_it_deployed(stack, kube, name):
    kube.create(kinds.NAMESPACE, kinds.NAMESPACE.new(name))
    kube.create(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("facts", name, data={"key": "found"}))
    tasks = template(
        web(outputs=[from_config_map("x", "facts", namespace=name)]), publishedOutputs=[published("x", "web")]
    )
    stack.define(tasks, blueprint("elsewhere", automated=False))
    assert "OutputNamespaceNotAllowed" in stack.failure()["msg"]
    assert stack.run(check_mode=True)["outputs"] == {}
    assert "OutputNamespaceNotAllowed" in stack.failure()["msg"]
    resources = json.dumps([{"kind": "ConfigMap", "namespace": name, "name": "facts"}])
    stack.define(tasks, blueprint("elsewhere", automated=False, resources=resources))
    assert stack.run()["outputs"] == {"x": "found"}

import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import encoded
from tests.support.stacks import (
    config_map,
    deployment,
    document,
    from_config_map,
    inline,
    sample,
    template,
    write_chart,
)

ORIGINAL = "https://charts.invalid/stable"


def chart_task(name, **chart):
    config = {"chart": {"name": name, "version": "1.0.0", "repoURL": ORIGINAL, **chart}, "values": "word: app"}
    return inline("a", namespace=name, config=config)


@pytest.fixture
def mirror(lab):
    return lambda *urls: [{"url": url, "mirror": lab.charts_url, "ca_cert": lab.ca_file} for url in urls]


@pytest.mark.parametrize("address", ["private_charts_url", "oci_url"])
def test_a_chart_comes_from_a_mirror_with_a_login(stack, lab, name, tmp_path, address):
    lab.publish_chart(write_chart(tmp_path, name, config_map("a", key="{{ .Values.word }}")))
    stack.define(template(chart_task(name)))
    repository = {"url": ORIGINAL, "mirror": getattr(lab, address), "ca_cert": lab.ca_file}
    assert "cannot fetch chart" in stack.failure(chart_repositories=[repository])["msg"]
    login = {"username": lab.chart_username, "password": lab.chart_password}
    result = stack.run(chart_repositories=[{**repository, **login}])
    assert stack.data("a") == {"key": "app"}
    assert lab.chart_password not in json.dumps(result)


def test_a_local_chart_is_upgraded_with_its_crds_when_it_is_edited(stack, kube, name, tmp_path):
    def publish(*fields):
        schema = {"type": "object", "properties": {field: {"type": "string"} for field in fields}}
        version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
        spec = {"group": f"{name}.example.com", "scope": "Cluster", "names": {"kind": "Thing", "plural": "things"}}
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"things.{name}.example.com"},
            "spec": {**spec, "versions": [version]},
        }
        thing = f"apiVersion: {name}.example.com/v1\nkind: Thing\nmetadata:\n  name: a\n"
        thing += "".join(f"{field}: {{{{ .Values.word }}}}\n" for field in fields)
        return write_chart(tmp_path, name, thing, crds=json.dumps(definition))

    stack.define(template(chart_task(name)))
    override = {"task": "a", "chart": {"path": publish("old")}, "values": {"word": "override"}}
    overrides = [{**override, "refresh_crds": True, "disable_openapi_validation": True}]
    stack.run(overrides=overrides)
    assert not stack.run(overrides=overrides, helm_binary="no-such-helm")["changed"]
    publish("old", "new")
    assert stack.run(overrides=overrides)["changed"]
    assert kube.get(kube.kind(f"{name}.example.com/v1", "Thing"), "a")["new"] == "override"


def test_the_starter_sample(stack, kube):
    result = stack.run(src=sample("starter"), name="starter-stack")
    greeting = "Hello from my first Stack"
    assert (result["phase"], result["outputs"]) == ("Healthy", {"greeting": greeting})
    assert kube.get(kinds.CONFIG_MAP, "starter-frontend", "stack-starter")["data"] == {"backendGreeting": greeting}
    stack.run(name="starter-stack", state="absent")


def test_the_dynamo_sample(stack, lab, kube, mirror, name, tmp_path):
    stack.options |= {"src": sample("nvidia-dynamo"), "parameters": {"namespace": name}}
    lab.publish_chart(write_chart(tmp_path, "dynamo-platform", deployment("operator"), "1.6.2"))
    stack.run(chart_repositories=mirror("https://helm.ngc.nvidia.com/nvidia/ai-dynamo"))
    assert stack.release("runtime").values["global"]["nats"] == {"install": True}
    assert kube.get(kinds.DEPLOYMENT, "operator", name)["status"]["availableReplicas"] == 1


def test_the_saturn_sample(stack, lab, mirror, name, tmp_path):
    stack.options |= {"src": sample("saturn"), "default_namespace": name}
    stack.options |= {"chart_repositories": mirror("oci://ghcr.io/saturncloud/charts")}
    lab.publish_chart(write_chart(tmp_path, "saturn-helm-operator", config_map(name, a="b"), "2026.06.01-1"))
    result = stack.run(parameters={"bootstrapToken": "activation-token"})
    assert (result["phase"], "activation-token" in json.dumps(result)) == ("Healthy", False)
    changed = stack.run(parameters={"bootstrapToken": "activation-token", "nodeRole": "system"})
    assert stack.each(changed, "action") == {"helm": "update", "bash": "update"}
    stack.run(state="absent")


def test_the_run_ai_sample_with_stand_ins_for_its_missing_apps(stack, lab, kube, mirror, name, tmp_path):
    folder = sample("run-ai-tenant")
    assert "runai-step-02-discover, which was not found" in stack.refusal(src=folder)
    facts = {"fqdn": "cp.example.com", "clusterdomain": "t.example.com", "uid": "u-1", "clientsecret": "s3cret-1"}
    secrets = [
        kinds.SECRET.new("runai-tenant-facts", "runai", data=encoded({**facts, "customcaenabled": "true"})),
        kinds.SECRET.new("runai-reg-creds-host", "runai", data=encoded({".dockerconfigjson": '{"auths": {}}'})),
    ]
    manifests = {
        "02-discover": "\n---\n".join(map(json.dumps, secrets)),
        "01-registry-secret": config_map("registry", key="{{ .Values.dockerConfigJson | quote }}"),
        "10-verify-cluster": config_map("verify", key="value"),
    }
    stack.define(
        *(
            document("App", f"runai-step-{step}", defaultNamespace="runai", config={"manifests": text})
            for step, text in manifests.items()
        )
    )
    lab.publish_chart(write_chart(tmp_path, "kube-prometheus-stack", deployment(name), "87.17.0"))
    lab.publish_chart(write_chart(tmp_path, "runai-cluster", deployment(name), "2.26.4"))
    urls = (
        "https://prometheus-community.github.io/helm-charts",
        "https://runai.jfrog.io/artifactory/api/helm/run-ai-charts",
    )
    stack.options |= {"src": [folder, stack.options["src"]], "chart_repositories": mirror(*urls)}
    assert len(stack.each(stack.run(check_mode=True), "unknown_inputs")["cluster"]) == 5
    result = stack.run()
    values = find_release(kube, f"{name}-cluster", "runai").values
    assert values["controlPlane"] == {"url": "cp.example.com", "clientSecret": "s3cret-1"}
    assert (values["global"]["customCA"], "s3cret-1" in json.dumps(result)) == ({"enabled": True}, False)
    assert not stack.run()["changed"]
    stack.run(state="absent")


def test_a_chart_that_cannot_be_fetched_is_refused_before_the_first_write(stack, mirror, audit, name):
    stack.define(template(inline("first", namespace=name), {**chart_task(name), "dependsOn": ["first"]}))
    with audit.no_writes():
        assert "task a: cannot fetch chart" in stack.refusal(chart_repositories=mirror(ORIGINAL))


def test_a_chart_that_an_output_chooses_is_fetched_once_that_is_known(stack, lab, mirror, name, tmp_path):
    lab.publish_chart(write_chart(tmp_path, name, config_map("a", key="value")))
    outputs = [from_config_map("version", "first", namespace=name)]
    first = inline("first", config_map("first", key="1.0.0"), namespace=name, outputs=outputs)
    stack.define(template(first, {**chart_task(name, version="{{ .Outputs.first.version }}"), "dependsOn": ["first"]}))
    assert stack.run(chart_repositories=mirror(ORIGINAL))["phase"] == "Healthy"

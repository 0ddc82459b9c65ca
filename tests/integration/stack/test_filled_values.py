"""What a Job or a controller fills in outlives upgrades and repairs, and what does change is in the diff."""

import base64
import gzip
import json

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.names import STATE_NAMESPACE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import CONFIG_MAP, DEPLOYMENT, SECRET, Kind
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import encoded, secret_data
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.render import digest_of
from tests.support.cluster import edit, existing
from tests.support.stacks import config_map, deployment, job, joined, parameter, template, write_chart

WEBHOOKS = Kind(
    "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", False
)
FILLED = encoded({"key": "made-by-a-job"})
BUNDLE = encoded({"ca": "an authority"})["ca"]
SETTINGS = config_map("settings", tag="{{ .Values.tag }}")


def secret(name, **body):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, **body}


def diff_of(result):
    return {
        each["after_header"]: (yaml.safe_load(each["before"]), yaml.safe_load(each["after"])) for each in result["diff"]
    }


@pytest.fixture
def define(stack, task):
    def define(*manifests):
        stack.define(template(task("a", joined(SETTINGS, *manifests)), parameters=[parameter("tag", defaultValue="a")]))

    return define


@pytest.mark.usefixtures("each_helm")
def test_empty_values_stay_filled_through_an_upgrade_a_repair_and_a_retry(stack, define, kube, audit, name):
    client = {"service": {"name": "missing", "namespace": name}, "caBundle": "Cg=="}
    hook = {
        "name": f"{name}.example.com",
        "clientConfig": client,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    secrets = {"empty": {"data": {"key": ""}}, "text": {"stringData": {"key": "", "own": "x"}}, "bare": {"data": None}}
    define(
        *(secret(called, **body) for called, body in secrets.items()),
        config_map("facts", key='""'),
        WEBHOOKS.new(name, webhooks=[hook]),
        job("fill"),
    )
    stack.run()
    for called in secrets:
        edit(kube, SECRET, called, {"data": FILLED}, name)
    edit(kube, CONFIG_MAP, "facts", {"data": {"key": "found"}}, name)
    edit(kube, WEBHOOKS, name, {"webhooks": [{**hook, "clientConfig": {**client, "caBundle": BUNDLE}}]})

    def versions():
        found = [*(kube.get(SECRET, each, name) for each in secrets), kube.get(CONFIG_MAP, "facts", name)]
        return [each["metadata"]["resourceVersion"] for each in [*found, kube.get(WEBHOOKS, name)]]

    filled = versions()
    stack.options["parameters"] = {"tag": "b"}
    assert list(diff_of(stack.run())) == [f"task a (release {name}/{name}-a)"]
    assert (stack.data("settings"), versions()) == ({"tag": "b"}, filled)
    edit(kube, CONFIG_MAP, "settings", {"data": {"tag": "by hand"}}, name)
    assert list(diff_of(stack.run())) == [f"ConfigMap settings of release {name}/{name}-a"]
    stack.run(retry=["a"])
    assert (stack.data("settings"), versions()) == ({"tag": "b"}, filled)
    with audit.no_writes():
        assert not stack.run()["changed"]
    record = gzip.decompress(base64.b64decode(secret_data(stack.release("a").secret)["release"])).decode()
    assert FILLED["key"] not in record
    stack.run(state="absent")


@pytest.mark.parametrize("body", [{"data": encoded({"own": "x"})}, {}], ids=["the key", "all data"])
def test_a_filled_value_stays_when_its_placeholder_is_dropped(stack, define, kube, audit, name, body):
    define(secret("made", data={"key": ""}))
    stack.run()
    edit(kube, SECRET, "made", {"data": FILLED}, name)
    define(secret("made", **body))
    stack.run()
    assert kube.get(SECRET, "made", name)["data"] == {**FILLED, **body.get("data", {})}
    with audit.no_writes():
        assert not stack.run()["changed"]


@pytest.mark.usefixtures("each_helm")
def test_what_a_job_replaced_stays_until_its_manifest_changes_or_a_retry(stack, define, kube, name):
    def declare(password, **steering):
        workload = yaml.safe_load(deployment("web"))
        workload["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "HOST", "value": "unknown"}]
        define(
            secret("login", stringData={"key": password}),
            config_map("facts", key="tbd", own="x"),
            workload,
            job("fill", **steering),
        )
        return workload["spec"]["template"]

    def values():
        [container] = kube.get(DEPLOYMENT, "web", name)["spec"]["template"]["spec"]["containers"]
        return secret_data(kube.get(SECRET, "login", name))["key"], stack.data("facts"), container["env"][0]["value"]

    pod = declare("change-me", fail="not yet")
    assert "JobFailed" in stack.failure()["msg"]
    pod["spec"]["containers"][0]["env"][0]["value"] = "1e3"
    edit(kube, SECRET, "login", {"data": FILLED}, name)
    edit(kube, CONFIG_MAP, "facts", {"data": {"key": "found"}}, name)
    edit(kube, DEPLOYMENT, "web", {"spec": {"template": pod}}, name)
    declare("change-me")
    stack.run()
    filled = values()
    edit(kube, CONFIG_MAP, "facts", {"data": {"own": "by hand"}}, name)
    stack.options["parameters"] = {"tag": "b"}
    before, after = diff_of(stack.run())[f"ConfigMap facts of release {name}/{name}-a"]
    assert (before["data"], after["data"]) == ({"own": "by hand"}, {"own": "x"})
    assert values() == filled == (b"made-by-a-job", {"key": "found", "own": "x"}, "1e3")

    declare("chosen")
    assert "chosen" not in json.dumps(stack.run()["diff"])
    assert values() == (b"chosen", *filled[1:])
    shown = diff_of(stack.run(retry=["a"]))
    assert {f"{each} of release {name}/{name}-a" for each in ("ConfigMap facts", "Deployment web")} < shown.keys()
    assert values() == (b"chosen", {"key": "tbd", "own": "x"}, "unknown")


def test_what_an_earlier_release_accepted_of_a_whole_object_is_no_reason_to_deploy(stack, define, kube, audit, name):
    define(config_map("facts", key="tbd"))
    stack.run()
    edit(kube, CONFIG_MAP, "facts", {"data": {"key": "found"}}, name)
    digest = digest_of([f"ConfigMap facts of release {name}/{name}-a", {"data": {"key": "found"}, "metadata": {}}])
    settled = base64.b64encode(gzip.compress(json.dumps({"a": digest}).encode())).decode()
    edit(kube, SECRET, f"stack-{name}", {"data": {"settled": settled}}, STATE_NAMESPACE)
    with audit.no_writes():
        assert not stack.run()["changed"]
    stack.run(parameters={"tag": "b"})
    assert stack.data("facts") == {"key": "found"}


def test_the_value_of_a_failed_revision_does_not_pass_for_a_jobs_work(stack, define):
    define(job("fill", fail="not yet"))
    stack.failure()
    define(job("fill"), job("gate", hook="post-upgrade", fail="no"))
    stack.failure(parameters={"tag": "b"})
    assert stack.data("settings") == {"tag": "b"}
    define(job("fill"))
    stack.run()
    assert stack.data("settings") == {"tag": "a"}


def test_the_diff_shows_masked_what_a_chart_changes_in_its_objects(stack, task, kube, audit, name, tmp_path):
    def publish(*manifests):
        random = (
            "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {key: k{{ randAlpha 20 }}, own: x}}"
        )
        return write_chart(tmp_path, "app", joined(random, *manifests))

    stack.define(
        template(task("a", config={"chart": {"name": "app", "version": "1.0.0", "repoURL": "https://x.invalid"}}))
    )
    stack.options["overrides"] = [{"task": "a", "chart": {"path": publish(config_map("old", key="x"))}}]
    stack.run()
    publish(config_map("new", key="x"))
    with audit.no_writes():
        before, after = diff_of(stack.run(check_mode=True))[f"objects of task a (release {name}/{name}-a)"]
    assert before == {
        "Secret login": {"data.key": "(hidden)"},
        "ConfigMap old": {"exists": True},
        "ConfigMap new": {"exists": False},
    }
    assert after["Secret login"] == {"data.key": "(hidden, changed)"}


def test_refreshing_a_charts_crds_leaves_an_injected_bundle(stack, task, kube, lab, name, tmp_path):
    kind = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)
    client = {"service": {"name": "missing", "namespace": name}, "caBundle": ""}
    spec = {
        "group": f"{name}.example.com",
        "scope": "Cluster",
        "names": {"kind": "Thing", "plural": "things"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        ],
        "conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}},
    }
    definition = kind.new(f"things.{name}.example.com", spec=spec)
    chart = write_chart(tmp_path, "app", config_map("a", key="x"), crds=json.dumps(definition))
    stack.define(
        template(task("a", config={"chart": {"name": "app", "version": "1.0.0", "repoURL": "https://x.invalid"}}))
    )
    client["caBundle"] = bundle = base64.b64encode(lab.ca_file.read_bytes()).decode()
    with existing(kube, kind, definition):
        stack.run(overrides=[{"task": "a", "chart": {"path": chart}, "refresh_crds": True}])
        live = kube.get(kind, f"things.{name}.example.com")
    assert live["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"] == bundle

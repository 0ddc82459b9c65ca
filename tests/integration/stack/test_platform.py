import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.api import load_stack
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.on_platform.objects import (
    INSTANCE,
    TEMPLATE_RESOURCES,
)
from tests.support.running import ROOT
from tests.support.stacks import (
    config_map,
    document,
    from_config_map,
    from_secret,
    inline,
    parameter,
    published,
    referring,
    template,
)


@pytest.fixture
def login(lab):
    return {"host": lab.platform_url, "api_key": lab.platform_key, "ca_cert": str(lab.ca_file)}


@pytest.fixture
def api(login, lab_environment):
    with connect(login, Run()) as client:
        yield client


@pytest.fixture
def define(stack, login, name):
    stack.options |= {**login, "engine": "platform", "project": "research", "destination": {"virtual_cluster": "nlp"}}

    def define(*more, **steering):
        outputs = [from_config_map("host", "db"), from_secret("key", "db")]
        body = template(
            referring("db", name, parameters={"size": "{{ .Values.size }}"}, outputs=outputs, timeout="10m"),
            inline("web", needs=["db"], spec={"wait": False}),
            *more,
            name=name,
            parameters=[parameter("size", "number", defaultValue="1"), parameter("login", "password")],
            publishedOutputs=[published("host", "db"), published("key", "db")],
        )
        body["metadata"]["annotations"] = {f"lab.gpufleet.io/{key}": value for key, value in steering.items()}
        stack.define(body, document("App", name, config={"chart": {}, "manifests": config_map("db", key="value")}))

    return define


def writes(lab, since):
    return [each for each in lab.platform_requests()[since:] if each[0] != "GET" and not each[1].endswith("/selves")]


def test_it_applies_waits_reads_outputs_and_then_writes_nothing(stack, define, api, lab, name):
    define()
    stack.options["parameters"] = {"size": "2", "login": "hunter2-login"}
    start = len(lab.platform_requests())
    plan = stack.run(check_mode=True, task_timeout="15m")
    assert (stack.each(plan, "action"), writes(lab, start)) == ({"db": "create", "web": "create"}, [])

    result = stack.run(task_timeout="15m")
    assert (result["phase"], result["outputs"], result["sensitive_outputs"]) == (
        "Healthy",
        {"host": "db-host"},
        ["key"],
    )
    assert "task web: Healthy" in result["progress"]
    assert not [secret for secret in ("hunter2-login", "db-key") if secret in json.dumps(result)]
    spec = api.get(INSTANCE, name, "p-research")["spec"]
    assert (spec["parameters"]["size"], spec["defaults"]) == (2, {"taskTimeout": "15m0s"})

    start = len(lab.platform_requests())
    again = stack.run(task_timeout="15m", return_sensitive_outputs=True)
    assert (again["changed"], again["outputs"]["key"], writes(lab, start)) == (False, "db-key", [])
    del stack.options["parameters"]
    assert 't1["web: Healthy"]' in stack.info(mermaid=True)["mermaid"]
    assert stack.run(state="absent")["changed"]
    assert (stack.info(), stack.run(state="absent")["changed"]) == (None, False)


def test_both_engines_give_the_same_fields(stack, define, modules, name):
    define()
    native = modules.run("stack_instance", name=name, src=ROOT / "examples/stacks/tools", check_mode=True)
    result = stack.run()
    assert result.keys() == native.keys()
    assert result["tasks"][0].keys() == native["tasks"][0].keys() - {"unknown_inputs"}


def test_an_edited_template_is_waited_for_and_orphans_are_reported(stack, define):
    define()
    stack.run()
    define(inline("extra"))
    assert stack.each(stack.run(), "phase")["extra"] == "Healthy"
    assert not stack.run()["changed"]
    define()
    assert [each["name"] for each in stack.run()["orphans"]] == ["extra"]
    assert stack.run(prune_policy="prune")["orphans"] == []


def test_an_empty_value_that_has_a_meaning_is_an_edit(stack, define):
    def run(policy, context):
        source = {"repoURL": "https://git.invalid/apps", "path": "web"}
        synced = {
            "name": "synced",
            "argoCDApplication": {"template": {"spec": {"source": source, "syncPolicy": policy}}},
        }
        define(synced, inline("script", config={"bash": {"script": "true", "securityContext": context}}))
        return stack.run()["changed"]

    automatic, confined = {"automated": {}}, {"allowPrivilegeEscalation": False}
    assert run({}, {})
    assert run(automatic, {})
    assert not run({"automated": {"prune": False}}, {})
    assert run(automatic, confined)
    assert not run(automatic, confined)
    assert run({}, confined)


def test_a_failure_shows_the_withheld_cause_and_a_retry_is_passed_on(stack, define):
    cd = {"name": "cd", "argoCDApplication": {"template": {"spec": {"source": {"path": "x"}}}}}
    define(cd, **{"fail.db": "disk full", "log.db": "writing", "fail.cd": "bad sync"})
    result = stack.failure()
    assert (result["phase"], stack.each(result, "phase")) == (
        "Degraded",
        {"db": "Failed", "web": "Waiting", "cd": "Failed"},
    )
    assert ("disk full" in result["msg"], "| writing" in result["msg"]) == (True, True)
    define(cd, **{"fail.db": "disk full", "fail.cd": None})
    result = stack.failure(retry=["cd", "db"])
    assert stack.each(result, "phase")["cd"] == "Healthy"
    assert "does not retry failed app task db" in result["warnings"][0]


@pytest.mark.parametrize(
    ("steering", "options", "expected"),
    [
        ({"blocked.db": "InvalidConnector"}, {}, "task db is Blocked (InvalidConnector)"),
        ({"blocked.db": "DestinationNotReady"}, {"timeout": 1}, "gave up waiting"),
        ({"pending": "FeatureNotAllowed"}, {}, "is Pending (FeatureNotAllowed"),
        ({}, {"destination": {"cluster": "missing"}}, "DestinationNotFound"),
    ],
)
def test_pending_and_blocked_end_the_wait_unless_they_clear_unaided(stack, define, steering, options, expected):
    define(**steering)
    result = stack.failure(**options)
    assert (result["phase"], expected in result["msg"]) == ("Pending", True)


@pytest.mark.parametrize(("prefix", "namespace"), [(None, "loft-p-research"), ("team-", "team-research")])
def test_the_project_prefix_is_asked_for(stack, define, api, lab, name, prefix, namespace):
    define()
    with lab.platform_project_prefix(prefix):
        stack.run()
    assert api.get(INSTANCE, name, namespace)


def test_a_template_that_is_already_there_is_used_checked_and_not_overwritten(stack, define, api, name):
    define()
    api.create(TEMPLATE_RESOURCES["StackTemplate"], template(inline("own"), name=name, parameters=[parameter("size")]))
    assert "set adopt: true" in stack.refusal()
    del stack.options["src"]
    assert "Did you mean size?" in stack.refusal(template_ref=name, parameters={"sise": 1})
    assert "was not found" in stack.refusal(template_ref="nowhere")
    assert stack.each(stack.run(template_ref=name), "phase") == {"own": "Healthy"}
    assert "cannot change" in stack.refusal(template_ref=name, destination={"cluster": "other"})


def test_the_native_engine_can_read_a_template_and_its_apps_from_the_platform(stack, define, api, name):
    define()
    stack.run()
    loaded = load_stack({"name": "copy", "template_ref": name}, kube=api)
    assert (list(loaded.tasks), loaded.library.find("App", name).origin) == (["db", "web"], "in the cluster")


def test_what_the_platform_cannot_do_is_refused_before_any_write(stack, define, lab, name):
    start = len(lab.platform_requests())
    define(*(inline(f"t{n}") for n in range(19)))
    assert "the Platform takes 20" in stack.refusal()
    define(referring("lost", "nowhere"))
    assert "App nowhere, which was not found" in stack.refusal()
    define({"name": "cd", "argoCDApplication": {"template": {"spec": {"source": {"path": "x"}}}}})
    assert "give its health_checks a namespace" in stack.refusal(
        health_checks=[{"task": "cd", "kind": "Pod", "condition": "a"}]
    )
    define()
    checks = [{"task": "db", "kind": "Pod", "condition": "a"}]
    assert "set project" in stack.refusal(health_checks=checks, project=None)
    assert "cannot honour values in overrides" in stack.refusal(overrides=[{"task": "db", "values": {"a": 1}}])
    assert "use usernameRef" in stack.refusal(chart_repositories=[{"url": "https://a.invalid", "username": "me"}])
    assert "its App has none" in stack.refusal(overrides=[{"task": "db", "chart": {"version": "2.0.0"}}])
    assert "set destination" in stack.refusal(destination=None)
    assert "set project" in stack.refusal(project=None)
    assert "is not the management API" in stack.refusal(host=None, api_key=None, ca_cert=None)
    assert writes(lab, start) == []


def test_a_project_is_not_read_as_the_native_engines_state(modules):
    assert "project is for engine: platform" in modules.refusal("stack_instance_info", project="research")


def test_mirrors_and_overrides_reach_only_this_instance(stack, define, api, name):
    chart = {"name": "web", "version": "1.0.0", "repoURL": "https://charts.invalid/stable", "password": "original"}
    tasks = referring("shared", name), inline("own", config={"chart": chart})
    stack.define(template(*tasks, name=name), document("App", name, config={"chart": chart}))
    options = {
        "chart_repositories": [{"url": "https://charts.invalid", "mirror": "oci://mirror.invalid"}],
        "overrides": [{"task": "shared", "chart": {"version": "2.0.0"}, "namespace": "other", "wait": True}],
    }
    assert (stack.run(**options)["phase"], stack.run(**options)["changed"]) == ("Healthy", False)
    shared, own = (each["app"] for each in api.get(INSTANCE, name, "p-research")["spec"]["template"]["tasks"])
    apps, moved = TEMPLATE_RESOURCES["App"], {"name": "web", "repoURL": "oci://mirror.invalid/stable"}
    copy = api.get(apps, shared["templateRef"]["name"])["spec"]
    assert copy["config"]["chart"] == {**moved, "version": "2.0.0"}
    assert (copy["defaultNamespace"], copy["wait"]) == ("other", True)
    assert own["template"]["spec"]["config"]["chart"] == {**moved, "version": "1.0.0"}

    stack.run()
    assert api.get(INSTANCE, name, "p-research")["spec"]["templateRef"] == {"name": name}
    stack.run(state="absent")
    assert api.get(apps, shared["templateRef"]["name"]) is None
    assert api.get(apps, name)["spec"]["config"]["chart"] == chart


def test_health_checks_are_read_through_the_platforms_proxy(stack, define, lab):
    define()
    node = {"task": "db", "kind": "Node", "name": "gpu-01"}
    start = len(lab.platform_requests())
    result = stack.run(health_checks=[{**node, "condition": "status.allocatable.\"nvidia.com/gpu\" == '8'"}])
    assert result["phase"] == "Healthy"
    assert "starts web without waiting for health_checks" in result["warnings"][0]
    through_proxy = ("GET", "/kubernetes/project/research/virtualcluster/nlp/api/v1/nodes/gpu-01")
    assert through_proxy in lab.platform_requests()[start:]

    message = stack.refusal(health_checks=[{**node, "condition": "spec.unschedulable"}], timeout=2)
    assert "task db is Failed (Timeout)" in message
    assert "spec.unschedulable does not hold for gpu-01" in message

import copy
import functools

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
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

PRODUCER = inline("db", outputs=[from_config_map("host", "db")])
APP = document("App", "web", config={"manifests": config_map("web", key="value")})


def consumer(expression, needs=("db",)):
    return inline("web", config_map("web", key=expression), needs=needs)


def reading(**changes):
    output = from_config_map("host", "db")
    return inline("db", outputs=[{**output, "fromResource": {**output["fromResource"], **changes}}])


def test_a_cycle_is_printed_as_its_path(refusal):
    tasks = inline("a", needs=["b"]), inline("b", needs=["c"]), inline("c", needs=["a"]), inline("d", needs=["a"])
    assert "a -> b -> c -> a" in refusal(template(*tasks))


@pytest.mark.parametrize(
    ("tasks", "expected"),
    [
        ([], "from 1 to 500"),
        ([{"name": f"t{n}"} for n in range(501)], "has 501 tasks"),
        ([inline("a"), inline("a")], "duplicate name a"),
        ([inline("Big")], "is not a valid name"),
        ([inline("a", needs=["a"])], "a -> a"),
        ([PRODUCER, inline("a", needs=["bd"])], "unknown task bd. Did you mean db?"),
        ([inline("a", dependOn=[])], "Did you mean dependsOn?"),
        ([inline("a", when="no")], "when is not a known field"),
        ([inline("a", dependsOn="b")], "dependsOn is text; it must be a list"),
        ([inline("a", timeout=10)], "is not a duration"),
        ([{"name": "a"}], "exactly one of app, argoCDApplication, and has none"),
        ([{**inline("a"), "argoCDApplication": {"templateRef": {"name": "x"}}}], "has app and argoCDApplication"),
        ([{"name": "a", "app": {**inline("a")["app"], "templateRef": {"name": "web"}}}], "template and templateRef"),
        ([{"name": "a", "app": {**inline("a")["app"], "parameters": {"x": 1}}}], "only beside templateRef"),
        ([referring("a", "wbe")], "App wbe, which was not found; add its file to src. Did you mean web?"),
        ([referring("a", "w{{ 1 }}")], "App w1, which was not found"),
        ([referring("a", "web", kind="argoCDApplication")], "ArgoCDApplicationTemplate web, which was not found"),
        ([inline("a", config={"manifests": "x", "bash": {"script": "x"}})], "has manifests and bash"),
        ([inline("a", config={"chart": {}})], "exactly one of chart, manifests, bash"),
        ([inline("a", config={"chart": {"name": "x"}})], "has no repoURL"),
        ([inline("a", config={"manifests": "x", "values": {"a": 1}})], "write it as a | block"),
        ([inline("a", "kind: [")], "config.manifests, line 2"),
        ([inline("a", "kind: ConfigMap")], "without apiVersion, kind or metadata"),
        ([inline("a", spec={"releaseName": "x" * 54})], "shorten it to 53"),
        ([inline("a", namespace="", spec={"releaseName": "x"})], "needs defaultNamespace"),
        ([inline(name, spec={"releaseName": "x"}) for name in "ab"], "tasks a and b both install release demo/x"),
        ([PRODUCER, inline("a", needs=["db"], spec={"releaseName": "{{ .Outputs.db.host }}"})], "uses an output"),
        ([inline("my-db", outputs=PRODUCER["outputs"])], "has a hyphen"),
        ([inline("db", outputs=[from_config_map("my-host", "db")])], "lower-case letters and digits"),
        ([inline("db", outputs=PRODUCER["outputs"] * 2)], "duplicate name host"),
        ([inline("db", outputs=[{**from_secret("a", "b"), **from_config_map("a", "b")}])], "fromSecret and fromResou"),
        ([reading(kind="Secret")], "use fromSecret"),
        ([reading(kind="{{ print `Secret` }}")], "use fromSecret"),
        ([reading(jsonPath=".data.key")], "must be in braces"),
        ([reading(namespace="")], "namespace is missing"),
        ([reading(namespace="kube-system")], "this Stack deploys only into demo"),
        ([PRODUCER, consumer("{{ .Outputs.db.host }}", needs=[])], "does not depend on db"),
        ([PRODUCER, consumer("{{ .Outputs.db.hots }}")], "Did you mean host?"),
        ([PRODUCER, consumer("{{ .Outputs.bd.host }}")], "there is no task bd"),
        ([PRODUCER, consumer('{{ index .Outputs "db" "host" }}')], "write .Outputs.TASK.OUTPUT"),
        ([PRODUCER, consumer("{{ if .Outputs.db.host }}x{{ end }}")], "to steer if, range or with"),
        ([PRODUCER, consumer("{{ $x := .Outputs.db.host }}")], "in an assignment"),
        ([PRODUCER, consumer("{{ .Outputs.db.host | default .Values.size }}")], "in one action with .Values"),
        ([PRODUCER, consumer("<% x")], "reserved"),
        ([PRODUCER, consumer("{{ .Outputs.db.host | nope }}")], 'function "nope" not defined'),
        ([PRODUCER, consumer("{{ .Values.sise }}")], ".Values.sise, which is not declared. Did you mean size?"),
        ([PRODUCER, consumer("{{ if .Values.sizes }}x{{ end }}")], "Did you mean size?"),
        ([PRODUCER, consumer("{{ .Values.szie | default 1 }}")], "Did you mean size?"),
        ([PRODUCER, consumer('{{ index .Values "sizes" }}')], "Did you mean size?"),
        ([PRODUCER, consumer("{{ .Outputs.db.host }}{{ .Value.size }}")], "starts with .Values or .Outputs"),
        ([PRODUCER, consumer("{{ .size }}")], "refers to .size"),
        ([PRODUCER, consumer("{{ .Release.Name }}")], "a task is rendered before Helm runs"),
        ([PRODUCER, consumer('{{ fail "not today" }}')], "config.manifests cannot be rendered: not today"),
        ([PRODUCER, consumer("{{ if }}")], "tasks[web].app.template.spec.config.manifests cannot be rendered: line 6"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tasks_are_refused(refusal, tasks, expected):
    assert expected in refusal(template(*tasks, parameters=[parameter("size")]), APP)


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ([published("host", "db")] * 2, "duplicate name host"),
        ([published("port", "db")], "db has no output port"),
        ([{"name": "host"}], "fromTask.task is missing"),
    ],
)
def test_bad_published_outputs_are_refused(refusal, outputs, expected):
    assert expected in refusal(template(PRODUCER, publishedOutputs=outputs))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"name": "Demo"}, "not a valid name"),
        ({"retry": ["bd"]}, "retry names the unknown task bd"),
        ({"parallelism": 0}, "from 1 to 64"),
        ({"overrides": [{"task": "db", "chart": {"version": "1"}}]}, "its App has none"),
        ({"health_checks": [{"task": "x", "kind": "Pod", "condition": "a"}]}, "unknown task x"),
        ({"health_checks": [{"task": "db", "kind": "Pod", "condition": "a =="}]}, "not valid JMESPath"),
        ({"health_checks": [{"task": "db", "kind": "Pod", "condition": "lenght(a)"}]}, "Unknown function"),
    ],
)
def test_bad_options_are_refused(refusal, options, expected):
    assert expected in refusal(template(PRODUCER), **options)


def test_five_hundred_tasks_are_planned(plan):
    manifests = config_map("x", key="{{ .Values.size | quote }}")
    tasks = [inline(f"t{n}", manifests, needs=[f"t{n - 1}"] if n else []) for n in range(500)]
    report, __ = plan(template(*tasks, parameters=[parameter("size")]))
    assert [task["action"] for task in report.tasks] == ["create"] * 500


def test_an_output_may_come_through_a_dependency_of_a_dependency(plan):
    report, __ = plan(template(PRODUCER, inline("mid", needs=["db"]), consumer("{{ .Outputs.db.host }}", ["mid"])))
    assert report.tasks[2]["unknown_inputs"] == ["db.host"]


@pytest.mark.parametrize(("text", "expected"), [("{{ nope }}", "not defined"), ("{{ .Values.hots }}", "mean host?")])
def test_an_app_is_checked_although_its_inputs_are_not_known_yet(refusal, text, expected):
    task = referring("web", "web", parameters={"host": "{{ .Outputs.db.host }}"}, needs=["db"])
    assert expected in refusal(template(PRODUCER, task), document("App", "web", config={"manifests": text}))


def places(data, path=()):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else []:
        yield (*path, key)
        yield from places(value, (*path, key))


def test_a_wrong_type_anywhere_is_a_refusal_and_never_a_crash(plan):
    chart = {"chart": {"name": "x", "repoURL": "https://charts.invalid", "version": "1"}, "values": "a: 1"}
    bash = {"bash": {"script": "true", "clusterRole": "view", "securityContext": {"runAsUser": 1}}}
    application = {
        "metadata": {"labels": {"a": "b"}},
        "spec": {"source": {"repoURL": "x"}, "destination": {"namespace": "x"}, "syncPolicy": {"automated": {}}},
    }
    tasks = [PRODUCER, referring("web", "web", parameters={"n": 1}, needs=["db"]), inline("sh", config=bash)]
    documents = [
        template(
            *tasks,
            referring("cd", "cd", kind="argoCDApplication", timeout="1m"),
            parameters=[parameter("n", "number", defaultValue="1", min=0, options=["1"])],
            publishedOutputs=[published("host", "db")],
        ),
        document("App", "web", versions=[{"version": "1.0.0", "config": chart, "parameters": [parameter("n")]}]),
        document("ArgoCDApplicationTemplate", "cd", template=application),
        document("StackInstance", "demo", templateRef={"name": "demo"}, parameters={"n": 1}, defaults={}),
    ]
    plan(*documents)
    refused = 0
    for path in places(documents):
        for wrong in (["x"], {"x": 1.5}, True):
            damaged = copy.deepcopy(documents)
            functools.reduce(lambda data, key: data[key], path[:-1], damaged)[path[-1]] = wrong
            try:
                plan(*damaged)
            except Failure:
                refused += 1
    assert refused > 300

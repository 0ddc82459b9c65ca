import base64

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.program import helm_for
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.api import ensure_stack
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.plan import carried_over
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.render import Renderer
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.resolve import child_name, resolve
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.state import State, TaskState
from tests.support.stacks import (
    NO_CLUSTER,
    config_map,
    document,
    from_config_map,
    inline,
    parameter,
    referring,
    sample,
    template,
)

CHART = {"name": "web", "repoURL": "https://charts.invalid/stable", "version": "1.0.0"}


@pytest.fixture
def children(load, helm):
    def children(*documents, outputs=None, **options):
        stack = load(*documents, **options)
        resolved = resolve(stack, Renderer(helm, {}), list(stack.tasks.values()), outputs or {})
        return {name: each.child for name, each in resolved.items()}

    return children


def data(child, helm):
    return next(iter(child.view(helm)["objects"].values()))["data"]


@pytest.mark.parametrize("binary", ["bin/helm", "helm4/bin/helm"])
def test_go_templates_and_sprig_with_whole_numbers(load, tools_dir, binary):
    text = '"{{ .Values.size }} {{ eq .Values.size 1048576 }} {{ if not .Values.on }}{{ upper "off" }}{{ end }}"'
    app = document("App", "app", config={"manifests": config_map("b", key='"{{ .Values.n }} {{ .Values.l }}"')})
    tasks = inline("a", config_map("a", key=text)), referring("b", "app", parameters={"n": 2**21, "l": [2**22, 0.5]})
    declared = [parameter("size", "number"), parameter("on", "boolean", defaultValue="false")]
    stack = load(template(*tasks, parameters=declared), app, parameters={"size": 1048576})
    with helm_for(NO_CLUSTER, str(tools_dir / binary)) as helm:
        resolved = resolve(stack, Renderer(helm, {}), list(stack.tasks.values()), {})
        assert data(resolved["a"].child, helm) == {"key": "1048576 true OFF"}
        assert data(resolved["b"].child, helm) == {"key": "2097152 [4194304 0.5]"}


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(["{{", "}}", "{", '{{ fail "x" }}', '"', "'", "\n", "\\", "`", "é", " #"]), min_size=4))
def test_data_is_never_evaluated_in_a_later_stage(children, helm, pieces):
    text = "".join(pieces)
    both = {"value": "{{ .Values.text | quote }}", "output": "{{ .Outputs.db.host | quote }}"}
    decoded = "{{ .Values.packed | b64dec | quote }}"
    chart_values = "".join(f"{key}: {value}\n" for key, value in both.items())
    stack = template(
        inline("db", outputs=[from_config_map("host", "db")]),
        inline("own", config_map("own", **both, decoded=decoded, name="{{ `{{ .Release.Name }}` }}"), needs=["db"]),
        inline("chart", config={"chart": CHART, "values": chart_values}, needs=["db"]),
        referring("app", "app", parameters={"text": "{{ .Outputs.db.host }}"}, needs=["db"]),
        parameters=[parameter("text"), parameter("packed")],
    )
    config = {
        "values": "again: {{ .Values.text | quote }}",
        "manifests": config_map("a", a="{{ quote .Values.again }}"),
    }
    parameters = {"text": text, "packed": base64.b64encode(text.encode()).decode()}
    found = children(
        stack, document("App", "app", config=config), parameters=parameters, outputs={"db": {"host": text}}
    )
    assert data(found["own"], helm) == {"value": text, "output": text, "decoded": text, "name": "demo-own"}
    assert found["chart"].view(helm)["values"] == {"value": text, "output": text}
    assert data(found["app"], helm) == {"a": text}


def test_data_is_not_evaluated_in_deprecated_fields_either(children, helm):
    text, quoted = "{{ add 40 2 }}", "{{ quote .Values.text }}"
    specs = {"a": {"manifests": config_map("a", key=quoted)}, "b": {"helm": {**CHART, "values": f"key: {quoted}"}}}
    tasks = [{"name": name, "app": {"template": {"spec": spec}}} for name, spec in specs.items()]
    found = children(template(*tasks, parameters=[parameter("text")]), parameters={"text": text})
    assert data(found["a"], helm) == found["b"].view(helm)["values"] == {"key": text}


@pytest.mark.parametrize(("wipe", "script"), [("true", b"\necho wiping"), ("false", b"")])
def test_a_script_that_renders_to_nothing_runs_nothing(children, helm, wipe, script):
    app = document("App", "app", config={"bash": {"script": '{{ if eq .Values.wipe "true" }}\necho wiping{{ end }}'}})
    child = children(template(referring("a", "app", parameters={"wipe": wipe})), app)["a"]
    [secret] = [each for each in child.view(helm)["objects"].values() if each["kind"] == "Secret"]
    assert base64.b64decode(secret["data"]["script.sh"]) == script


def test_two_values_cannot_join_into_an_action(children, helm):
    stack = template(inline("a", config_map("a", key="'{{ .Values.a }}{{ .Values.b }}'")))
    assert data(children(stack, parameters={"a": "{", "b": "{ 1 }}"})["a"], helm) == {"key": "{{ 1 }}"}


def test_names_that_start_with_a_digit(children, helm):
    producer = inline("3db", outputs=[from_config_map("1st", "db")])
    stack = template(producer, inline("a", config_map("a", key="{{ .Outputs.3db.1st | upper }}"), needs=["3db"]))
    assert data(children(stack, outputs={"3db": {"1st": "x"}})["a"], helm) == {"key": "X"}


def test_all_tasks_share_one_run_of_helm_a_stage_and_known_results_need_none(load, helm, monkeypatch):
    app = document("App", "app", config={"chart": CHART, "values": "n: {{ .Values.n }}"})
    stack = load(template(*(referring(f"t{n}", "app", parameters={"n": f"{{{{ {n} }}}}"}) for n in range(30))), app)
    calls, run = [], helm.run
    monkeypatch.setattr(helm, "run", lambda *args, **kwargs: calls.append(args) or run(*args, **kwargs))
    first = Renderer(helm, {})
    resolved = resolve(stack, first, list(stack.tasks.values()), {})
    assert resolved["t7"].child.values == ("n: 7",)
    assert resolve(stack, Renderer(helm, first.used), list(stack.tasks.values()), {}) == resolved
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ if .Values.flag }}up{{ else }}down{{ end }}", "down"),
        ('{{ if and .Values.flag (eq .Values.mode "a") }}up{{ else }}down{{ end }}', "down"),
        ('{{ if eq .Values.flag "false" }}down{{ end }}', "down"),
        ('{{ if eq (.Values.flag) "false" }}down{{ end }}', "down"),
        ('{{ .Values.flag | default "true" | quote }}', "false"),
        ('{{ with .Values.flag }}{{ if eq . "false" }}down{{ end }}{{ end }}', "down"),
        ("{{ .Values.mode }}", "a"),
        ('{{ .Values.optional | default "none" }}', "none"),
    ],
)
def test_an_app_gets_its_defaults_and_a_false_that_works(children, helm, text, expected):
    declared = [parameter("flag", "boolean", defaultValue="true"), parameter("mode", defaultValue="a")]
    app = document("App", "app", parameters=declared, config={"chart": CHART, "values": f"key: {text}"})
    child = children(template(referring("a", "app", parameters={"flag": "false"})), app)["a"]
    assert child.view(helm)["values"]["key"] == expected


@pytest.mark.parametrize(
    ("config", "given", "expected"),
    [
        ({"chart": CHART}, {"size": "0"}, "app.parameters: parameter size is '0'; its minimum is 1"),
        ({"chart": CHART}, {}, "parameter size is required"),
        ({"chart": CHART, "values": "a: {{ .Values.sise }}"}, {"size": 1}, "Did you mean size?"),
        ({"chart": CHART, "values": "a: [{{ .Values.size }}"}, {"size": 1}, "config.values, once rendered, line"),
        ({"manifests": "{{ .Values.sise }}"}, {"size": 1}, "Did you mean size?"),
        ({"manifests": "\n{{ nope }}"}, {"size": 1}, 'manifests cannot be rendered: line 2: function "nope"'),
        ({"chart": {**CHART, "passwordRef": {"projectSecretRef": {}}}}, {"size": 1}, "in chart_repositories"),
    ],
)
def test_a_referenced_app_is_checked(refusal, config, given, expected):
    app = document("App", "app", parameters=[parameter("size", "number", min=1, required=True)], config=config)
    assert expected in refusal(template(referring("a", "app", parameters=given)), app)


@pytest.mark.parametrize(("asked", "expected"), [("", "1.10.0"), ("1.2.x", "1.2.3"), ("1.2.0", "1.2.0")])
def test_app_versions(children, asked, expected):
    numbers = ("1.2.0", "1.10.0", "1.10.0-rc1", "1.2.3")
    app = document(
        "App", "app", versions=[{"version": n, "config": {"chart": {**CHART, "version": n}}} for n in numbers]
    )
    task = {"name": "a", "app": {"templateRef": {"name": "app", "version": asked}}}
    assert children(template(task), app)["a"].chart.version == expected


def test_the_latest_prerelease_is_found_by_number(children):
    numbers = ("1.0.0-rc.9", "1.0.0-rc.10", "1.0.0-beta.11")
    versions = [{"version": n, "config": {"chart": {**CHART, "version": n}}} for n in numbers]
    found = children(template(referring("a", "app")), document("App", "app", versions=versions))
    assert found["a"].chart.version == "1.0.0-rc.10"


def test_deprecated_app_fields(children):
    app = document("App", "app", helm={"name": "web", "repoUrl": CHART["repoURL"], "values": "a: {{ 1 }}"})
    child = children(template(referring("a", "app")), app)["a"]
    assert (child.chart.repo_url, child.values) == (CHART["repoURL"], ("a: 1",))


def test_a_mirror_is_not_sent_the_original_login_and_changes_no_digest(children):
    stack = template(inline("a", config={"chart": {**CHART, "username": "me", "password": "original"}}))
    repositories = [
        {"url": "https://charts.invalid", "mirror": "oci://mirror.invalid/x/"},
        {"url": "https://charts.invalid/sta", "mirror": "https://wrong.invalid"},
    ]
    direct, mirrored = children(stack)["a"], children(stack, chart_repositories=repositories)["a"]
    assert (mirrored.chart.repo_url, mirrored.chart.password) == ("oci://mirror.invalid/x/stable", "")
    assert mirrored.digest == direct.digest


def test_long_release_names_are_stable_distinct_and_fit_helm():
    assert child_name("runai", "cluster") == "runai-cluster"
    first, second = (child_name("i" * 63, task) for task in ("a", "b"))
    assert (len(first), first) == (53, child_name("i" * 63, "a"))
    assert first != second


def test_a_disguised_secret_stays_out_of_the_diff(plan):
    values = "a: {{ .Values.pin | b32enc }}\nb: {{ .Values.pin }}"
    secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {key: literal-secret}"
    tasks = inline("a", config={"chart": CHART, "values": values}), inline("b", secret), inline("c")
    __, run = plan(template(*tasks, parameters=[parameter("pin", "password")]), parameters={"pin": "90210555"})
    diff = str(run.diff())
    assert "key: value" in diff
    assert not [text for text in ("90210555", base64.b32encode(b"90210555").decode(), "literal-secret") if text in diff]


def test_the_dynamo_sample(plan):
    __, run = plan(src=str(sample("nvidia-dynamo")), parameters={"namespace": "serving"})
    values = {"global": {"nats": {"install": True}, "etcd": {"install": True}}}
    assert [(str(change.subject), change.after) for change in run.changes] == [
        (
            "task runtime (release serving/demo-runtime)",
            {"chart": "dynamo-platform", "version": "1.6.2", "values": values},
        )
    ]


@pytest.mark.parametrize("taint", [False, True])
def test_the_saturn_sample(children, helm, taint):
    parameters = {"nodeNames": "a\nb", "nodeRole": "system", "taintSystemNodes": taint}
    found = children(src=str(sample("saturn")), parameters=parameters, image="tools:1")
    values = found["helm"].view(helm)["values"]
    assert (values["createNamespaces"], bool(values["nodeScheduling"]["tolerations"])) == (True, taint)
    container = found["bash"].view(helm)["objects"]["Job saturn-node-scheduling"]["spec"]["template"]["spec"][
        "containers"
    ]
    assert (found["bash"].namespace, container[0]["image"]) == ("default", "tools:1")
    assert [each["value"] for each in container[0]["env"]] == ["a\nb", "system", str(taint).lower()]


def test_text_under_a_secret_looking_name_stays_out_of_the_diff(plan):
    values = "adminPassword: one-1\nenv: [{name: API_TOKEN, value: two-2}, {name: MODE, value: fast}]"
    overrides = [{"task": "b", "values": {"anything": "three-3"}}]
    tasks = inline("a", config={"chart": CHART, "values": values}), inline("b", config={"chart": CHART})
    diff = str(plan(template(*tasks), overrides=overrides)[1].diff())
    assert (diff.count("version: 1.0.0"), "value: fast" in diff) == (2, True)
    assert not [text for text in ("one-1", "two-2", "three-3") if text in diff]


def test_a_nested_app_parameter_may_be_left_out(children):
    config = {"chart": CHART, "values": "a: '{{ .Values.db.port }}'"}
    app = document("App", "app", parameters=[parameter("db.port")], config=config)
    assert children(template(referring("a", "app")), app)["a"].values == ("a: ''",)


def test_an_app_without_declarations_may_read_two_similar_names_and_be_given_one(children, helm, refusal):
    gpu = config_map("a", gpu='{{ .Values.gpuNodeSelector | default "any" }}')
    stack = template(referring("a", "app", parameters={"cpuNodeSelector": "pool"}))
    both = document("App", "app", config={"manifests": gpu + "  cpu: {{ .Values.cpuNodeSelector }}"})
    assert data(children(stack, both)["a"], helm) == {"cpu": "pool", "gpu": "any"}
    assert "Did you mean cpuNodeSelector?" in refusal(stack, document("App", "app", config={"manifests": gpu}))


def test_an_argo_template_gets_defaults_for_empty_values_and_empty_text_for_omitted_ones(children, helm):
    source = {"path": "{{ .Values.note | toString }}", "targetRevision": "{{ .Values.revision }}"}
    declared = [parameter("note"), parameter("revision", defaultValue="main")]
    argo = document("ArgoCDApplicationTemplate", "cd", parameters=declared, template={"spec": {"source": source}})
    task = referring("a", "cd", kind="argoCDApplication", parameters={"revision": ""})
    assert children(template(task), argo)["a"].view(helm)["spec"]["source"] == {"path": "", "targetRevision": "main"}


@pytest.mark.parametrize(
    ("security", "options", "expected"),
    [
        ({"runAsNonRoot": "true"}, {}, "ghcr.io/loft-sh/vcluster-platform"),
        ({"runAsNonRoot": "true"}, {"image": "tools:1"}, "tools"),
        ({"runAsNonRoot": "true", "runAsUser": 1000}, {}, "alpine/k8s"),
        ({}, {}, "alpine/k8s"),
    ],
)
def test_an_app_that_counts_on_the_images_user_gets_one_that_is_not_root(children, helm, security, options, expected):
    manifests = config_map("a", image="{{ .Values.__image__ }}", **security)
    stack = template(inline("a", manifests), referring("b", "app"))
    found = children(stack, document("App", "app", config={"manifests": manifests}), **options)
    assert [data(child, helm)["image"].partition(":")[0] for child in found.values()] == [expected] * 2


def test_marks_for_the_platforms_own_objects_give_a_warning(plan):
    task = inline("a", config={"chart": CHART, "annotations": {"team": "ml"}})
    task["app"]["template"]["metadata"] = {"labels": {"team": "ml"}}
    (warning,) = plan(template(task, inline("b")))[1].warnings
    assert warning.startswith("Task a sets metadata.labels and config.annotations")


@pytest.mark.parametrize(
    "text",
    [
        "{{ if .Values.wipe | default false }}wiped{{ else }}kept{{ end }}",
        "{{ with .Values.wipe }}wiped{{ else }}kept{{ end }}",
        "{{ $wipe := .Values.wipe }}{{ if $wipe }}wiped{{ else }}kept{{ end }}",
        "{{ if not (empty .Values.wipe) }}wiped{{ else }}kept{{ end }}",
        "{{ if eq .Values.wipe true }}wiped{{ else }}kept{{ end }}",
        '{{ if .Values.wipe }}wiped{{ end }}{{ if ne .Values.wipe "true" }}kept{{ end }}',
        '{{ .Values.wipe | default false | ternary "wiped" "kept" }}',
        '{{ if eq .Values.wipe "false" }}kept{{ end }}',
        "{{ if .Values.disks }}wiped{{ else }}kept{{ end }}",
        '{{ .Values.disks | replace "0" "kept" }}',
        '{{ $disks := .Values.disks }}{{ $disks | replace "0" "kept" }}',
    ],
)
def test_a_default_of_false_or_zero_switches_nothing_on(children, helm, text):
    declared = [parameter("wipe", "boolean", defaultValue="false"), parameter("disks", "number", defaultValue="0")]
    app = document("App", "app", parameters=declared, config={"chart": CHART, "values": f"key: {text}"})
    assert children(template(referring("a", "app")), app)["a"].view(helm)["values"]["key"] == "kept"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ `{{ .Release.Name }}` | quote }}", "demo-a"),
        ("{{ .Values.host | default `{{ .Release.Name }}` }}", "demo-a"),
        ("{{ range until .Values.count }}x{{ end }}", "xxx"),
        ('x{{/* was: index .Values "hosts" */}}', "x"),
        ('x{{ `{{ index .Values "hosts" | default "y" }}` }}', "xy"),
    ],
)
def test_idioms_of_an_inline_app(children, helm, text, expected):
    declared = [parameter("host"), parameter("count", "number", defaultValue="3")]
    child = children(template(inline("a", config_map("a", key=text)), parameters=declared))["a"]
    assert data(child, helm) == {"key": expected}


def test_a_key_that_yaml_reads_as_a_number(children, helm):
    config = {"values": "tcp: {9000: db}", "manifests": config_map("a", key='{{ index .Values.tcp "9000" }}')}
    child = children(template(referring("a", "app")), document("App", "app", config=config))["a"]
    assert data(child, helm) == {"key": "db"}


def test_a_typed_list_holds_objects(children, helm):
    role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}}"
    manifests = f"apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleList\nitems:\n- {role}\n"
    assert list(children(template(inline("a", manifests)))["a"].view(helm)["objects"]) == ["Role reader"]


@pytest.mark.parametrize("password", ["*Hunter2secret", "!Hunter2%41secret", "{Hunter2secret}"])
@pytest.mark.parametrize(
    "config",
    [{"manifests": config_map("a", key="{{ .Values.pw }}")}, {"chart": CHART, "values": "a: {{ .Values.pw }}"}],
)
def test_a_password_that_yaml_reads_as_syntax_is_not_shown(load, helm, config, password):
    declared, run = [parameter("pw", "password")], Run(check_mode=True)
    task = referring("a", "app", parameters={"pw": "{{ .Values.pw }}"})
    app = document("App", "app", parameters=declared, config=config)
    try:
        ensure_stack(None, helm, run, load(template(task, parameters=declared), app, parameters={"pw": password}))
        shown = str(run.diff())
    except Failure as failure:
        shown = run.redact(str(failure))
    assert "Hunter2" not in shown


def test_a_renamed_task_keeps_what_is_known_of_its_release(load, helm):
    stack = load(template(inline("new", spec={"releaseName": "db"})))
    old, client = TaskState("old", "app", [], "db", "demo"), TaskState("client", "app", ["old"], "client", "demo")
    stored = State("demo", tasks={"old": old}, orphans={"client": client}, accepted={"old": "digest"})
    state = carried_over(stack, stored, resolve(stack, Renderer(helm, {}), list(stack.tasks.values()), {}))
    assert (state.accepted, state.orphans["client"].depends_on) == ({"new": "digest"}, ["new"])

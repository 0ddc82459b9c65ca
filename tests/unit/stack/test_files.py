import json
import textwrap

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.documents import MOST_BYTES, read_documents
from tests.support.stacks import API, document, inline, parameter, template, write, write_chart

TEMPLATE = template(inline("only"), parameters=[parameter("greeting", defaultValue="grüß dich")])
CLEAN = textwrap.dedent("""\
    apiVersion: management.loft.sh/v1
    kind: App
    metadata:
      name: café
    spec:
      config:
        manifests: |
          first
          second
    """)
LISTED = "items:\n- " + CLEAN.replace("\n", "\n  ")


def specs(path):
    return [(each.kind, each.name, each.body["spec"]) for each in read_documents([str(path)])]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.yaml", CLEAN.encode("utf-8-sig")),
        ("utf16.yaml", CLEAN.encode("utf-16")),
        ("crlf.yaml", CLEAN.replace("\n", "\r\n").encode()),
        ("short.yml", CLEAN.encode()),
        ("LOUD.YAML", CLEAN.encode()),
        ("empty-documents.yaml", f"---\n# nothing\n---\n{CLEAN}---\n...\n".encode()),
        ("other-kinds.yaml", f"apiVersion: v1\nkind: Namespace\n---\n{CLEAN}---\n- a list\n".encode()),
        ("list.yaml", f"apiVersion: v1\nkind: List\n{LISTED}".encode()),
        ("typed-list.yaml", f"apiVersion: {API}\nkind: AppList\n{LISTED}".encode()),
        ("storage.yaml", CLEAN.replace("management", "storage").encode()),
        ("json.yaml", json.dumps(yaml.safe_load(CLEAN), indent="\t").encode()),
    ],
)
def test_files_read_like_clean_ones(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert specs(tmp_path) == [("App", "café", {"config": {"manifests": "first\nsecond\n"}})]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: 1\nb: [\nc: 2\n", "line 4, column 1, is not valid YAML"),
        ("a: 1\n\tb: 2\n", "line 2"),
        ("a: 1\nb: 2\na: 3\n", "line 3: duplicate key 'a'"),
        ("a:\n  b: {{ .Values.x }}\n", "line 2: a key is not text; put quotes"),
        ("a: &a [*a]\n", "inside its own anchor"),
        ("a: *nowhere\n", "undefined alias"),
        ("a: !!python/name:os.getcwd ''\n", "line 1, column 4, is not valid YAML"),
        ("a: \0\n", "save it as UTF-8"),
        ("[" * 100 + "]" * 100, "nested more than 64 deep"),
        ("[" * 100_000, "line 1"),
        ("#" * (MOST_BYTES + 1), "larger than 4 MiB"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30)), "fewer aliases"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 200}]", "fewer aliases"),
        ("apiVersion: management.loft.sh/v2\nkind: StackTemplate\n", "Choose from management.loft.sh/v1, "),
        (f"apiVersion: {API}\nkind: Stacktemplate\n", "Did you mean StackTemplate?"),
        (f"apiVersion: {API}\nkind: App\n", "has no metadata.name"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, expected):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(Failure, match=r"bad\.yaml") as caught:
        specs(tmp_path)
    assert expected in str(caught.value)


def test_anchors_and_merges_are_no_duplicates(tmp_path):
    (tmp_path / "a.yaml").write_text(f"{CLEAN}  a: &a {{x: 1, y: 2}}\n  b: {{<<: *a, x: 3}}\n")
    assert specs(tmp_path)[0][2]["b"] == {"x": 3, "y": 2}


def test_unquoted_versions_and_options_keep_their_spelling(tmp_path):
    more = "    chart: {repoURL: x, version: 2.20}\n  parameters: [{variable: a, defaultValue: 010, options: [off]}]\n"
    (tmp_path / "a.yaml").write_text(CLEAN + more)
    spec = specs(tmp_path)[0][2]
    assert spec["config"]["chart"]["version"] == "2.20"
    assert spec["parameters"] == [{"variable": "a", "defaultValue": "010", "options": ["off"]}]


def test_a_published_folder_may_hold_charts_and_example_instances(tmp_path, load):
    write(tmp_path, TEMPLATE)
    write_chart(tmp_path, "chart", "{{- if .Values.x }}\n")
    (tmp_path / "example").mkdir()
    instance = document("StackInstance", "demo", templateRef={"name": "demo"}, parameters={"greeting": "example"})
    example = write(tmp_path / "example", instance)
    assert load(src=str(tmp_path)).values == {"greeting": "grüß dich"}
    assert load(src=[str(tmp_path), str(example)], name="other").values == {"greeting": "example"}


def test_options_win_over_the_instance_in_the_files(load):
    spec = {"parameters": {"greeting": "file"}, "prunePolicy": "Prune", "defaults": {"taskTimeout": "2m"}}
    instance = document("StackInstance", "demo", template=TEMPLATE["spec"], **spec)
    stack = load(instance)
    assert (stack.values, stack.prunes, stack.task_seconds) == ({"greeting": "file"}, True, 120)
    stack = load(instance, parameters={"greeting": "task"}, prune_policy="retain", task_timeout="5s")
    assert (stack.values, stack.prunes, stack.task_seconds) == ({"greeting": "task"}, False, 5)


def test_choosing_among_templates(load, refusal):
    other = template(inline("second"), name="other")
    assert list(load(TEMPLATE, other, template_ref="other").tasks) == ["second"]
    assert "Choose one with template_ref" in refusal(TEMPLATE, other)
    assert "Did you mean other?" in refusal(TEMPLATE, other, template_ref="othr")
    assert "is defined again, differently" in refusal(TEMPLATE, template(inline("second")))
    assert "neither a file nor a folder" in refusal(src="no/such/place")
    assert "set src" in refusal()

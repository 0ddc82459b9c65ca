import pytest

from tests.support.stacks import API, config_map, inline, parameter, template, write


def declaring(*parameters, text="value"):
    return template(inline("only", config_map("only", key=text)), parameters=list(parameters))


@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        (parameter("x"), None, ""),
        (parameter("x"), 42, "42"),
        (parameter("x"), True, "true"),
        (parameter("x", "multiline"), "a\nb", "a\nb"),
        (parameter("x", "password", defaultValue="d", required=True), "", "d"),
        (parameter("x", "boolean", defaultValue="true"), False, False),
        (parameter("x", "boolean", defaultValue="F"), None, False),
        (parameter("x", "boolean"), "1", True),
        (parameter("x", "number", defaultValue="5"), 0, 0),
        (parameter("x", "number", min=1, max=8), "8", 8),
        (parameter("x", "number"), 4.0, 4),
        (parameter("x", "number", min=1, defaultValue="0"), None, 0),
        (parameter("x", options=["a"], validation="^b"), "a", "a"),
        (parameter("x", options=["a"], validation="^b"), "bc", "bc"),
        (parameter("x", validation="b"), "abc", "abc"),
        (parameter("x", validation=r"^(?=.*\d)[[:alnum:]$]+$"), "a$1", "a$1"),
    ],
)
def test_values_get_their_type_and_default(load, declared, given, expected):
    value = load(declaring(declared), parameters={"x": given}).values["x"]
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        (parameter("x", required=True), "", "x is required"),
        (parameter("x", "number"), None, "x is required"),
        (parameter("x", "boolean"), "yes", "write true or false"),
        (parameter("x", "number"), 1.5, "whole number"),
        (parameter("x", "number"), 2**60, "whole number"),
        (parameter("x", "number", min=1), 0, "minimum is 1"),
        (parameter("x", "number", max=8), 9, "maximum is 8"),
        (parameter("x", options=["a", "b"]), "c", "options are a, b"),
        (parameter("x", validation="^[a-z]+$"), "abc\n", "must match ^[a-z]+$"),
        (parameter("x", invalidation="root"), "groot", "must not match root"),
        (parameter("x"), ["a"], "give one value"),
        (parameter("x.y"), "flat", "give it a mapping"),
        (parameter("x", "integer"), 1, "use one of string"),
        (parameter("x", default="a"), None, "Did you mean defaultValue?"),
        (parameter("x", validation="("), "a", "not a regular expression"),
    ],
)
def test_bad_values_are_refused(refusal, declared, given, expected):
    assert expected in refusal(declaring(declared), parameters={"x": given})


@pytest.mark.parametrize(("kind", "sensitive"), [("password", []), ("string", ["x"])])
def test_a_refused_secret_is_not_shown(refusal, kind, sensitive):
    stack = declaring(parameter("x", kind, validation="^.{20}"))
    message = refusal(stack, parameters={"x": "hunter2"}, sensitive=sensitive)
    assert "must match" in message
    assert "hunter2" not in message


@pytest.mark.parametrize("given", [{"db.port": "1"}, {"db": {"port": 1}}])
def test_nested_variables(load, given):
    stack = load(declaring(parameter("db.port", "number"), parameter("db.host", defaultValue="h")), parameters=given)
    assert stack.values == {"db": {"port": 1, "host": "h"}}


@pytest.mark.parametrize(("given", "nearest"), [({"gretting": "x"}, "greeting"), ({"db": {"prot": 1}}, "db.port")])
def test_a_misspelt_parameter_is_refused_with_the_nearest_name(refusal, given, nearest):
    stack = declaring(parameter("greeting"), parameter("db.port"))
    assert f"Did you mean {nearest}?" in refusal(stack, parameters=given)


def test_an_undeclared_parameter_passes_if_a_task_uses_it(load):
    stack = load(declaring(text="{{ .Values.extra | toJson }}"), parameters={"extra": {"a": [1]}})
    assert stack.values == {"extra": {"a": [1]}}


def test_parameters_that_are_not_known_yet_can_be_planned(plan, refusal):
    stack = declaring(parameter("url", required=True, validation="^https://"), text="{{ .Values.url | quote }}")
    report, __ = plan(stack, unknown=["url"])
    assert report.tasks[0]["unknown_inputs"] == ["url"]
    assert "Did you mean url?" in refusal(stack, unknown=["uri"])


@pytest.mark.parametrize("text", ["1.10", "0755", "12:30", "1.5", "7"])
def test_an_unquoted_value_in_an_instance_file_keeps_its_spelling(load, tmp_path, text):
    path = write(tmp_path, template(inline("a"), parameters=[parameter("x")]))
    spec = f"{{templateRef: {{name: demo}}, parameters: {{x: {text}}}}}"
    instance = f"---\napiVersion: {API}\nkind: StackInstance\nmetadata: {{name: demo}}\nspec: {spec}\n"
    path.write_text(path.read_text() + instance)
    assert load(src=str(path)).values == {"x": text}


def test_a_fraction_for_a_text_parameter_is_refused_since_its_spelling_is_lost(refusal):
    assert "quote it" in refusal(template(inline("a"), parameters=[parameter("x")]), parameters={"x": 1.10})

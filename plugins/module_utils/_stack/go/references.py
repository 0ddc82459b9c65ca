"""Internal: what a Go template refers to. This only reads templates; Helm evaluates them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..._core.data import Object
from ..._core.errors import Failure, suggestion
from ..fields import is_near

_LITERAL = r'"(?:[^"\\\n]|\\.)*"|`[^`]*`|\'(?:[^\'\\\n]|\\.)\''
_ACTION = re.compile(rf"\{{\{{(?:- )?\s*/\*.*?\*/\s*-?\}}\}}|\{{\{{((?:{_LITERAL}|[^\"'`{{}}])*)\}}\}}", re.DOTALL)
_ROOT = r"(?<![\w)$])\$?"
_VALUE = re.compile(rf"{_ROOT}\.Values\b((?:\.\w+)*)")
_OUTPUT = re.compile(rf"{_ROOT}\.Outputs\b((?:\.[\w-]*\w)*)")
_LOOKUP = r'\b(?:index|get|hasKey)\s+\$?\.Values((?:\.\w+)*)\s+"([^"]+)"'
_GUARD = re.compile(r"\b(if|with|range|default|coalesce|empty|or|kindIs)\b")
_PRINTS_ITS_STRINGS = re.compile(
    r'-?\s*(""|printf?\s[^|]*|[\w.$]+\s*\|\s*default\s+""|default\s+""\s+[\w.$]+)'
    r"(\s*\|\s*(s?quote|trim|n?indent\s+\d+))*\s*-?"
)


def actions_of(text: str) -> Iterator[str]:
    """The code of each action, with its strings emptied."""
    for match in _ACTION.finditer(text):
        if match[1]:
            yield re.sub(_LITERAL, '""', match[1]).strip("- \t\n")


def value_paths(text: str) -> set[str]:
    """The dotted paths under .Values. The empty path stands for a use of all values, as in toYaml .Values."""
    paths = {path[1:] for action in actions_of(text) for path in _VALUE.findall(action)}
    whole = any(re.search(r"(?<![\w)$.])[.$](?![\w.])", action) for action in actions_of(text))
    return paths | {f"{parent}.{key}"[1:] for parent, key in _lookups(text)} | ({""} if whole else set())


def _lookups(text: str) -> list[tuple[str, str]]:
    """The holder and the key of each, outside comments and strings."""
    found = (each for action in _ACTION.findall(text) for each in re.findall(f"{_LITERAL}|{_LOOKUP}", action))
    return [(parent, key) for parent, key in found if key]


def check_values(
    where: str, text: str, values: Object, roots: Sequence[str] = ("Values",), is_declared: bool = True
) -> None:
    """Refuse a misspelt reference, which Go would render as nothing. A test for an optional value is allowed.

    An App that declares nothing has only what one task gives it, so a similar name that it also reads proves no slip.
    """
    actions = list(actions_of(text))
    also_read = set() if is_declared else {key for path in value_paths(text) for key in path.split(".")}
    # These actions give the dot another meaning.
    if not any(re.match(r"(else\s+)?(range|with|define|block)\b", action) for action in actions):
        for root in (root for action in actions for root in re.findall(rf"{_ROOT}\.([A-Za-z]\w*)", action)):
            if root not in roots:
                raise Failure(f"{where} refers to .{root}, but a reference starts with .{' or .'.join(roots)}.")
    looked_up = [f"{parent}.{key}" for parent, key in _lookups(text) if "." not in key]
    guarded = {*looked_up, *(path for action in actions if _GUARD.search(action) for path in _VALUE.findall(action))}
    for path in [*(path for action in actions for path in _VALUE.findall(action)), *looked_up]:
        holder: Any = values
        walked = ""
        for key in path.split(".")[1:]:
            walked += f".{key}"
            if not isinstance(holder, dict):
                break
            # YAML reads a key such as 9000 or on as a number or a switch.
            holder = {str(each).lower() if isinstance(each, bool) else str(each): holder[each] for each in holder}
            optional = any(f"{each}.".startswith(f"{walked}.") for each in guarded)
            if key not in holder and (not optional or is_near(key, holder.keys() - also_read, 0.85)):
                names = [name for name in holder if name != "__image__"]
                raise Failure(f"{where} refers to .Values{path}, which is not declared.", suggestion(key, names))
            holder = holder.get(key)


def output_references(where: str, text: str) -> set[tuple[str, str]]:
    """The task and name of each output that is used, if it is used as the Platform allows."""
    if "<%" in text:
        raise Failure(f"{where} holds <%, which is reserved in a task", "move this text to a referenced App.")
    found = set()
    for action in actions_of(text):
        if re.search(rf"{_ROOT}\.(Release|Chart|Capabilities)\b", action):
            fix = "move it to a referenced App, or escape it as {{ `{{ .Release.Name }}` }}"
            raise Failure(f"{where} uses {{{{ {action} }}}}, but a task is rendered before Helm runs", f"{fix}.")
        for path in _OUTPUT.findall(action):
            problem = _misuse(action, path)
            if problem:
                raise Failure(f"{where} uses .Outputs{path} {problem}.")
            __, task, output = path.split(".")
            found.add((task, output))
    return found


def _misuse(action: str, path: str) -> str | None:
    if not re.fullmatch(r"(\.[A-Za-z0-9]+){2}", path):
        return "in a form that is not allowed; write .Outputs.TASK.OUTPUT, with names of letters and digits"
    if re.match(r"(else\s+)?(if|range|with)\b", action):
        return "to steer if, range or with; pass it to a referenced App, and decide there"
    if re.match(r"\$\w*\s*:?=", action):
        return "in an assignment; use it directly"
    return "in one action with .Values; use two actions" if _VALUE.search(action) else None


def with_indexed_outputs(text: str) -> str:
    """Go cannot parse a name that starts with a digit, or reach .Outputs from inside a range."""

    def reference(match: re.Match[str]) -> str:
        names = " ".join(f'"{name}"' for name in (match[1] or "").split(".")[1:])
        return f"(index $.Outputs {names})" if names else match[0]

    def action(match: re.Match[str]) -> str:
        return re.sub(f"{_LITERAL}|{_OUTPUT.pattern}", reference, match[0])

    return _ACTION.sub(action, text) if ".Outputs" in text else text


def with_marked_escapes(text: str, mark: str) -> str:
    """Put the mark for each {{ that the author prints for a later stage, as in {{ "{{" }}."""

    def action(match: re.Match[str]) -> str:
        prints = _PRINTS_ITS_STRINGS.fullmatch(re.sub(_LITERAL, '""', match[1] or ""))
        return "{{" + match[1].replace("{{", mark) + "}}" if prints else match[0]

    return _ACTION.sub(action, text)


def as_template(rendered: str, mark: str) -> str:
    """A template for the next stage, in which only the marked braces open an action. Any others came from data."""
    return re.sub(rf"\{{(?=\{{|{mark})", '{{"{"}}', rendered).replace(mark, "{{")

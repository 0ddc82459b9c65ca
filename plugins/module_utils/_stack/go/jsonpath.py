"""Internal: kubectl's JSONPath. The libraries follow RFC 9535, which has no escaped dots and other filters."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Callable

from ..._core.errors import Failure

_Step = Callable[[Any], list[Any]]

_STRING = r'"(?:[^"\\]|\\.)*"|\'[^\']*\''
_NAME = r"(?:\\.|[^\s.,\[\]$@{}\\])"
_TOKEN = re.compile(
    rf"\s*(?:[$@]|(?P<descend>\.\.)(?P<below>{_NAME}*)|\.(?P<field>{_NAME}*)"
    rf"|\[\?\((?P<filter>(?:{_STRING}|[^)\"'])*)\)\]|\[(?P<index>[^\]]*)\])\s*"
)
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class JsonPath:
    def __init__(self, text: str) -> None:
        self.text = text.strip()
        try:
            if not re.fullmatch(r"\{.+\}", self.text):
                raise ValueError("it must be in braces")
            self._select = _path(self.text[1:-1])
        except ValueError as error:
            raise Failure(f"jsonPath {text} is not one expression such as {{.spec.clusterIP}}: {error}.") from None

    def scalar(self, item: Any) -> str | None:
        """The one selected value as kubectl prints it, or None while there is none."""
        found = [value for value in self._select(item) if value is not None]
        if len(found) > 1 or any(isinstance(value, (dict, list)) for value in found):
            what = f"{len(found)} values" if len(found) > 1 else "a list or mapping"
            raise Failure(f"jsonPath {self.text} selects {what}", "narrow it to one value.")
        return _printed(found[0]) if found else None


def _path(text: str) -> _Step:
    steps: list[_Step] = []
    position = 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if not token:
            raise ValueError(f"cannot read {text[position:]!r}")
        position = token.end()
        steps += [lambda value: list(_containers(value))] if token["descend"] else []
        steps += [_field(name) for name in (token["below"], token["field"]) if name]
        steps += [_filter(token["filter"])] if token["filter"] is not None else []
        steps += [_union(token["index"])] if token["index"] is not None else []

    def select(item: Any) -> list[Any]:
        values = [item]
        for step in steps:
            values = [found for value in values for found in step(value)]
        return values

    return select


def _children(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []


def _containers(value: Any) -> Iterator[Any]:
    if _children(value):
        yield value
        for child in _children(value):
            yield from _containers(child)


def _field(name: str) -> _Step:
    key = name.replace("\\", "")
    return _children if name == "*" else lambda value: [value[key]] if isinstance(value, dict) and key in value else []


def _union(text: str) -> _Step:
    parts = [_index(part.strip()) for part in text.split(",")]
    return lambda value: [found for part in parts for found in part(value)]


def _index(text: str) -> _Step:
    if re.fullmatch(r"'[^']*'", text):
        # As in kubectl, a dot separates keys even in quotes.
        return _path(f".{text[1:-1]}")
    if re.fullmatch(r"-?\d+", text):
        part = slice(int(text), int(text) + 1 or None)
    elif re.fullmatch(r"\*|(-?\d+)?:(-?\d+)?(:([1-9]\d*)?)?", text):
        part = slice(*(int(bound) if bound else None for bound in text.replace("*", ":").split(":")))
    else:
        raise ValueError(f"[{text}] is not an index, a slice or a key in single quotes")
    return lambda value: value[part] if isinstance(value, list) else []


def _filter(text: str) -> _Step:
    comparison = re.fullmatch(r"([^!<>=]+)([!<>=]+)(.+)", text)
    if comparison and comparison[2] not in _COMPARISONS:
        raise ValueError(f"{comparison[2]} is not one of {' '.join(_COMPARISONS)}")
    left = _operand(comparison[1] if comparison else text)
    right = _operand(comparison[3]) if comparison else None

    def holds(item: Any) -> bool:
        if not comparison or not right:
            return bool(left(item))
        compare = _COMPARISONS[comparison[2]]
        return any(type(a) is type(b) and _is_scalar(a) and compare(a, b) for a in left(item) for b in right(item))

    return lambda value: [item for item in value if holds(item)] if isinstance(value, list) else []


def _operand(text: str) -> _Step:
    text = text.strip()
    constant: Any
    if re.fullmatch(_STRING, text):
        constant = re.sub(r"\\(.)", r"\1", text[1:-1])
    elif re.fullmatch(r"[+-]?\d+(\.\d+)?", text):
        constant = float(text) if "." in text else int(text)
    elif text in ("true", "false"):
        constant = text == "true"
    else:
        return _path(text)
    return lambda _: [constant]


def _is_scalar(value: Any) -> bool:
    return isinstance(value, (str, int, float))


def _printed(value: str | float) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        # Go's %v, which turns to an exponent sooner than Python does.
        number = Decimal(repr(value)).normalize()
        return f"{number:f}" if -4 <= number.adjusted() < 6 else f"{value:.{len(number.as_tuple().digits) - 1}e}"
    return str(value)

"""Internal: declared parameters, and the checked, typed values that they give."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._core.data import Object, dig, merge, nest
from .._core.errors import Failure, suggestion
from .fields import Fields, check_unique
from .go.regex import go_regex

NOT_KNOWN = "(not known yet)"
_FIELDS = (
    "variable type label description section placeholder required defaultValue options min max validation invalidation"
)
_TYPES = ("string", "multiline", "password", "boolean", "number")
_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}
# Helm carries numbers as 64-bit floats.
_LARGEST = 2**53


@dataclass(frozen=True)
class Parameter:
    variable: str
    type: str
    required: bool
    default: str
    options: list[str]
    least: int | None
    most: int | None
    validation: str
    invalidation: str
    secret: bool

    def value(self, given: Any) -> str | int | bool:
        """Check a value, and give it the declared type. An empty one takes the default."""
        text = self._text(given)
        chosen = text or self.default
        if not chosen and (self.required or self.type in ("boolean", "number")):
            raise Failure(f"parameter {self.variable} is required and has no default", "set it.")
        if self.type == "boolean":
            if chosen not in _BOOLEANS:
                raise self._fault(chosen, "write true or false.")
            return _BOOLEANS[chosen]
        if self.type == "number":
            return self._number(chosen, bounded=bool(text))
        if chosen and chosen not in self.options:
            self._check_text(chosen)
        return chosen

    def _text(self, given: Any) -> str:
        if isinstance(given, (dict, list)):
            raise Failure(f"parameter {self.variable} is a {self.type}, not a list or mapping", "give one value.")
        if isinstance(given, float) and self.type == "number" and given.is_integer():
            return str(int(given))
        return "" if given is None else str(given).lower() if isinstance(given, bool) else str(given)

    def _number(self, text: str, *, bounded: bool) -> int:
        if not re.fullmatch(r"[+-]?[0-9]{1,16}", text.strip()) or abs(int(text)) > _LARGEST:
            raise self._fault(text, f"write a whole number, up to {_LARGEST}.")
        number = int(text)
        if bounded and self.least is not None and number < self.least:
            raise self._fault(text, f"its minimum is {self.least}.")
        if bounded and self.most is not None and number > self.most:
            raise self._fault(text, f"its maximum is {self.most}.")
        if bounded and self.options and str(number) not in self.options:
            raise self._fault(text, f"its options are {', '.join(self.options)}.")
        return number

    def _check_text(self, text: str) -> None:
        # If there is a validation pattern, the options are only suggestions.
        if self.options and not self.validation and text != self.default:
            raise self._fault(text, f"its options are {', '.join(self.options)}.")
        if self.validation and not go_regex(self.validation).search(text):
            raise self._fault(text, f"it must match {self.validation}")
        if self.invalidation and go_regex(self.invalidation).search(text):
            raise self._fault(text, f"it must not match {self.invalidation}")

    def _fault(self, text: str, rule: str) -> Failure:
        shown = "not valid" if self.secret else repr(text[:80])
        return Failure(f"parameter {self.variable} is {shown}", rule)


def declared_parameters(holder: Fields) -> list[Parameter]:
    parameters = [_parameter(fields) for fields in holder.children("parameters", "variable")]
    variables = [parameter.variable for parameter in parameters]
    check_unique(f"{holder.where}parameters", variables)
    for variable in variables:
        if variable.rpartition(".")[0] in variables:
            raise holder.fault("parameters", f"declares {variable} inside another parameter; rename one.")
    return parameters


def _parameter(fields: Fields) -> Parameter:
    if "default" in fields.data:
        raise fields.fault("default", "is not a known field. Did you mean defaultValue?")
    fields.only(_FIELDS, strict=False)
    kind = fields.text("type") or "string"
    if kind not in _TYPES:
        raise fields.fault("type", f"is {kind}; use one of {', '.join(_TYPES)}.")
    for key in ("validation", "invalidation"):
        try:
            go_regex(fields.text(key))
        except re.error as error:
            raise fields.fault(key, f"is not a regular expression that can be checked: {error}.") from None
    return Parameter(
        variable=fields.text("variable", required=True),
        type=kind,
        required=bool(fields.switch("required")),
        default=fields.text("defaultValue"),
        options=fields.texts("options"),
        least=fields.number("min"),
        most=fields.number("max"),
        validation=fields.text("validation"),
        invalidation=fields.text("invalidation"),
        secret=kind == "password",
    )


def nested(given: Mapping[str, Any]) -> Object:
    """Return parameters as nested data, whether they were written as a.b or as a mapping in a mapping."""
    return nest({str(key): value for key, value in given.items()})


def bind(declared: Sequence[Parameter], given: Object, mentioned: Collection[str], unknown: Collection[str]) -> Object:
    """Return an instance's checked, typed values. An undeclared parameter is refused unless a task mentions it."""
    variables = {parameter.variable for parameter in declared}
    known = {*variables, *mentioned}
    values = merge(given, nest(dict.fromkeys(unknown, NOT_KNOWN)))
    for path in _leaves(values):
        if not any(f"{path}.".startswith(f"{name}.") or name.startswith(f"{path}.") for name in known):
            raise Failure(f"parameter {path} is not one of this Stack's.", suggestion(path, variables or known))
        inner = next((name for name in variables if name.startswith(f"{path}.")), None)
        if inner and dig(values, path) not in (None, {}):
            raise Failure(f"parameter {path} is a group of parameters such as {inner}", "give it a mapping.")
    stand_ins = {"boolean": False, "number": 0}
    typed = {
        each.variable: stand_ins.get(each.type, NOT_KNOWN)
        if each.variable in unknown
        else each.value(dig(values, each.variable))
        for each in declared
    }
    return merge(values, nest(typed))


def _leaves(data: Object, prefix: str = "") -> Iterator[str]:
    for key, value in data.items():
        yield from _leaves(value, f"{prefix}{key}.") if isinstance(value, dict) and value else [f"{prefix}{key}"]

"""Internal: the one way to read the variables that share a prefix, such as a role's or a playbook's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Union

from .data import Object
from .errors import Failure, suggestion
from .input import Reader, is_blank

Table = Mapping[str, Union[Reader, tuple[Reader, Any]]]
"""Maps each name without the prefix to its reader and default. A reader with no default gets blank values too."""


@dataclass(frozen=True)
class Variables:
    """Holds values by their names without the prefix, which is kept for messages."""

    prefix: str
    values: Object = field(repr=False)

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def require(self, name: str, why: str) -> Any:
        if not self[name]:
            raise Failure(why, f"set {self.prefix}{name}.")
        return self[name]


def read_variables(prefix: str, table: Table, variables: Mapping[str, Any]) -> Variables:
    """Read every variable of the table from those given by their full names, and refuse any other."""
    known = [prefix + name for name in table]
    for name in sorted(variables.keys() - set(known)):
        raise Failure(f"{name} is not a known variable.", suggestion(name, known))
    return Variables(prefix, with_defaults(table, read_given(prefix, table, variables)))


def read_given(prefix: str, table: Table, variables: Mapping[str, Any]) -> Object:
    """Read the table's variables that do not fall back on a default, and ignore any others."""
    given = {}
    for name, entry in table.items():
        value = variables.get(prefix + name)
        if callable(entry):
            given[name] = entry(prefix + name, value)
        elif not is_blank(value):
            given[name] = entry[0](prefix + name, value)
    return given


def with_defaults(table: Table, given: Object) -> Object:
    return {name: given[name] if callable(entry) or name in given else entry[1] for name, entry in table.items()}

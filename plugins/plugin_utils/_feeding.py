"""Internal: which other variables the templates in a tenant's variables refer to. Nothing here evaluates one."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import jinja2

from ..module_utils._tenant.input.runai_variables import OF_ONE_RUN
from ..module_utils._tenant.input.variables import PREFIX

_ANSIBLES_OWN = {"hostvars", "groups", "vars"}


def our_names(variables: Collection[Any]) -> list[str]:
    """Return the names that have our prefix. YAML allows a name to be a number."""
    return [name for name in variables if isinstance(name, str) and name.startswith(PREFIX)]


def feeding(written: Mapping[str, Any], *, with_credentials: bool = True) -> dict[str, list[str]]:
    """Map each other variable that ours refer to, directly or not, to the variables of ours that it feeds."""
    fed: dict[str, list[str]] = {}
    for ours in our_names(written):
        value = written[ours]
        if ours == f"{PREFIX}runai_settings" and isinstance(value, dict) and not with_credentials:
            value = {key: item for key, item in value.items() if key not in OF_ONE_RUN}
        for name in _sources(value, written):
            fed.setdefault(name, []).append(ours)
    return fed


def _sources(value: Any, written: Mapping[str, Any]) -> set[str]:
    found: set[str] = set()
    waiting = [value]
    while waiting:
        mentioned = {name for name in _mentioned(waiting.pop()) if name in written and not name.startswith(PREFIX)}
        waiting += [written[name] for name in mentioned - found - _ANSIBLES_OWN]
        found |= mentioned
    return found


def _mentioned(value: Any) -> Iterator[str]:
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _mentioned(item)
    elif isinstance(value, str) and ("{{" in value or "{%" in value):
        with contextlib.suppress(jinja2.TemplateSyntaxError):
            # Quoted words too, for lookup('vars', 'gpus').
            tokens = jinja2.Environment(autoescape=True).lex(value)
            yield from (word.strip("'\"") for _line, kind, word in tokens if kind in ("name", "string"))

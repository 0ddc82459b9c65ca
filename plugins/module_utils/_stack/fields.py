"""Internal: typed access to a document's fields, with errors that say where."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from typing import Any, Callable

from .._core.data import Object
from .._core.errors import Failure, suggestion

_TYPES = {dict: "a mapping", list: "a list", str: "text", bool: "true or false", int: "a whole number"}


class Fields:
    """A mapping in a document. A field that is absent or null reads as empty."""

    def __init__(self, data: Any, where: str) -> None:
        if not isinstance(data, dict) and data is not None:
            raise Failure(f"{where.rstrip('.: ')} is {_type_of(data)}", "it must be a mapping.")
        self.data: Object = data or {}
        self.where = where

    def fault(self, key: str, problem: str) -> Failure:
        return Failure(f"{self.where}{key} {problem}")

    def only(self, known: str, *, strict: bool = True) -> Fields:
        """Refuse unknown fields. Unless strict, only those that look misspelt, as a newer Platform may have more."""
        names = known.split()
        for key in self.data:
            if key not in names and (strict or is_near(key, names, 0.75)):
                raise self.fault(key, f"is not a known field. {suggestion(key, names)}")
        return self

    def one_of(self, *keys: str) -> str:
        found = [key for key in keys if self.data.get(key) not in (None, "", {})]
        if len(found) != 1:
            has = " and ".join(found) or "none"
            raise Failure(f"{self.where.rstrip('.: ')} needs exactly one of {', '.join(keys)}, and has {has}.")
        return found[0]

    def text(self, key: str, *, required: bool = False) -> str:
        value = self.data.get(key)
        text = str(value) if _is_a(value, int) else self._typed(key, str) or ""
        if required and not text:
            raise self.fault(key, "is missing; add it.")
        return text

    def switch(self, key: str) -> bool | None:
        value: bool | None = self._typed(key, bool)
        return value

    def number(self, key: str) -> int | None:
        value: int | None = self._typed(key, int)
        return value

    def texts(self, key: str) -> list[str]:
        items = Fields({f"[{n}]": item for n, item in enumerate(self._typed(key, list) or [])}, self.where + key)
        return [items.text(index) for index in items.data]

    def child(self, key: str) -> Fields:
        return Fields(self.data.get(key), f"{self.where}{key}.")

    def children(self, key: str, label: str = "name") -> list[Fields]:
        """Return the mappings in a list. Messages name each one by its `label` field."""
        return [
            Fields(item, f"{self.where}{key}[{item.get(label, n) if isinstance(item, dict) else n}].")
            for n, item in enumerate(self._typed(key, list) or [])
        ]

    def _typed(self, key: str, wanted: type) -> Any:
        value = self.data.get(key)
        if value is not None and not _is_a(value, wanted):
            fix = "; quote it, or write it as a | block" if wanted is str else ""
            raise self.fault(key, f"is {_type_of(value)}; it must be {_TYPES[wanted]}{fix}.")
        return value


def _type_of(value: Any) -> str:
    return _TYPES.get(type(value), "a number")


def is_near(word: str, known: Iterable[str], cutoff: float) -> bool:
    word, names = word.lower(), [name.lower() for name in known]
    # In a short word, two swapped letters score low.
    swapped = {word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(len(word) - 1)}
    return not swapped.isdisjoint(names) or bool(difflib.get_close_matches(word, names, n=1, cutoff=cutoff))


def check_unique(where: str, names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise Failure(f"{where} has the duplicate name {name}", "rename or remove one.")
        seen.add(name)


def strings(data: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Yield each string in nested data, with its path."""
    if isinstance(data, str):
        yield path, data
    elif isinstance(data, (dict, list)):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from strings(item, _step(path, key))


def map_strings(data: Any, change: Callable[[str, str], Any], path: str = "") -> Any:
    """Return a copy in which each string is replaced by `change(path, string)`."""
    if isinstance(data, dict):
        return {key: map_strings(item, change, _step(path, key)) for key, item in data.items()}
    if isinstance(data, list):
        return [map_strings(item, change, _step(path, n)) for n, item in enumerate(data)]
    return change(path, data) if isinstance(data, str) else data


def _step(path: str, key: str | int) -> str:
    return f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}" if path else key


def _is_a(value: object, wanted: type) -> bool:
    """Check a value's type without counting a boolean as an integer, as Python does."""
    return isinstance(value, wanted) and isinstance(value, bool) == (wanted is bool)

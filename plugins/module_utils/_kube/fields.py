"""Internal: the single fields of an object, each addressed by keys and by the names of list items."""

from __future__ import annotations

from collections.abc import Collection
from functools import reduce
from typing import Any

FieldPath = tuple[str, ...]


def merges_by_name(items: list[Any]) -> bool:
    """Say whether a list is like those of containers and volumes, whose items are told apart by their names."""
    return bool(items) and all(
        isinstance(item, dict) and list(item.keys() & {"name", "kind"}) == ["name"] for item in items
    )


def fields_of(value: Any, path: FieldPath = ()) -> dict[FieldPath, Any]:
    """Flatten a value into its scalars, its empty mappings and its lists without names."""
    members = _members(value)
    if not members:
        return {path: value}
    return {inner: leaf for key, item in members.items() for inner, leaf in fields_of(item, (*path, key)).items()}


def field_at(value: Any, path: FieldPath) -> Any:
    return reduce(lambda parent, key: _members(parent).get(key), path, value)


def differing_fields(seen: Any, wanted: Any) -> list[FieldPath]:
    """List the paths of the wanted fields whose value differs in `seen`."""
    return [path for path, value in fields_of(wanted).items() if field_at(seen, path) != value]


def without_fields(value: Any, paths: Collection[FieldPath]) -> Any:
    members = _members(value)
    if not members or not paths:
        return value
    rest = {
        key: without_fields(item, [path[1:] for path in paths if path[0] == key])
        for key, item in members.items()
        if (key,) not in paths
    }
    return rest if isinstance(value, dict) else list(rest.values())


def _members(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {str(key): item for key, item in value.items()}
    if not isinstance(value, list) or not merges_by_name(value):
        return {}
    named = {str(item["name"]): item for item in value}
    return named if len(named) == len(value) else {}

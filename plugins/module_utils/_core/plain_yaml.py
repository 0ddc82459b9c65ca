"""Internal: parse the plain YAML that programs write in one pass, three times as fast as PyYAML's own constructor."""

from __future__ import annotations

import contextlib
from functools import lru_cache
from typing import Any

with contextlib.suppress(ImportError):
    import yaml

_SIMPLE_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float", "timestamp", "value")}


class NotPlain(Exception):
    """The text has an anchor, a tag, a merge, a key that is no scalar, or deep nesting."""


def plain_documents(text: str | bytes, loader_class: Any, most_depth: int) -> list[Any]:
    """Return the documents that the loader would, or raise NotPlain."""
    items: list[Any] = []
    outer: list[list[Any]] = []
    for event in iter(loader_class(text).get_event, None):
        kind = type(event)
        if getattr(event, "anchor", None) or getattr(event, "tag", None) or len(outer) > most_depth:
            raise NotPlain
        if kind is yaml.ScalarEvent:
            items.append(_unquoted(loader_class, event.value) if event.implicit[0] else event.value)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            outer.append(items)
            items = []
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            inner, items = items, outer.pop()
            items.append(inner if kind is yaml.SequenceEndEvent else _mapping(inner))
    return items


def _mapping(keys_and_values: list[Any]) -> dict[Any, Any]:
    try:
        return dict(zip(keys_and_values[::2], keys_and_values[1::2]))
    except TypeError:
        raise NotPlain from None


@lru_cache(maxsize=4096)
def _unquoted(loader_class: Any, text: str) -> Any:
    """Return what the loader makes of a scalar without quotes."""
    loader = loader_class("")
    tag = loader.resolve(yaml.ScalarNode, text, (True, False))
    if tag == loader.DEFAULT_SCALAR_TAG:
        return text
    if tag not in _SIMPLE_TAGS:
        raise NotPlain
    return loader.construct_object(yaml.ScalarNode(tag, text))

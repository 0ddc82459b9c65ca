"""Internal: helpers for nested JSON data."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

with contextlib.suppress(ImportError):
    import yaml

Object = dict[str, Any]


def dig(data: Any, path: str, default: Any = None) -> Any:
    """The value at a dotted path, or the default where any step is missing or null."""
    for key in path.split("."):
        data = data.get(key) if isinstance(data, Mapping) else None
    return default if data is None else data


def nest(flat: Mapping[str, Any]) -> Object:
    """Nested data from values keyed by dotted paths."""
    nested: Object = {}
    for path, value in flat.items():
        for key in reversed(path.split(".")):
            value = {key: value}
        nested = merge(nested, value)
    return nested


def merge(base: Mapping[str, Any], override: Mapping[str, Any]) -> Object:
    """Merge as Helm does: mappings combine, anything else is replaced."""
    merged = dict(base)
    for key, value in override.items():
        both_mappings = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_mappings else value
    return merged


def without_nulls(data: Any) -> Any:
    """At every depth."""
    if isinstance(data, Mapping):
        return {key: without_nulls(value) for key, value in data.items() if value is not None}
    return list(map(without_nulls, data)) if isinstance(data, list) else data


def load_documents(text: str | bytes) -> list[Any]:
    """The non-empty documents of YAML that a program wrote."""
    return [document for document in yaml.load_all(text, Loader=_loader()) if document]


def load_document(text: str | bytes) -> Any:
    return yaml.load(text, Loader=_loader())


@functools.cache
def _loader() -> Any:
    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        pass

    # Kubernetes reads dates and a bare "=" as text.
    for tag in ("timestamp", "value"):
        Loader.add_constructor(f"tag:yaml.org,2002:{tag}", Loader.construct_yaml_str)
    return Loader


def to_yaml(data: Any) -> str:
    """YAML for people to read."""
    return yaml.safe_dump(data, width=1000, allow_unicode=True)


def to_quoted_yaml(data: Any) -> str:
    """YAML for Go programs, whose parser would read unquoted text such as 1e3 or y as another type."""

    class Dumper(yaml.SafeDumper):
        pass

    Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))
    return yaml.dump(data, Dumper=Dumper)

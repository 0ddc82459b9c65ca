"""Internal: helpers for nested JSON data."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from .plain_yaml import NotPlain, plain_documents

with contextlib.suppress(ImportError):
    import yaml

Object = dict[str, Any]

# Asking for the concrete type first is five times faster.
_MAPPING = (dict, Mapping)
_MOST_DEPTH = 128
TOO_DEEP = f"lists and mappings are nested more than {_MOST_DEPTH} deep"


def dig(data: Any, path: str, default: Any = None) -> Any:
    """Return the value at a dotted path, or the default where any step is missing or null."""
    for key in path.split("."):
        data = data.get(key) if isinstance(data, _MAPPING) else None
    return default if data is None else data


def nest(flat: Mapping[str, Any]) -> Object:
    """Build nested data from values keyed by dotted paths."""
    nested: Object = {}
    for path, value in flat.items():
        for key in reversed(path.split(".")):
            value = {key: value}
        nested = merge(nested, value)
    return nested


def merge(base: Mapping[str, Any], override: Mapping[str, Any]) -> Object:
    """Merge two mappings as Helm does: inner mappings combine, anything else is replaced."""
    merged = dict(base)
    for key, value in override.items():
        both_mappings = isinstance(value, _MAPPING) and isinstance(merged.get(key), _MAPPING)
        merged[key] = merge(merged[key], value) if both_mappings else value
    return merged


def without_nulls(data: Any) -> Any:
    """Return a copy without the mapping entries whose value is None, at every depth."""
    if isinstance(data, Mapping):
        return {key: without_nulls(value) for key, value in data.items() if value is not None}
    return list(map(without_nulls, data)) if isinstance(data, list) else data


def load_documents(text: str | bytes) -> list[Any]:
    """Parse YAML that a program wrote, and return its non-empty documents."""
    with contextlib.suppress(NotPlain):
        return list(filter(None, plain_documents(text, _loader(as_written=False), _MOST_DEPTH)))
    _check_depth(text)
    return [document for document in yaml.load_all(text, Loader=_loader(as_written=False)) if document]


def load_document(text: str | bytes, *, as_written: bool = False) -> Any:
    """Parse one document. With as_written, a number that Python would spell otherwise, such as 0123, stays text."""
    with contextlib.suppress(NotPlain):
        if len(documents := plain_documents(text, _loader(as_written=as_written), _MOST_DEPTH)) == 1:
            return documents[0]
    _check_depth(text)
    return yaml.load(text, Loader=_loader(as_written=as_written))


def yaml_events(text: str | bytes) -> Iterator[Any]:
    """Yield the parser's events, and stop at nesting that would take it minutes or overflow its stack."""
    depth = 0
    for event in yaml.parse(text, Loader=_loader(as_written=False)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MOST_DEPTH:
            mark: Any = event.start_mark
            raise yaml.MarkedYAMLError(problem=TOO_DEEP, problem_mark=mark)
        yield event


def _check_depth(text: str | bytes) -> None:
    for _event in yaml_events(text):
        pass


@functools.cache
def _loader(*, as_written: bool) -> Any:
    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        pass

    def number_or_text(loader: Any, node: Any) -> Any:
        number = yaml.SafeLoader.yaml_constructors[node.tag](loader, node) if len(node.value) < 64 else None
        return number if str(number) == node.value else node.value

    # Kubernetes reads dates and a bare "=" as text.
    for tag in ("timestamp", "value"):
        Loader.add_constructor(f"tag:yaml.org,2002:{tag}", Loader.construct_yaml_str)
    for tag in ("int", "float") if as_written else ():
        Loader.add_constructor(f"tag:yaml.org,2002:{tag}", number_or_text)
    return Loader


def to_yaml(data: Any) -> str:
    """Format data as YAML for people to read."""
    return yaml.safe_dump(data, width=1000, allow_unicode=True)


def to_quoted_yaml(data: Any) -> str:
    """Format data as YAML with all text quoted, since a Go parser would read a bare 1e3 or y as another type."""

    class Dumper(yaml.SafeDumper):
        # Equal data must give equal text, since a Stack's digest hashes it.
        def ignore_aliases(self, data: Any) -> bool:
            return True

    Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))
    return yaml.dump(data, Dumper=Dumper)

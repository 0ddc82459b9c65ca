"""Internal: read Helm values that the chart's schema has not checked yet. One of the wrong type counts as absent."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._core.data import Object, dig


def is_on(values: Any, path: str) -> bool:
    """Say whether the feature at this path is enabled. Some switches also take text, and "auto" is not on."""
    return dig(values, f"{path}.enabled") in (True, "true")


def entries(values: Any, path: str) -> Object:
    """Return the mapping at this path."""
    found = dig(values, path)
    return dict(found) if isinstance(found, Mapping) else {}


def items(values: Any, path: str) -> list[tuple[str, Any]]:
    """Return a (path, item) pair for each item of the list at this path."""
    found = dig(values, path)
    return [(f"{path}[{index}]", item) for index, item in enumerate(found)] if isinstance(found, list) else []

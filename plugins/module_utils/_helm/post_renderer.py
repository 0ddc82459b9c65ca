"""Internal: a filter that sets or omits single fields in Helm's manifests, and notes how to undo that.

Helm also runs this file as a program, so it imports nothing from the collection. It edits YAML nodes and not data,
since Python would respell some scalars in ways that Helm reads differently.
"""

from __future__ import annotations

import base64
import contextlib
import json
import re
import sys
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

with contextlib.suppress(ImportError):
    import yaml

_UNDO = "# gpufleet.io/undo: "
_UNDO_LINE = re.compile(rf"^{re.escape(_UNDO)}(\S+)\n", re.MULTILINE)


class Edit(NamedTuple):
    kind: str
    namespaces: Sequence[str]
    """Each way in which a manifest may give the object's namespace."""
    name: str
    path: Sequence[str]
    """Keys of mappings, and names of list items."""
    value: str | None
    """The new value as YAML, or None to omit the field."""


def documents_of(text: str) -> list[str]:
    return re.split(r"^---", text, flags=re.MULTILINE)


def as_rendered(text: str) -> str:
    """Return the manifests as the chart rendered them."""
    return "---".join(map(_undone, documents_of(text)))


def edited(text: str, edits: Sequence[Edit]) -> str:
    """Return the manifests with these edits in the place of any earlier ones."""
    return "---".join(_edited(document, edits) for document in documents_of(as_rendered(text)))


def _edited(document: str, edits: Sequence[Edit]) -> str:
    result, undo = _applied(document, [edit for edit in edits if edit.name in document], may_add=False)
    return f"\n{_UNDO}{base64.b64encode(json.dumps(undo).encode()).decode()}{result}" if undo else document


def _undone(document: str) -> str:
    note = _UNDO_LINE.search(document)
    if not note:
        return document
    return _applied(document, [Edit(*each) for each in json.loads(base64.b64decode(note[1]))], may_add=True)[0]


def _applied(document: str, edits: Sequence[Edit], *, may_add: bool) -> tuple[str, list[Edit]]:
    """Return the edited document, and the edits that would take it back."""
    root, undo = _parsed(document) if edits else None, []
    if root is None:
        return document, []
    kind = _text(root, "kind")
    items = getattr(_member(root, "items"), "value", []) if kind.endswith("List") else []
    for item in items or [root]:
        own_kind = _text(item, "kind") or kind.removesuffix("List")
        name, namespace = (_text(item, "metadata", key) for key in ("name", "namespace"))
        for edit in (each for each in edits if (each.kind, each.name) == (own_kind, name)):
            parent, key = reduce(_member, edit.path[:-1], item), edit.path[-1]
            before = _member(parent, key)
            if namespace in edit.namespaces and isinstance(parent, yaml.MappingNode) and (before or may_add):
                parent.value = [pair for pair in parent.value if pair[0].value != key]
                parent.value += [] if edit.value is None else [(_parsed(json.dumps(key)), _parsed(edit.value))]
                undo.append(edit._replace(value=before and yaml.serialize(before, explicit_start=True)))
    return "\n" + yaml.serialize(root), undo


def _parsed(text: str) -> Any:
    return yaml.compose(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def _member(node: Any, key: str) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return next((item for item in node.value if _text(item, "name") == key), None)
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return next((value for name, value in reversed(pairs) if name.value == key), None)


def _text(node: Any, *path: str) -> str:
    found = reduce(_member, path, node)
    return str(found.value) if isinstance(found, yaml.ScalarNode) else ""


def main() -> None:
    edits = [Edit(*each) for each in json.loads(Path(sys.argv[1]).read_bytes())]
    sys.stdout.buffer.write(edited(sys.stdin.buffer.read().decode(), edits).encode())


if __name__ == "__main__":
    main()

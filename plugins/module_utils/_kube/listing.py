"""Internal: hold one list of objects in little memory, and search it without going through all of them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._core.data import Object, dig
from .selectors import Term, selects

NAMESPACE_FIELD, NODE_FIELD = "metadata.namespace", "spec.nodeName"
_WRITERS_MATTER = ("Service", "Ingress", "HTTPRoute")


class Entry(NamedTuple):
    namespace: str
    name: str
    labels: dict[str, str]
    node: str
    content: Object | str
    """The object, or its JSON, which takes a tenth of the memory."""

    def read(self) -> Object:
        item: Object = json.loads(self.content) if isinstance(self.content, str) else self.content
        return item


class Listing:
    """The objects of one list. Those that many callers go through are kept as they are, and the rest as JSON."""

    def __init__(self, items: Iterable[Object], *, packs: bool = True) -> None:
        self._entries = {(entry.namespace, entry.name): entry for entry in (_entry(item, packs) for item in items)}
        self._indexes: dict[tuple[str, str], dict[str, list[Entry]]] = {}

    def get(self, name: str, namespace: str | None) -> Entry | None:
        return self._entries.get((namespace or "", name))

    def select(self, namespace: str | None, labels: tuple[Term, ...], fields: tuple[Term, ...]) -> Iterator[Entry]:
        """Yield the entries that match. Of the fields, only the name, the namespace and the node are compared."""
        known = tuple(term for term in fields if term.key in ("metadata.name", NAMESPACE_FIELD, NODE_FIELD))
        for entry in self._candidates(namespace, labels, fields):
            own = {"metadata.name": entry.name, NAMESPACE_FIELD: entry.namespace, NODE_FIELD: entry.node}
            if selects(labels, entry.labels) and selects(known, own):
                yield entry

    def _candidates(self, namespace: str | None, labels: tuple[Term, ...], fields: tuple[Term, ...]) -> Iterable[Entry]:
        if namespace:
            return self._index("namespace").get(namespace, ())
        if node := next((term for term in fields if term.key == NODE_FIELD and _is_equality(term)), None):
            return self._index("node").get(min(node.values or ()), ())
        equal = [(term.key, min(term.values or ())) for term in labels if _is_equality(term)]
        choices = [self._index("labels", key).get(value, []) for key, value in equal]
        fewest = min(choices, key=len, default=None)
        return self._entries.values() if fewest is None else fewest

    def _index(self, part: str, label: str = "") -> dict[str, list[Entry]]:
        if (part, label) not in self._indexes:
            index: dict[str, list[Entry]] = {}
            for entry in self._entries.values():
                if (value := entry.labels.get(label) if label else getattr(entry, part)) is not None:
                    index.setdefault(value, []).append(entry)
            self._indexes[part, label] = index
        return self._indexes[part, label]


def has_fields(item: Object, fields: tuple[Term, ...]) -> bool:
    return selects(fields, {term.key: str(dig(item, term.key, "")) for term in fields})


def slim(item: Object) -> Object:
    """Drop the two largest fields, where nothing reads them."""
    if item["kind"] not in _WRITERS_MATTER:
        item["metadata"].pop("managedFields", None)
    if item["kind"] == "Node":
        item.get("status", {}).pop("images", None)
    return item


def _entry(item: Object, packs: bool) -> Entry:
    metadata = slim(item)["metadata"]
    node = dig(item, NODE_FIELD, "") if item["kind"] == "Pod" else ""
    content = json.dumps(item, separators=(",", ":")) if packs else item
    return Entry(metadata.get("namespace", ""), metadata["name"], metadata.get("labels") or {}, node, content)


def _is_equality(term: Term) -> bool:
    return not term.is_negated and len(term.values or ()) == 1

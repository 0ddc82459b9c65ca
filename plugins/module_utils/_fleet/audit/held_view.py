"""Internal: the part of the HTML page that lists held nodes, each with its reason."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import Object
from .markup import Markup, table, tag


def held_nodes(report: Object) -> Markup:
    if not report.get("held"):
        return tag("p.empty", "No node is held.")
    return table("table.thirds", ("Node", "Reason", "State"), map(_row, report["held"]))


def _row(held: Object) -> Markup:
    return tag(
        "tr",
        tag("td", tag("b", held["name"]), tag("div.note", held["product"])),
        tag("td", held["reason"].replace("-", " "), tag("div.note", held["note"])),
        tag("td", (tag("div", line) for line in _state(held))),
    )


def _state(held: Object) -> Iterator[str]:
    yield "Not drained, and still in its partition." if held["is_draining"] else "Drained."
    if held["kept_for"]:
        yield f"Kept for tenant {held['kept_for']}."
    if held["needs_cleaning"]:
        yield f"Needs cleaning after tenant {held['tenant']}." if held["tenant"] else "Needs cleaning."
    if held["faults"]:
        yield f"Not healthy: {held['faults']}."

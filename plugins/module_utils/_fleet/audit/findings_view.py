"""Internal: the page's findings. A fault that many tenants share takes one row, so that it hides no other."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..._core.data import Object
from ..._core.errors import listed
from .checks import CHECKS
from .formats import THE_FLEET
from .markup import Markup, table, tag

_COMMAND = re.compile(r"((?:\S+\.yml|kubectl|vcluster certs).*?)(?=[,.](?: |$)| or\b| with |$)")
_MOST_ROWS_ALIKE = 5


def finding_table(report: Object) -> Markup:
    if not report["findings"]:
        return tag("p.empty", "None. All that was checked agrees.")
    return table("table.findings", ("Severity", "Tenant", "Evidence", "Fix"), _rows(report["findings"]))


def _rows(findings: Sequence[Object]) -> Iterator[Markup]:
    alike: dict[tuple[str, ...], list[Object]] = {}
    for finding in findings:
        alike.setdefault(_without_its_name(finding), []).append(finding)
    for group in alike.values():
        if len(group) > _MOST_ROWS_ALIKE:
            yield _row(group[0], [each["tenant"] or THE_FLEET for each in group[1:]])
        else:
            yield from map(_row, group)


def _without_its_name(finding: Object) -> tuple[str, ...]:
    name = re.compile(rf"\b{re.escape(finding['tenant'])}\b")
    texts = (finding["evidence"], finding["fix"], *_effects(finding))
    return finding["severity"], finding["check"], *(name.sub("", text) for text in texts)


def _effects(finding: Object) -> list[str]:
    return [" of ".join(filter(None, (each["check"], each["tenant"]))) for each in finding["effects"]]


def _row(finding: Object, others: Sequence[str] = ()) -> Markup:
    effects, pieces = _effects(finding), _COMMAND.split(finding["fix"])
    likewise = tag("details", tag("summary", f"The same for {len(others)} more tenants"), ", ".join(others))
    return tag(
        "tr",
        tag("td", tag(f"span.badge.{finding['severity']}", finding["severity"])),
        tag("td", tag("b", finding["tenant"] or THE_FLEET), tag("div.note", finding["check"])),
        tag(
            "td",
            finding["evidence"],
            tag("div.note", f"Expected: {CHECKS[finding['check']].title}."),
            tag("div.note", f"So these fail too: {listed(effects)}.") if effects else None,
            likewise if others else None,
        ),
        tag("td", (tag("code", piece) if index % 2 else piece for index, piece in enumerate(pieces))),
    )

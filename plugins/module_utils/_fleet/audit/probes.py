"""Internal: list what the audit tried for itself, and how each try ended."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..._core.data import Object
from ..._core.errors import counted, listed
from ..._systems.infiniband.findings import FAIL, PASS
from .checks import CHECKS, FLEET, Probe, Result
from .formats import THE_FLEET
from .markup import Markup, sign, table, tag

_MOST_NAMED = 4
_HOW = {
    "evasions": "Each was sent to the host as the tenant's syncer, in a server-side dry run that stores nothing.",
    "credentials": "Each was a request with the certificate of the tenant's administrator.",
    "network-enforcement": "Each was made between the audit's own pods, which it then deleted.",
}


def probe_rows(results: Iterable[Result]) -> list[Object]:
    """Return a row for each probe and outcome, with the tenants that had it. Within a check, failures come first."""
    tenants: dict[tuple[str, Probe], list[str]] = {}
    for result in results:
        for probe in result.probes:
            tenants.setdefault((result.check, probe), []).append(result.tenant)
    rows = [{"check": check, **probe._asdict(), "tenants": names} for (check, probe), names in tenants.items()]
    return sorted(rows, key=lambda row: (list(CHECKS).index(row["check"]), row["status"] == PASS))


def own_probes(rows: Iterable[Object], name: str) -> list[Object]:
    """Return the rows of one tenant and of the fleet, without the other tenants that had the same outcome."""
    return [{**row, "tenants": [whose]} for row in rows for whose in (name, FLEET) if whose in row["tenants"]]


def probe_section(report: Object) -> Iterator[Markup]:
    if not report.get("probes"):
        yield tag("p.empty", "No probe was made.")
    for check, how in _HOW.items():
        if rows := [row for row in report.get("probes", ()) if row["check"] == check]:
            tries = sum(len(row["tenants"]) for row in rows)
            wrong = sum(len(row["tenants"]) for row in rows if row["status"] != PASS)
            tally = f" {counted(tries, 'probe')}, {f'{wrong} not' if wrong else 'all'} as expected"
            yield tag(
                "details",
                tag("summary", tag("b", CHECKS[check].title), tag("span.note", tally)),
                tag("p.note", how),
                table("table.evidence", ("", "What was tried", "Outcome", "For"), map(_row, rows)),
                open="open",
            )


def _row(row: Object) -> Markup:
    names = [name or THE_FLEET for name in row["tenants"]]
    is_counted = row["status"] != FAIL and len(names) > _MOST_NAMED
    return tag(
        "tr",
        tag("td", sign(row["status"])),
        tag("td", row["what"]),
        tag("td", row["outcome"], ", as expected" if row["status"] == PASS else None),
        tag("td", counted(len(names), "tenant") if is_counted else listed(names, _MOST_NAMED)),
    )

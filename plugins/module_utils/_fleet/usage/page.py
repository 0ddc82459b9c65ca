"""Internal: the usage page and each tenant's statement, in the audit's style and without anything to fetch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal

from ..._core.spans import as_date
from ..audit.markup import Markup, document, table, tag
from ..audit.style import STYLE
from .accounts import Account, Line
from .day import BORROWED, GUARANTEED, KINDS, UNCLASSIFIED
from .report import Report, cause_of, duration, spoken

_STYLE = """
.guaranteed { background: #2f66c2; }
.borrowed { background: #e39a2d; }
.unclassified { background: #9aa4b2; }
.missing { background: repeating-linear-gradient(135deg, var(--bad) 0 1.5px, #fff 1.5px 4px); }
.chart { display: grid; grid-template-columns: auto 1fr; gap: 0 8px; margin-top: 16px; color: var(--soft);
  font-size: 11.5px; white-space: nowrap; }
.scale { display: flex; flex-direction: column; justify-content: space-between; margin: -8px 0; text-align: right; }
.days, .dates { display: flex; gap: var(--gap); min-width: 0; }
.days > div, .dates > div { flex: 1; min-width: 0; max-width: 72px; }
.days > div { display: flex; flex-direction: column-reverse; }
.chart .days { height: 220px; border-bottom: 1px solid var(--soft);
  background: linear-gradient(var(--line) 1px, transparent 1px) 0 0 / 100% 25%; }
.dates { grid-column: 2; text-align: center; }
.dates i { display: block; height: 6px; margin-top: 2px; }
.lines { min-width: 640px; }
.lines td { padding-block: 5px; font-size: 13px; }
.lines td:first-child { min-width: 150px; }
.lines .model { min-width: 200px; }
.lines .days { --gap: 1px; width: 124px; height: 20px; border-bottom: 1px solid var(--line); }
.lines .more { border-top: 0; }
.lines .total { background: var(--wash); font-weight: 600; }
@media print { .lines { min-width: 0; } }
"""
_WORDS = {GUARANTEED: "Within the guarantee", BORROWED: "Borrowed", UNCLASSIFIED: "Unclassified"}
_ROUND = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)
_CENTS = Decimal("0.00")
"""Adding this gives a price at least two decimals."""
_MOST_GAPS = 50
_MOST_DATES = 31
_METHOD = (
    "Made by gpufleet.tenancy. Times are UTC, and a period leaves its end out. Shared GPUs count for each minute in "
    "which a pod held them, busy or not. Whole nodes count for as long as they were held, and as within the guarantee."
)


def as_page(report: Report) -> str:
    accounts = sorted(report.accounts, key=lambda account: -sum(line.gpu_hours for line in account.lines))
    tenants = _Lines(report, accounts).by_tenant() if accounts else tag("p.empty", "There were none.")
    return _page(report, accounts, "GPU usage", None, {"Tenants": tenants})


def as_statement(report: Report, account: Account) -> str:
    """Render one tenant's statement. It is made from that account alone, and from the period's gaps."""
    labels = [(" \u00b7 ", f"{key}: ", tag("b", value)) for key, value in sorted(account.labels.items())]
    about = tag("p", f"Issued by {report.settings.provider}", [f" \u00b7 {fact}" for fact in _facts(account)], labels)
    return _page(report, [account], f"GPU statement for {account.name}", about, {})


def _page(report: Report, accounts: list[Account], title: str, about: Markup | None, more: dict[str, Markup]) -> str:
    lines = _Lines(report, accounts)
    tone = "fail" if not report.passed else "warn" if report.gaps else "pass"
    header = tag(
        "header",
        tag("h1", title),
        tag("p.note", report.title),
        about,
        tag(f"p.verdict.{tone}", None if report.passed else tag("strong", "Not fit to bill by. "), report.verdict()),
        (tag("p.verdict.warn", note) for note in report.notes(accounts)),
        tag("div.figures", (tag("div", tag("b", figure), tag("span", what)) for what, figure in lines.figures())),
    )
    sections = {"GPU-hours by day": _chart(report, accounts), "Models": lines.by_model(), **more}
    if report.gaps:
        sections["Gaps"] = _gaps(report, with_causes=about is None)
    main = tag("main", (tag("section", tag("h2", heading), parts) for heading, parts in sections.items()))
    return document(f"{title}, {report.title}", STYLE + _STYLE, header, main, tag("footer", _METHOD))


class _Lines:
    """The tables of some accounts, with only the columns that say something for them."""

    def __init__(self, report: Report, accounts: list[Account]) -> None:
        self._report, self._accounts = report, accounts
        self._lines = [line for account in accounts for line in account.lines]
        # Only a shared tenant can borrow. For the others, all hours are of one kind.
        is_split = any(account.isolation == "shared" for account in accounts)
        used = {kind for line in self._lines for kind in KINDS if line.hours[kind]}
        shown = used | {GUARANTEED, BORROWED} if is_split else used if used - {GUARANTEED} else set()
        self._kinds = [kind for kind in KINDS if kind in shown]
        self._has_nodes = any(line.node_hours for line in self._lines)

    def figures(self) -> Iterator[tuple[str, str]]:
        yield from zip(self._titles(), self._numbers(self._lines))

    def by_model(self) -> Markup:
        models: dict[str, list[Line]] = defaultdict(list)
        for line in sorted(self._lines, key=lambda line: line.model):
            if line.model:
                models[line.model].append(line)
        if not models:
            return tag("p.empty", "No GPU was used in the time that was measured.")
        rows = [tag("tr", tag("td", model, self._rates(own)), self._cells(own)) for model, own in models.items()]
        total = tag("tr.total", tag("td", "Total"), self._cells(self._lines))
        return table("table.lines", ("Model", *self._heads()), [*rows, total])

    def by_tenant(self) -> Markup:
        def rows(account: Account) -> Iterator[Markup]:
            name = (
                tag("a", account.name, href=f"statements/{account.key}.html") if self._report.passed else account.name
            )
            labels = (f"{key}: {value}" for key, value in sorted(account.labels.items()))
            about = tag("div.note", " \u00b7 ".join([*_facts(account), *labels]))
            count, hours = len(account.lines), _by_day(self._report, [account])
            shared = (
                tag("td", tag("b", name), about, rowspan=count),
                tag("td", _bars(hours, max(sum(day.values()) for day in hours.values())), rowspan=count),
            )
            for index, line in enumerate(account.lines):
                own = (tag("td.model", line.model or "-"), self._cells([line]))
                yield tag("tr.more", own) if index else tag("tr", shared, own)

        titles = ("Tenant", "By day", "Model", *self._heads())
        return table("table.lines", titles, (row for account in self._accounts for row in rows(account)))

    def _titles(self) -> list[str]:
        titles = ["GPU-hours", *(_WORDS[kind] for kind in self._kinds), *(["Node-hours"] if self._has_nodes else [])]
        return [*titles, f"Cost in {self._report.settings.currency}"] if self._report.is_priced else titles

    def _numbers(self, lines: list[Line]) -> list[str]:
        hours = [[line.gpu_hours, *(line.hours[kind] for kind in self._kinds)] for line in lines]
        is_counted = any(line.is_counted for line in lines)
        numbers = [f"{sum(column):,.2f}" if is_counted else "?" for column in zip(*hours)]
        numbers += [f"{sum(line.node_hours for line in lines):,.2f}"] if self._has_nodes else []
        return [*numbers, f"{sum(line.cost for line in lines):,.2f}"] if self._report.is_priced and lines else numbers

    def _heads(self) -> Iterable[Markup]:
        return [tag("th.number", title) for title in self._titles()]

    def _cells(self, lines: list[Line]) -> Iterable[Markup]:
        return [tag("td.number", number) for number in self._numbers(lines)]

    def _rates(self, lines: list[Line]) -> Markup:
        currency = self._report.settings.currency
        rates = {kind: line.rates[kind] for kind in KINDS for line in lines if line.hours[kind] and line.rates}
        prices = {kind: f"{rate + _CENTS:f} {currency} an hour" for kind, rate in rates.items()}
        if len(set(rates.values())) > 1:
            return tag("div.note", ", ".join(f"{price} {_WORDS[kind].lower()}" for kind, price in prices.items()))
        return tag("div.note", next(iter(prices.values()), None))


def _facts(account: Account) -> list[str]:
    times = {"onboarded": account.onboarded, "offboarded": account.offboarded}
    return [*filter(None, [account.isolation]), *(f"{what} {spoken(time)}" for what, time in times.items() if time)]


def _by_day(report: Report, accounts: list[Account]) -> dict[int, dict[str, Decimal]]:
    def hours(start: int, kind: str) -> Decimal:
        return Decimal(sum(account.by_day.get((start, kind), 0) for account in accounts))

    return {day.period.start: {kind: hours(day.period.start, kind) for kind in KINDS} for day in report.days}


def _chart(report: Report, accounts: list[Account]) -> Markup:
    hours = _by_day(report, accounts)
    step = _round_up(max(sum(day.values(), Decimal(0)) for day in hours.values()) / 4)
    every = -(-len(report.days) // _MOST_DATES)
    dates = (
        tag(
            "div",
            tag("i.missing" if day.gaps else "i"),
            None if index % every else as_date(day.period.start)[8 if every == 1 else 5 :],
        )
        for index, day in enumerate(report.days)
    )
    key = {kind: _WORDS[kind] for kind in KINDS if any(day[kind] for day in hours.values())}
    key |= {"missing": "The day has a gap"} if report.gaps else {}
    return tag(
        "div",
        tag("p.note.key", (tag("span", tag(f"i.{kind}"), word) for kind, word in key.items())),
        tag(
            "div.chart",
            tag("div.scale", (tag("span", f"{(step * level).normalize():,f}") for level in range(4, -1, -1))),
            _bars(hours, step * 4),
            tag("div.dates", dates),
            style=f"--gap:{0.5 / every:.2f}%",
        ),
    )


def _bars(hours: dict[int, dict[str, Decimal]], top: Decimal | int) -> Markup:
    def bar(start: int, day: dict[str, Decimal]) -> Markup:
        parts = (tag(f"i.{kind}", style=f"height:{100 * part / top:.1f}%") for kind, part in day.items() if part)
        return tag("div", parts, title=f"{as_date(start)}: {sum(day.values()):,.2f}")

    return tag("div.days", (bar(*each) for each in hours.items()), role="img", aria_label="GPU-hours by day")


def _round_up(value: Decimal) -> Decimal:
    """Return a round number for the chart's grid, which is at least this one."""
    unit = Decimal(10) ** value.adjusted() if value else Decimal(1)
    return next(step for factor in _ROUND if (step := unit * Decimal(factor)) >= value)


def _gaps(report: Report, *, with_causes: bool) -> Markup:
    longest = sorted(sorted(report.gaps, key=lambda gap: -gap.seconds)[:_MOST_GAPS])
    titles = ["From", "To", "Length", *(["Cause"] if with_causes else [])]
    cells = ((*map(spoken, gap[:2]), duration(gap.seconds), cause_of(gap.value))[: len(titles)] for gap in longest)
    note = tag("p.note", f"These are the longest of {len(report.gaps)}.") if len(longest) < len(report.gaps) else None
    return tag("div", note, table("table", titles, (tag("tr", (tag("td", cell) for cell in row)) for row in cells)))
